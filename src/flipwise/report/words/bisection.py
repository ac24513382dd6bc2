"""The words for a bisection."""

from collections.abc import Iterator

from flipwise.analysis.bisect.search import Bisection
from flipwise.report.blocks import Block, Command, Facts, Headline, Remark, Table
from flipwise.report.words.phrases import command, many, short, signed


def _brief(point: str) -> str:
    return point[:10] if len(point) in (40, 64) and point.isalnum() else point


def bisection(result: Bisection) -> Iterator[Block]:
    blamed = next((step for step in reversed(result.steps) if step.point == result.first_bad), None)
    if blamed:
        yield Headline(
            "bad",
            "FOUND",
            f"The first bad one is {blamed.point}" + (f" ({blamed.subject})." if blamed.subject else "."),
        )
    elif result.range:
        why = (
            "Skipped steps leave"
            if result.ending == "range"
            else "A second look disagreed with the search, which leaves"
        )
        ends = f"{_brief(result.range[0])} to {_brief(result.range[-1])}"
        yield Headline("unsure", "RANGE", f"{why} {many(len(result.range), 'suspect')}: {ends}.")
    elif result.ending == "bad end is not worse":
        yield Headline(
            "unsure", "STOPPED", "The bad end is not measurably worse than the baseline, so there is nothing to find."
        )
    else:
        yield Headline(
            "unsure",
            "STOPPED",
            "The good end is not shown to be as good as the baseline. Go further back, or record the baseline there.",
        )
    yield Facts(
        [
            ("Cost", f"{many(result.requests, 'request')} in {many(len(result.steps), 'step')}"),
            ("Runs and logs", result.folder),
        ]
    )
    rows = [
        [
            _brief(s.point),
            s.role,
            s.verdict,
            "" if s.delta is None else signed(s.delta),
            f"{s.questions:,}",
            short(s.problem or s.subject or " ", 80),
        ]
        for s in result.steps
    ]
    yield Table("Steps", ["", "", "verdict", "points", "questions", ""], rows, (0, 1, 2, 5))
    yield from map(Remark, result.notes)
    yield Command("See what went wrong", command("compare", result.baseline, (blamed or result.steps[0]).run))
