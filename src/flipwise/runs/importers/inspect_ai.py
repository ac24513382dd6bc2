"""Inspect: `.json` logs, and `.eval` archives."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from flipwise.core.errors import InputError, require
from flipwise.core.files import parse_json, read_json
from flipwise.core.limits import DOCUMENT_BYTES, LINE_BYTES, MB
from flipwise.core.types import Question
from flipwise.runs.importers.base import (
    Imported,
    Row,
    choose,
    gold_text,
    head,
    model_output,
    only_one,
    prompt_from,
    right,
)

_JSON_LOG = re.compile(rb'\W*"version"\s*:\s*\d+\s*,\s*"status"')


def read(files: list[Path], metric: str | None, filter: str | None) -> Imported | None:
    logs = [
        path for path in files if path.suffix == ".eval" or (path.suffix == ".json" and _JSON_LOG.match(head(path)))
    ]
    if not logs:
        return None
    path = only_one(logs, "logs")
    if path.suffix == ".eval":
        samples = _members(path)
        log = next(samples)
    else:
        log = read_json(path)
        samples = iter(log.get("samples") or ())
    task = log["eval"]["task"].rpartition("/")[2]
    imported = Imported("Inspect", task, None, [], log["eval"].get("model"))
    sampling = {**(log["eval"].get("model_generate_config") or {}), **((log.get("plan") or {}).get("config") or {})}
    imported.source_settings = {key: sampling.get(key) for key in ("max_tokens", "temperature", "top_p", "stop_seqs")}
    if log.get("status") != "success":
        imported.notes.append("Inspect did not finish this run, so its answers lean toward the short ones.")
    imported.rows = [_row(sample, metric, imported) for sample in samples]
    imported.rows.sort(key=lambda row: (len(row.question.id), row.question.id))
    return imported


def _members(path: Path) -> Iterator[Any]:
    """The header, then each sample."""
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:  # members are Zstandard-compressed
        from backports.zstd import ZstdError, zipfile
    import zlib

    try:
        with zipfile.ZipFile(path) as archive:
            members = {member.filename: member for member in archive.infolist()}  # the last of a name wins
            wanted = [members.get("header.json") or members["_journal/start.json"]]
            wanted += [
                member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")
            ]
            sizes = [member.file_size for member in wanted]
            require(
                max(sizes) <= LINE_BYTES and sum(sizes) <= 4 * DOCUMENT_BYTES,
                f"{path} expands past the limit of {LINE_BYTES // MB} MB a sample or "
                f"{4 * DOCUMENT_BYTES // MB:,} MB in all.",
            )
            for member in wanted:
                with archive.open(member) as file:
                    yield parse_json(file.read(member.file_size + 1), f"{path}, {member.filename}")
    except (zipfile.BadZipFile, ZstdError, zlib.error, EOFError, RuntimeError) as error:
        raise InputError(f"{path} is not a whole Inspect log: {error}.") from error


def _row(sample: dict[str, Any], metric: str | None, imported: Imported) -> Row:
    attachments = sample.get("attachments") or {}

    def resolved(value: Any) -> Any:
        if isinstance(value, str):
            return (
                attachments.get(value.removeprefix("attachment://"), value)
                if value.startswith("attachment://")
                else value
            )
        if isinstance(value, dict):
            return {key: resolved(item) for key, item in value.items()}
        return [resolved(item) for item in value] if isinstance(value, list) else value

    sent = resolved(sample.get("messages") or sample["input"])
    subject = (sample.get("metadata") or {}).get("subject")
    question = Question(
        str(sample["id"]),
        sent if isinstance(sent, str) else prompt_from(sent),
        gold_text(sample["target"]),
        subject and str(subject),
    )
    row = Row(question, None, pass_=sample.get("epoch", 1) - 1)
    if sample.get("error"):
        row.error = str(sample["error"].get("message"))
        return row
    model_output(row, resolved(sample.get("output")))
    values: dict[str, tuple[Any, Any]] = {}
    for name, score in (sample.get("scores") or {}).items():
        parts = score["value"] if isinstance(score["value"], dict) else {"": score["value"]}
        values |= {f"{name}.{key}".rstrip("."): (value, score.get("answer")) for key, value in parts.items()}
    if values:
        imported.metric = imported.metric or choose(values, metric, ["acc", "accuracy"], "metric", imported.notes)
        imported.scorer = f"Inspect {imported.metric}"
        value, answer = values.get(imported.metric, (None, None))
        row.correct, row.extracted = right(value), "" if answer is None else resolved(answer) or None
    return row
