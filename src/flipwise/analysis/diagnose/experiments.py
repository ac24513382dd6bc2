"""Runs the replays. Conditions take turns on each question, so that time cannot pass for a cause."""

import random
import secrets
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from itertools import cycle, islice

from msgspec.structs import replace

from flipwise.analysis.diagnose.trials import Examiner, Trial, harm
from flipwise.analysis.replay import Replay
from flipwise.analysis.tokens import Tokens
from flipwise.core.events import Progress
from flipwise.core.types import Question, Request
from flipwise.engines.base import RequestFailed
from flipwise.runs.recorder import answer_from
from flipwise.runs.session import Session, generation

Target = tuple[int, int | None]
"""A replica, and a data-parallel rank in it."""

_RANK_REQUESTS, _LARGEST_BATCH, _LONGER = 390, 400, 6


@dataclass
class Replays:
    by_rank: list[list[Trial]] = field(default_factory=list)
    alone: list[list[Trial]] = field(default_factory=list)
    """Three rounds: early, in the middle and last."""
    warm: list[Trial] = field(default_factory=list)
    batched: list[Trial] = field(default_factory=list)
    longer: list[Trial] = field(default_factory=list)
    reference: int = 0
    """The healthiest rank, which the other experiments are pinned to."""
    can_be_cold: bool = True
    pins_confirmed: bool = True
    concurrency: int = 1
    failures: Counter[str] = field(default_factory=Counter)


class Laboratory:
    def __init__(self, session: Session, replay: Replay, examiner: Examiner, logprobs: int, ranks: int | None) -> None:
        self._session, self._replay, self._examiner, self._logprobs = session, replay, examiner, logprobs
        self._flushes = session.fresh_cache()[0] == "flushed"
        self._found = Replays(can_be_cold=self._flushes or session.can("salt"))
        self._planned = 0
        self.targets: list[Target] = []
        for replica, engine in enumerate(session.engines):
            count = (ranks if ranks and len(session.engines) == 1 else engine.info.ranks) if "pin" in engine.can else 1
            self.targets += [(replica, rank) for rank in range(count)] if count > 1 else [(replica, None)]

    def run(self, probes: Sequence[Question], truncated: Sequence[Question], concurrency: int) -> Replays:
        found, targets = self._found, self.targets
        found.concurrency = concurrency
        per_rank = min(2 * len(probes), _RANK_REQUESTS // len(targets)) if len(targets) > 1 else 0
        load = max(len(probes), min(concurrency, _LARGEST_BATCH))
        batches = 0 if concurrency == 1 else 2 if load <= _LARGEST_BATCH / 2 else 1
        truncated = truncated[:_LONGER]
        self._planned = (
            per_rank * len(targets) + len(probes) * (3 + 2 * found.can_be_cold) + batches * load + len(truncated)
        )

        if per_rank:
            self._compare_ranks(list(islice(cycle(probes), per_rank)))
        target = targets[found.reference]
        chosen = {question.id for question in probes}
        others = [question for question in self._replay.questions[:3000] if question.id not in chosen]
        crowd = [*probes, *islice(cycle(others or probes), load - len(probes))]
        for round in range(3):
            found.alone.append([])
            for question in probes:
                request = self._cold(question, target)
                found.alone[-1] += self._ask([(question, request)], target)
                if found.can_be_cold and round < 2:
                    found.warm += self._ask([(question, replace(request, warm=True))], target)
            if round < batches:
                random.Random(secrets.randbits(32)).shuffle(crowd)
                self._flush()
                found.batched += self._ask(
                    [(question, self._request(question, target)) for question in crowd], target, concurrency
                )
        for question, used in ((question, self._prompt_tokens(question)) for question in truncated):
            request, budget = self._cold(question, target), self._replay.settings.max_tokens
            room = min(4 * budget, (self._session.engines[target[0]].info.context or 10**9) - used - 8)
            if room > budget:
                found.longer += self._ask(
                    [(question, replace(request, settings=replace(request.settings, max_tokens=room)))], target
                )
        return found

    def _compare_ranks(self, questions: Sequence[Question]) -> None:
        found = self._found
        found.by_rank = [[] for _ in self.targets]
        for question in questions:
            for trials, target in zip(found.by_rank, self.targets, strict=True):
                trials += self._ask([(question, self._cold(question, target))], target)
        found.reference = min(range(len(self.targets)), key=lambda rank: harm(found.by_rank[rank]))
        replica, rank = self.targets[-1]
        if rank is not None and all(trial.answer.rank is None for trial in found.by_rank[-1]):
            # Engines ignore what they do not know. One that reads the pin refuses a rank that it lacks.
            request = Request(questions[0].prompt, replace(self._replay.settings, max_tokens=1), rank=10_000)
            try:
                self._session.wait(self._session.engines[replica].generate(request))
                found.pins_confirmed = False
            except RequestFailed:
                pass

    def _prompt_tokens(self, question: Question) -> int:
        return self._replay.base.answered[question.id][0].prompt_tokens or len(question.text) // 2

    def _flush(self) -> None:
        if self._flushes:
            self._session.fresh_cache()

    def _request(self, question: Question, target: Target) -> Request:
        salt = secrets.token_hex(8) if self._session.can("salt") else None
        return Request(question.prompt, self._replay.settings, self._logprobs, salt, target[1])

    def _cold(self, question: Question, target: Target) -> Request:
        self._flush()
        return self._request(question, target)

    def _ask(self, asked: Sequence[tuple[Question, Request]], target: Target, concurrency: int = 1) -> list[Trial]:
        session, trials = self._session, []
        jobs = [generation(question.id, request, target[0]) for question, request in asked]
        with closing(session.ask(jobs, concurrency)) as arrivals:
            deliveries = []
            for arrival in arrivals:
                deliveries.append(arrival)
                session.notify(Progress("diagnose", min(session.requests, self._planned), self._planned))
        for index, delivery in deliveries:
            question, request = asked[index]
            if delivery.value is None:
                self._found.failures[delivery.error or "unknown"] += 1
                continue
            answer = answer_from(delivery, question, self._replay.scorer, None, session)
            trace = delivery.value.trace
            tokens = Tokens.of(trace, session.engines[target[0]].vocabulary) if trace else None
            trials.append(self._examiner.examine(answer, tokens, request))
        return trials
