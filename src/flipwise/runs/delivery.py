"""Gets one request answered: picks a replica, retries, and knows when to give up."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Generic, TypeVar

from flipwise.core.secrets import Redactor
from flipwise.engines.base import Engine, RequestFailed

Value = TypeVar("Value")

OUTAGE_SECONDS = 20.0
"""How long to wait for a server that refuses connections to come back."""
FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 8.0
_FAILURES_IN_A_ROW = 32


@dataclass(frozen=True)
class Job(Generic[Value]):
    name: str
    call: Callable[[Engine], Awaitable[Value]]
    replica: int | None = None


@dataclass
class Delivery(Generic[Value]):
    value: Value | None = None
    error: str | None = None
    replica: int = 0
    retries: int = 0
    timeouts: int = 0
    seconds: float | None = None


@dataclass
class _Replica:
    engine: Engine
    busy: int = 0
    strikes: int = 0
    resting_until: float = 0.0
    down_since: float | None = None
    unconfirmed: bool = False
    """Its connection broke, so another server may stand at its address now."""


class Courier:
    def __init__(
        self,
        engines: Sequence[Engine],
        retries: int,
        redactor: Redactor,
        note: Callable[[str], None],
        log: Callable[[str], None],
    ) -> None:
        self._replicas = [_Replica(engine) for engine in engines]
        self._retries, self._redactor, self._note, self._log = retries, redactor, note, log
        self._failures = 0
        self._ever_answered = False
        self.gave_up: str | None = None
        """Why no more requests are sent, if so."""
        self.most_in_flight: int | None = None

    async def deliver(self, job: Job[Value]) -> Delivery[Value]:
        delivery: Delivery[Value] = Delivery()
        attempts = 0
        while not self.gave_up:
            delivery.replica = self._pick() if job.replica is None else job.replica
            replica = self._replicas[delivery.replica]
            started = time.monotonic()
            try:
                delivery.value = await self._attempt(replica, job)
            except RequestFailed as failure:
                delivery.error = self._redactor.text(str(failure))[:300]
                delivery.timeouts += failure.trouble == "timeout"
                self._log(f"{job.name}: {replica.engine.info.address}: {delivery.error}")
                wait = self._free_retry(replica, failure, job)
                if wait is None:
                    if failure.trouble == "refused" or attempts >= self._retries:
                        self._count_failure(failure, delivery.error)
                        return delivery
                    wait = min(FIRST_BACKOFF * 2 ** min(attempts, 10), _LONGEST_BACKOFF) * random.uniform(0.5, 1)
                    attempts += 1
                delivery.retries += 1
                await asyncio.sleep(max(wait, failure.wait))
            else:
                delivery.error, delivery.seconds = None, round(time.monotonic() - started, 4)
                self._failures, self._ever_answered = 0, True
                return delivery
        delivery.error = delivery.error or f"not sent, after: {self.gave_up}"
        return delivery

    async def _attempt(self, replica: _Replica, job: Job[Value]) -> Value:
        replica.busy += 1
        try:
            if replica.unconfirmed:
                await self.confirm(replica.engine)
                replica.unconfirmed = False
            value = await job.call(replica.engine)
        except RequestFailed as failure:
            if failure.status == 404:  # how vLLM answers for a model that it no longer serves
                await self.confirm(replica.engine)
            raise
        except ValueError as error:
            raise RequestFailed("transient", f"the reply makes no sense: {error}") from error
        finally:
            replica.busy -= 1
        replica.strikes, replica.down_since = 0, None
        return value

    @staticmethod
    async def confirm(engine: Engine) -> None:
        try:
            await engine.confirm()
        except RequestFailed as failure:
            if failure.trouble == "down":
                raise

    def _pick(self) -> int:
        now = time.monotonic()
        loads = [(replica.resting_until > now, replica.strikes > 2, replica.busy) for replica in self._replicas]
        # A replica that keeps failing gets one request at a time, to see whether it is back.
        keys = [(resting, suspect and busy > 0, busy) for resting, suspect, busy in loads]
        return keys.index(min(keys))

    def _free_retry(self, replica: _Replica, failure: RequestFailed, job: Job[Value]) -> float | None:
        """The wait before a retry that is not the request's own fault, and so is not counted against it."""
        now = time.monotonic()
        if failure.trouble == "refused":
            return None
        replica.strikes += 1
        replica.unconfirmed |= not failure.status
        in_flight = sum(other.busy for other in self._replicas)
        if failure.trouble == "crowded" and (self.most_in_flight or 2) > 1:
            self.most_in_flight = max(1, min(self.most_in_flight or in_flight, in_flight))
            self._note("The server's context filled up, so fewer requests are sent at once.")
            return random.uniform(0, 2)
        if failure.trouble == "down" or replica.strikes > 8:
            replica.resting_until = now + 2
            if job.replica is None and any(
                other.resting_until <= now and not other.strikes for other in self._replicas
            ):
                self._note(
                    f"{replica.engine.info.address} stopped answering, so its questions went to the other replicas."
                )
                return 0.0
        if failure.trouble == "down" and self._retries:
            replica.down_since = replica.down_since or now
            if now - replica.down_since < OUTAGE_SECONDS:
                self._note(
                    f"{replica.engine.info.address} stopped answering; waiting up to {OUTAGE_SECONDS:g} s for it."
                )
                return 0.5
            if all(other.down_since for other in self._replicas):
                self.gave_up = str(failure)
        return None

    def _count_failure(self, failure: RequestFailed, reason: str) -> None:
        # Some prompts may be refused on their own account, but not every one from the start.
        self._failures += failure.trouble != "refused" or not self._ever_answered
        if self._failures >= _FAILURES_IN_A_ROW:
            self.gave_up = reason
