"""The `.baseline` file: a run's outcomes as one small JSON text, a line for each question."""

import base64
import zlib
from pathlib import Path
from typing import Any

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.files import read_json
from flipwise.core.limits import MB
from flipwise.core.trace import Trace
from flipwise.core.types import Outcome, Question
from flipwise.runs.records import FORMAT_VERSION, Answer, Record, drawn_order
from flipwise.runs.run import Run, read_manifest
from flipwise.runs.writer import RunWriter
from flipwise.tasks.registry import TASKS, load_task
from flipwise.tasks.task import Selection

TRACED_QUESTIONS, TRACED_PASSES = 100, 4
_TRACE_BYTES = 800_000
_LETTERS: dict[Outcome, str] = {
    "correct": "C", "wrong": "W", "no_answer": "N", "truncated": "T", "loop": "L", "empty": "E", "failed": "F",
}  # fmt: skip
_OUTCOMES = {letter: outcome for outcome, letter in _LETTERS.items()}
_ABSENT = "-"


class Line(msgspec.Struct, array_like=True):
    id: str
    hash: str
    outcomes: str
    digests: str


class Document(msgspec.Struct):
    manifest: dict[str, Any]
    answers: list[Line]
    questions: list[Question] = []
    traces: list[tuple[str, str]] = []


def write_baseline(run: Run, path: Path, traces: bool) -> None:
    require(
        not run.stopped_early,
        f"{run.path} stopped early, so it is no baseline. Finish it with --resume, "
        "or make one with flipwise run --repeats 4.",
    )
    unanswered = len(run.questions) - len(run.answered)
    require(
        unanswered <= len(run.questions) / 10,
        f"{run.path} has no answer to {unanswered:,} of its questions, which a gate would never ask. "
        "Finish it with --resume.",
    )
    passes = [{record.id: record for record in records} for records in run.fair_passes]
    cut, packed = _packed_traces(run, passes) if traces else (None, [])
    task = _rebuildable_from(run)
    manifest = msgspec.structs.replace(
        run.manifest,
        task=task or run.manifest.task,
        built_in=bool(task),
        order="file",
        command=None,
        history=run.manifest.history[-1:],
        trace_positions=cut,
    )
    sections: dict[str, list[Any]] = {
        "answers": [
            _line(question, [records.get(question.id) for records in passes]) for question in run.questions.values()
        ],
        "questions": [] if task else list(run.questions.values()),
        "traces": packed,
    }
    header = msgspec.json.format(msgspec.json.encode(manifest))
    parts = [b'"format": %d' % FORMAT_VERSION, b'"manifest": ' + header]
    parts += [
        b'"%s": [\n%s\n]' % (name.encode(), b",\n".join(map(msgspec.json.encode, rows)))
        for name, rows in sections.items()
        if rows
    ]
    path.write_bytes(b"{\n" + b",\n".join(parts) + b"\n}\n")


def _line(question: Question, records: list[Record | None]) -> Line:
    outcomes = "".join(_LETTERS[record.outcome] if record else _ABSENT for record in records)
    digests = " ".join(
        f"{record.digest:08x}" if record and record.digest is not None else _ABSENT for record in records
    )
    return Line(question.id, question.fingerprint, outcomes, digests)


def _rebuildable_from(run: Run) -> str | None:
    """The built-in task that has these very questions. Any others have to travel in the file."""
    if run.manifest.built_in:
        return run.manifest.task
    task = run.manifest.task if run.manifest.task in TASKS else next(iter(run.questions)).rpartition("-")[0]
    try:
        rebuilt_questions(run, task, None)
    except InputError:
        return None
    return task


def rebuilt_questions(run: Run, task: str, data: str | Path | None) -> list[Question]:
    require(task in TASKS, f"{run.path} holds no questions, and its task '{task}' is not built in.")
    loaded = {question.id: question for question in load_task(task, Selection(), data).questions}
    changed = [
        id
        for id, question in run.questions.items()
        if id not in loaded or loaded[id].fingerprint != question.fingerprint
    ]
    require(
        not changed,
        f"{len(changed):,} questions of {task} differ from those that {run.path} was made with, such as "
        f"{next(iter(changed), '')}. Point --data or $FLIPWISE_DATA at the same copy of the data set.",
    )
    return [loaded[id] for id in run.questions]


def full_questions(run: Run, data: str | Path | None = None) -> list[Question]:
    """A run's questions with their prompts, which a `.baseline` file may hold by hash alone."""
    if any(question.hash for question in run.questions.values()):
        return rebuilt_questions(run, run.manifest.task, data)
    return list(run.questions.values())


def _packed_traces(run: Run, passes: list[dict[str, Record]]) -> tuple[int, list[tuple[str, str]]]:
    chosen = [q.id for q in drawn_order(list(run.questions.values()), 0) if q.id in run.answered][:TRACED_QUESTIONS]
    whole = {
        id: [run.trace(records[id]) if id in records else None for records in passes[:TRACED_PASSES]] for id in chosen
    }
    require(
        any(t and t.width for traces in whole.values() for t in traces),
        f"{run.path} has no logprobs for --traces to keep.",
    )
    cut = run.manifest.trace_positions or 256
    while True:
        heads = {
            id: msgspec.msgpack.encode([trace and trace.head(cut) for trace in traces]) for id, traces in whole.items()
        }
        packed = [(id, base64.b64encode(zlib.compress(data)).decode()) for id, data in heads.items()]
        if sum(len(text) for _, text in packed) <= _TRACE_BYTES:
            return cut, packed
        cut = cut * 3 // 4


def unpack_baseline(folder: Path, path: Path) -> None:
    data = read_json(path)
    require(isinstance(data, dict) and "format" in data, f"{path} is not a baseline. Make one with flipwise export.")
    manifest = read_manifest(
        {**data["manifest"], "format": data["format"]} if isinstance(data.get("manifest"), dict) else data, path
    )
    try:
        document = msgspec.convert(data, Document)
        given = {question.id: question for question in document.questions}
        questions = {
            line.id: given.get(line.id) or Question(line.id, "", "", hash=line.hash) for line in document.answers
        }
        if len(questions) < max(1, len(document.answers)) or any(
            questions[a.id].fingerprint != a.hash for a in document.answers
        ):
            raise ValueError("its questions are repeated, missing or do not match their hashes")
        traces = dict(document.traces)
        with RunWriter(folder) as writer:
            writer.begin(manifest, questions.values())
            for position, line in enumerate(document.answers):
                _unpack_line(writer, line, position, _unpacked(traces[line.id]) if line.id in traces else [])
    except (msgspec.DecodeError, ValueError, KeyError, zlib.error) as error:
        raise InputError(f"{path} is damaged ({error}). Restore it, or export it again.") from error


def _unpack_line(writer: RunWriter, line: Line, position: int, traces: list[Trace | None]) -> None:
    passes = range(writer.manifest.passes)
    for number, letter, digest in zip(passes, line.outcomes, line.digests.split(), strict=True):
        if letter != _ABSENT:
            answer = Answer(id=line.id, pass_=number, position=position, outcome=_OUTCOMES[letter])
            answer.stop = "length" if letter == "T" else None
            answer.digest = None if digest == _ABSENT else int(digest[:8], 16)
            writer.append(answer, traces[number] if number < len(traces) else None)


def _unpacked(text: str) -> list[Trace | None]:
    data = zlib.decompressobj().decompress(base64.b64decode(text), MB)
    return msgspec.msgpack.decode(data, type=list[Trace | None])
