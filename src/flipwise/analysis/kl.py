"""The KL between a recorded answer's logprobs and an engine's on the same tokens, and its summary."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from flipwise.analysis.tokens import LARGEST_DRIFT, Tokens
from flipwise.core.errors import EngineError
from flipwise.core.types import EngineInfo
from flipwise.stats.sequential import Floats

_WORST = 10


@dataclass(frozen=True)
class WorstToken:
    id: str
    position: int
    context: str
    kl: float
    baseline: list[tuple[str, float]]
    candidate: list[tuple[str, float]]


@dataclass(frozen=True)
class Band:
    first: int
    last: int
    tokens: int
    mean_kl: float
    top1_agreement: float


@dataclass(frozen=True)
class Measured:
    """Every KL here comes from top-k lists with one bucket for the rest, so it is a lower bound."""

    engine: EngineInfo
    questions: int
    tokens: int
    top1_agreement: float
    mean_kl: float
    p99_kl: float
    p999_kl: float
    max_kl: float
    broken: int
    """Positions with NaN or infinite logprobs."""
    by_position: list[Band]
    worst: list[WorstToken]
    failures: dict[str, int]
    by_question: dict[str, float] = field(repr=False)


def kl_lower_bound(ours: Tokens, theirs: Tokens, own: Sequence[float]) -> tuple[Floats, Floats]:
    """KL(baseline, candidate) and top-1 agreement at each position. NaN where a side lists nothing."""
    length = len(theirs.ids)
    top, p = ours.top[:length], ours.logprobs[:length].astype(float)
    with np.errstate(all="ignore"):
        q = np.where(top[:, :, None] == theirs.top[:, None, :], theirs.logprobs[:, None, :], -np.inf).max(
            2, initial=-np.inf
        )
        is_forced = (top == theirs.ids[:, None]) & ~np.isnan(own)[:, None]
        q = np.where(is_forced & ~np.isfinite(q), np.maximum(own, -50.0)[:, None], q)
        both = np.isfinite(p) & np.isfinite(q)
        # What only one side lists joins the bucket for the rest. The floor keeps rounding out of the logarithm.
        rest_p, rest_q = (np.maximum(1 - np.where(both, np.exp(side), 0).sum(1), 1e-6) for side in (p, q))
        kl = np.maximum(np.where(both, np.exp(p) * (p - q), 0).sum(1) + rest_p * np.log(rest_p / rest_q), 0)
        their_best = theirs.logprobs.max(1, initial=-np.inf)
        agrees = ((p == p.max(1, keepdims=True)) & (q >= their_best[:, None])).any(1).astype(float)
    broken = theirs.broken
    silent_here = (ours.broken[:length] | ~np.isfinite(p).any(1) | ~np.isfinite(their_best)) & ~broken
    kl[broken], agrees[broken] = LARGEST_DRIFT, 0
    kl[silent_here] = agrees[silent_here] = np.nan
    return kl, agrees


def summarise(
    engine: EngineInfo, sides: list[tuple[str, Tokens, Tokens, list[float]]], failures: dict[str, int]
) -> Measured:
    results = [kl_lower_bound(ours, theirs, own) for _, ours, theirs, own in sides]
    kl, agrees = (np.concatenate(part) for part in zip(*results, strict=True))
    positions = np.concatenate([np.arange(len(found)) for found, _ in results])
    owners = np.repeat(np.arange(len(sides)), [len(found) for found, _ in results])
    kept = ~np.isnan(kl)
    if not kept.any():
        raise EngineError(f"{engine.address} sent no logprobs that compare with the baseline's.")
    kl, agrees, positions, owners = kl[kept], agrees[kept], positions[kept], owners[kept]

    bands, first = [], 0
    while first <= positions.max():
        last = max(7, 2 * first - 1)
        if (inside := (positions >= first) & (positions <= last)).any():
            bands.append(
                Band(
                    first,
                    min(last, int(positions.max())),
                    int(inside.sum()),
                    float(kl[inside].mean()),
                    float(agrees[inside].mean()),
                )
            )
        first = last + 1
    worst = []
    for index in np.argsort(-kl)[:_WORST]:
        (id, ours, theirs, _), position = sides[owners[index]], int(positions[index])
        context = "".join(map(ours.name, ours.ids[max(0, position - 20) : position].tolist()))
        listed = [
            [(side.name(token), value) for token, value in side.listed(position).items()][:5] for side in (ours, theirs)
        ]
        worst.append(WorstToken(id, position, context, float(kl[index]), *listed))
    return Measured(
        engine=engine,
        questions=len(sides),
        tokens=len(kl),
        top1_agreement=float(agrees.mean()),
        mean_kl=float(kl.mean()),
        p99_kl=float(np.quantile(kl, 0.99)),
        p999_kl=float(np.quantile(kl, 0.999)),
        max_kl=float(kl.max()),
        broken=sum(int(theirs.broken.sum()) for _, _, theirs, _ in sides),
        by_position=bands,
        worst=worst,
        failures=failures,
        by_question={
            id: float(np.nanmean(found))
            for (id, *_), (found, _) in zip(sides, results, strict=True)
            if not np.isnan(found).all()
        },
    )
