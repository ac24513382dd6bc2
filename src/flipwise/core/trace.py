"""An answer's tokens and their top candidates, packed so that long answers stay small."""

import math
import struct
import zlib
from collections.abc import Iterable, Sequence
from itertools import chain
from operator import itemgetter
from typing import Any

from msgspec import Struct

Candidates = Sequence[tuple[int, float | None]]
"""The (token, logprob) pairs listed at one position."""

NO_TOKEN = -1
IMPOSSIBLE = -9999.0
"""Engines clamp minus infinity to this or below."""


class Trace(Struct, frozen=True, omit_defaults=True):
    """Little-endian int32 and float32 arrays. The `top_` arrays hold `width` entries a position."""

    tokens: bytes
    top_tokens: bytes = b""
    top_logprobs: bytes = b""
    width: int = 0
    prompt: bytes = b""

    def __post_init__(self) -> None:
        size = len(self.tokens) * self.width
        if len(self.tokens) % 4 or len(self.top_tokens) != size or len(self.top_logprobs) != size:
            raise ValueError("the arrays of a trace differ in length")

    def __len__(self) -> int:
        return len(self.tokens) // 4

    @classmethod
    def of(cls, tokens: Sequence[int], top: Sequence[Candidates] = (), prompt: Sequence[int] = ()) -> "Trace":
        """Pack lists. Positions that `top` lacks or leaves empty have no candidates."""
        top = top[: len(tokens)]
        width = max(map(len, top), default=0)
        if not width:
            return cls(pack("i", tokens), prompt=pack("i", prompt))
        if len(top) < len(tokens) or min(map(len, top)) < width:
            padding = [(NO_TOKEN, -math.inf)] * width
            top = [[*row, *padding][:width] for row in chain(top, [()] * (len(tokens) - len(top)))]
        ids = [pair[0] for row in top for pair in row]
        logprobs = [math.nan if (value := pair[1]) is None else value for row in top for pair in row]
        if not sum(logprobs) > IMPOSSIBLE:
            logprobs = [-math.inf if value <= IMPOSSIBLE else value for value in logprobs]
        return cls(pack("i", tokens), pack("i", ids), pack("f", logprobs), width, pack("i", prompt))

    @property
    def ids(self) -> list[int]:
        return unpack("i", self.tokens)

    @property
    def prompt_ids(self) -> list[int]:
        return unpack("i", self.prompt)

    @property
    def has_ids(self) -> bool:
        """False if the engine named its tokens by text alone."""
        return bool(self.tokens) and unpack("i", self.tokens[:4])[0] >= 0

    def all_candidates(self) -> list[list[tuple[int, float]]]:
        """The candidates at each position, likeliest first."""
        pairs = list(zip(unpack("i", self.top_tokens), unpack("f", self.top_logprobs), strict=True))
        rows = (pairs[start : start + self.width] for start in range(0, len(pairs), self.width or 1))
        return [sorted([pair for pair in row if pair[0] != NO_TOKEN], key=itemgetter(1), reverse=True) for row in rows]

    def head(self, positions: int) -> "Trace":
        size = 4 * positions * self.width
        return Trace(self.tokens[: 4 * positions], self.top_tokens[:size], self.top_logprobs[:size], self.width)


def text_id(text: str) -> int:
    """Stands in for the id of a token known by its text alone. Below `NO_TOKEN`, unlike any real id."""
    return -2 - (zlib.crc32(text.encode(errors="replace")) >> 2)


def text_ids(texts: Iterable[str], vocabulary: dict[int, str]) -> list[int]:
    texts = list(texts)
    ids = list(map(text_id, texts))
    vocabulary.update(zip(ids, texts, strict=True))
    return ids


def pack(code: str, values: Sequence[float]) -> bytes:
    try:
        return struct.pack(f"<{len(values)}{code}", *values)
    except (struct.error, OverflowError) as error:
        raise ValueError(f"a token id or logprob is out of range ({error})") from error


def unpack(code: str, data: bytes) -> list[Any]:
    return list(struct.unpack(f"<{len(data) // 4}{code}", data[: len(data) // 4 * 4]))
