"""`compare`: is the candidate worse, and has it changed?"""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, Literal

from flipwise.analysis.change import Change, measure_change
from flipwise.analysis.flips import (
    Flip,
    QuestionDetail,
    SubjectScore,
    divergence_kinds,
    flip_of,
    outcome_shift,
    question_detail,
    subject_scores,
)
from flipwise.analysis.pairing import Pair, judge, losses, shared_questions
from flipwise.analysis.summary import failures, flip_rate
from flipwise.core.errors import Exit, require, require_at_least
from flipwise.core.shares import DEFAULT_MARGIN, parse_share
from flipwise.runs.differences import Difference, run_differences
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.run import Run
from flipwise.stats.verdict import (
    FULL_BUDGET,
    Budget,
    FixedTest,
    Verdict,
    passes_to_settle,
    questions_to_settle,
    too_weak,
)

_EXITS = {"pass": Exit.OK, "fail": Exit.FAIL, "inconclusive": Exit.INCONCLUSIVE}


@dataclass(frozen=True)
class Comparison:
    verdict: Verdict
    baseline: str
    candidate: str
    task: str
    margin: float
    test: Literal["fixed", "sequential", "second pass"]
    questions: int
    baseline_accuracy: float | None
    candidate_accuracy: float | None
    delta: float | None
    interval: tuple[float, float]
    """Its low end is the bound behind a pass (95%), and its high end the bound behind a fail (99%)."""
    p_value: float
    both_right: int
    lost: int
    gained: int
    both_wrong: int
    changed: bool | None
    change: Change
    weak_baseline: bool
    questions_needed: int | None
    passes_needed: int | None
    """If inconclusive: the questions in all, or the passes a side, that would settle it."""
    passes: tuple[int, int]
    baseline_flip_rate: float | None
    rerun_spread: float | None
    """The standard deviation of `delta` from the baseline's rerun noise alone."""
    left_out: int
    """Questions that the baseline never answered."""
    undelivered: int
    unfinished: int
    failures: dict[str, int]
    timeouts: int
    outcomes: dict[str, tuple[float, float]]
    """Each outcome's count in the baseline and the candidate, as a mean over passes."""
    texts_differ: int
    cut_off: int
    """Questions with a truncated or looping answer on either side."""
    cut_off_flips: int
    divergences: dict[str, int]
    flips: list[Flip]
    by_subject: list[SubjectScore]
    differences: list[Difference]
    notes: list[str]
    question: QuestionDetail | None
    options: list[str] = field(repr=False)
    """The command-line options that make these two runs comparable."""
    evidence: list[tuple[float, float]] = field(repr=False)
    pairs: list[Pair] = field(repr=False, compare=False)
    runs: tuple[Run, Run] = field(repr=False, compare=False)

    @property
    def exit_code(self) -> Exit:
        if self.verdict != "fail" and self.undelivered:
            return Exit.UNDELIVERED
        return _EXITS[self.verdict]


@dataclass(frozen=True)
class Comparisons:
    """Several candidates against one baseline. Each verdict got an equal share of the error rates."""

    verdict: Verdict
    candidates: list[Comparison]

    @property
    def exit_code(self) -> Exit:
        codes = {comparison.exit_code for comparison in self.candidates}
        return Exit.FAIL if Exit.FAIL in codes else max(codes)


def compare(
    baseline: RunLike,
    candidate: RunLike,
    *,
    margin: float | str = DEFAULT_MARGIN,
    first: int | None = None,
    common: bool = False,
    allow: Collection[str] = (),
    question: str | None = None,
    metric: str | None = None,
    filter: str | None = None,
    among: int = 1,
) -> Comparison:
    """Compare two runs question by question. `among` is how many candidates share the error rates."""
    require_at_least(1, first=first)
    share = parse_share(margin, "margin")
    base, other = open_run(baseline, metric, filter), open_run(candidate, metric, filter)
    ids = shared_questions(base, other, first, common, allow)
    require(
        any(id in base.answered for id in ids), f"{base.path} holds no answers to compare. Finish it with --resume."
    )
    given = [("first", first), ("metric", metric), ("filter", filter), *(("allow", name) for name in allow)]
    options = [f"--{name}={value}" for name, value in given if value] + ["--common"] * common
    return compare_runs(base, other, ids, share, FULL_BUDGET.times(1 / among, 1 / among), question, options)


def compare_many(baseline: RunLike, candidates: Sequence[RunLike], **options: Any) -> Comparisons:
    """Compare several candidates with one baseline, with the options of `compare`."""
    require(candidates, "Name at least one candidate.")
    require(options.get("question") is None, "--question needs a single candidate.")
    base = open_run(baseline, options.get("metric"), options.get("filter"))
    results = [compare(base, candidate, among=len(candidates), **options) for candidate in candidates]
    verdicts = {result.verdict for result in results}
    return Comparisons("fail" if "fail" in verdicts else "pass" if verdicts == {"pass"} else "inconclusive", results)


def compare_runs(
    base: Run,
    candidate: Run,
    ids: Sequence[str],
    margin: float,
    budget: Budget,
    question: str | None = None,
    options: Sequence[str] = (),
) -> Comparison:
    pairs, test, evidence, later = judge(base, candidate, ids, margin, budget)
    scored = [pair for pair in pairs if pair.after is not None]
    cells = Counter(pair.cell for pair in scored)
    before = fmean(pair.before for pair in scored) if scored else None
    after = fmean(pair.after or 0 for pair in scored) if scored else None
    weak = too_weak(baseline_accuracy(base, ids), margin)
    verdict = "inconclusive" if weak and test.verdict == "pass" else test.verdict
    change = measure_change(base, candidate, pairs + later, sequential=bool(evidence))
    noise = flip_rate(base.answered[id] for id in ids if id in base.answered)
    passes = (base.manifest.passes, candidate.manifest.passes)
    needs = (
        _needs(scored, margin, budget, noise, passes)
        if verdict == "inconclusive" and scored and not weak
        else (None, None)
    )
    differing = [pair for pair in scored if pair.candidate[0].digest not in {r.digest for r in pair.baseline}]
    flipped = sorted((p for p in scored if p.cell in ("lost", "gained")), key=lambda p: (p.after or 0) - p.before)
    kinds = divergence_kinds(base, candidate, flipped + differing)
    cut_off = [
        pair for pair in scored if any(r.truncated or r.outcome == "loop" for r in (*pair.baseline, *pair.candidate))
    ]
    compared = {pair.id for pair in pairs}
    asked = [record for record in candidate.records if record.id in compared]
    return Comparison(
        verdict=verdict,
        baseline=str(base.path),
        candidate=str(candidate.path),
        task=base.manifest.task,
        margin=margin,
        test=("second pass" if evidence else "fixed") if isinstance(test, FixedTest) else "sequential",
        questions=len(pairs),
        baseline_accuracy=before,
        candidate_accuracy=after,
        delta=None if before is None or after is None else round(after - before, 12),
        interval=test.interval,
        p_value=test.p_value,
        both_right=cells["both_right"],
        lost=cells["lost"],
        gained=cells["gained"],
        both_wrong=cells["both_wrong"],
        changed=change.changed,
        change=change,
        weak_baseline=weak,
        questions_needed=needs[0],
        passes_needed=needs[1],
        passes=passes,
        baseline_flip_rate=noise,
        rerun_spread=None
        if noise is None or not scored
        else (noise / 2 * (1 / passes[0] + 1 / passes[1]) / len(scored)) ** 0.5,
        left_out=sum(id not in base.answered for id in ids),
        undelivered=sum(pair.missing for pair in pairs),
        unfinished=candidate.unfinished,
        failures=failures(asked),
        timeouts=sum(record.timeouts for record in asked),
        outcomes=outcome_shift(scored),
        texts_differ=len(differing),
        cut_off=len(cut_off),
        cut_off_flips=sum(pair.cell in ("lost", "gained") for pair in cut_off),
        divergences=dict(Counter(kinds[pair.id] for pair in differing if pair.id in kinds).most_common()),
        flips=[flip_of(pair, kinds.get(pair.id)) for pair in flipped],
        by_subject=subject_scores(candidate, scored),
        differences=run_differences(base.manifest, candidate.manifest),
        notes=list(dict.fromkeys(base.manifest.notes + candidate.manifest.notes)),
        question=None if question is None else question_detail(base, candidate, pairs, question),
        options=[*options, *([] if margin == DEFAULT_MARGIN else ["--margin", f"{margin * 100:g}%"])],
        evidence=evidence,
        pairs=pairs,
        runs=(base, candidate),
    )


def baseline_accuracy(base: Run, ids: Sequence[str]) -> float:
    groups = [base.answered[id] for id in ids if id in base.answered]
    return fmean(sum(record.correct for record in group) / len(group) for group in groups)


def _needs(
    pairs: Sequence[Pair], margin: float, budget: Budget, noise: float | None, passes: tuple[int, int]
) -> tuple[int | None, int | None]:
    tally = Counter(pair.before - (pair.after or 0) for pair in pairs)
    # With one pass a side, take the flips to be rerun noise, which is the best case for more passes.
    flips = fmean(abs(loss) for loss in losses(pairs)[0]) if noise is None else noise
    return questions_to_settle(tally, margin, budget), passes_to_settle(tally, flips / 2, passes, margin, budget)
