"""One test for the mean of bounded scores, and the confidence bounds that invert it.

It is Gaffke's test (Gaffke 2005; Learned-Miller and Thomas 2019): weigh the scores and one
extra, worst possible score with flat Dirichlet weights, and see how often the weighted mean
reaches the claim. On 0/1 scores it is Clopper-Pearson, and on single-pass differences against zero
it is the exact McNemar test. The extra score is why ten agreeing questions prove nothing.
"""

import cmath
import math
from collections.abc import Mapping

Tally = Mapping[float, int]
"""How many questions have each score."""


def mean(tally: Tally) -> float:
    return sum(score * count for score, count in tally.items()) / sum(tally.values())


def negated(tally: Tally) -> Tally:
    return {-score: count for score, count in tally.items()}


def p_below(tally: Tally, claim: float, ceiling: float = 1.0) -> float:
    """The p-value for "the true mean is below `claim`", where no score can exceed `ceiling`."""
    terms = [(score - claim, count) for score, count in [*tally.items(), (ceiling, 1)] if count]
    return _chance_positive([(weight, count) for weight, count in terms if abs(weight) > 1e-12])


def p_above(tally: Tally, claim: float, floor: float = -1.0) -> float:
    return p_below(negated(tally), -claim, -floor)


def upper_bound(tally: Tally, error: float, ceiling: float = 1.0) -> float:
    low, high = min(tally, default=ceiling), ceiling
    while high - low > 1e-7:
        middle = (low + high) / 2
        low, high = (low, middle) if p_below(tally, middle, ceiling) <= error else (middle, high)
    return high


def lower_bound(tally: Tally, error: float, floor: float = -1.0) -> float:
    return 0.0 - upper_bound(negated(tally), error, -floor)


def accuracy_interval(tally: Tally) -> tuple[float, float]:
    """A two-sided 95% interval for scores between 0 and 1."""
    return lower_bound(tally, 0.025, floor=0.0), upper_bound(tally, 0.025)


def _chance_positive(terms: list[tuple[float, int]]) -> float:
    """P(sum of weight × Gamma(count) ≥ 0), by inverting its Laplace transform through the saddle point."""
    if all(weight > 0 for weight, _ in terms):
        return 1.0
    if all(weight < 0 for weight, _ in terms):
        return 0.0
    if sum(weight * count for weight, count in terms) > 0:  # the smaller tail is the accurate one
        return 1 - _chance_positive([(-weight, count) for weight, count in terms])

    low, high = 0.0, 1 / max(weight for weight, _ in terms)
    for _ in range(24):
        saddle = (low + high) / 2
        slope = sum(count * weight / (1 - weight * saddle) for weight, count in terms) - 1 / saddle
        low, high = (low, saddle) if slope > 0 else (saddle, high)
    width = (sum(count * (weight / (1 - weight * saddle)) ** 2 for weight, count in terms) + saddle**-2) ** -0.5

    total, step = 0.0, 0.04
    for index in range(1000):
        point = complex(saddle, width * math.sinh(index * step))
        height = cmath.exp(-sum(count * cmath.log(1 - weight * point) for weight, count in terms)) / point
        height *= width * math.cosh(index * step)
        total += height.real if index else height.real / 2
        if abs(height) <= 1e-13 * abs(total):
            break
    return total * step / math.pi
