"""Asks a baseline's questions again, for as long as the evidence needs."""

import secrets
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from flipwise.analysis.change import ChangeMeter
from flipwise.analysis.pairing import Pair, losses, sequential_test
from flipwise.analysis.tokens import Tokens
from flipwise.core.errors import require
from flipwise.core.events import Progress
from flipwise.core.trace import Trace
from flipwise.core.types import Question, Settings
from flipwise.runs.baseline_file import full_questions
from flipwise.runs.recorder import check_budget, finish_pass, record_pass
from flipwise.runs.records import Answer, Manifest
from flipwise.runs.run import Run
from flipwise.runs.session import Session
from flipwise.runs.writer import RunWriter
from flipwise.stats.verdict import Budget, Verdict
from flipwise.tasks.registry import TASKS, built_in
from flipwise.tasks.scorers.base import Scorer
from flipwise.tasks.scorers.registry import ScorerLike, stored_scorer

QUIET_QUESTIONS = 100


def request_settings(run: Run) -> Settings:
    """An imported run may not tell its own."""
    manifest = run.manifest
    return manifest.settings or (built_in(manifest.task).settings if manifest.task in TASKS else Settings())


@dataclass(frozen=True)
class Replay:
    """A baseline, made ready to be asked again."""

    base: Run
    questions: list[Question]
    scorer: Scorer
    settings: Settings

    @classmethod
    def of(cls, base: Run, scorer: ScorerLike | None, data: str | Path | None, first: int | None = None) -> "Replay":
        questions = [question for question in full_questions(base, data)[:first] if question.id in base.answered]
        require(questions, f"{base.path} holds no answers. Finish it with --resume.")
        return cls(base, questions, stored_scorer(base.manifest.scorer, scorer), request_settings(base))

    @contextmanager
    def asking(
        self, session: Session, folder: Path, sequential: bool = True, command: str | None = None
    ) -> Iterator["Asking"]:
        """Open a new run in `folder`, on a session that has not been entered yet."""
        stored = self.base.manifest
        with RunWriter(folder) as writer, session:
            check_budget(session, self.settings)
            if stored.settings is None:
                session.note(f"The baseline does not tell its request settings, so these are used: {self.settings}.")
            manifest = Manifest(
                task=stored.task,
                scorer=stored.scorer,
                marker=stored.marker,
                settings=self.settings,
                logprobs=stored.logprobs,
                concurrency=session.concurrency(stored.concurrency),
                order="random",
                order_seed=secrets.randbits(32),
                sequential=sequential,
                built_in=stored.built_in,
                command=command and session.redactor.text(command),
            )
            writer.begin(manifest, self.questions)
            yield Asking(self, session, writer)


@dataclass(frozen=True)
class Asking:
    replay: Replay
    session: Session
    writer: RunWriter

    def pair(self, *answers: Answer) -> Pair:
        return Pair.of(self.replay.base.answered[answers[0].id], answers)

    @contextmanager
    def one_pass(
        self, number: int = 0, allowance: Callable[[], float] | None = None
    ) -> Iterator[Generator[tuple[Answer, Trace | None], None, None]]:
        replay = self.replay
        with closing(
            record_pass(self.session, self.writer, replay.questions, replay.scorer, number, (), allowance)
        ) as answers:
            yield answers
        finish_pass(self.session, self.writer)

    def everything(self, number: int, label: str) -> dict[str, Answer]:
        found: dict[str, Answer] = {}
        with self.one_pass(number) as answers:
            for answer, _ in answers:
                found[answer.id] = answer
                self.session.notify(Progress(label, len(found), len(self.replay.questions)))
        return found

    def until_settled(self, margin: float, budget: Budget, label: str = "gate") -> Verdict:
        """The first pass stops at a verdict. If it ends without one, a second pass decides."""
        test = sequential_test(self.replay.base, margin, budget)
        # Fed as answers arrive, which favours short ones. It only foresees where `test` will stop.
        scout = sequential_test(self.replay.base, margin, budget)
        lookahead = self.writer.manifest.concurrency or 1
        order, first = InOrder(), []
        with self.one_pass(0, lambda: max(order.next + lookahead, scout.expected_stop)) as answers:
            for answer, trace in answers:
                scout.add(*losses([self.pair(answer)]))
                ready = [answer for answer, _ in order.add(answer, trace)]
                first += ready
                test.add(*losses([self.pair(answer) for answer in ready]))
                self.session.notify(Progress(label, order.next, len(self.replay.questions), None, *test.nearness))
                if test.verdict != "inconclusive" or self.session.courier.gave_up:
                    break
        hopeless = self.session.courier.gave_up or sum(answer.failed for answer in first) > len(first) / 2
        if test.verdict != "inconclusive" or hopeless:
            return test.verdict
        second = self.everything(1, f"{label}, second pass")
        return test.final(*losses([self.pair(answer, second[answer.id]) for answer in first])).verdict

    def until_changed(self) -> None:
        total, order = len(self.replay.questions), InOrder()
        meter = None
        lookahead = self.writer.manifest.concurrency or 1
        with self.one_pass(0, lambda: min(order.next + lookahead, QUIET_QUESTIONS)) as answers:
            for arrival in answers:
                for answer, trace in order.add(*arrival):
                    if not answer.failed:
                        meter = meter or ChangeMeter(self.replay.base, lookahead, trace.width if trace else 0)
                        meter.add(
                            answer, Tokens.of(trace, self.session.engines[answer.replica].vocabulary) if trace else None
                        )
                if meter:
                    quiet = order.next / min(total, QUIET_QUESTIONS)
                    self.session.notify(
                        Progress("gate", order.next, min(total, QUIET_QUESTIONS), None, quiet, meter.nearness)
                    )
                if order.next >= QUIET_QUESTIONS or (meter and meter.may_have_changed() and meter.result(True).changed):
                    break


class InOrder:
    """Holds answers back until all before them have come: loops and truncations arrive last."""

    def __init__(self) -> None:
        self.next = 0
        self._held: dict[int, tuple[Answer, Trace | None]] = {}

    def add(self, answer: Answer, trace: Trace | None) -> list[tuple[Answer, Trace | None]]:
        self._held[answer.position] = answer, trace
        ready = []
        while self.next in self._held:
            ready.append(self._held.pop(self.next))
            self.next += 1
        return ready
