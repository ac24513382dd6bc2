"""The `flipwise` command."""

import gc
import signal
import sys

import click

from flipwise.cli import run_commands as runs
from flipwise.cli import verdict_commands as verdicts
from flipwise.cli.start_up import economise
from flipwise.core.errors import Exit, FlipwiseError
from flipwise.core.version import __version__

COMMANDS = [
    runs.demo, runs.run, runs.show, verdicts.compare, verdicts.gate, verdicts.plan, verdicts.drift,
    verdicts.diagnose, verdicts.bisect, runs.slice, runs.import_, runs.rescore, runs.export, runs.tasks,
]  # fmt: skip


class _InOrderOfUse(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(self.commands)


@click.group(cls=_InOrderOfUse, commands=COMMANDS, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, message="flipwise %(version)s")
def app() -> None:
    """Did a change to an LLM engine or checkpoint make the answers worse, did they change, and why?

    Exit codes: 0 done or pass, 1 fail, 2 bad input, 3 inconclusive, 4 the engine did not deliver.
    """


_stopped_by: list[int] = []


def _stop(number: int, frame: object) -> None:
    """SIGTERM and SIGHUP unwind like Ctrl-C, so that servers stop and files close."""
    _stopped_by.append(number)
    raise KeyboardInterrupt


def main() -> None:
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, _stop)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        economise(sys.argv[1:])
        app(prog_name="flipwise")
    except (FlipwiseError, OSError) as error:
        from flipwise.report.blocks import printable

        print(f"Error: {printable(str(error))}", file=sys.stderr)
        sys.exit(getattr(error, "exit_code", Exit.BAD_INPUT))
    except Exception:
        import traceback

        traceback.print_exc()
        sys.exit(Exit.BAD_INPUT)  # Python's own exit code, 1, would read as the verdict "fail"
    finally:
        if "torch" not in sys.modules:  # its extensions report what was not collected as leaks
            gc.freeze()  # spares the last collection, over all that was imported
        if _stopped_by:
            print(
                "\nStopped. The answers so far are kept; run --resume, or the same bisect command, goes on from there.",
                file=sys.stderr,
            )
            sys.exit(128 + _stopped_by[0])
