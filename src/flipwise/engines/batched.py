"""The base of engines in this process, which take all waiting requests as one batch."""

import asyncio
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any

from flipwise.core.errors import EngineError, FlipwiseError
from flipwise.core.events import Notify
from flipwise.core.types import Reply, Request
from flipwise.engines.base import Engine, RequestFailed

Batch = Callable[[list[Any]], Sequence[Any]]


class BatchedEngine(Engine):
    def __init__(self, notify: Notify) -> None:
        super().__init__(notify)
        self._waiting: dict[Batch, list[tuple[Any, asyncio.Future[Any]]]] = {}

    @abstractmethod
    def generate_batch(self, requests: list[Request]) -> Sequence[Reply | RequestFailed]: ...

    async def generate(self, request: Request) -> Reply:
        reply: Reply = await self.batched(self.generate_batch, request)
        return reply

    async def batched(self, batch: Batch, item: Any) -> Any:
        loop = asyncio.get_running_loop()
        if batch not in self._waiting:
            loop.call_soon(self._run, batch)
        future = loop.create_future()
        self._waiting.setdefault(batch, []).append((item, future))
        result = await future
        if isinstance(result, Exception):
            raise result
        return result

    def _run(self, batch: Batch) -> None:
        """Blocks the event loop on purpose: nothing else is pending, and Ctrl-C must reach the model."""
        waiting = [(item, future) for item, future in self._waiting.pop(batch) if not future.done()]
        try:
            results = batch([item for item, _ in waiting]) if waiting else []
        except Exception as error:
            failure = EngineError(f"{self.info.address} raised {type(error).__name__}: {error}")
            failure.__cause__ = error
            results = [error if isinstance(error, FlipwiseError) else failure] * len(waiting)
        for (_, future), result in zip(waiting, results, strict=True):
            future.set_result(result)
