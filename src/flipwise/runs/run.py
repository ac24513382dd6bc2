"""Reads a run folder."""

import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import Any, BinaryIO, TypeVar

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.files import read_json, reading
from flipwise.core.limits import LINE_BYTES, PASSES
from flipwise.core.trace import Trace
from flipwise.core.types import Question
from flipwise.runs.records import FORMAT_VERSION, Answer, Manifest, Record

Line = TypeVar("Line")

MANIFEST, QUESTIONS, ANSWERS = "manifest.json", "questions.jsonl", "answers.jsonl"
TOKENS, VOCABULARY, LOG = "tokens.msgpack", "vocabulary.jsonl", "client.log"
BASELINE_SUFFIX = ".baseline"


class Run:
    """Questions and outcomes are held in memory. Texts and tokens are read when asked for."""

    def __init__(self, folder: Path, source: Path | None = None) -> None:
        self.folder = folder
        self.path = source or folder
        """What the user named: the folder, or the file that was unpacked into it."""
        self._checked: dict[str, str] = {}
        self.manifest = read_manifest(read_json(own_file(folder, MANIFEST)), folder / MANIFEST)
        self.questions = {question.id: question for _, question in self._lines(QUESTIONS, Question)}
        require(self.questions, f"{folder / QUESTIONS} is damaged: it holds no questions.")
        self.passes: list[dict[str, Record]] = [{} for _ in range(self.manifest.passes)]
        """Each pass's latest record of each question."""
        for place, record in self._lines(ANSWERS, Record):
            if record.id not in self.questions or not 0 <= record.pass_ < len(self.passes):
                raise _damaged(folder / ANSWERS, f"'{record.id}', pass {record.pass_} is not part of this run")
            record.offset, record.size = place
            record.id = self.questions[record.id].id  # one string for all passes
            self.passes[record.pass_][record.id] = record

    def __repr__(self) -> str:
        return f"Run({str(self.path)!r})"

    @property
    def name(self) -> str:
        return self.manifest.label or str(self.path)

    @property
    def is_summary(self) -> bool:
        """Read from a `.baseline` file, which keeps no answer texts."""
        return self.path.suffix.lower() == BASELINE_SUFFIX and self.path != self.folder

    @property
    def records(self) -> Iterator[Record]:
        return (record for records in self.passes for record in records.values())

    @cached_property
    def fair_passes(self) -> list[list[Record]]:
        """Each pass up to the first gap in its send order. What came later favours short answers."""
        fair = []
        for records in self.passes:
            ordered = sorted(records.values(), key=lambda record: record.position)
            gap = next((index for index, record in enumerate(ordered) if record.position != index), len(ordered))
            fair.append(ordered if self.manifest.order == "file" else ordered[:gap])
        return fair

    @property
    def stopped_early(self) -> bool:
        """Only a prefix of a drawn order was asked, and when it ended may depend on the answers."""
        cut_short = self.manifest.order == "random" and len(self.fair_passes[0]) < len(self.questions)
        return self.manifest.sequential or cut_short

    @property
    def unfinished(self) -> int:
        """Requests that an interruption left outside the fair part of the run."""
        if self.manifest.sequential or self.manifest.source:
            return 0
        return len(self.questions) * len(self.passes) - sum(map(len, self.fair_passes))

    @cached_property
    def answered(self) -> dict[str, list[Record]]:
        """Each question's answers in the fair part of the run, without failed requests."""
        found: dict[str, list[Record]] = {}
        for records in self.fair_passes:
            for record in records:
                if not record.failed:
                    found.setdefault(record.id, []).append(record)
        return found

    def answer(self, record: Record) -> Answer:
        return self._decode(ANSWERS, msgspec.json.decode, self._read(ANSWERS, record.offset, record.size), Answer)

    def trace(self, record: Record) -> Trace | None:
        if record.trace is None:
            return None
        offset, size = record.trace
        if not 0 <= offset < 2**62 or not 0 < size <= LINE_BYTES:
            raise _damaged(self.folder / ANSWERS, f"the tokens of '{record.id}' are out of range")
        return self._decode(TOKENS, msgspec.msgpack.decode, self._read(TOKENS, offset, size), Trace)

    @cached_property
    def vocabulary(self) -> dict[int, str]:
        lines = self._lines(VOCABULARY, dict[int, str]) if (self.folder / VOCABULARY).exists() else ()
        return {token: text for _, line in lines for token, text in line.items()}

    def _read(self, name: str, offset: int, size: int) -> bytes:
        """The file is not held open, since a caller may keep thousands of results."""
        if name not in self._checked:
            self._open(name).close()
            self._checked[name] = os.fspath((self.folder / name).absolute())
        file = os.open(self._checked[name], os.O_RDONLY)
        try:
            return os.pread(file, size, offset)
        finally:
            os.close(file)

    def _open(self, name: str) -> BinaryIO:
        with reading(self.folder / name):
            return own_file(self.folder, name).open("rb")

    def _decode(self, name: str, decode: Any, data: bytes, shape: type[Line]) -> Line:
        try:
            value: Line = decode(data, type=shape)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise _damaged(self.folder / name, str(error)) from error
        return value

    def _lines(self, name: str, shape: type[Line]) -> Iterator[tuple[tuple[int, int], Line]]:
        """A last line without its newline was cut by a crash, and does not count."""
        decode, offset = msgspec.json.Decoder(shape).decode, 0
        with self._open(name) as file:
            for number, line in enumerate(iter(partial(file.readline, LINE_BYTES), b""), 1):
                if not line.endswith(b"\n"):
                    if len(line) == LINE_BYTES or name == QUESTIONS:
                        raise _damaged(self.folder / name, f"line {number} does not end")
                    return
                try:
                    value = decode(line)
                except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                    raise _damaged(self.folder / name, f"line {number}: {error}") from error
                yield (offset, len(line)), value
                offset += len(line)


def is_run_folder(path: Path) -> bool:
    """A damaged one too. Other tools have a file or two of these names."""
    names = {name for name in (MANIFEST, QUESTIONS, ANSWERS, TOKENS) if (path / name).exists()}
    return len(names) > (1 if MANIFEST in names else 2)


def own_file(folder: Path, name: str) -> Path:
    path = folder / name
    require(not path.is_symlink(), f"{path} is a link. A run folder must hold its own files; copy it with cp -L.")
    return path


def read_manifest(data: Any, path: Path) -> Manifest:
    version = data.get("format") if isinstance(data, dict) else None
    if not isinstance(version, int):
        raise _damaged(path, "it states no format version")
    require(
        version <= FORMAT_VERSION,
        f"{path} has format version {version}, from a newer flipwise; this one reads up to {FORMAT_VERSION}. "
        "Upgrade flipwise.",
    )
    try:
        manifest = msgspec.convert(data, Manifest)
    except msgspec.ValidationError as error:
        raise _damaged(path, str(error)) from error
    if not 1 <= manifest.passes <= PASSES:
        raise _damaged(path, f"it states {manifest.passes} passes")
    return manifest


def _damaged(path: Path, how: str) -> InputError:
    fix = "Delete that line and use --resume, or restore" if path.name == ANSWERS else "Restore"
    return InputError(f"{path} is damaged ({how}). {fix} the file from a copy.")
