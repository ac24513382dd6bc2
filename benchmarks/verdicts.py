"""Error rates and cost of the product's own verdict code, on simulated engines with a known truth.

python -m benchmarks.verdicts [--trials 2000] [SECTION ...]
"""

import argparse
from collections import Counter
from dataclasses import dataclass, replace
from statistics import NormalDist

import numpy as np

from benchmarks.measure import header, row
from flipwise.stats.simulation import NoisyEngine, simulate_gate
from flipwise.stats.verdict import FixedTest

MARGIN = 0.03
ENGINES = {
    "steady": NoisyEngine(0.85, 0.03),
    "noisy": NoisyEngine(0.36, 0.128),
    "deterministic": NoisyEngine(0.85, 0.0),
}


@dataclass(frozen=True)
class Case:
    engine: str
    drop: float = 0.0
    passes: int = 4
    questions: int = 1314
    one_subject: bool = False
    reshuffled: float = 0.0
    """The share of questions whose chance is drawn anew: many flips that cancel."""

    def draw(self, rng):
        """The baseline's count of right answers, and the candidate's chance, for each question."""
        engine = ENGINES[self.engine]
        chances = engine.chances(rng, self.questions)
        return rng.binomial(self.passes, chances), self.candidate(rng, chances)

    def candidate(self, rng, chances):
        engine = ENGINES[self.engine]
        if self.reshuffled:
            anew = rng.random(self.questions) < self.reshuffled
            chances = np.where(anew, engine.chances(rng, self.questions), chances)
        if not self.one_subject:
            return engine.damaged(rng, chances, self.drop)
        # One subject of ten holds the whole drop. The gate's drawn order scatters it.
        inside = rng.permutation(self.questions) < self.questions / 10
        return np.where(inside, engine.damaged(rng, chances, self.drop * 10), chances)


def gate(rng, case, right, chances):
    return simulate_gate(rng, right, case.passes, chances, MARGIN)


def compare(rng, case, right, chances):
    losses = Counter((right / case.passes - rng.binomial(1, chances)).tolist())
    return FixedTest(losses, losses, MARGIN).verdict, case.questions


def threshold(questions, tolerance):
    """Fails below the baseline's score on the same questions, less a tolerance."""

    def rule(rng, case, right, chances):
        floor = right[:questions].mean() / case.passes - tolerance
        return "pass" if rng.binomial(1, chances[:questions]).mean() >= floor else "fail", questions

    return rule


def unpaired(rng, case, right, chances):
    before = right.mean() / case.passes
    error = (2 * before * (1 - before) / case.questions) ** 0.5
    dropped = before - rng.binomial(1, chances).mean() > NormalDist().inv_cdf(0.95) * error
    return "fail" if dropped else "pass", case.questions


def measure(rule, case, trials, seed=0):
    """The shares of passes and fails, and the mean number of questions asked."""
    rng = np.random.default_rng(seed)
    verdicts, asked = zip(*(rule(rng, case, *case.draw(rng)) for _ in range(trials)), strict=True)
    return verdicts.count("pass") / trials, verdicts.count("fail") / trials, float(np.mean(asked))


def cost(trials):
    drops = (0, 0.01, 0.02, 0.03, 0.06, 0.2)
    header("Engine, baseline passes", *(f"{drop * 100:g}-point drop" for drop in drops))
    for engine, passes in [("steady", 4), ("steady", 1), ("noisy", 4), ("noisy", 1), ("deterministic", 4)]:
        cells = [measure(gate, Case(engine, drop, passes), trials) for drop in drops]
        row(f"{engine}, {passes}", *(f"{p:.1%} / {f:.1%}, {asked:,.0f}" for p, f, asked in cells))


HARD_CASES = {
    f"{engine}, {name}": Case(engine, **change)
    for engine in ENGINES
    for name, change in {
        "4 passes": {},
        "1 pass": {"passes": 1},
        "30 questions": {"questions": 30},
        "14,042 questions": {"questions": 14042},
        "drop in one subject": {"one_subject": True},
        "flips that cancel": {"reshuffled": 0.5},
    }.items()
}


def errors(trials):
    header("Case", "`gate` false fail", "`gate` false pass", "`compare` false fail", "`compare` false pass")
    for name, case in HARD_CASES.items():
        cells = []
        for rule in (gate, compare):
            cells += [measure(rule, case, trials)[1], measure(rule, replace(case, drop=MARGIN), trials)[0]]
        row(name, *(f"{cell:.2%}" for cell in cells))


def baselines(trials):
    header("Engine, baseline passes", "Worst", "5th percentile", "Median")
    for engine in ("steady", "noisy"):
        for passes in (1, 2, 4):
            rng, case, rates = np.random.default_rng(0), Case(engine, passes=passes), []
            for _ in range(trials // 10):
                right, chances = case.draw(rng)
                orders = (rng.permutation(case.questions) for _ in range(100))
                rates.append(np.mean([gate(rng, case, right[o], chances[o])[0] == "pass" for o in orders]))
            row(f"{engine}, {passes}", *(f"{rate:.0%}" for rate in np.percentile(rates, [0, 5, 50])))


def practice(trials):
    rules = {
        "baseline's score as threshold, 200": threshold(200, 0),
        "1.5 points below it, 200": threshold(200, 0.015),
        "1.5 points below it, all": threshold(1314, 0.015),
        "8-point tolerance, all": threshold(1314, 0.08),
        "unpaired test at 5%, all": unpaired,
        "fixed-size paired test (`compare`)": compare,
        "`gate`": gate,
    }
    header("Engine", "Rule", "Fails unchanged", "Passes 3-point drop", "Passes 6-point drop", "Questions")
    for engine in ("steady", "noisy"):
        for name, rule in rules.items():
            same, small, large = (measure(rule, Case(engine, drop), trials) for drop in (0, 0.03, 0.06))
            row(engine, name, f"{same[1]:.1%}", f"{small[0]:.1%}", f"{large[0]:.1%}", f"{same[2]:,.0f}")


if __name__ == "__main__":
    sections = {section.__name__: section for section in (cost, errors, baselines, practice)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", default=list(sections))
    parser.add_argument("--trials", type=int, default=2000)
    arguments = parser.parse_args()
    for name in arguments.sections:
        sections[name](arguments.trials)
