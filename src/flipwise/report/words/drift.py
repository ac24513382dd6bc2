"""The words for a drift measurement."""

from collections.abc import Iterator

from flipwise.analysis.drift import Drift
from flipwise.report.blocks import Block, Command, Facts, Headline, Paragraph, Remark, Table
from flipwise.report.words.divergence import candidates
from flipwise.report.words.phrases import command, engine_line, failure_remarks, many


def drift(result: Drift) -> Iterator[Block]:
    size = f"Mean KL is at least {result.mean_kl:.2g} nats a token"
    against = (
        f"{size}, {result.ratio:,.1f}× the floor."
        if result.ratio is not None and result.ratio < 1e4
        else f"{size}; the floor is nearly zero."
    )
    if result.floor is None:
        yield Headline("plain", "DRIFT", f"{size}. Without --floor it cannot be told whether that is a change.")
    elif result.changed is None:
        yield Headline("unsure", "CANNOT TELL", f"{against} More questions would settle it.")
    elif result.changed:
        yield Headline("plain", "CHANGED", f"{against} Changed does not mean worse.")
    else:
        yield Headline("good", "UNCHANGED", against)

    sides = [result, *([result.floor] if result.floor else [])]
    yield Facts(
        [
            ("Baseline", f"{result.baseline}: {many(result.tokens, 'token')} of {many(result.questions, 'answer')}"),
            *((name, engine_line([side.engine])) for name, side in zip(("Engine", "Floor"), sides, strict=False)),
        ]
    )
    rows = [
        [
            name,
            f"{side.top1_agreement:.2%}",
            *(f"{kl:.2g}" for kl in (side.mean_kl, side.p99_kl, side.p999_kl, side.max_kl)),
        ]
        for name, side in zip(("engine", "floor"), sides, strict=False)
    ]
    yield Table("KL from top-k lists, a lower bound", ["", "top-1 agrees", "mean", "99%", "99.9%", "largest"], rows)
    rows = [
        [f"{b.first}–{b.last}", f"{b.tokens:,}", f"{b.top1_agreement:.1%}", f"{b.mean_kl:.2g}"]
        for b in result.by_position
    ]
    yield Table("By position in the answer", ["", "tokens", "top-1 agrees", "mean KL"], rows)
    rows = [
        [
            f"{w.id} @{w.position}",
            f"{w.kl:.2g}",
            repr(w.context[-22:]),
            candidates(w.baseline[:1]),
            candidates(w.candidate[:1]),
        ]
        for w in result.worst[:5]
    ]
    yield Table("Worst tokens", ["", "KL", "after", "baseline's best", "engine's best"], rows, (0, 2, 3, 4))
    if result.broken:
        yield Remark(f"The engine gave NaN or infinite logprobs at {many(result.broken, 'position')}.")
    for side in sides:
        yield from failure_remarks(side.failures, " and were left out")
    yield from map(Remark, result.notes)
    yield _next(result)


def _next(result: Drift) -> Block:
    if not result.engine.address.startswith("http"):  # without its --engine-arg options it is another engine
        return Paragraph(
            "To see whether it is worse, give gate the same engine options."
            if result.floor
            else "To measure the floor too, add --floor with the baseline's engine, and any --floor-arg."
        )
    given = result.baseline, "--engine", result.engine.address
    if result.floor:
        return Command("See whether it is worse", command("gate", *given))
    return Command("Measure the floor too", command("drift", *given, "--floor", "BASELINE_ENGINE"))
