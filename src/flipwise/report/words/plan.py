"""The words for a plan."""

from collections.abc import Iterator

from flipwise.analysis.plan import TRIALS, Plan
from flipwise.report.blocks import Block, Command, Facts, Headline, Remark, Table
from flipwise.report.words.phrases import command, many, percent, points


def plan(result: Plan) -> Iterator[Block]:
    yield Headline(
        "plain",
        f"{percent(result.flip_rate)} flips",
        f"A gate passes an unchanged engine {result.odds[0].passes:.0%} of the time, after about "
        f"{many(result.expected_requests, 'question')} of {result.questions:,}.",
    )
    unstable = ", ".join(f"{id} ({right})" for id, right in list(result.unstable.items())[:6])
    yield Facts(
        [
            ("Baseline", f"{percent(result.accuracy)} on {result.task}, {many(result.passes, 'pass', 'passes')}"),
            ("Unstable", many(len(result.unstable), "question") + (f", such as {unstable}" if unstable else "")),
        ]
    )
    yield Table(
        f"Gate verdicts at a margin of {points(result.margin)}, from {TRIALS} simulated gates a row",
        ["true drop", "pass", "fail", "inconclusive", "questions"],
        [
            [
                points(o.drop) if o.drop else "none",
                *(f"{p:.0%}" for p in (o.passes, o.fails, o.inconclusive)),
                f"{o.requests:,.0f}",
            ]
            for o in result.odds
        ],
    )
    in_use = [] if result.threshold_in_use is None else [f"{result.threshold_in_use:g} fails"]
    rows = [
        [
            f"{'all' if t.questions == result.questions else 'limited to'} {t.questions:,}",
            f"{t.accuracy:.3f}",
            f"±{t.spread:.3f}",
            f"{t.safe:.3f}",
            *(percent(t.in_use_fails) for _ in in_use),
        ]
        for t in result.thresholds
    ]
    yield Table(
        "Fixed thresholds that an unchanged engine fails at most 1% of the time",
        ["questions", "score", "spread", "safe", *in_use],
        rows,
    )
    yield from map(Remark, result.notes)
    yield Command("Judge an engine", command("gate", result.run, "--engine", "URL"))
