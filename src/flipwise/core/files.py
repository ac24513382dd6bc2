"""Reads and writes users' files within the limits, with errors that name the place."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.limits import DOCUMENT_BYTES, LINE_BYTES, MB


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8 (in a spreadsheet: 'CSV UTF-8').") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error


def _encoding(path: Path) -> str:
    with path.open("rb") as file:
        return json.detect_encoding(file.read(4))  # UTF-8, 16 or 32, with or without a BOM


def read_text(path: Path, newline: str | None = None) -> str:
    with reading(path):
        require(path.stat().st_size <= DOCUMENT_BYTES, f"{path} is over the limit of {DOCUMENT_BYTES // MB:,} MB.")
        with path.open(encoding=_encoding(path), newline=newline) as file:
            return file.read()


def lenient_json(text: str | bytes) -> Any:
    """Slower than msgspec, but takes NaN and half a surrogate pair, which Python programs write."""
    return json.loads(json.dumps(json.loads(text), ensure_ascii=False).encode(errors="replace"))


def parse_json(text: str | bytes, place: str) -> Any:
    try:
        try:
            return msgspec.json.decode(text)
        except msgspec.DecodeError:
            return lenient_json(text)
    except RecursionError as error:
        raise InputError(f"{place} is nested too deeply to be a real file.") from error
    except ValueError as error:
        raise InputError(f"{place} is not valid JSON: {error}.") from error


def read_json(path: Path) -> Any:
    return parse_json(read_text(path), str(path))


def json_lines(path: Path) -> Iterator[tuple[str, Any]]:
    """Each non-blank line's place and value."""
    with reading(path), path.open(encoding=_encoding(path)) as file:
        for number, line in enumerate(iter(partial(file.readline, LINE_BYTES), ""), 1):
            place = f"{path}, line {number}"
            require(len(line) < LINE_BYTES, f"{place} is over the limit of {LINE_BYTES // MB} MB a line.")
            if line.strip():
                yield place, parse_json(line.removeprefix("\ufeff"), place)


def json_rows(path: Path) -> Iterator[tuple[str, Any]]:
    """Like `json_lines`, but one JSON array may stand in the file instead."""
    with reading(path), path.open(encoding=_encoding(path)) as file:
        is_array = file.read(1000).lstrip().startswith("[")
    if is_array:
        return ((f"{path}, row {number}", row) for number, row in enumerate(read_json(path), 1))
    return json_lines(path)


@contextmanager
def replacing(path: str | Path) -> Iterator[Path]:
    """A scratch file that becomes `path` once it is whole."""
    path = Path(path)
    is_device = path.exists() and not path.is_file() and not path.is_dir()
    scratch = path if is_device else path.parent / f".{path.name}.{os.getpid()}.tmp"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            yield scratch
            if not is_device:
                scratch.replace(path)
        finally:
            if not is_device:
                scratch.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error


def write_text(path: str | Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8", errors="replace")
