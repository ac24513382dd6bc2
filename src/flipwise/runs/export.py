"""Writes a run as a plain file: JSONL, CSV or Parquet."""

import csv
import math
from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from flipwise.core.trace import IMPOSSIBLE, Trace
from flipwise.runs.records import Answer
from flipwise.runs.run import Run
from flipwise.tasks.registry import TASKS

COLUMNS = {
    "id": "string", "pass": "int64", "prompt": "string", "gold": "string", "response": "string", "correct": "bool",
    "outcome": "string", "extracted": "string", "finish_reason": "string", "reasoning": "string", "error": "string",
    "subject": "string", "position": "int64", "prompt_tokens": "int64", "completion_tokens": "int64",
    "cached_tokens": "int64", "seconds": "double", "replica": "int64", "rank": "int64", "retries": "int64",
    "timeouts": "int64", "task": "string", "scorer": "string", "settings": "string", "stopped_early": "bool",
}  # fmt: skip
_FORMULA_STARTS = tuple("=+-@＝＋－＠")  # noqa: RUF001


def _rows(run: Run, tokens: bool) -> Iterator[dict[str, Any]]:
    manifest = run.manifest
    shared = {
        "task": manifest.task if manifest.task in TASKS else None,
        "scorer": manifest.scorer,
        "settings": manifest.settings,
        "stopped_early": run.stopped_early or None,
    }
    # An unfinished pass in file order is no fair sample, so what it lacks has to show.
    show_missing = manifest.order == "file" and not manifest.source
    for number, records in enumerate(run.passes):
        for position, question in enumerate(run.questions.values()):
            if record := records.get(question.id):
                answer = run.answer(record)
            elif show_missing:
                answer = Answer(id=question.id, pass_=number, position=position, outcome="failed", error="not asked")
            else:
                continue
            row = {"id": question.id, "pass": number, "prompt": question.prompt, "gold": question.gold}
            row |= {"response": answer.text, "correct": None if answer.failed else answer.correct}
            row |= {"finish_reason": answer.stop or "error", "subject": question.subject, **shared}
            row |= {name: getattr(answer, name) for name in COLUMNS if name not in row}
            if tokens and (trace := run.trace(answer)):
                row |= _token_fields(trace, run.vocabulary)
            yield row


def _token_fields(trace: Trace, vocabulary: dict[int, str]) -> dict[str, Any]:
    top = [
        [(token, None if math.isnan(value) else max(round(value, 7), IMPOSSIBLE)) for token, value in row]
        for row in trace.all_candidates()
    ]
    texts = [vocabulary.get(token, "") for token in trace.ids] if vocabulary else None
    if trace.has_ids:
        return {"token_ids": trace.ids, "token_texts": texts, "top_logprobs": top or None}
    by_text = [[(vocabulary.get(token, ""), value) for token, value in row] for row in top]
    return {"token_texts": texts, "top_logprobs_by_text": by_text or None}


def _flat(row: dict[str, Any]) -> dict[str, Any]:
    for name in ("prompt", "settings"):
        if not isinstance(row[name], str | None):
            row[name] = msgspec.json.encode(row[name]).decode()
    return row


def _jsonl(run: Run, path: Path) -> None:
    with path.open("wb") as file:
        for row in _rows(run, tokens=True):
            file.write(msgspec.json.encode({k: v for k, v in row.items() if v is not None or k == "response"}) + b"\n")


def _runs_as_formula(text: str) -> bool:
    return text.lstrip(" ").startswith(("\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS)


def escaped_cell(value: Any) -> Any:
    """A leading apostrophe makes a spreadsheet show the cell as text."""
    if not isinstance(value, str):
        return value
    value = value.replace("\0", "\ufffd")
    return f"'{value}" if _runs_as_formula(value.lstrip("'")) else value


def unescaped_cell(text: str) -> str:
    return text[1:] if text.startswith("'") and _runs_as_formula(text.lstrip("'")) else text


def _csv(run: Run, path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        # Every text is quoted, so that a spreadsheet that splits on semicolons finds no new cell inside one.
        writer = csv.DictWriter(file, COLUMNS, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writeheader()
        for row in _rows(run, tokens=False):
            writer.writerow({name: escaped_cell(value) for name, value in _flat(row).items()})


def _parquet(run: Run, path: Path) -> None:
    import pyarrow
    import pyarrow.parquet

    schema = pyarrow.schema([(name, pyarrow.type_for_alias(kind)) for name, kind in COLUMNS.items()])
    rows = map(_flat, _rows(run, tokens=False))
    with pyarrow.parquet.ParquetWriter(path, schema) as writer:
        while batch := list(islice(rows, 4096)):
            writer.write_table(pyarrow.Table.from_pylist(batch, schema))


WRITERS: dict[str, Callable[[Run, Path], None]] = {".jsonl": _jsonl, ".csv": _csv, ".parquet": _parquet}
