"""The verdict rule. A loss is a question's baseline score minus its candidate score."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from flipwise.stats.bounded import Tally, lower_bound, mean, p_above, p_below, upper_bound

Verdict = Literal["pass", "fail", "inconclusive"]


@dataclass(frozen=True)
class Budget:
    """The error rates that a verdict may have."""

    false_fail: float = 0.01
    false_pass: float = 0.05

    def times(self, fail_share: float, pass_share: float) -> "Budget":
        return Budget(self.false_fail * fail_share, self.false_pass * pass_share)


FULL_BUDGET = Budget()
HEADROOM = 0.05
"""A baseline must be right this much more often than the margin, or it has nothing to lose."""


def decide(within_margin: bool, dropped: bool) -> Verdict:
    return "pass" if within_margin else "fail" if dropped else "inconclusive"


def too_weak(baseline_accuracy: float, margin: float) -> bool:
    return baseline_accuracy < margin + HEADROOM


@dataclass(frozen=True)
class FixedTest:
    """The test for a number of questions that was fixed beforehand.

    A request that failed counts as wrong in `worst` and as right in `best`.
    """

    worst: Tally
    best: Tally
    margin: float
    budget: Budget = FULL_BUDGET

    @classmethod
    def of(cls, worst: Sequence[float], best: Sequence[float], margin: float, budget: Budget) -> "FixedTest":
        return cls(Counter(worst), Counter(best), margin, budget)

    @property
    def questions(self) -> int:
        return sum(self.worst.values())

    @property
    def verdict(self) -> Verdict:
        return decide(
            within_margin=p_below(self.worst, self.margin) <= self.budget.false_pass,
            dropped=p_above(self.best, 0.0) <= self.budget.false_fail,
        )

    @property
    def interval(self) -> tuple[float, float]:
        """Bounds on candidate minus baseline: above minus the margin is a pass, and below zero a drop."""
        return (
            0.0 - upper_bound(self.worst, self.budget.false_pass),
            0.0 - lower_bound(self.best, self.budget.false_fail),
        )

    @property
    def p_value(self) -> float:
        """Two-sided, against no difference. For single passes, the exact McNemar test."""
        return min(1.0, 2 * p_below(self.worst, 0.0), 2 * p_above(self.best, 0.0))


def questions_to_settle(losses: Tally, margin: float, budget: Budget = FULL_BUDGET) -> int | None:
    """How many questions in all would give a verdict, if the further ones went like these."""
    scale = 1.0
    while scale < 1e4:
        scale *= 1.05
        scaled = {loss: round(count * scale) for loss, count in losses.items()}
        if FixedTest(scaled, scaled, margin, budget).verdict != "inconclusive":
            return sum(scaled.values())
    return None


def passes_to_settle(
    losses: Tally, rerun_variance: float, passes: tuple[int, int], margin: float, budget: Budget = FULL_BUDGET
) -> int | None:
    """How many passes a side would give a verdict on these questions. Passes shrink rerun noise only."""
    questions, centre = sum(losses.values()), mean(losses)
    variance = sum(count * (loss - centre) ** 2 for loss, count in losses.items()) / questions
    lasting = max(0.0, variance - rerun_variance * (1 / passes[0] + 1 / passes[1]))
    for more in range(min(passes) + 1, 17) if variance else ():
        noise = rerun_variance * sum(1 / max(more, has) for has in passes)
        shrink = min(1.0, math.sqrt((lasting + noise) / variance))
        shrunk: Counter[float] = Counter()
        for loss, count in losses.items():
            shrunk[centre + (loss - centre) * shrink] += count
        if FixedTest(shrunk, shrunk, margin, budget).verdict != "inconclusive":
            return more
    return None
