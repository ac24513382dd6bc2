"""Shows progress and notes on stderr: a live bar on a terminal, a few plain lines in a log."""

import sys
import time
from typing import TYPE_CHECKING

from flipwise.core.events import Note, Progress
from flipwise.report.blocks import one_line

if TYPE_CHECKING:
    import rich.progress

_QUIET_SECONDS, _HEARTBEAT_SECONDS = 5, 300


class ProgressDisplay:
    """Use it as a context manager, and pass it as `notify`."""

    def __init__(self) -> None:
        self._bar: rich.progress.Progress | None = None
        self._live = sys.stderr.isatty()
        self._last_time, self._last_stage = time.monotonic(), ("", 0)

    def __enter__(self) -> "ProgressDisplay":
        return self

    def __exit__(self, *exception: object) -> None:
        if self._bar:
            self._bar.stop()

    def __call__(self, event: Progress | Note) -> None:
        if isinstance(event, Note):
            print(one_line(event.text), file=sys.stderr, flush=True)
        elif self._live:
            bar = self._bar = self._bar or _start_bar()
            label = one_line(event.label)[:28]
            if label != bar.tasks[0].description:
                bar.reset(bar.task_ids[0], description=label)
            bar.update(bar.task_ids[0], completed=event.done, total=event.total, score=_score(event))
        else:
            stage, waited = (event.label, 5 * event.done // event.total), time.monotonic() - self._last_time
            is_news = stage[1] and stage != self._last_stage
            if event.done and waited > (_QUIET_SECONDS if is_news else _HEARTBEAT_SECONDS):
                self._last_time, self._last_stage = time.monotonic(), stage
                print(
                    f"{one_line(event.label)}: {event.done:,} of {event.total:,}  {_score(event)}".rstrip(),
                    file=sys.stderr,
                    flush=True,
                )


def _score(event: Progress) -> str:
    if event.to_pass is not None and event.to_fail is not None:
        to_pass, to_fail = (min(max(nearness, 0), 1) for nearness in (event.to_pass, event.to_fail))
        return f"evidence: pass {to_pass:.0%}, fail {to_fail:.0%}"
    return "" if event.accuracy is None else f"{event.accuracy:.1%} right"


def _start_bar() -> "rich.progress.Progress":
    from rich import progress
    from rich.console import Console

    bar = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(20),
        progress.MofNCompleteColumn(),
        progress.TextColumn("{task.fields[score]}", markup=False),
        progress.TimeElapsedColumn(),
        console=Console(stderr=True),
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
    )
    bar.add_task("", score="")
    bar.start()
    return bar
