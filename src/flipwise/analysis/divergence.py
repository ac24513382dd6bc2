"""Where two answers to one question first part, and how sure each side was."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal

from flipwise.analysis.tokens import Tokens, first_difference, on_common_keys, tokens_of
from flipwise.runs.records import Answer, Record
from flipwise.runs.run import Run

NEAR_TIE = 0.5
"""In nats. bfloat16 logits come in steps of up to 0.25, so rounding alone can close a gap of this size."""
_CONTEXT = 80
_RULED_OUT = -30.0

Kind = Literal["near tie", "confident", "broken", "unknown"]


@dataclass(frozen=True)
class Branch:
    """One side of a divergence."""

    token: str
    candidates: list[tuple[str, float]]
    gap: float | None
    """How far this side put its own token above the other side's."""
    gap_is_lower_bound: bool = False
    """The other side's token is not among this side's candidates."""


@dataclass(frozen=True)
class Divergence:
    id: str
    basis: Literal["token id", "token text", "character"]
    position: int
    character: int
    """Where the texts part, counting any reasoning first."""
    context: str
    baseline: Branch
    candidate: Branch
    kind: Kind

    @property
    def gap(self) -> float:
        return max(abs(self.baseline.gap or 0), abs(self.candidate.gap or 0))

    def named(self, names: Mapping[str, str]) -> "Divergence":
        """With the tokens that were shown by id given the texts that have since been learnt."""
        ours, theirs = (
            replace(
                side,
                token=names.get(side.token, side.token),
                candidates=[(names.get(t, t), v) for t, v in side.candidates],
            )
            for side in (self.baseline, self.candidate)
        )
        return replace(self, baseline=ours, candidate=theirs)


def whole_text(answer: Answer) -> str:
    return (f"{answer.reasoning}\n\n" if answer.reasoning else "") + (answer.text or "")


def shared_characters(a: str, b: str) -> int:
    return next((index for index, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def divergence_between(base: Run, ours: Record, candidate: Run, theirs: Record) -> Divergence | None:
    if ours.digest == theirs.digest:
        return None
    return find_divergence(
        base.answer(ours), tokens_of(base, ours), candidate.answer(theirs), tokens_of(candidate, theirs)
    )


def find_divergence(
    ours: Answer, our_tokens: Tokens | None, theirs: Answer, their_tokens: Tokens | None
) -> Divergence | None:
    texts = whole_text(ours), whole_text(theirs)
    character = shared_characters(*texts)
    context = texts[0][max(0, character - _CONTEXT) : character]
    pair = on_common_keys(our_tokens, their_tokens)
    position = first_difference(*pair) if pair else None
    if pair is None or position is None:
        if texts[0] == texts[1] or ours.text is None or theirs.text is None:
            return None
        a, b = (Branch(text[character : character + 12], [], None) for text in texts)
        return Divergence(ours.id, "character", character, character, context, a, b, "unknown")

    shared = [pair[0].names.get(token, pair[1].names.get(token)) for token in pair[0].ids[:position][-30:].tolist()]
    if None not in shared:
        context = "".join(map(str, shared))[-_CONTEXT:]
    a, b = _branch(pair[0], pair[1], position), _branch(pair[1], pair[0], position)
    gaps = [abs(side.gap) for side in (a, b) if side.gap is not None]
    kind: Kind = "unknown" if not gaps else "near tie" if max(gaps) <= NEAR_TIE else "confident"
    if any(side.broken[position] for side in pair):
        kind = "broken"
    return Divergence(
        ours.id, "token id" if pair[0].has_ids else "token text", position, character, context, a, b, kind
    )


def _branch(own: Tokens, other: Tokens, position: int) -> Branch:
    def name(token: int) -> str:
        return own.names.get(token) or other.name(token)

    listed = own.listed(position)
    token, rival = int(own.ids[position]), int(other.ids[position])
    candidates = [(name(candidate), logprob) for candidate, logprob in listed.items()]
    if not listed or (own.top.shape[1] < 2 and rival not in listed):
        return Branch(name(token), candidates, None)
    last = min(listed.values()) if len(listed) > 1 else _RULED_OUT
    return Branch(name(token), candidates, listed.get(token, last) - listed.get(rival, last), rival not in listed)
