from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binom, binomtest

from benchmarks.verdicts import HARD_CASES, MARGIN, Case, compare, gate, measure
from flipwise.stats.bounded import accuracy_interval, p_below
from flipwise.stats.permutation import OddOneOut, p_larger, p_trend
from flipwise.stats.sequential import SequentialTest, rerun_noise
from flipwise.stats.verdict import FixedTest

counts = st.integers(0, 3000)
losses = st.lists(st.sampled_from([0, 0, 0, 0, 1, -1, 0.25, -0.5]), min_size=1, max_size=400)
NOISE = rerun_noise([4, 4, 3, 0], [4] * 4)


def within(rate, promised, trials):
    """A rule that keeps its promise exceeds this count once in a thousand seeds."""
    return rate * trials <= binom.ppf(0.999, trials, promised)


@given(counts, counts, counts)
def test_single_passes_give_the_exact_mcnemar_test(lost, gained, same):
    tally = {1.0: lost, -1.0: gained, 0.0: same}
    expected = binomtest(lost, lost + gained).pvalue if lost + gained else 1
    assert FixedTest(tally, tally, MARGIN).p_value == pytest.approx(expected, rel=1e-5, abs=1e-250)


@given(counts, counts)
def test_the_accuracy_interval_is_clopper_pearson(right, wrong):
    exact = binomtest(right, right + wrong + 1).proportion_ci()
    assert accuracy_interval({1.0: right, 0.0: wrong + 1}) == pytest.approx((exact.low, exact.high), abs=1e-6)


def test_fractional_scores_match_a_direct_simulation():
    tally = {0.0: 50, 0.25: 6, -0.5: 3, 0.75: 2}
    scores = np.repeat([*tally, 1.0], [*tally.values(), 1])
    means = np.random.default_rng(0).dirichlet(np.ones(len(scores)), 100_000) @ scores
    assert p_below(tally, 0.07) == pytest.approx((means >= 0.07).mean(), abs=0.004)


@given(losses)
def test_the_interval_has_a_width_and_agrees_with_the_verdict(found):
    sequential = SequentialTest(MARGIN, NOISE)
    sequential.add(found, found)
    for test in (FixedTest(Counter(found), Counter(found), MARGIN), sequential):
        low, high = test.interval
        assert low < high
        assert test.verdict == ("pass" if low >= -MARGIN else "fail" if high <= 0 else "inconclusive")


@given(losses, st.integers(1, 50))
def test_a_sequential_verdict_does_not_depend_on_how_answers_are_grouped(found, size):
    whole, parts = SequentialTest(MARGIN, NOISE), SequentialTest(MARGIN, NOISE)
    whole.add(found, found)
    for start in range(0, len(found), size):
        parts.add(found[start : start + size], found[start : start + size])
    assert (parts.verdict, parts.questions) == (whole.verdict, whole.questions)
    assert parts.nearness == pytest.approx(whole.nearness)


@pytest.mark.parametrize("rule", [gate, compare])
@pytest.mark.parametrize("name", HARD_CASES)
def test_error_rates_hold(name, rule):
    case = HARD_CASES[name]
    trials = 60 if case.questions > 2000 else 250
    assert within(measure(rule, case, trials)[1], 0.01, trials)
    assert within(measure(rule, replace(case, drop=MARGIN), trials)[0], 0.05, trials)


@pytest.mark.parametrize(
    ("engine", "drop", "share", "questions"),
    [
        ("steady", 0, 0.99, 230),
        ("steady", 0.06, 0.99, 220),
        ("steady", 0.2, 1, 55),
        ("noisy", 0, 0.98, 680),
        ("noisy", 0.06, 0.99, 350),
        ("noisy", 0.2, 1, 58),
    ],
)
def test_the_gate_is_right_and_cheap(engine, drop, share, questions):
    passes, fails, asked = measure(gate, Case(engine, drop), 2000)
    assert (fails if drop else passes) >= share
    assert asked <= questions


def test_tests_of_exchangeability_hold_their_level_and_have_power():
    rng = np.random.default_rng(0)

    def alarms(shift, trials):
        found = np.zeros(3)
        for values in rng.exponential(size=(trials, 40, 3)):
            values[:, 0] *= 1 + shift
            bets = OddOneOut()
            for first, *others in values:
                bets.add(first, others)
            trend = p_trend(values[:, 1] + shift * np.linspace(0, 1, 40))
            found += np.array([p_larger((row[:1], row[1:]) for row in values), bets.p_value, trend]) <= 0.05
        return found / trials

    assert all(within(rate, 0.05, 300) for rate in alarms(0, 300))
    assert all(alarms(5, 30) > 0.9)
