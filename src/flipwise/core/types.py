"""What is asked, how it is asked, and what comes back."""

from hashlib import sha256
from typing import Any, Literal, get_args

from msgspec import Struct, json

from flipwise.core.trace import Trace

Prompt = str | list[dict[str, Any]]
"""Plain text, or chat messages with a `role` and a `content`."""

Stop = Literal["stop", "length", "other"]
Outcome = Literal["failed", "correct", "empty", "loop", "truncated", "no_answer", "wrong"]
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)


class Question(Struct, frozen=True, omit_defaults=True, gc=False):
    id: str
    prompt: Prompt
    gold: str
    subject: str | None = None
    hash: str | None = None
    """Stands in for the prompt and the gold answer where a `.baseline` file leaves them out."""

    @property
    def fingerprint(self) -> str:
        return self.hash or sha256(json.encode([self.prompt, self.gold], order="sorted")).hexdigest()[:12]

    @property
    def text(self) -> str:
        if isinstance(self.prompt, str):
            return self.prompt
        return "\n\n".join(str(message.get("content", "")) for message in self.prompt)


class Settings(Struct, frozen=True):
    """The request settings that decide an answer. Two runs compare only if theirs are equal."""

    api: Literal["chat", "completion"] = "chat"
    max_tokens: int = 1024
    temperature: float = 0.0
    stop: tuple[str, ...] = ()
    system: str | None = None
    seed: int | None = None
    choices: tuple[str, ...] = ()
    """If given, nothing is generated: the answer is the likeliest of these continuations."""
    extra: dict[str, Any] = {}


class Request(Struct, frozen=True):
    prompt: Prompt
    settings: Settings
    logprobs: int = 0
    salt: str | None = None
    """A namespace in the prefix cache: nothing cached outside it is reused."""
    rank: int | None = None
    warm: bool = False
    """An earlier request with this salt is meant to be reused."""

    @property
    def is_chat(self) -> bool:
        return self.settings.api == "chat" or not isinstance(self.prompt, str)

    @property
    def messages(self) -> list[dict[str, Any]]:
        system = [{"role": "system", "content": self.settings.system}] if self.settings.system else []
        turns = [{"role": "user", "content": self.prompt}] if isinstance(self.prompt, str) else self.prompt
        return system + turns


class Reply(Struct):
    text: str
    stop: Stop = "stop"
    reasoning: str | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    rank: int | None = None
    trace: Trace | None = None


class EngineInfo(Struct, frozen=True):
    """What an engine says of itself."""

    kind: str
    address: str
    model: str
    version: str | None = None
    context: int | None = None
    ranks: int = 1
    settings: dict[str, Any] = {}


def stop_reason(finish_reason: str | None) -> Stop | None:
    """Map any engine's or evaluator's finish reason to ours. None means that no answer came."""
    finish_reason = finish_reason and finish_reason.strip().lower()
    if finish_reason in ("abort", "error", "server_interrupted"):
        return None
    if finish_reason in ("length", "max_tokens", "model_length", "limit", "repetition"):
        return "length"
    return "stop" if finish_reason in ("stop", "eos", "word", None) else "other"
