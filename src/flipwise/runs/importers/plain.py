"""The plain file: rows with an id, a prompt, a gold answer and a response."""

from pathlib import Path
from typing import Annotated, Any

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.trace import Trace, text_ids
from flipwise.core.types import Settings
from flipwise.runs.export import unescaped_cell
from flipwise.runs.importers.base import Imported, Row
from flipwise.tasks.columns import normal_name
from flipwise.tasks.question_files import question_from
from flipwise.tasks.tables import read_table

Count = Annotated[int, msgspec.Meta(ge=0)]


class Answered(msgspec.Struct):
    response: str | float | None
    finish_reason: str | None = None
    correct: bool | None = None
    pass_: Count = msgspec.field(default=0, name="pass")
    position: Count | None = None
    extracted: str = ""
    outcome: str | None = None
    reasoning: str | None = None
    error: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    timeouts: int = 0
    token_ids: list[Count] | None = None
    token_texts: list[str] | None = None
    top_logprobs: list[list[tuple[Count, float | None]] | None] | None = None
    top_logprobs_by_text: list[list[tuple[str, float | None]]] | None = None
    task: str | None = None
    scorer: str | None = None
    settings: Settings | None = None
    stopped_early: bool = False


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    tables = [path for path in files if path.suffix.lower() in (".jsonl", ".json", ".csv", ".tsv", ".parquet")]
    if len(files) > 1 and len(tables) != 1:
        return None
    path = (tables or files)[0]
    imported = Imported("a plain file", path.stem, None, [], scores_gaps=True)
    places: dict[tuple[str, int], str] = {}
    counts: dict[int, int] = {}
    for place, cells in read_table(path):
        if path.suffix.lower() == ".csv":
            cells = {name: unescaped_cell(value) for name, value in cells.items()}
        answered = _answered(cells, place)
        question = question_from(cells, place, counts.get(answered.pass_, 0), needs_gold=answered.correct is None)
        counts[answered.pass_] = counts.get(answered.pass_, 0) + 1
        if (earlier := places.setdefault((question.id, answered.pass_), place)) != place:
            raise InputError(
                f"{place} repeats the id '{question.id}' of {earlier}. If it is a rerun, give it another \"pass\"."
            )
        imported.task, imported.scorer = answered.task or imported.task, answered.scorer or imported.scorer
        imported.settings = answered.settings or imported.settings
        imported.sequential |= answered.stopped_early
        text = None if answered.response is None or answered.error else str(cells.get("response", answered.response))
        extracted = None if answered.outcome == "no_answer" else answered.extracted
        imported.rows.append(
            Row(
                question,
                text,
                answered.correct,
                extracted,
                answered.finish_reason,
                answered.pass_,
                answered.position,
                answered.reasoning,
                answered.prompt_tokens,
                answered.completion_tokens,
                _trace(answered, imported.vocabulary),
                answered.error,
                answered.timeouts,
            )
        )
    return imported


def _answered(cells: dict[str, Any], place: str) -> Answered:
    fields = {normal_name(name): value for name, value in cells.items()}
    require("response" in fields, f'{place} has no "response". To get answers to these questions, use flipwise run.')
    given = {name: value for name, value in fields.items() if value not in ("", None) or name == "response"}
    try:
        if isinstance(given.get("settings"), str):  # in a table's cell
            given["settings"] = msgspec.json.decode(given["settings"])
        if isinstance(given.get("correct"), float):
            given["correct"] = {0.0: False, 1.0: True}.get(given["correct"], given["correct"])
        return msgspec.convert(given, Answered, strict=False)
    except msgspec.DecodeError as error:
        raise InputError(f"{place}: {error}. See docs/formats.md for the plain file.") from error


def _trace(row: Answered, vocabulary: dict[int, str]) -> Trace | None:
    if row.token_ids:
        vocabulary.update(zip(row.token_ids, row.token_texts or (), strict=False))
        return Trace.of(row.token_ids, [at or () for at in row.top_logprobs or ()])
    if row.token_texts:
        top = [
            [(text_ids([text], vocabulary)[0], value) for text, value in at] for at in row.top_logprobs_by_text or ()
        ]
        return Trace.of(text_ids(row.token_texts, vocabulary), top)
    return None
