"""Progress and notes travel up by callback."""

from collections.abc import Callable

from msgspec import Struct


class Progress(Struct, frozen=True):
    label: str
    done: int
    total: int
    accuracy: float | None = None
    to_pass: float | None = None
    """How much of the evidence for a pass a gate has, from 0 to 1."""
    to_fail: float | None = None


class Note(Struct, frozen=True):
    text: str


Notify = Callable[[Progress | Note], None]


def silent(event: Progress | Note) -> None:
    """The default callback."""
