"""Makes a command's one API call, and reports its result."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import flipwise
from flipwise.cli.options import gathered


def report(call: Callable[..., Any], given: dict[str, Any], slow: bool = False, judge: bool = True) -> None:
    """A `slow` call takes the progress callback. Unless `judge` is off, the result sets the exit code."""
    from flipwise.report.files import check_paths

    json, files = given.pop("json"), {name: given.pop(name, None) for name in ("html", "markdown", "junit")}
    check_paths(**files)
    try:
        with _stdout_to_stderr(), flipwise.ProgressDisplay() as notify:
            result = call(**gathered(given), **({"notify": notify} if slow else {}))
    except flipwise.FlipwiseError as error:  # CI must not find an earlier pass in these files
        flipwise.write_reports(error, junit=files["junit"], markdown=files["markdown"])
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
    sys.exit(getattr(result, "exit_code", 0) if judge else 0)


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Stdout is for the result alone, but users' scorers and vLLM's worker processes print to it."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
