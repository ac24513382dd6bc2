"""The commands that make, show and convert runs."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument

import flipwise
from flipwise.cli import options as o
from flipwise.cli.options import option
from flipwise.cli.output import report


def demo(out: o.Out = None, json: o.Json = False) -> None:
    """Compare a small model with a 4-bit copy. No GPU, server or key."""

    def call(notify: Any) -> Any:
        result = flipwise.demo(out=out, notify=notify)
        page = Path(result.baseline).parent / "report.html"
        flipwise.write_reports(result, html=page)
        notify(flipwise.Note(f"Wrote the page {page}."))
        return result

    report(call, json, judge=False)


def run(
    task: o.TaskName,
    *,
    engine: o.EngineOptions,
    out: o.Out = None,
    repeats: Annotated[int, option("Passes over the questions; 3 or 4 for a baseline.", metavar="K")] = 1,
    resume: Annotated[bool, option("Ask only for what the run in --out lacks.", "--resume")] = False,
    questions: o.QuestionOptions,
    request: o.RequestOptions,
    scorer: o.Scorer = None,
    logprobs: Annotated[int, option("Top logprobs to keep for each token.", metavar="K")] = 5,
    order: Annotated[str, option("The send order.", metavar="random|file")] = "random",
    label: Annotated[str | None, option("A name for reports.", metavar="TEXT")] = None,
    attach: Annotated[list[Path] | None, option("Keep a copy of this log with the run.", metavar="FILE")] = None,
    json: o.Json = False,
) -> None:
    """Ask a task's questions, and keep every answer."""
    given: dict[str, Any] = {"order": order, "label": label, "attach": attach or (), **questions.arguments()}
    report(
        lambda notify: flipwise.run(
            task,
            engine.connection(),
            out=out,
            repeats=repeats,
            resume=resume,
            settings=request.settings(),
            scorer=scorer,
            logprobs=logprobs,
            command=o.command_line(),
            notify=notify,
            **given,
        ),
        json,
    )


def show(
    run: o.RunPath,
    first: Annotated[int | None, option("The first N questions, beside the rest.", metavar="N")] = None,
    question: o.Question = None,
    outcome: Annotated[
        str | None, option("List the questions with this outcome, such as loop.", metavar="NAME")
    ] = None,
    metric: o.Metric = None,
    filter: o.Filter = None,
    json: o.Json = False,
    html: o.Html = None,
) -> None:
    """A run's score, outcomes and answers."""
    report(
        lambda _: flipwise.show(run, first=first, question=question, outcome=outcome, metric=metric, filter=filter),
        json,
        judge=False,
        html=html,
    )


def slice(
    task: o.TaskName,
    *,
    out: Annotated[Path, option("The .jsonl file to write.", metavar="FILE")],
    questions: o.QuestionOptions,
    json: o.Json = False,
) -> None:
    """Freeze a seeded sample of a task as a file."""
    report(lambda _: flipwise.slice_task(task, out, **questions.arguments()), json)


def import_(
    path: Annotated[Path, Argument(metavar="PATH", help="A file or folder of results.")],
    out: o.NewFolder,
    scorer: o.Scorer = None,
    metric: o.Metric = None,
    filter: o.Filter = None,
    json: o.Json = False,
) -> None:
    """Make a run of another evaluator's results."""
    report(lambda _: flipwise.import_results(path, out, scorer=scorer, metric=metric, filter=filter), json, judge=False)


def rescore(
    run: o.RunPath,
    scorer: Annotated[str, option("A scorer's name, or FILE.py:NAME.", metavar="NAME")],
    out: o.NewFolder,
    json: o.Json = False,
) -> None:
    """Score a stored run again, with no engine."""
    report(lambda _: flipwise.rescore(run, scorer, out), json, judge=False)


def export(
    run: o.RunPath,
    out: Annotated[Path, option("A .jsonl, .csv, .parquet or .baseline file.", metavar="FILE")],
    traces: Annotated[bool, option("Put logprobs into a .baseline, for gate --fail-on changed.", "--traces")] = False,
    json: o.Json = False,
) -> None:
    """Write a run as a table, or as a baseline to commit."""
    report(lambda _: flipwise.export(run, out, traces=traces), json)


def tasks(json: o.Json = False) -> None:
    """List the built-in tasks."""
    report(lambda _: flipwise.list_tasks(), json)
