"""Checks both ends, searches, and confirms."""

import hashlib
import math
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from flipwise.analysis.bisect.spaces import Commits, Space, Values
from flipwise.analysis.bisect.steps import State, Step, Stepper, read_state
from flipwise.analysis.replay import Replay
from flipwise.core.errors import Exit, require
from flipwise.core.events import Notify, silent
from flipwise.engines.options import Connection
from flipwise.runs.opening import RunLike, open_run
from flipwise.runs.writer import DEFAULT_FOLDER, new_folder
from flipwise.stats.verdict import Budget
from flipwise.tasks.scorers.registry import ScorerLike

ERROR_BUDGET = 0.03
"""The chance that any step of a search is judged wrongly."""

Ending = Literal["found", "range", "unconfirmed", "bad end is not worse", "good end is not good"]


@dataclass(frozen=True)
class Bisection:
    first_bad: str | None
    ending: Ending
    range: list[str]
    """The points that could be the first bad one, oldest first."""
    steps: list[Step]
    requests: int
    folder: str
    baseline: str
    notes: list[str]

    @property
    def exit_code(self) -> Exit:
        return Exit.OK if self.first_bad else Exit.INCONCLUSIVE


def bisect(
    baseline: RunLike,
    engine: Connection,
    *,
    repo: str | Path | None = None,
    good: str | None = None,
    bad: str | None = None,
    values: Sequence[str] = (),
    out: str | Path | None = None,
    data: str | Path | None = None,
    scorer: ScorerLike | None = None,
    notify: Notify = silent,
) -> Bisection:
    """Find the first commit, or the first of `values`, that is worse. `engine.serve` starts each one.

    Calling it again after an interruption resumes the search.
    """
    engine = Connection.of(engine)
    require(engine.serve, "bisect needs --serve CMD, the command that builds and starts the server.")
    require(
        not (repo or good or bad) if values else repo and good and bad,
        "Give either --repo, --good and --bad, or --values from good to bad.",
    )
    replay = Replay.of(open_run(baseline), scorer, data)
    with tempfile.TemporaryDirectory(prefix="flipwise-bisect-", ignore_cleanup_errors=True) as scratch:
        space = Values(values) if values else Commits(Path(repo or ""), good or "", bad or "", Path(scratch, "tree"))
        outcomes = [(record.id, record.digest) for record in replay.base.records]
        search = hashlib.sha256(repr([outcomes, space.good, space.bad, values, engine.serve]).encode()).hexdigest()[:12]
        folder, state = _folder_for(search, out)
        error = ERROR_BUDGET / (math.ceil(math.log2(space.size)) + 3)
        stepper = Stepper(replay, space, engine, folder, state, Budget(error, error), notify)
        stepper.save()
        ending, suspects = _search(stepper, space)
        state.finished = True
        stepper.save()

    versions = [step.version for step in state.steps if step.version]
    notes = []
    if len(versions) > 1 and len(set(versions)) == 1:
        notes.append(
            f"The server's version was {versions[0]} at every step. If it should change, an editable install may be "
            "serving another checkout."
        )
    return Bisection(
        first_bad=suspects[0] if ending == "found" else None,
        ending=ending,
        range=suspects,
        steps=state.steps,
        requests=sum(step.requests for step in state.steps),
        folder=str(folder),
        baseline=str(replay.base.path),
        notes=notes,
    )


def _folder_for(search: str, out: str | Path | None) -> tuple[Path, State]:
    """By default, the folder of this very search if it was interrupted."""
    if out is None:
        earlier = ((folder, read_state(folder)) for folder in sorted(DEFAULT_FOLDER.glob(f"bisect-{search}-*")))
        return next(
            ((f, s) for f, s in earlier if s and not s.finished), (new_folder(f"bisect-{search}"), State(search))
        )
    folder, state = Path(out), read_state(Path(out))
    require(
        state or not folder.exists() or (folder.is_dir() and not any(folder.iterdir())),
        f"{folder} is not empty. Choose another --out.",
    )
    require(
        not state or state.search == search,
        f"{folder} holds a search with another baseline, range or command. Choose another --out.",
    )
    return folder, state or State(search)


def _search(stepper: Stepper, space: Space) -> tuple[Ending, list[str]]:
    everything = space.suspects()
    bad_end = stepper.step(space.bad, "bad end")
    if bad_end.verdict != "bad" or not bad_end.drop:
        return "bad end is not worse", []
    if stepper.step(space.good, "good end", bad_end.drop).verdict != "good":
        return "good end is not good", []
    while point := space.next():
        space.mark(point, stepper.step(point, "search", bad_end.drop).verdict)
    suspects = space.suspects()
    if len(suspects) > 1:
        return "range", suspects

    # Fresh runs, since the steps that led here may have been lucky.
    [blamed] = suspects
    if stepper.step(blamed, "confirm", bad_end.drop).verdict != "bad":
        return "unconfirmed", everything[everything.index(blamed) :]
    if any(stepper.step(parent, "confirm", bad_end.drop).verdict != "good" for parent in space.parents(blamed)):
        return "unconfirmed", everything[: everything.index(blamed) + 1]
    return "found", suspects
