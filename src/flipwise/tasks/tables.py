"""Reads rows from JSONL, JSON, CSV, TSV and Parquet files, each with its place for messages."""

import csv
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from typing import Any

from flipwise.core.errors import InputError, require
from flipwise.core.files import json_lines, json_rows, read_json, read_text
from flipwise.core.limits import DOCUMENT_BYTES, LINE_BYTES, MB
from flipwise.tasks.columns import Columns

Rows = Iterator[tuple[str, dict[str, Any]]]
_TITLE_ROWS = 20


def read_table(path: Path, columns: Columns | None = None) -> Rows:
    require(path.is_file(), f"{path} is not a file. Check the path.")
    suffix = path.suffix.lower()
    require(suffix not in (".xls", ".xlsx", ".ods"), f"{path} is a workbook. Save the sheet as CSV UTF-8.")
    if suffix in (".csv", ".tsv", ".txt"):
        return _delimited(path, columns or Columns())
    readers: dict[str, Callable[[Path], Iterable[tuple[str, Any]]]] = {".json": _json, ".parquet": _parquet}
    return _objects(readers.get(suffix, json_rows)(path))


def _objects(rows: Iterable[tuple[str, Any]]) -> Rows:
    for place, row in rows:
        require(isinstance(row, dict), f'{place} is not a JSON object. Each row needs the form {{"prompt": ...}}.')
        yield place, row


def _json(path: Path) -> Iterable[tuple[str, Any]]:
    try:
        document = read_json(path)
    except InputError as error:
        if isinstance(error.__cause__, json.JSONDecodeError) and error.__cause__.msg == "Extra data":
            return json_lines(path)
        raise
    if isinstance(document, dict) and not Columns().find(document, "prompt"):
        lists = [value for value in document.values() if isinstance(value, list)]
        require(len(lists) == 1, f"{path} must hold one list of rows, but has {len(lists)}.")
        document = lists[0]
    rows = document if isinstance(document, list) else [document]
    return ((f"{path}, row {number}", row) for number, row in enumerate(rows, 1))


def _parquet(path: Path) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        file = pyarrow.parquet.ParquetFile(path)
        stated = sum(file.metadata.row_group(group).total_byte_size for group in range(file.num_row_groups))
        # A dictionary-encoded column can be far larger than its stated size, so measure before keeping any row.
        require(
            stated <= DOCUMENT_BYTES
            and all(size <= DOCUMENT_BYTES for size in accumulate(batch.nbytes for batch in file.iter_batches(64))),
            f"{path} expands past the limit of {DOCUMENT_BYTES // MB:,} MB. Split it.",
        )
        for number, row in enumerate((row for batch in file.iter_batches(1024) for row in batch.to_pylist()), 1):
            yield f"{path}, row {number}", row
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"{path} is not a readable Parquet file: {error}") from error


def _delimited(path: Path, columns: Columns) -> Rows:
    text = read_text(path, newline="")
    require("\0" not in text, f"{path} holds NUL bytes, so it is damaged or not text. Save it again as CSV UTF-8.")
    if re.match("[^\r\n]*\r", text):  # saved on Windows, where a cell's own line breaks get a \r too
        text = io.StringIO(text, newline=None).read()
    csv.field_size_limit(max(csv.field_size_limit(), LINE_BYTES))
    delimiter, skip = _find_header(text, columns) or ("\t" if path.suffix.lower() == ".tsv" else ",", 0)
    # Tab-separated files are often written with no quoting, so a stray quote there is text.
    quoted = delimiter != "\t" or _is_well_quoted(text)
    reader = csv.reader(
        io.StringIO(text, ""),
        delimiter=delimiter,
        strict=True,
        skipinitialspace=delimiter != "\t",
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
    )
    try:
        header = [name.strip() for name in next(islice(reader, skip, None), [])]
        named = [name.casefold() for name in header if name]
        require(len(named) == len(set(named)), f"{path} has two columns of one name. Rename one.")
        for number, cells in enumerate(reader, skip + 2):
            place, cells = f"{path}, row {number}", cells + [""] * (len(header) - len(cells))
            if any(cell.strip() for cell in cells) and [cell.strip() for cell in cells] != header:
                require(
                    not any(cell.strip() for cell in cells[len(header) :]),
                    f"{place} has more cells than the header. Put quotes around cells that hold {delimiter!r}.",
                )
                yield place, dict(zip(header, cells, strict=False))
    except csv.Error as error:
        raise InputError(f"{path}, line {reader.line_num}: {error}. Check the quotes on or above it.") from error


def _find_header(text: str, columns: Columns) -> tuple[str, int] | None:
    """The separator and the row under which the file has a column of questions."""
    best: tuple[int, tuple[str, int] | None] = (0, None)
    for delimiter in ",\t;|":
        rows: Iterable[Sequence[str]] = csv.reader(
            io.StringIO(text[:100_000], ""), delimiter=delimiter, skipinitialspace=True
        )
        for skip, cells in enumerate(islice(rows, _TITLE_ROWS)):
            known = sum(columns.find(cells, role) is not None for role in ("id", "prompt", "gold"))
            if known > best[0]:
                best = known, (delimiter, skip)
    return best[1]


def _is_well_quoted(text: str) -> bool:
    try:
        return all(row is not None for row in csv.reader(io.StringIO(text, ""), delimiter="\t", strict=True))
    except csv.Error:
        return False
