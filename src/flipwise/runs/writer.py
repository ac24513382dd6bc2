"""Writes a run folder: by one process, by appending, and never over another run."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from itertools import count, islice
from pathlib import Path

import msgspec

from flipwise.core.errors import InputError, require
from flipwise.core.files import reading, replacing
from flipwise.core.limits import MB
from flipwise.core.secrets import Redactor
from flipwise.core.trace import Trace
from flipwise.core.types import Question
from flipwise.runs.records import Answer, Manifest, now
from flipwise.runs.run import ANSWERS, LOG, MANIFEST, QUESTIONS, TOKENS, VOCABULARY, own_file

DEFAULT_FOLDER = Path("flipwise-runs")
SERVER_LOG = "server.log"
_BEFORE_MANIFEST = (QUESTIONS, ANSWERS, TOKENS, VOCABULARY, LOG, SERVER_LOG)


def new_folder(name: str) -> Path:
    stem = f"{Path(name).stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    names = (DEFAULT_FOLDER / (f"{stem}-{number}" if number > 1 else stem) for number in count(1))
    return next(folder for folder in names if not folder.exists())


class RunWriter:
    """Holds the folder's lock until closed. A folder in which no run began is removed again."""

    manifest: Manifest

    def __init__(self, folder: Path, resume: bool = False) -> None:
        self.folder = folder
        self._files: dict[str, int] = {}
        self._named: dict[int, int] = {}
        self._cleanup = ExitStack()
        with self._writing(), ExitStack() as undo:
            self._made = not folder.exists()
            require(self._made or folder.is_dir(), f"{folder} is a file. --out needs a folder.")
            folder.mkdir(parents=True, exist_ok=True)
            lock = os.open(folder, os.O_RDONLY)
            undo.callback(os.close, lock)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another flipwise is writing {folder}. Wait for it, or choose another --out."
                ) from None
            self.resumed = (folder / MANIFEST).exists()
            if self.resumed:
                require(
                    resume, f"{folder} already holds a run. Continue it with run --resume, or choose another --out."
                )
            else:
                require(self._is_unused(), f"{folder} is not empty. Choose another --out.")
            self._cleanup = undo.pop_all()

    def _is_unused(self) -> bool:
        """Empty, or left by a run that ended before its first answer. The empty answers file tells."""
        names = {path.name for path in self.folder.iterdir() if not path.name.endswith(".tmp")}
        ours = ANSWERS in names and not (self.folder / ANSWERS).stat().st_size
        return names <= {*(_BEFORE_MANIFEST if ours else ()), SERVER_LOG}

    def __enter__(self) -> "RunWriter":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._files and not (self.folder / MANIFEST).exists():
            for name in (QUESTIONS, *self._files):
                (self.folder / name).unlink(missing_ok=True)
        self._cleanup.close()
        if self._made and not any(self.folder.iterdir()):
            self.folder.rmdir()

    def begin(self, manifest: Manifest, questions: Iterable[Question] | None, publish: bool = True) -> None:
        """Give `questions` for a new run. The manifest makes the folder a run, so a copy saves it last."""
        self.manifest = manifest
        with self._writing():
            for name in (ANSWERS, TOKENS, VOCABULARY, LOG):
                self._files[name] = os.open(own_file(self.folder, name), os.O_RDWR | os.O_CREAT | os.O_APPEND, 0o666)
                self._cleanup.callback(os.close, self._files[name])
            for name in (ANSWERS, VOCABULARY):
                _drop_torn_line(self._files[name])
        if questions is not None:
            with replacing(self.folder / QUESTIONS) as scratch, scratch.open("wb") as file:
                file.writelines(msgspec.json.encode(question) + b"\n" for question in questions)
        if publish:
            self.save_manifest()

    def save_manifest(self) -> None:
        with replacing(self.folder / MANIFEST) as scratch:
            scratch.write_bytes(msgspec.json.format(msgspec.json.encode(self.manifest, enc_hook=str)) + b"\n")

    def append(self, answer: Answer, trace: Trace | None = None) -> None:
        """Tokens go first, so that an answer's line never points at nothing."""
        answer.offset, answer.size, answer.trace = 0, 0, None
        if trace:
            packed = msgspec.msgpack.encode(trace)
            answer.trace = (os.lseek(self._files[TOKENS], 0, os.SEEK_END), len(packed))
            self._append(TOKENS, packed)
        self._append(ANSWERS, msgspec.json.encode(answer) + b"\n")

    def add_vocabulary(self, vocabulary: dict[int, str]) -> None:
        """Store what this growing mapping gained since the last call."""
        if gained := len(vocabulary) - self._named.get(id(vocabulary), 0):
            new = dict(islice(reversed(vocabulary.items()), gained))
            self._append(VOCABULARY, msgspec.json.encode(new) + b"\n")
            self._named[id(vocabulary)] = len(vocabulary)

    def log(self, text: str) -> None:
        if self._files:
            self._append(LOG, f"{now()} {ascii(text)[1:-1]}\n".encode())

    def attach(self, file: Path, redactor: Redactor) -> None:
        names = (self.folder / "attached" / (f"{n}-{file.name}" if n > 1 else file.name) for n in count(1))
        with reading(file):
            source = file.open(encoding="utf-8", errors="replace")
        target = next(name for name in names if not name.exists())
        with source, replacing(target) as scratch, scratch.open("w", encoding="utf-8") as copy:
            copy.writelines(map(redactor.text, source))

    def sync(self) -> None:
        with self._writing():
            for name in (TOKENS, ANSWERS):
                os.fsync(self._files[name])

    def _append(self, name: str, data: bytes) -> None:
        with self._writing():
            while data:
                data = data[os.write(self._files[name], data) :]

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kept = " The answers so far are kept. Make room, then use --resume." if self._files else ""
            raise InputError(f"Cannot write {self.folder}: {error.strerror}.{kept}") from error


def _drop_torn_line(file: int) -> None:
    end = os.fstat(file).st_size
    while end:
        start = max(0, end - MB)
        newline = os.pread(file, end - start, start).rfind(b"\n")
        end = start + newline + 1
        if newline >= 0:
            break
    os.ftruncate(file, end)
