"""The words for several candidates against one baseline."""

from collections.abc import Iterator

from flipwise.analysis.compare import Comparisons
from flipwise.report.blocks import Block, Command, Headline, Paragraph, Table
from flipwise.report.words.phrases import command, percent, points, signed
from flipwise.report.words.verdict import TONES, headline


def comparisons(result: Comparisons) -> Iterator[Block]:
    found = result.candidates
    words = [headline(one).word for one in found]
    word = result.verdict.upper() if result.verdict == "fail" or "UNDELIVERED" not in words else "UNDELIVERED"
    tally = ", ".join(f"{words.count(name)} {name.lower()}" for name in dict.fromkeys(words))
    yield Headline(
        TONES.get(word.lower(), "unsure"), word, f"{len(found)} candidates against {found[0].runs[0].name}: {tally}."
    )
    rows = [
        [
            one.runs[1].name[-24:],
            name.lower(),
            percent(one.candidate_accuracy),
            signed(one.delta or 0),
            " to ".join(map(signed, one.interval)),
            f"{one.lost}/{one.gained}",
            {True: "yes", False: "no", None: "?"}[one.changed],
        ]
        for one, name in zip(found, words, strict=True)
    ]
    yield Table(
        f"Baseline {percent(found[0].baseline_accuracy)}",
        ["", "verdict", "right", "points", "interval", "lost/ gained", "changed"],
        rows,
        (0, 1),
    )
    yield Paragraph(
        f"Verdicts and intervals are corrected for {len(found)} candidates (Bonferroni). "
        f"The margin is {points(found[0].margin)}."
    )
    worst = min(found, key=lambda one: one.delta or 0)
    yield Command("Look at the lowest", command("compare", worst.baseline, worst.candidate, *worst.options))
