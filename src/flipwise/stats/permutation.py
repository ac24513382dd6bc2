"""Tests that rest on exchangeability: if nothing changed, a question's answers could swap labels."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import NormalDist

import numpy as np

Group = tuple[Sequence[float], Sequence[float]]
"""One question's values under the suspected condition, and under the control."""

_DRAWS = 4000
_POWERS = np.array([2.0, 6.0, 20.0])
_CAUTION = 0.1


def p_larger(groups: Iterable[Group]) -> float:
    """The permutation p-value for "the suspected condition gives larger values". Seeded, so repeatable."""
    by_shape: dict[tuple[int, int], list[list[float]]] = defaultdict(list)
    for suspected, control in groups:
        values = [*suspected, *control]
        if len(suspected) and len(control) and min(values) < max(values):
            by_shape[len(suspected), len(control)].append(values)
    rng = np.random.default_rng(0)
    observed, shuffled = 0.0, np.zeros(_DRAWS)
    for (size, _), rows in by_shape.items():
        for row in np.array(rows, dtype=float):
            observed += row[:size].sum()
            if size == 1:
                shuffled += row[rng.integers(len(row), size=_DRAWS)]
            else:
                shuffled += rng.permuted(np.tile(row, (_DRAWS, 1)), axis=1)[:, :size].sum(1)
    return float(1 + (shuffled >= observed - 1e-9).sum()) / (1 + _DRAWS)


def p_trend(values: Sequence[float]) -> float:
    """The p-value for "later values are larger", by the normal form of the permutation test."""
    centred = np.asarray(values, dtype=float) - np.mean(values)
    times = np.arange(len(values)) - (len(values) - 1) / 2
    spread = float(np.sqrt((centred**2).sum() * (times**2).sum() / max(len(values) - 1, 1)))
    if not spread:
        return 1.0
    return NormalDist().cdf(-float(centred @ times) / spread)


class OddOneOut:
    """Bets that the candidate is the one that stands out. Its p-value holds at any stopping time."""

    def __init__(self) -> None:
        self._log_wealth = np.full(len(_POWERS), -np.log(len(_POWERS)))
        self.p_value = 1.0

    def add(self, candidate: float, baseline: Sequence[float]) -> None:
        values = np.array([candidate, *baseline])
        if values.max() > 0:
            weights = (values / values.max()) ** _POWERS[:, None]
            self._log_wealth += np.log(_CAUTION + (1 - _CAUTION) * weights[:, 0] / weights.mean(1))
            self.p_value = min(self.p_value, float(np.exp(-np.logaddexp.reduce(self._log_wealth))))
