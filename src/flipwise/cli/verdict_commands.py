"""The commands that tell whether it is worse, whether it changed, and why."""

from typing import Any

from click import argument, command

import flipwise
from flipwise.cli import options as o
from flipwise.cli.options import option
from flipwise.cli.output import report

_BASE = "BASE is a run folder, a .baseline file or an evaluator's results."


@command(epilog=_BASE)
@o.together(o.base, argument("candidates", metavar="CANDIDATE...", nargs=-1, required=True))
@o.together(o.margin, o.first, o.pairing, o.question, o.imported, o.reports)
def compare(candidates: tuple[str, ...], **given: Any) -> None:
    """Is the candidate worse? Question by question."""
    if len(candidates) > 1:
        report(flipwise.compare_many, given | {"candidates": candidates})
    else:
        report(flipwise.compare, given | {"candidate": candidates[0]})


@command(epilog=_BASE)
@o.together(o.base, o.engine, o.out, o.margin)
@option("--fail-on worse|changed", "What fails the gate.", default="worse")
@option("--full", "Ask every question, even after the verdict is clear.")
@o.together(o.first, o.data, o.own_scorer, o.reports)
def gate(**given: Any) -> None:
    """Judge a live engine, and stop once the verdict is proven."""
    report(flipwise.gate, given | {"command": o.command_line()}, slow=True)


@command()
@argument("run")
@option("--limit N", "Also give a threshold for run --limit N.", type=int)
@option("--threshold SHARE", "A threshold in use: how often would it fail?")
@o.together(o.margin, o.imported, o.json)
def plan(**given: Any) -> None:
    """Rerun noise, the odds of each verdict, and safe thresholds."""
    report(flipwise.plan, given)


@command(epilog=_BASE)
@o.together(o.base, o.engine)
@option("--floor E", "The baseline's own engine, to measure the noise.")
@option("--floor-arg NAME=VALUE", "Like --engine-arg, for --floor.", multiple=True)
@option("--limit N", "How many answers to feed through.", default=100)
@o.together(o.data, o.page)
def drift(floor: str | None, floor_arg: tuple[str, ...], **given: Any) -> None:
    """How far the logprobs moved, on the baseline's own answers."""
    own = {"engine": floor, "engine_arg": floor_arg, "model": None, "serve": None}
    report(flipwise.drift, given | {"floor": o.gathered(given | own)["engine"] if floor else None}, slow=True)


@command(epilog=f"{_BASE} CANDIDATE is a run of the engine in question.")
@o.together(o.base, argument("candidate"), o.engine)
@option("--ranks N", "Data-parallel ranks to try.  [default: detected]", type=int)
@option("--questions N", "How many questions to replay.", default=48)
@o.together(o.pairing, o.own_scorer, o.page)
def diagnose(**given: Any) -> None:
    """Why do two runs differ? Replays the flips under control."""
    report(flipwise.diagnose, given, slow=True)


@command(epilog=f"{_BASE} Repeat the command to resume.")
@o.base
@option("--repo DIR", "The git repository. It is never written to.")
@option("--good REV", "A commit that is as good as the baseline.")
@option("--bad REV", "A later commit that is worse.")
@option("--values A,B,...", "Search these, from good to bad. --serve gets $FLIPWISE_VALUE.")
@o.together(o.engine, o.out, o.data, o.own_scorer, o.json)
def bisect(values: str | None, **given: Any) -> None:
    """Find the commit or version that made it worse."""
    report(flipwise.bisect, given | {"values": o.listed(values)}, slow=True)
