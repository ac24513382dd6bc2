"""The words for the place where two answers part."""

from collections.abc import Iterator

from flipwise.analysis.divergence import Branch, Divergence
from flipwise.report.blocks import Block, Quote, Table

MEANINGS = {
    "near tie": ": a near tie, which any rounding can tip",
    "confident": ": a confident disagreement, not a near tie",
    "broken": ", where the logprobs are NaN or infinite",
    "unknown": "",
}


def divergence(found: Divergence) -> Iterator[Block]:
    unit = "character" if found.basis == "character" else "token"
    meaning = MEANINGS[found.kind]
    yield Quote(
        f"The answers to {found.id} part at {unit} {found.position:,}{meaning}",
        f"…{found.context}" if found.context else "(at the very start)",
    )
    rows = [
        [side, repr(branch.token), gap(branch), candidates(branch.candidates[:3])]
        for side, branch in (("baseline", found.baseline), ("candidate", found.candidate))
    ]
    yield Table("", ["", "goes on", "lead", "top candidates (logprob)"], rows, (0, 1, 3))


def gap(branch: Branch) -> str:
    return "" if branch.gap is None else f"{'≥' * branch.gap_is_lower_bound}{branch.gap:.2f}"


def candidates(listed: list[tuple[str, float]]) -> str:
    return "  ".join(f"{token!r} {logprob:.2f}" for token, logprob in listed)
