"""The verdict rule for a run that may stop after any answer.

Two gamblers bet on each question in turn (Waudby-Smith and Ramdas, arXiv 2010.09686). One gains
if losses stay below the margin, the other if they are above zero. Where its claim is false a gambler
cannot expect to gain, so its wealth ever reaches 1 / error with a chance of at most `error`.
Before each question, a gambler takes the stake that would have done best on the noise seen so far.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from flipwise.core.limits import PASSES
from flipwise.stats.verdict import FULL_BUDGET, Budget, FixedTest, Verdict, decide

Floats = NDArray[np.float64]

STAKES = np.array(
    [0.01, 0.03, 0.06, 0.1, 0.15, 0.2, 0.25, 0.3, 0.36, 0.43, 0.5, 0.58, 0.66, 0.74, 0.8, 0.86, 0.91, 0.95]
)
FIRST_PASS_SHARE = (0.8, 0.85)
"""Of the false-fail and the false-pass budget. The rest is kept for the second pass."""

# Stakes affect only how soon a verdict comes. Each gambler splits its money over two strategies.
_PASS_WEIGHTS = np.array([0.8, 0.2])
_TRUST = np.array([400.0, 0.0])
"""How many questions the baseline's own noise is worth to each. A quantized copy is far noisier."""
_FAIL_WEIGHTS = np.array([0.5, 0.5])
_DROPS = np.array([1.5, 5.0])
"""The drops that the fail strategies are tuned to, in margins."""
_OPENING_QUESTIONS, _OPENING_FLIPS = 30.0, 0.04
_CHUNK = 256


class SequentialTest:
    """Takes losses in an order drawn beforehand, and stops at the first verdict."""

    def __init__(self, margin: float, noise: tuple[Floats, Floats], budget: Budget = FULL_BUDGET) -> None:
        """`noise` holds the sizes of loss to expect from an unchanged engine, and their chances."""
        self.margin = margin
        self.verdict: Verdict = "inconclusive"
        self.questions = 0
        self.budget = budget.times(*FIRST_PASS_SHARE)
        self._final_budget = budget.times(1 - FIRST_PASS_SHARE[0], 1 - FIRST_PASS_SHARE[1])
        self._lines = -np.log([self.budget.false_pass, self.budget.false_fail])

        sizes, chances = noise
        opening = _OPENING_QUESTIONS * np.array([1 - _OPENING_FLIPS, _OPENING_FLIPS])
        sure = np.array([0.0, 1.0])
        self._pass_merit = opening @ _growth(sure, margin) + np.outer(_TRUST, chances @ _growth(sizes, margin))
        self._fail_merit = opening @ _growth(sure, 0.0) + _TRUST[0] / 4 * chances @ _growth(sizes, 0.0)
        self._trust = _TRUST[0] * chances.sum()
        self._log_wealth = np.log([_PASS_WEIGHTS, _FAIL_WEIGHTS])
        self._history: list[tuple[Floats, Floats, Floats]] = []

    def add(self, worst: ArrayLike, best: ArrayLike) -> Verdict:
        """Bet on further questions. A failed request counts as wrong in `worst` and as right in `best`."""
        losses = np.array([worst, best], dtype=float)
        for start in range(0, losses.shape[1], _CHUNK):
            if self.verdict == "inconclusive":
                self._bet(losses[:, start : start + _CHUNK])
        return self.verdict

    def final(self, worst: Sequence[float], best: Sequence[float]) -> FixedTest:
        """The one test after a second pass, on each question's mean."""
        return FixedTest.of(worst, best, self.margin, self._final_budget)

    def _bet(self, losses: Floats) -> None:
        worst, best = losses
        seen = self.questions + np.arange(len(worst)) + _OPENING_QUESTIONS + self._trust / 4
        pass_merit = _running(self._pass_merit, _growth(worst, self.margin)[:, None])
        # A drop adds losses only, so the gains alone show the noise.
        fail_merit = _running(self._fail_merit, 2 * _growth(np.minimum(best, 0), 0.0))
        hoped = np.outer(_DROPS * self.margin, np.log1p(STAKES))
        merits = np.stack([pass_merit[:-1], (fail_merit[:-1] / seen[:, None])[:, None] + hoped], axis=1)
        stakes = STAKES[merits.argmax(-1)]

        gains = np.stack([self.margin - worst, best], axis=1)
        log_wealth = self._log_wealth + np.log1p(stakes * gains[..., None]).cumsum(0)
        nearness = np.logaddexp(log_wealth[..., 0], log_wealth[..., 1]) / self._lines
        crossings = np.flatnonzero((nearness >= 1).any(1))
        used = int(crossings[0]) + 1 if len(crossings) else len(worst)

        self.verdict = decide(*(nearness[used - 1] >= 1))
        self.questions += used
        self._pass_merit, self._fail_merit = pass_merit[used], fail_merit[used]
        self._log_wealth = log_wealth[used - 1]
        self._history.append((losses.T[:used], stakes[:used], nearness[:used]))

    @property
    def nearness(self) -> tuple[float, float]:
        """The evidence for a pass and for a fail. At 1 it is proof."""
        to_pass, to_fail = self._history[-1][2][-1] if self._history else (0.0, 0.0)
        return float(to_pass), float(to_fail)

    @property
    def path(self) -> list[tuple[float, float]]:
        """`nearness` after each question."""
        return [(to_pass, to_fail) for *_, chunk in self._history for to_pass, to_fail in chunk.tolist()]

    @property
    def expected_stop(self) -> float:
        """The question at which this test will stop, if the engine is unchanged from here on."""
        if self.verdict != "inconclusive":
            return self.questions
        pace = self._pass_merit[0].max() / (self.questions + _OPENING_QUESTIONS + self._trust)
        return float(self.questions + (1 - self.nearness[0]) * self._lines[0] / max(pace, 1e-6))

    @property
    def interval(self) -> tuple[float, float]:
        """Bounds on candidate minus baseline that hold at any stopping time, from the same stakes."""
        largest = _least(lambda drop: self._replay(0, drop) >= self._lines[0])
        smallest = -_least(lambda gain: self._replay(1, gain) >= self._lines[1])
        return 0.0 - largest, 0.0 - smallest

    @property
    def p_value(self) -> float:
        """Two-sided, against no difference, and valid at any stopping time."""
        return min(1.0, 2 * math.exp(-max(0.0, self._replay(0, 0.0), self._replay(1, 0.0))))

    def _replay(self, gambler: int, offset: float) -> float:
        """A gambler's log wealth, had it bet against a drop (or, for the fail gambler, a gain) of `offset`."""
        if not self._history:
            return 0.0
        if len(self._history) > 1:
            losses, stakes, nearness = (np.concatenate(part) for part in zip(*self._history, strict=True))
            self._history = [(losses, stakes, nearness)]
        losses, stakes, _ = self._history[0]
        gains = offset + (losses[:, 1] if gambler else -losses[:, 0])
        affordable = np.minimum(stakes[:, gambler], STAKES[-1] / (1 - min(offset, 0.0)))
        weights = _FAIL_WEIGHTS if gambler else _PASS_WEIGHTS
        return float(np.logaddexp(*(np.log(weights) + np.log1p(affordable * gains[:, None]).sum(0))))


def rerun_noise(right: ArrayLike, passes: ArrayLike) -> tuple[Floats, Floats]:
    """The losses of each baseline pass against the others, scaled to a baseline of all its passes."""
    pairs = np.asarray(passes, dtype=int) * (PASSES + 1) + np.asarray(right, dtype=int)
    kinds, counts = np.unique(pairs[np.asarray(passes) > 1], return_counts=True)
    total, hits = np.divmod(kinds, PASSES + 1)
    scale = np.sqrt((total + 1) / (total - 1)) / total
    sizes = np.minimum(np.concatenate([(total - hits) * scale, hits * scale]), 1.0)
    chances = np.concatenate([counts * hits / total, counts * (1 - hits / total)])
    return sizes, chances / max(counts.sum(), 1)


def _growth(losses: Floats, edge: float) -> Floats:
    """Each stake's gain in log wealth on a loss of this size whose sign is a coin toss."""
    sizes = losses[:, None]
    return np.asarray(np.log((1 + STAKES * edge) ** 2 - (STAKES * sizes) ** 2) / 2)


def _running(start: Floats, steps: Floats) -> Floats:
    """The total before each step, and after the last."""
    return np.concatenate([start[None], start + steps.cumsum(0)])


def _least(holds: Callable[[float], bool | np.bool_]) -> float:
    low, high = -1.0, 1.0
    for _ in range(26):
        middle = (low + high) / 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high
