"""What every engine offers. A new engine needs only `info` and `generate`."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Literal

from flipwise.core.events import Note, Notify
from flipwise.core.trace import Trace
from flipwise.core.types import EngineInfo, Reply, Request

Ability = Literal["salt", "pin", "force", "shorten"]
"""Take a cache salt, pin a rank, score given tokens, and cut a token budget to the context that is left."""

Trouble = Literal["refused", "transient", "timeout", "crowded", "down"]
"""`refused` would only happen again. `crowded` needs fewer requests at once. `down` is no connection."""


class RequestFailed(Exception):
    """One request got no answer."""

    def __init__(self, trouble: Trouble, reason: str, status: int = 0, wait: float = 0.0) -> None:
        super().__init__(reason)
        self.trouble = trouble
        self.status = status
        self.wait = wait


class Engine(ABC):
    info: EngineInfo
    can: frozenset[Ability] = frozenset()
    concurrency = 64
    """How many requests to keep in flight unless the user says."""
    advice: Mapping[str, str] = {}
    """For bug hunts: the flag that allows an experiment, or that removes a cause."""

    def __init__(self, notify: Notify) -> None:
        self.vocabulary: dict[int, str] = {}
        """The text of the tokens seen so far."""
        self._notify = notify

    def note(self, text: str) -> None:
        self._notify(Note(text))

    @abstractmethod
    async def generate(self, request: Request) -> Reply: ...

    async def flush(self) -> bool:
        """Empty the prefix cache. True only if the engine confirms it, or has no such cache."""
        return False

    async def confirm(self) -> None:  # noqa: B027
        """Raise `EngineError` if another model has taken this engine's place."""

    async def name_tokens(self) -> None:  # noqa: B027
        """Add to `vocabulary` the tokens that replies gave by id alone."""

    async def close(self) -> None:  # noqa: B027
        """Give back connections and memory."""

    def as_command(self, request: Request) -> str | None:
        """A shell command that sends this request, for a bug report."""
        return None

    async def tokenize(self, request: Request) -> list[int]:
        raise NotImplementedError

    async def detokenize(self, tokens: Sequence[int]) -> str:
        raise NotImplementedError

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        """The candidates before each of `tokens`, and each one's own logprob."""
        raise NotImplementedError

    async def choose(self, request: Request) -> Reply:
        """Answer with the likeliest of the request's choices. A tie goes to the first."""
        choices = request.settings.choices
        scores = await self.score_choices(request)
        if any(map(math.isnan, scores)):
            return Reply("")
        return Reply(choices[scores.index(max(scores))].strip())

    async def score_choices(self, request: Request) -> list[float]:
        if "force" not in self.can:
            raise RequestFailed("refused", "this engine cannot score given text, which this task needs")
        context = await self.tokenize(request)
        scores = []
        for choice in request.settings.choices:
            whole = await self.tokenize(Request(f"{request.prompt}{choice}", request.settings))
            scores.append(sum((await self.force(context, whole[len(context) :], 1))[1]))
        return scores
