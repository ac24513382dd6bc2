"""What a baseline lets one expect of later gates, by simulating engines that are like it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from flipwise.analysis.summary import flip_rate
from flipwise.runs.run import Run
from flipwise.stats.sequential import FIRST_PASS_SHARE, STAKES, Floats
from flipwise.stats.simulation import NoisyEngine, simulate_gate
from flipwise.stats.verdict import FULL_BUDGET, too_weak

FEWEST_QUIET = 8
"""Fewer quiet questions than this rule out no change worth the name."""


@dataclass(frozen=True)
class Odds:
    drop: float
    passes: float
    fails: float
    inconclusive: float
    requests: float


class Outlook:
    """Each question's chance of being right is drawn from what the baseline's passes say of it."""

    def __init__(self, base: Run, ids: Sequence[str]) -> None:
        groups = [base.answered[id] for id in ids if id in base.answered]
        self.passes = np.array([len(group) for group in groups])
        self.right = np.array([sum(record.correct for record in group) for group in groups], dtype=float)
        self.accuracy = float((self.right / self.passes).mean())
        self.engine = NoisyEngine(self.accuracy, flip_rate(groups) or 0.0)
        size = self.engine.concentration if self.engine.flip_rate else 1e-9
        self._hits = self.right + size * max(self.accuracy, 1e-9)
        self._misses = self.passes - self.right + size * max(1 - self.accuracy, 1e-9)

    @property
    def chances(self) -> Floats:
        return np.asarray(self._hits / (self._hits + self._misses))

    def odds(self, drop: float, margin: float, trials: int) -> Odds:
        rng, results = np.random.default_rng(0), []
        for _ in range(trials):
            order = rng.permutation(len(self.right))
            chances = self.engine.damaged(rng, rng.beta(self._hits, self._misses), drop)
            results.append(simulate_gate(rng, self.right[order], self.passes[order], chances[order], margin))
        verdicts = [verdict for verdict, _ in results]
        if too_weak(self.accuracy, margin):
            verdicts = ["inconclusive" if verdict == "pass" else verdict for verdict in verdicts]
        shares = (verdicts.count(name) / trials for name in ("pass", "fail", "inconclusive"))
        return Odds(drop, next(shares), next(shares), next(shares), fmean(asked for _, asked in results))


def lacks_traces(base: Run) -> bool:
    """Its logprobs were left out of a `.baseline` file. Equal texts do not show that they are unchanged."""
    return base.is_summary and bool(base.manifest.logprobs) and not base.manifest.trace_positions


def obstacle_to_pass(base: Run, ids: Sequence[str], margin: float, fail_on: str, full: bool) -> str | None:
    """Why an unchanged engine cannot, or will seldom, pass against this baseline, and what would help."""
    if fail_on == "changed":
        if lacks_traces(base):
            return "This baseline cannot give a pass: it holds no logprobs. Export it again with --traces."
        if base.manifest.passes == 1:
            return (
                "This baseline has one pass, so only identical answers can pass. Add one with run --resume --repeats 2."
            )
        return (
            f"This baseline cannot give a pass: that needs {FEWEST_QUIET} questions."
            if len(ids) < FEWEST_QUIET
            else None
        )

    outlook = Outlook(base, ids)
    if too_weak(outlook.accuracy, margin):
        return (
            f"This baseline cannot give a pass: it gets only {outlook.accuracy:.1%} right, "
            "so it has too little to lose. "
            "Use a task on which the model does better."
        )
    error = FULL_BUDGET.false_pass * (1 if full else FIRST_PASS_SHARE[1])
    fewest = math.ceil(math.log(1 / error) / (-math.log1p(-margin) if full else math.log1p(STAKES[-1] * margin)))
    if len(ids) < fewest:
        widest = math.ceil(100 * (math.expm1(math.log(1 / error) / len(ids)) / 0.8))
        return (
            f"This baseline cannot give a pass at a margin of {margin * 100:g} points: "
            "even identical answers need about "
            f"{fewest:,} questions, and it has {len(ids):,}. Record more"
            + (f", or use --margin {widest}%." if widest < 50 else ".")
        )
    # Far from the limit there is no need to simulate.
    variance = outlook.engine.flip_rate / 2 * (1 + 1 / base.manifest.passes)
    if (
        not full
        and len(ids) < 2 * fewest + 12 * variance / margin**2
        and (chance := outlook.odds(0, margin, 50).passes) < 0.7
    ):
        return (
            f"Against this baseline an unchanged engine passes only about {chance:.0%} of the time at a margin of "
            f"{margin * 100:g} points. More questions or passes, or a wider --margin, would help; see flipwise plan."
        )
    return None
