"""Sets two answers' tokens side by side. Up to where they part, both had the same context."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from flipwise.core.trace import NO_TOKEN, Trace, text_id
from flipwise.runs.records import Record
from flipwise.runs.run import Run

LARGEST_DRIFT = 10.0
"""In nats. A broken position counts as this much, and none counts as more."""
_FLOAT32_NOISE = 1e-5


@dataclass(frozen=True)
class Tokens:
    ids: NDArray[np.int32]
    top: NDArray[np.int32]
    logprobs: NDArray[np.float32]
    """Minus infinity where nothing is listed, or a value was clamped."""
    names: Mapping[int, str]

    @classmethod
    def of(cls, trace: Trace, names: Mapping[int, str]) -> "Tokens":
        shape = (len(trace), trace.width)
        top, logprobs = np.frombuffer(trace.top_tokens, "<i4"), np.frombuffer(trace.top_logprobs, "<f4")
        return cls(np.frombuffer(trace.tokens, "<i4"), top.reshape(shape), logprobs.reshape(shape), names)

    @property
    def has_ids(self) -> bool:
        return bool(self.ids[0] >= 0)

    @cached_property
    def broken(self) -> NDArray[np.bool_]:
        """Positions with a NaN, a logprob above zero, or no possible token."""
        listed, best = (self.top != NO_TOKEN).any(1), self.logprobs.max(1, initial=-np.inf)
        return np.asarray(listed & ~((best > -np.inf) & (best < 0.01)))

    def by_text(self) -> "Tokens | None":
        """Keyed by text, to meet an answer that has no ids. None if the texts are not known."""
        if not self.has_ids:
            return self
        keys = {
            token: text_id(self.names[token])
            for token in {*self.ids.tolist(), *self.top.ravel().tolist()}
            if token in self.names
        }
        if not keys.keys() >= set(self.ids.tolist()):
            return None
        ids, top = (
            np.array([keys.get(t, t) for t in part.ravel().tolist()], np.int32).reshape(part.shape)
            for part in (self.ids, self.top)
        )
        return Tokens(ids, top, self.logprobs, {key: self.names[token] for token, key in keys.items()})

    def cut(self, positions: int | None, width: int) -> "Tokens":
        top, logprobs = self.top[:positions], self.logprobs[:positions]
        if width < top.shape[1]:
            order = np.argsort(-np.nan_to_num(logprobs, nan=np.inf), axis=1, kind="stable")[:, :width]
            top, logprobs = np.take_along_axis(top, order, 1), np.take_along_axis(logprobs, order, 1)
        return replace(self, ids=self.ids[:positions], top=top, logprobs=logprobs)

    def listed(self, position: int) -> dict[int, float]:
        """The possible candidates at a position, likeliest first."""
        pairs = zip(self.top[position].tolist(), self.logprobs[position].tolist(), strict=True)
        return dict(sorted((pair for pair in pairs if np.isfinite(pair[1])), key=lambda pair: -pair[1]))

    def name(self, token: int) -> str:
        return self.names.get(token, f"#{token}")


def tokens_of(run: Run, record: Record) -> Tokens | None:
    trace = run.trace(record)
    return Tokens.of(trace, run.vocabulary) if trace else None


def on_common_keys(a: Tokens | None, b: Tokens | None) -> tuple[Tokens, Tokens] | None:
    if a and b and a.has_ids != b.has_ids:
        a, b = a.by_text(), b.by_text()
    return (a, b) if a and b else None


def first_difference(a: Tokens, b: Tokens) -> int | None:
    """None if one answer's tokens are the start of the other's."""
    length = min(len(a.ids), len(b.ids))
    differs = a.ids[:length] != b.ids[:length]
    return int(differs.argmax()) if differs.any() else None


def position_drift(a: Tokens, b: Tokens, length: int) -> NDArray[np.float32]:
    """At each position, how far the gap between the two likeliest tokens that both list has moved.

    Positions at which either side lists nothing are left out.
    """
    ours, theirs = a.logprobs[:length], b.logprobs[:length]
    rows = np.arange(length)
    with np.errstate(invalid="ignore"):
        match = a.top[:length, :, None] == b.top[:length, None, :]
        matched = np.where(match, theirs[:, None, :], -np.inf).max(2)
        joint, moved = ours + matched, ours - matched
        order = np.argsort(-joint, axis=1)
        first, second = order[:, 0], order[:, min(1, order.shape[1] - 1)]
        drift: NDArray[np.float32] = np.abs(moved[rows, first] - moved[rows, second])
        few = (first == second) | ~np.isfinite(joint[rows, second])
        drift[few] = 0
        shared = np.isfinite(joint)
        dropped = few | (np.where(shared, -np.inf, ours).max(1) > ours[rows, second])
        dropped |= (theirs > matched[rows, second, None]).sum(1) > 1
        if dropped.any():  # one side lacks one of the other's two likeliest tokens
            p, q, pairs = ours[dropped], theirs[dropped], match[dropped]
            drift[dropped] = np.max(
                [drift[dropped], _least_fall(p, q, pairs), _least_fall(q, p, pairs.swapaxes(1, 2))], 0
            )
    drift[a.broken[:length] | b.broken[:length]] = LARGEST_DRIFT
    listed = (a.top[:length, 0] != NO_TOKEN) & (b.top[:length, 0] != NO_TOKEN)
    return np.asarray(np.minimum(drift[listed], LARGEST_DRIFT))


def _least_fall(own: NDArray[np.float32], other: NDArray[np.float32], match: NDArray[np.bool_]) -> NDArray[np.float32]:
    """How far one of our two likeliest tokens fell on the other side. Unlisted there, it is below their last."""
    last = np.where(np.isfinite(other), other, np.inf).min(1)
    left_over = np.log(np.maximum(1 - np.exp(np.minimum(other, 0)).sum(1), _FLOAT32_NOISE))
    there = np.where(match, other[:, None, :], -np.inf).max(2)
    there = np.where(match.any(2), there, np.minimum(last, left_over)[:, None])
    fall = np.where(np.isfinite(own), own - there, 0)
    return np.asarray(np.take_along_axis(fall, np.argsort(-own, axis=1)[:, :2], 1).max(1, initial=0))
