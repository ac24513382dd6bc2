"""`show`: what one run holds."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from flipwise.core.errors import Exit, require, require_at_least
from flipwise.core.types import OUTCOMES, EngineInfo, Question
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.records import Answer, Record
from flipwise.runs.run import Run
from flipwise.stats.bounded import accuracy_interval, mean


@dataclass(frozen=True)
class Score:
    name: str
    questions: int
    scored: int
    correct: int
    accuracy: float | None


@dataclass(frozen=True)
class QuestionView:
    question: Question
    answers: list[Answer]


@dataclass(frozen=True)
class Summary:
    """A run's figures. It can be passed wherever a run is wanted."""

    path: str
    name: str
    task: str
    scorer: str
    engines: list[EngineInfo]
    questions: int
    passes: int
    scored: int
    """Answers that came, over all passes."""
    correct: int
    accuracy: float | None
    """The mean over questions of each one's mean over passes."""
    interval: tuple[float, float] | None
    flip_rate: float | None
    outcomes: dict[str, int]
    truncated: int
    cut_by_context: int
    """Truncated before `max_tokens`, because the server lowered the budget."""
    unfinished: int
    stopped_by_gate: bool
    marker: str | None
    without_marker: int
    retries: int
    timeouts: int
    failures: dict[str, int]
    by_pass: list[Score]
    by_subject: list[Score]
    rest: Score | None
    """With `first`, the questions after those."""
    notes: list[str]
    selected: list[QuestionView] | None
    run: Run = field(repr=False, compare=False)

    def __fspath__(self) -> str:
        return self.path

    @property
    def exit_code(self) -> Exit:
        return Exit.UNDELIVERED if self.failures or self.unfinished else Exit.OK


def show(
    run: RunLike,
    *,
    first: int | None = None,
    question: str | None = None,
    outcome: str | None = None,
    metric: str | None = None,
    filter: str | None = None,
) -> Summary:
    """Summarise a run, or its `first` questions. `question` or `outcome` selects answers to list in full."""
    require_at_least(1, first=first)
    require(outcome in (None, *OUTCOMES), f"There is no outcome '{outcome}'. Choose from {', '.join(OUTCOMES)}.")
    run = open_run(run, metric, filter)
    manifest = run.manifest
    stored: dict[str, list[Record]] = {id: [] for id in run.questions}
    for record in run.records:
        stored[record.id].append(record)
    ids = [id for id in run.questions if stored[id] or not manifest.sequential]
    ids, rest = ids[:first], ids[first:] if first else []
    groups = [stored[id] for id in ids]
    records = [record for group in groups for record in group]
    answered = [record for record in records if not record.failed]
    total, tally = score("all", groups), Counter(question_means(groups))
    counts = Counter(record.outcome for record in records)
    budget = manifest.settings.max_tokens if manifest.settings else 0
    subjects: dict[str, list[list[Record]]] = {}
    for id in ids:
        subjects.setdefault(run.questions[id].subject or "", []).append(stored[id])

    selected = None
    if question is not None:
        selected = [view(run, question)]
    elif outcome:
        selected = [view(run, id) for id in ids if any(record.outcome == outcome for record in stored[id])]
    return Summary(
        path=str(run.path),
        name=run.name,
        task=manifest.task,
        scorer=manifest.scorer,
        engines=manifest.engines,
        questions=len(ids),
        passes=manifest.passes,
        scored=total.scored,
        correct=total.correct,
        accuracy=total.accuracy,
        interval=accuracy_interval(tally) if tally else None,
        flip_rate=flip_rate(groups),
        outcomes={name: counts[name] for name in OUTCOMES},
        truncated=sum(record.truncated for record in answered),
        cut_by_context=sum(r.truncated and (r.completion_tokens or budget) < budget for r in answered),
        unfinished=0 if manifest.sequential or manifest.source else len(ids) * manifest.passes - len(records),
        stopped_by_gate=manifest.sequential,
        marker=manifest.marker,
        without_marker=sum(record.marked is False for record in answered),
        retries=sum(record.retries for record in records),
        timeouts=sum(record.timeouts for record in records),
        failures=failures(records),
        by_pass=[
            score(f"pass {n + 1}", [[found[id]] for id in ids if id in found]) for n, found in enumerate(run.passes)
        ],
        by_subject=[score(name, found) for name, found in sorted(subjects.items())] if len(subjects) > 1 else [],
        rest=score("the rest", [stored[id] for id in rest]) if rest else None,
        notes=manifest.notes,
        selected=selected,
        run=run,
    )


def view(run: Run, id: str) -> QuestionView:
    require(id in run.questions, f"{run.path} has no question '{id}'. Its ids look like '{next(iter(run.questions))}'.")
    return QuestionView(run.questions[id], [run.answer(records[id]) for records in run.passes if id in records])


def question_means(groups: Iterable[Sequence[Record]]) -> list[float]:
    scores = ([record.correct for record in group if not record.failed] for group in groups)
    return [sum(found) / len(found) for found in scores if found]


def score(name: str, groups: Sequence[Sequence[Record]]) -> Score:
    means = Counter(question_means(groups))
    outcomes = Counter(record.outcome for group in groups for record in group)
    return Score(
        name, len(groups), outcomes.total() - outcomes["failed"], outcomes["correct"], mean(means) if means else None
    )


def flip_rate(groups: Iterable[Sequence[Record]]) -> float | None:
    """The chance that two passes disagree on whether a question is right."""
    rates = []
    for group in groups:
        if len(group) > 1 and (count := sum(not record.failed for record in group)) > 1:
            right = sum(record.correct for record in group)
            rates.append(2 * right * (count - right) / (count * (count - 1)))
    return sum(rates) / len(rates) if rates else None


def failures(records: Iterable[Record]) -> dict[str, int]:
    """The reasons why requests failed, commonest first."""
    return dict(Counter(record.error or "unknown" for record in records if record.failed).most_common())
