"""Simulated engines, judged by the same rules as real ones."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from flipwise.stats.sequential import Floats, SequentialTest, rerun_noise
from flipwise.stats.verdict import Verdict


@dataclass(frozen=True)
class NoisyEngine:
    """Each question has its own Beta-distributed chance of being answered rightly."""

    accuracy: float
    flip_rate: float

    def chances(self, rng: np.random.Generator, questions: int) -> Floats:
        if self.flip_rate <= 0 or not 0 < self.accuracy < 1:
            return (rng.random(questions) < self.accuracy).astype(float)
        size = self.concentration
        return rng.beta(self.accuracy * size, (1 - self.accuracy) * size, questions)

    @property
    def concentration(self) -> float:
        ratio = min(self.flip_rate / (2 * self.accuracy * (1 - self.accuracy)), 0.999)
        return ratio / (1 - ratio)

    def damaged(self, rng: np.random.Generator, chances: Floats, drop: float) -> Floats:
        """A drop breaks a random share of the questions for good."""
        return chances * (rng.random(len(chances)) * self.accuracy >= drop)


def simulate_gate(
    rng: np.random.Generator, right: Floats, passes: int | NDArray[np.int64], candidate: Floats, margin: float
) -> tuple[Verdict, int]:
    """A gate's verdict and the questions it asks, from the baseline's counts and the candidate's chances."""
    test = SequentialTest(margin, rerun_noise(right, np.broadcast_to(passes, right.shape)))
    first = right / passes - (rng.random(len(right)) < candidate)
    if test.add(first, first) != "inconclusive":
        return test.verdict, test.questions
    second = right / passes - (rng.random(len(right)) < candidate)
    both = ((first + second) / 2).tolist()
    return test.final(both, both).verdict, 2 * len(right)
