"""Open engines, and the one request loop that every command uses."""

import asyncio
import resource
import secrets
from collections.abc import Callable, Coroutine, Generator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any, Literal, TypeVar

import msgspec

from flipwise.core.errors import EngineError, require
from flipwise.core.events import Note, Notify, Progress
from flipwise.core.secrets import Redactor
from flipwise.core.types import EngineInfo, Reply, Request
from flipwise.engines.base import Ability, Engine, RequestFailed
from flipwise.engines.options import Connection
from flipwise.engines.registry import open_engine
from flipwise.runs.delivery import Courier, Delivery, Job
from flipwise.runs.writer import SERVER_LOG, new_folder

Value = TypeVar("Value")
_SPARE_FILES = 64


class Session:
    """Runs the event loop only while a caller waits, so that callers are plain, synchronous code."""

    def __init__(
        self,
        connection: Connection,
        notify: Notify,
        server_log: Path | None = None,
        serve_in: Path | None = None,
        serve_variables: Mapping[str, str] | None = None,
    ) -> None:
        self.connection = connection
        self.redactor = Redactor(connection.key, command=connection.serve)
        self.engines: list[Engine] = []
        self.notes: list[str] = []
        self.requests = 0
        self.log: Callable[[str], None] = lambda text: None
        self._notify = notify
        self._server_log = server_log or new_folder("server") / SERVER_LOG
        self._serve_options = (self.redactor, serve_in, serve_variables or {})
        self._running = ExitStack()

    def __enter__(self) -> "Session":
        self._loop = asyncio.new_event_loop()
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception: object) -> None:
        try:
            self._stop()
        finally:
            self._loop.close()

    def _start(self) -> None:
        if self.connection.serve:
            from flipwise.engines.serve import Server

            self._server_log.parent.mkdir(parents=True, exist_ok=True)
            server = Server(self.connection, self._server_log, *self._serve_options)
            self._running.callback(server.stop)
            self._notify(Note(f"Starting the server; its log is {self._server_log}."))
            self.wait(server.wait_until_ready())
        self._running.callback(lambda: self.wait(self._close_engines()))
        self.wait(self._open_engines())
        models = sorted({engine.info.model for engine in self.engines})
        require(len(models) == 1, f"Replicas must serve one model, but these serve {' and '.join(models)}.")
        self.courier = Courier(self.engines, self.connection.retries, self.redactor, self.note, lambda t: self.log(t))

    async def _open_engines(self) -> None:
        unreachable = []
        for target in self.connection.targets:
            try:
                self.engines.append(await open_engine(target, self.connection, self.notify))
            except EngineError as error:
                unreachable.append(error)
        if not self.engines:
            raise unreachable[0]
        for reason in unreachable:
            self.note(f"{reason} Its questions went to the other replicas.")

    async def _close_engines(self) -> None:
        await _cancel(asyncio.all_tasks() - {asyncio.current_task()})
        while self.engines:
            await self.engines.pop().close()

    def _stop(self) -> None:
        self._running.close()

    def restart(self) -> None:
        """Start the user's server anew, if flipwise started it."""
        if self.connection.serve:
            self._stop()
            self._start()

    def wait(self, work: Coroutine[Any, Any, Value]) -> Value:
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:  # a notebook already runs a loop in this thread
            with ThreadPoolExecutor(1) as thread:
                return thread.submit(self._loop.run_until_complete, work).result()
        return self._loop.run_until_complete(work)

    def notify(self, event: Progress | Note) -> None:
        if isinstance(event, Note):
            self.note(event.text)
        else:
            self._notify(event)

    def note(self, text: str) -> None:
        """Tell the user once, and keep it for the result."""
        text = self.redactor.text(text)[:500]
        if not any(text.partition("(")[0] == known.partition("(")[0] for known in self.notes):
            self.notes.append(text)
            self.log(text)
            self._notify(Note(text))

    @property
    def infos(self) -> list[EngineInfo]:
        reported = msgspec.to_builtins([engine.info for engine in self.engines], enc_hook=str)
        return msgspec.convert(self.redactor.data(reported), list[EngineInfo])

    def can(self, ability: Ability) -> bool:
        return all(ability in engine.can for engine in self.engines)

    def concurrency(self, recorded: int | None = None) -> int:
        """The user's choice, else a baseline's, else the engines' own, within the limit on open files."""
        wanted = self.connection.concurrency or recorded or sum(engine.concurrency for engine in self.engines)
        if not self.engines[0].info.address.startswith("http"):
            return wanted
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        needed = 2 * wanted + _SPARE_FILES  # idle connections count too
        with suppress(ValueError, OSError):
            if 0 <= soft < needed:
                resource.setrlimit(resource.RLIMIT_NOFILE, (needed if hard < 0 else min(needed, hard), hard))
        allowed = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        if 0 <= allowed < wanted + _SPARE_FILES:
            wanted = max(1, allowed - 2 * _SPARE_FILES)
            self.note(
                f"The hard limit of {allowed} open files allows only {wanted} requests at once. "
                "Raise it with ulimit -Hn."
            )
        return wanted

    def fresh_cache(self) -> tuple[Literal["flushed", "salted", "unknown"], str | None]:
        """Make sure that nothing cached earlier is reused. Returns how, and the salt to send."""
        if all([self.wait(engine.flush()) for engine in self.engines]):  # noqa: C419
            return "flushed", None
        if self.can("salt"):
            return "salted", secrets.token_hex(8)
        self.note(
            "The engine offers neither a cache flush nor a cache salt, so earlier requests may have warmed its cache."
        )
        return "unknown", None

    def finish_pass(self) -> None:
        for engine in () if self.courier.gave_up else self.engines:
            with suppress(RequestFailed):
                self.wait(engine.name_tokens())

    def ask(
        self, jobs: Sequence[Job[Value]], concurrency: int, allowance: Callable[[], float] | None = None
    ) -> Generator[tuple[int, Delivery[Value]], None, None]:
        """Send the jobs in order, and yield each one's index and result as it arrives.

        No more than `allowance()` jobs are started in all. Closing the generator cancels what is in flight.
        """
        flying: dict[asyncio.Task[Delivery[Value]], int] = {}
        landed: asyncio.Queue[asyncio.Task[Delivery[Value]]] = asyncio.Queue()
        started = 0
        try:
            while started < len(jobs) or flying:
                room = min(concurrency, self.courier.most_in_flight or concurrency)
                allowed = min(len(jobs), max(allowance(), started + (not flying)) if allowance else len(jobs))
                while started < allowed and len(flying) < room:
                    task = self._loop.create_task(self.courier.deliver(jobs[started]))
                    task.add_done_callback(landed.put_nowait)
                    flying[task] = started
                    started += 1
                    self.requests += not self.courier.gave_up
                task = self.wait(landed.get()) if landed.empty() else landed.get_nowait()
                yield flying.pop(task), task.result()
        finally:
            if flying and not self._loop.is_closed():
                self.wait(_cancel(set(flying)))


def generation(name: str, request: Request, replica: int | None = None) -> Job[Reply]:
    if request.settings.choices:
        return Job(name, lambda engine: engine.choose(request), replica)
    return Job(name, lambda engine: engine.generate(request), replica)


async def _cancel(tasks: set[Any]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)
