"""The commands that make, show and convert runs."""

from typing import Any

from click import argument, command

import flipwise
from flipwise.cli import options as o
from flipwise.cli.options import option
from flipwise.cli.output import report


@command()
@o.together(o.out, o.json)
def demo(**given: Any) -> None:
    """Compare a small model with a 4-bit copy. No GPU, server or key."""
    from pathlib import Path

    def call(out: str | None, notify: Any) -> Any:
        result = flipwise.demo(out=out, notify=notify)
        page = Path(result.baseline).parent / "report.html"
        flipwise.write_reports(result, html=page)
        notify(flipwise.Note(f"Wrote the page {page}."))
        return result

    report(call, given, slow=True, judge=False)


@command()
@o.together(argument("task"), o.engine, o.out)
@option("--repeats K", "Passes over the questions; 3 or 4 for a baseline.", default=1)
@option("--resume", "Ask only for what the run in --out lacks.")
@o.together(o.selection, o.request, o.scorer)
@option("--logprobs K", "Top logprobs to keep for each token.", default=5)
@option("--order random|file", "The send order.", default="random")
@option("--label TEXT", "A name for reports.")
@option("--attach FILE", "Keep a copy of this log with the run.", multiple=True)
@o.json
def run(**given: Any) -> None:
    """Ask a task's questions, and keep every answer.

    TASK is a built-in task, a file of questions, or FILE.py:NAME.
    """
    report(flipwise.run, given | {"command": o.command_line()}, slow=True)


@command()
@argument("run")
@option("--first N", "The first N questions, beside the rest.", type=int)
@option("--outcome NAME", "List the questions with this outcome, such as loop.")
@o.together(o.question, o.imported, o.page)
def show(**given: Any) -> None:
    """A run's score, outcomes and answers.

    RUN is a run folder, a .baseline file or an evaluator's results.
    """
    report(flipwise.show, given, judge=False)


@command()
@o.together(argument("task"), option("--out FILE", "The .jsonl file to write.", required=True), o.selection, o.json)
def slice(**given: Any) -> None:
    """Freeze a seeded sample of a task as a file."""
    report(flipwise.slice_task, given)


@command("import")
@o.together(argument("path"), o.new_folder, o.scorer, o.imported, o.json)
def import_(**given: Any) -> None:
    """Make a run of another evaluator's results."""
    report(flipwise.import_results, given, judge=False)


@command()
@argument("run")
@o.together(option("--scorer NAME", "A scorer's name, or FILE.py:NAME.", required=True), o.new_folder, o.json)
def rescore(**given: Any) -> None:
    """Score a stored run again, with no engine."""
    report(flipwise.rescore, given, judge=False)


@command()
@argument("run")
@option("--out FILE", "A .jsonl, .csv, .parquet or .baseline file.", required=True)
@option("--traces", "Put logprobs into a .baseline, for gate --fail-on changed.")
@o.json
def export(**given: Any) -> None:
    """Write a run as a table, or as a baseline to commit."""
    report(flipwise.export, given)


@command()
@o.json
def tasks(**given: Any) -> None:
    """List the built-in tasks."""
    report(flipwise.list_tasks, given)
