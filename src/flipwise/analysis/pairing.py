"""Pairs two runs question by question, refuses those that cannot be paired, and applies the verdict rule."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from flipwise.core.errors import InputError, require
from flipwise.core.types import Question
from flipwise.runs.differences import differences, setting_differences
from flipwise.runs.records import Record
from flipwise.runs.run import Run
from flipwise.stats.verdict import Budget, FixedTest

if TYPE_CHECKING:
    from flipwise.stats.sequential import SequentialTest

ALLOWABLE = ("prompts", "gold", "scorer", "settings")


@dataclass(slots=True)
class Pair:
    id: str
    baseline: Sequence[Record]
    candidate: Sequence[Record]
    """The answers that came."""
    missing: int
    """The candidate's failed or unfinished requests."""
    before: float
    after: float | None

    @classmethod
    def of(cls, baseline: Sequence[Record], asked: Sequence[Record], expected: int = 0) -> "Pair":
        came = [record for record in asked if not record.failed]
        after = sum(record.correct for record in came) / len(came) if came else None
        before = sum(record.correct for record in baseline) / len(baseline)
        return cls(baseline[0].id, baseline, came, max(expected, len(asked)) - len(came), before, after)

    def loss(self, missing_score: float) -> float:
        """Baseline minus candidate, where each missing answer is given this score."""
        right = (self.after or 0.0) * len(self.candidate) + self.missing * missing_score
        return round(self.before - right / (len(self.candidate) + self.missing), 12)

    @property
    def cell(self) -> str | None:
        """Its place in the 2×2 table, by each side's majority. An even split sides with the other run."""
        if self.after is None:
            return None
        if self.before > 0.5 > self.after:
            return "lost"
        if self.before < 0.5 < self.after:
            return "gained"
        return "both_right" if self.before + self.after >= 1 else "both_wrong"


def losses(pairs: Sequence[Pair]) -> tuple[list[float], list[float]]:
    """With missing answers as wrong, then as right: they count against either verdict."""
    worst = [pair.loss(0) for pair in pairs]
    return worst, [pair.loss(1) if pair.missing else loss for pair, loss in zip(pairs, worst, strict=True)]


def shared_questions(base: Run, candidate: Run, first: int | None, common: bool, allow: Collection[str]) -> list[str]:
    """The ids to compare, in the baseline's order, after checking that they were asked alike."""
    for name in allow:
        require(name in ALLOWABLE, f"--allow takes {', '.join(ALLOWABLE)}, not '{name}'.")
    wanted = list(base.questions)[:first]
    ids = [id for id in wanted if id in candidate.questions]
    both = f"{base.path} and {candidate.path}"
    require(
        ids, f"{both} share no question: their ids look like '{wanted[0]}' and '{next(iter(candidate.questions))}'."
    )
    lacking = (
        []
        if candidate.manifest.sequential
        else [id for id in wanted if id not in candidate.questions and id in base.answered]
    )
    added = [] if first or base.manifest.sequential else [id for id in candidate.questions if id not in base.questions]
    require(
        common or not (lacking or added),
        f"{both} ask different questions: "
        f"{len(lacking):,} are only in the first and {len(added):,} only in the second, "
        f"such as '{next(iter(lacking + added), '')}'. Compare the {len(ids):,} that they share with --common.",
    )

    found: dict[str, str] = {}
    for id in ids:
        if (kind := _question_difference(base.questions[id], candidate.questions[id])) and kind not in found:
            found[kind] = f"{'prompts' if kind == 'prompts' else 'gold answers'} (first at '{id}')"
    ours, theirs = base.manifest, candidate.manifest
    if ours.scorer != theirs.scorer:
        found["scorer"] = f"scorer ('{ours.scorer}' against '{theirs.scorer}'; flipwise rescore can make them match)"
    changes = setting_differences(ours.settings, theirs.settings)
    if ours.source == theirs.source:
        changes += differences(ours.source_settings, theirs.source_settings)
    if changes:
        found["settings"] = f"request settings: {', '.join(map(str, changes))}"
    if refused := {kind: text for kind, text in found.items() if kind not in allow}:
        options = " ".join(f"--allow {kind}" for kind in refused)
        raise InputError(f"{both} differ in {'; '.join(refused.values())}. If that is deliberate, add {options}.")
    return ids


def _question_difference(ours: Question, theirs: Question) -> str | None:
    if ours.hash or theirs.hash:
        return None if ours.fingerprint == theirs.fingerprint else "prompts"
    if ours.prompt != theirs.prompt:
        return "prompts"
    if ours.gold == theirs.gold or not ours.gold or not theirs.gold:
        return None
    # Some evaluators keep only the number of a worked solution.
    short = {gold.rpartition("####")[2].strip().replace(",", "") for gold in (ours.gold, theirs.gold)}
    return "gold" if len(short) > 1 else None


def sequential_test(base: Run, margin: float, budget: Budget) -> "SequentialTest":
    from flipwise.stats.sequential import SequentialTest, rerun_noise

    groups = base.answered.values()
    noise = rerun_noise([sum(record.correct for record in group) for group in groups], [len(group) for group in groups])
    return SequentialTest(margin, noise, budget)


def judge(
    base: Run, candidate: Run, ids: Sequence[str], margin: float, budget: Budget
) -> tuple[list[Pair], "FixedTest | SequentialTest", list[tuple[float, float]], list[Pair]]:
    """The pairs that the verdict rests on, its test, a sequential test's path, and the pairs that came after it."""
    if not (candidate.stopped_early or base.manifest.sequential):
        pairs = _pairs(base, candidate, ids, candidate.manifest.passes)
        return pairs, FixedTest.of(*losses(pairs), margin, budget), [], []

    wanted = set(ids)
    order = [r.id for r in (candidate if candidate.stopped_early else base).fair_passes[0] if r.id in wanted]
    pairs = _pairs(base, candidate, order, 1 if candidate.stopped_early else candidate.manifest.passes)
    test = sequential_test(base, margin, budget)
    test.add(*losses(pairs))
    lengths = [len(records) for records in candidate.fair_passes]
    if test.verdict == "inconclusive" and candidate.manifest.sequential and lengths[1:2] == lengths[:1]:
        pairs = _pairs(base, candidate, order, 2)
        return pairs, test.final(*losses(pairs)), test.path, []
    return pairs[: test.questions], test, test.path, pairs[test.questions :]


def _pairs(base: Run, candidate: Run, ids: Sequence[str], passes: int) -> list[Pair]:
    asked: dict[str, list[Record]] = {}
    for records in candidate.fair_passes[:passes]:
        for record in records:
            asked.setdefault(record.id, []).append(record)
    # In file order no part is a fair sample, so every unfinished request counts.
    expected = passes if candidate.manifest.order == "file" and not candidate.manifest.source else 1
    return [Pair.of(base.answered[id], asked.get(id, ()), expected) for id in ids if id in base.answered]
