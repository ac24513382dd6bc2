"""The `flipwise` command."""

import os
import re
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from flipwise.cli import run_commands as runs
from flipwise.cli import verdict_commands as verdicts
from flipwise.cli.options import option, with_groups
from flipwise.core.errors import Exit, FlipwiseError
from flipwise.core.version import __version__

COMMANDS: list[Callable[..., None]] = [
    runs.demo, runs.run, runs.show, verdicts.compare, verdicts.gate, verdicts.plan, verdicts.drift,
    verdicts.diagnose, verdicts.bisect, runs.slice, runs.import_, runs.rescore, runs.export, runs.tasks,
]  # fmt: skip


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"flipwise {__version__}")
        raise typer.Exit


def _flipwise(
    version: Annotated[bool, option("Print the version.", "--version", callback=_print_version)] = False,
) -> None:
    """Did a change to an LLM engine or checkpoint make the answers worse, did they change, and why?

    Exit codes: 0 done or pass, 1 fail, 2 bad input, 3 inconclusive, 4 the engine did not deliver.
    """


def build_app(wanted: str | None = None) -> typer.Typer:
    """Building a command's options takes time, so only the one that is called gets built."""
    app = typer.Typer(
        callback=_flipwise,
        no_args_is_help=True,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    for command in COMMANDS:
        name = command.__name__.rstrip("_")
        app.command(name, help=command.__doc__, short_help=command.__doc__)(
            with_groups(command) if name == wanted else lambda: None
        )
    return app


_stopped_by: list[int] = []


def _stop(number: int, frame: object) -> None:
    """SIGTERM and SIGHUP unwind like Ctrl-C, so that servers stop and files close."""
    _stopped_by.append(number)
    raise KeyboardInterrupt


def main() -> None:
    # The arrays here are small, and starting a pool of BLAS threads costs more than all work on them.
    # An engine in or under this process has to keep its own threads.
    if not any(re.search("hf:|vllm:|^--serve|^demo$", argument) for argument in sys.argv):
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        build_app(next((word for word in sys.argv[1:] if not word.startswith("-")), None))(prog_name="flipwise")
    except (FlipwiseError, OSError) as error:
        from flipwise.report.blocks import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", Exit.BAD_INPUT))
    except Exception:
        import traceback

        traceback.print_exc()
        sys.exit(Exit.BAD_INPUT)  # Python's own exit code, 1, would read as the verdict "fail"
    finally:
        if _stopped_by:
            print(
                "\nStopped. The answers so far are kept; run --resume, or the same bisect command, goes on from there.",
                file=sys.stderr,
            )
            sys.exit(128 + _stopped_by[0])
