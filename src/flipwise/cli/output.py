"""Runs a command's one API call, and reports its result."""

import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import typer

import flipwise


def report(call: Callable[[Any], Any], json: bool, judge: bool = True, **files: Path | None) -> None:
    """`call` gets the progress callback. Unless `judge` is off, the result sets the exit code."""
    from flipwise.report.files import check_paths

    check_paths(**files)
    # Engines in this process, and users' scorers, print to stdout.
    try:
        with redirect_stdout(sys.stderr), flipwise.ProgressDisplay() as notify:
            result = call(notify)
    except flipwise.FlipwiseError as error:  # CI must not find an earlier pass in these files
        flipwise.write_reports(error, junit=files.get("junit"), markdown=files.get("markdown"))
        raise
    try:
        if json:
            print(flipwise.to_json(result))
        else:
            from flipwise.report.terminal import print_result

            print_result(result, sys.stdout)
        sys.stdout.flush()
    except BrokenPipeError:  # as with `| head`, which must not change the verdict's exit code
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    flipwise.write_reports(result, **files)
    raise typer.Exit(getattr(result, "exit_code", 0) if judge else 0)
