"""A plain function from a list of prompts to a list of answers."""

from collections.abc import Callable, Sequence

from flipwise.core.errors import require
from flipwise.core.events import Notify
from flipwise.core.types import EngineInfo, Prompt, Reply, Request
from flipwise.engines.base import RequestFailed
from flipwise.engines.batched import BatchedEngine
from flipwise.engines.options import Connection


class FunctionEngine(BatchedEngine):
    def __init__(
        self, function: Callable[[list[Prompt]], Sequence[str | None]], connection: Connection, notify: Notify
    ) -> None:
        super().__init__(notify)
        name = getattr(function, "__name__", type(function).__name__)
        self.info = EngineInfo("function", f"{name}()", connection.model or name)
        self._function = function

    def generate_batch(self, requests: list[Request]) -> list[Reply | RequestFailed]:
        answers = self._function([r.messages if r.settings.system else r.prompt for r in requests])
        require(
            not isinstance(answers, str | None)
            and len(answers := list(answers)) == len(requests)
            and all(isinstance(answer, str | None) for answer in answers),
            f"{self.info.address} got a list of {len(requests)} prompts, and must return one text (or None) for each.",
        )
        return [RequestFailed("refused", "the function returned None") if a is None else Reply(a) for a in answers]
