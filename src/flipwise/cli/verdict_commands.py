"""The commands that tell whether it is worse, whether it changed, and why."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import flipwise
from flipwise.cli import options as o
from flipwise.cli.options import option
from flipwise.cli.output import report


def compare(
    base: o.Base,
    candidates: Annotated[list[Path], Argument(metavar="CANDIDATE...", help="One or more runs to judge.")],
    margin: o.Margin = "3%",
    first: o.First = None,
    common: o.Common = False,
    allow: o.Allow = None,
    question: o.Question = None,
    metric: o.Metric = None,
    filter: o.Filter = None,
    json: o.Json = False,
    html: o.Html = None,
    markdown: o.Markdown = None,
    junit: o.Junit = None,
) -> None:
    """Is the candidate worse? Question by question."""
    given: dict[str, Any] = {"margin": margin, "first": first, "common": common, "allow": allow or ()}
    given |= {"question": question, "metric": metric, "filter": filter}
    several = len(candidates) > 1
    report(
        lambda _: (
            flipwise.compare_many(base, candidates, **given)
            if several
            else flipwise.compare(base, candidates[0], **given)
        ),
        json,
        html=html,
        markdown=markdown,
        junit=junit,
    )


def gate(
    base: o.Base,
    *,
    engine: o.EngineOptions,
    out: o.Out = None,
    margin: o.Margin = "3%",
    fail_on: Annotated[str, option("What fails the gate.", metavar="worse|changed")] = "worse",
    full: Annotated[bool, option("Ask every question, even after the verdict is clear.", "--full")] = False,
    first: o.First = None,
    data: o.Data = None,
    scorer: o.OwnScorer = None,
    json: o.Json = False,
    html: o.Html = None,
    markdown: o.Markdown = None,
    junit: o.Junit = None,
) -> None:
    """Judge a live engine, and stop once the verdict is proven."""
    given: dict[str, Any] = {
        "margin": margin,
        "fail_on": fail_on,
        "full": full,
        "first": first,
        "data": data,
        "scorer": scorer,
    }
    report(
        lambda notify: flipwise.gate(
            base, engine.connection(), out=out, command=o.command_line(), notify=notify, **given
        ),
        json,
        html=html,
        markdown=markdown,
        junit=junit,
    )


def plan(
    run: o.RunPath,
    limit: Annotated[int | None, option("Also give a threshold for run --limit N.", metavar="N")] = None,
    margin: o.Margin = "3%",
    threshold: Annotated[str | None, option("A threshold in use: how often would it fail?", metavar="SHARE")] = None,
    metric: o.Metric = None,
    filter: o.Filter = None,
    json: o.Json = False,
) -> None:
    """Rerun noise, the odds of each verdict, and safe thresholds."""
    report(
        lambda _: flipwise.plan(run, limit=limit, margin=margin, threshold=threshold, metric=metric, filter=filter),
        json,
    )


def drift(
    base: o.Base,
    *,
    engine: o.EngineOptions,
    floor: Annotated[str | None, option("The baseline's own engine, to measure the noise.", metavar="E")] = None,
    floor_arg: Annotated[list[str] | None, option("Like --engine-arg, for --floor.", metavar="NAME=VALUE")] = None,
    limit: Annotated[int, option("How many answers to feed through.", metavar="N")] = 100,
    data: o.Data = None,
    json: o.Json = False,
    html: o.Html = None,
) -> None:
    """How far the logprobs moved, on the baseline's own answers."""
    noise = (
        engine._replace(engine=[floor], model=None, serve=None, engine_arg=floor_arg).connection() if floor else None
    )
    report(
        lambda notify: flipwise.drift(base, engine.connection(), floor=noise, limit=limit, data=data, notify=notify),
        json,
        html=html,
    )


def diagnose(
    base: o.Base,
    candidate: Annotated[Path, Argument(metavar="CANDIDATE", help="A run of the engine in question.")],
    *,
    engine: o.EngineOptions,
    ranks: Annotated[int | None, option("Data-parallel ranks to try. [default: detected]", metavar="N")] = None,
    questions: Annotated[int, option("How many questions to replay.", metavar="N")] = 48,
    common: o.Common = False,
    allow: o.Allow = None,
    scorer: o.OwnScorer = None,
    json: o.Json = False,
    html: o.Html = None,
) -> None:
    """Why do two runs differ? Replays the flips under control."""
    given: dict[str, Any] = {
        "ranks": ranks,
        "questions": questions,
        "common": common,
        "allow": allow or (),
        "scorer": scorer,
    }
    report(
        lambda notify: flipwise.diagnose(base, candidate, engine.connection(), notify=notify, **given), json, html=html
    )


def bisect(
    base: o.Base,
    *,
    repo: Annotated[Path | None, option("The git repository. It is never written to.", metavar="DIR")] = None,
    good: Annotated[str | None, option("A commit that is as good as the baseline.", metavar="REV")] = None,
    bad: Annotated[str | None, option("A later commit that is worse.", metavar="REV")] = None,
    values: Annotated[
        str | None, option("Search these, from good to bad. --serve gets $FLIPWISE_VALUE.", metavar="A,B,...")
    ] = None,
    engine: o.EngineOptions,
    out: o.Out = None,
    data: o.Data = None,
    scorer: o.OwnScorer = None,
    json: o.Json = False,
) -> None:
    """Find the commit or version that made it worse. Run it again to resume."""
    listed = [value.strip() for value in (values or "").split(",") if value.strip()]
    given: dict[str, Any] = {"repo": repo, "good": good, "bad": bad, "values": listed, "data": data, "scorer": scorer}
    report(lambda notify: flipwise.bisect(base, engine.connection(), out=out, notify=notify, **given), json)
