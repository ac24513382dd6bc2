"""Serves one point and judges it. Every step is stored, so that a search can resume."""

import math
from collections import Counter
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import msgspec

from flipwise.analysis.bisect.spaces import Judgement, Space
from flipwise.analysis.pairing import judge, losses
from flipwise.analysis.replay import Asking, InOrder, Replay
from flipwise.analysis.summary import failures
from flipwise.core.errors import EngineError, InputError, require
from flipwise.core.events import Note, Notify, Progress
from flipwise.core.files import read_json, write_text
from flipwise.engines.options import Connection
from flipwise.engines.serve import ServerDidNotStart
from flipwise.runs.run import Run
from flipwise.runs.session import Session
from flipwise.runs.writer import SERVER_LOG
from flipwise.stats.bounded import lower_bound, p_above
from flipwise.stats.verdict import Budget

Role = Literal["bad end", "good end", "search", "confirm"]
STATE = "bisect.json"
_FEWEST, _STANDARD_ERRORS = 40, 8


class Step(msgspec.Struct):
    point: str
    role: Role
    verdict: Judgement
    run: str
    subject: str = ""
    questions: int = 0
    requests: int = 0
    delta: float | None = None
    drop: float | None = None
    """At the bad end: the drop that the other steps test against."""
    version: str | None = None
    problem: str | None = None


class State(msgspec.Struct):
    search: str
    steps: list[Step] = []
    finished: bool = False


def read_state(folder: Path) -> State | None:
    if not (folder / STATE).is_file():
        return None
    try:
        return msgspec.convert(read_json(folder / STATE), State)
    except msgspec.ValidationError as error:
        raise InputError(f"{folder / STATE} is damaged ({error}). Choose another --out.") from error


@dataclass
class Stepper:
    replay: Replay
    space: Space
    connection: Connection
    folder: Path
    state: State
    budget: Budget
    notify: Notify
    taken: int = 0

    def save(self) -> None:
        write_text(self.folder / STATE, msgspec.json.format(msgspec.json.encode(self.state)).decode() + "\n")

    def step(self, point: str, role: Role, drop: float = 0.0) -> Step:
        steps = self.state.steps
        if self.taken == len(steps):
            steps.append(self._measure(point, role, drop))
            self.save()
        step = steps[self.taken]
        require(
            (step.point, step.role) == (point, role),
            f"{self.folder / STATE} belongs to another search. Choose another --out.",
        )
        self.taken += 1
        self.notify(Note(f"{role}: {point[:40]} is {'skipped' if step.verdict == 'skip' else step.verdict}."))
        return step

    def _measure(self, point: str, role: Role, drop: float) -> Step:
        folder = next(path for n in count(self.taken + 1) if not (path := self.folder / f"step-{n:02}").exists())
        step = Step(point, role, "skip", str(folder), self.space.describe(point))
        session = Session(
            self.connection, self.notify, folder / SERVER_LOG, self.space.prepare(point), {"FLIPWISE_VALUE": point}
        )
        try:
            with self.replay.asking(session, folder) as asking:
                step.version = session.engines[0].info.version
                if role == "bad end":
                    self._measure_drop(asking, step)
                else:
                    verdict = asking.until_settled(drop, self.budget, point[:12])
                    step.verdict = "good" if verdict == "pass" else "bad" if verdict == "fail" else "skip"
                    pairs = judge(
                        self.replay.base, Run(folder), [q.id for q in self.replay.questions], drop, self.budget
                    )[0]
                    step.questions, step.delta = len(pairs), -sum(losses(pairs)[1]) / max(len(pairs), 1)
                    if step.verdict == "skip":
                        step.problem = "the questions ran out undecided"
                        if failed := failures(Run(folder).records):
                            raise EngineError(f"Requests failed: {next(iter(failed))}")
        except EngineError as error:
            if role.endswith("end"):
                raise type(error)(f"The {role}, {point[:40]}, cannot be judged. {error}") from error
            step.problem = (
                str(error).partition(" Its last output")[0] if isinstance(error, ServerDidNotStart) else str(error)
            )
        step.requests = session.requests
        return step

    def _measure_drop(self, asking: Asking, step: Step) -> None:
        """Ask until the drop is known closely. Stopping at the first proof of it would overstate it."""
        order, tally = InOrder(), Counter[float]()
        lookahead = asking.writer.manifest.concurrency or 1
        failed = 0
        with asking.one_pass(0, lambda: order.next + 2 * lookahead) as answers:
            for arrival in answers:
                for answer, _ in order.add(*arrival):
                    tally[asking.pair(answer).loss(1)] += 1
                    failed += answer.failed
                self.notify(Progress("bad end", order.next, len(self.replay.questions)))
                total, squares = (sum(n * loss**power for loss, n in tally.items()) for power in (1, 2))
                if order.next >= _FEWEST and total > _STANDARD_ERRORS * math.sqrt(
                    max(squares - total**2 / order.next, 1)
                ):
                    break
        step.questions, step.delta = order.next, -total / order.next
        step.verdict = "bad" if p_above(tally, 0.0) <= 0.01 else "good"
        step.drop = lower_bound(tally, 0.15)
        if failed and step.verdict != "bad":
            raise EngineError(f"{failed:,} of its requests failed; see {step.run}.")
