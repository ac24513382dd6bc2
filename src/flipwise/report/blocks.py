"""The pieces that every report is made of. Each output format draws these, and only these."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

Tone = Literal["good", "bad", "unsure", "plain"]


class Headline(NamedTuple):
    tone: Tone
    word: str
    text: str


class Paragraph(NamedTuple):
    text: str


class Remark(NamedTuple):
    text: str


class Facts(NamedTuple):
    rows: Sequence[tuple[str, str]]


class Table(NamedTuple):
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    text_columns: Sequence[int] = (0,)
    """The others hold numbers, and are aligned right."""


class Quote(NamedTuple):
    title: str
    text: str


class Command(NamedTuple):
    purpose: str
    line: str


Block = Headline | Paragraph | Remark | Facts | Table | Quote | Command

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Control characters become visible escapes, so that no model or id can steer a terminal or break XML."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n").replace("\t", "\\t")
