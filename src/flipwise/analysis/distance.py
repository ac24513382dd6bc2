"""How far apart answers to one question are: by their logprobs, or else by their texts."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, islice, pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from flipwise.analysis.divergence import shared_characters, whole_text
from flipwise.analysis.tokens import LARGEST_DRIFT, Tokens, first_difference, on_common_keys, position_drift, tokens_of
from flipwise.runs.records import Answer, Record
from flipwise.runs.run import Run

MOST_QUESTIONS, MOST_PASSES = 2000, 4
SAME = 1e-4
"""In nats. A drift below this is the rounding of float32, or of a file's decimals."""
_SAMPLE = 200

Basis = Literal["logprobs", "text"]
Traced = tuple[Record, Tokens | None]


@dataclass(frozen=True)
class Distances:
    base: Run
    basis: Basis
    width: int
    """How many logprobs the candidate lists."""
    has_texts: bool

    def passes(self, id: str) -> list[Traced]:
        found = [(record, tokens_of(self.base, record)) for record in self.base.answered[id][:MOST_PASSES]]
        # A pass without logprobs would seem to agree with any answer of the same text.
        listing: list[Traced] = [(record, trace) for record, trace in found if trace and trace.top.size]
        return listing if listing and self.basis == "logprobs" else found

    def between(self, answers: Sequence[Traced]) -> NDArray[np.float64]:
        alike = self._alike(answers) if self.basis == "logprobs" else answers
        apart = np.zeros((len(alike), len(alike)))
        for i, j in combinations(range(len(alike)), 2):
            apart[i, j] = apart[j, i] = self._distance(*alike[i], *alike[j])
        return apart

    @cached_property
    def rounding(self) -> list[float]:
        """A sample of the distances between baseline answers that the engine rounded differently."""
        if self.basis == "text":
            return []
        traced = (id for id, records in self.base.answered.items() if records[0].trace)
        pairs = (pair for id in islice(traced, MOST_QUESTIONS) for pair in pairwise(self.passes(id)))
        distances = (float(self.between([a, b])[0, 1]) for a, b in pairs if _is_rounding(a[1], b[1]))
        return list(islice(filter(None, distances), _SAMPLE))

    def _alike(self, answers: Sequence[Traced]) -> list[Traced]:
        """Cut to one length and width, or the candidate would stand out by its shape alone."""
        width = min([self.width, *(trace.top.shape[1] for _, trace in answers if trace and trace.top.size)])
        return [(record, trace and trace.cut(self.base.manifest.trace_positions, width)) for record, trace in answers]

    def _distance(self, ours: Record, a: Tokens | None, theirs: Record, b: Tokens | None) -> float:
        same_text = ours.digest == theirs.digest
        if self.basis == "text":
            return 0.0 if same_text else self._text_distance(ours, theirs)
        pair = on_common_keys(a, b)
        if not pair or not all(side.top.size for side in pair):
            return float(not same_text)
        manifest, parted = self.base.manifest, first_difference(*pair)
        length = min(len(side.ids) for side in pair) if parted is None else parted + 1
        drifts = position_drift(*pair, length)
        if not len(drifts) or (parted is None and not same_text and length != manifest.trace_positions):
            return float(not same_text)
        # A greedy engine that does not take its own likeliest token has changed too.
        greedy = not (manifest.settings and manifest.settings.temperature)
        regret = sum(_regret(side, parted) for side in pair) if parted is not None and greedy else 0.0
        distance = (float(drifts.sum()) + regret) / len(drifts)
        return distance if distance >= SAME else 0.0

    def _text_distance(self, ours: Record, theirs: Record) -> float:
        """From 0.5 for answers that part at their very end, to 1 for those that part at once."""
        if not self.has_texts:
            return 1.0
        a, b = (whole_text(r if isinstance(r, Answer) else self.base.answer(r)) for r in (ours, theirs))
        return 1 - shared_characters(a, b) / (2 * max(len(a), len(b), 1))


def _is_rounding(a: Tokens | None, b: Tokens | None) -> bool:
    """Rounding shows before two answers part. A stray fault shows only at the token that it changed."""
    pair = on_common_keys(a, b)
    if not pair or np.array_equal(pair[0].logprobs, pair[1].logprobs):
        return False
    if any(not side.top.size or side.broken.any() for side in pair):
        return False
    parted = first_difference(*pair)
    drifts = position_drift(*pair, min(len(side.ids) for side in pair) if parted is None else parted)
    return bool(drifts.max(initial=0) >= SAME)


def _regret(tokens: Tokens, position: int) -> float:
    listed = tokens.listed(position)
    if not listed:
        return 0.0
    return min(max(listed.values()) - listed.get(int(tokens.ids[position]), -math.inf), LARGEST_DRIFT)
