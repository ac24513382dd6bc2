"""Every question of a result, laid out for the page's question browser."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from flipwise.analysis.compare import Comparison
from flipwise.analysis.divergence import Divergence, divergence_between, whole_text
from flipwise.analysis.flips import contrasting
from flipwise.analysis.summary import Summary
from flipwise.runs.records import Record
from flipwise.runs.run import Run

_BINS = 10


@dataclass(frozen=True)
class Shown:
    number: int
    outcome: str
    extracted: str | None
    text: str


@dataclass(frozen=True)
class Entry:
    id: str
    cell: str | None
    subject: str | None
    gist: str
    prompt: str
    gold: str
    sides: list[list[Shown]]
    """Each run's answers, with the one that is typical of it first."""
    divergence: Divergence | None


def _shown(run: Run, id: str, typical: Record | None) -> list[Shown]:
    records = sorted((found[id] for found in run.passes if id in found), key=lambda record: record is not typical)
    answers = map(run.answer, records)
    return [
        Shown(answer.pass_ + 1, answer.outcome, answer.extracted, answer.error or whole_text(answer))
        for answer in answers
    ]


def _entry(
    runs: Sequence[Run], id: str, cell: str | None, typical: Sequence[Record | None], divergence: Divergence | None
) -> Entry:
    question = next((run.questions[id] for run in runs if not run.questions[id].hash), runs[0].questions[id])
    sides = [_shown(run, id, record) for run, record in zip(runs, typical, strict=True)]
    last_turn = question.prompt if isinstance(question.prompt, str) else str(question.prompt[-1]["content"])
    gist = last_turn.rpartition("\n\nQuestion: ")[2][:160]
    return Entry(id, cell, question.subject, gist, question.text, question.gold, sides, divergence)


def entries(result: Summary | Comparison) -> list[Entry]:
    if isinstance(result, Summary):
        run = result.run
        asked = [id for id in run.questions if any(id in found for found in run.passes)]
        return [_entry([run], id, None, [None], None) for id in asked[: result.questions]]
    base, candidate = result.runs
    found = []
    for pair in sorted(result.pairs, key=lambda pair: ["lost", "gained", pair.cell].index(pair.cell)):
        if pair.candidate:
            ours, theirs = contrasting(pair)
            found.append(
                _entry(
                    result.runs, pair.id, pair.cell, [ours, theirs], divergence_between(base, ours, candidate, theirs)
                )
            )
        else:
            found.append(_entry(result.runs, pair.id, None, [None, None], None))
    return found


def along_send_order(result: Summary | Comparison) -> list[tuple[float, ...]]:
    """For each tenth of the first pass: its middle position, its accuracy, and the baseline's on the same questions."""
    run = result.run if isinstance(result, Summary) else result.runs[1]
    before = {} if isinstance(result, Summary) else {pair.id: pair.before for pair in result.pairs}
    records = [r for r in run.fair_passes[0] if not r.failed and (not before or r.id in before)]
    bins = min(_BINS, len(records) // 10)
    parts = [records[len(records) * index // bins : len(records) * (index + 1) // bins] for index in range(bins)]
    return [
        (
            fmean(r.position for r in part),
            fmean(r.correct for r in part),
            *([fmean(before[r.id] for r in part)] if before else []),
        )
        for part in parts
    ]
