"""What lies behind a verdict: the flipped questions, and the shift in outcomes and subjects."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Literal

from flipwise.analysis.divergence import Divergence, divergence_between
from flipwise.analysis.pairing import Pair
from flipwise.analysis.summary import QuestionView, view
from flipwise.core.types import OUTCOMES
from flipwise.runs.records import Record
from flipwise.runs.run import Run

_MOST_DIVERGENCES = 2000


@dataclass(frozen=True)
class Flip:
    id: str
    kind: Literal["lost", "gained"]
    baseline_score: float
    candidate_score: float
    baseline_outcome: str
    candidate_outcome: str
    baseline_answer: str | None
    candidate_answer: str | None
    divergence: str | None


@dataclass(frozen=True)
class SubjectScore:
    subject: str
    questions: int
    baseline_accuracy: float
    candidate_accuracy: float


@dataclass(frozen=True)
class QuestionDetail:
    baseline: QuestionView
    candidate: QuestionView
    divergence: Divergence | None


def contrasting(pair: Pair) -> tuple[Record, Record]:
    """An answer from each side that is typical of it."""
    ours = next((r for r in pair.baseline if r.correct == (pair.before > 0.5)), pair.baseline[0])
    return ours, next((r for r in pair.candidate if r.correct == ((pair.after or 0) > 0.5)), pair.candidate[0])


def divergence_kinds(base: Run, candidate: Run, pairs: Sequence[Pair]) -> dict[str, str]:
    kinds: dict[str, str] = {}
    for pair in list({pair.id: pair for pair in pairs}.values())[:_MOST_DIVERGENCES]:
        ours, theirs = contrasting(pair)
        if ours.trace and theirs.trace and (found := divergence_between(base, ours, candidate, theirs)):
            kinds[pair.id] = found.kind
    return kinds


def flip_of(pair: Pair, divergence: str | None) -> Flip:
    ours, theirs = contrasting(pair)
    kind: Literal["lost", "gained"] = "lost" if pair.cell == "lost" else "gained"
    return Flip(
        pair.id,
        kind,
        pair.before,
        pair.after or 0,
        ours.outcome,
        theirs.outcome,
        ours.extracted,
        theirs.extracted,
        divergence,
    )


def outcome_shift(pairs: Sequence[Pair]) -> dict[str, tuple[float, float]]:
    counts: dict[str, list[float]] = {outcome: [0.0, 0.0] for outcome in OUTCOMES if outcome != "failed"}
    for pair in pairs:
        for side, records in enumerate((pair.baseline, pair.candidate)):
            for record in records:
                counts[record.outcome][side] += 1 / len(records)
    return {outcome: (round(before, 6), round(after, 6)) for outcome, (before, after) in counts.items()}


def subject_scores(run: Run, pairs: Sequence[Pair]) -> list[SubjectScore]:
    groups: dict[str, list[Pair]] = {}
    for pair in pairs:
        groups.setdefault(run.questions[pair.id].subject or "", []).append(pair)
    scores = [
        SubjectScore(name, len(g), fmean(p.before for p in g), fmean(p.after or 0 for p in g))
        for name, g in groups.items()
    ]
    return (
        sorted(scores, key=lambda s: (s.candidate_accuracy - s.baseline_accuracy) * s.questions)
        if len(scores) > 1
        else []
    )


def question_detail(base: Run, candidate: Run, pairs: Sequence[Pair], id: str) -> QuestionDetail:
    views = view(base, id), view(candidate, id)
    pair = next((pair for pair in pairs if pair.id == id and pair.candidate), None)
    if pair is None:
        return QuestionDetail(*views, None)
    ours, theirs = contrasting(pair)
    return QuestionDetail(*views, divergence_between(base, ours, candidate, theirs))
