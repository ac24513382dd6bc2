"""How to reach an engine."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from flipwise.core.errors import require, require_at_least

EngineLike = Any
"""A URL, a list of replicas' URLs, `hf:MODEL`, `vllm:MODEL`, a `vllm.LLM`, or a function of prompts."""


@dataclass(frozen=True)
class Connection:
    """An engine, with the options for reaching it. Every function takes one where it takes an engine."""

    engine: EngineLike
    model: str | None = None
    api_key: str | None = field(default=None, repr=False)
    """By default `$FLIPWISE_API_KEY`, else `$OPENAI_API_KEY`."""
    concurrency: int | None = None
    timeout: float | None = None
    """Seconds for one request, queueing included. By default 600, or 1 for every 4 tokens if that is more."""
    retries: int = 5
    serve: str | None = field(default=None, repr=False)
    """A shell command that starts the server."""
    serve_timeout: float = 1800
    engine_args: Mapping[str, Any] = field(default_factory=dict, repr=False)
    """Keyword arguments for `vllm.LLM`, or for `from_pretrained` with `hf:`."""

    def __post_init__(self) -> None:
        require_at_least(0, retries=self.retries)
        require_at_least(1, concurrency=self.concurrency)
        require_at_least(0.001, timeout=self.timeout, serve_timeout=self.serve_timeout)
        require(self.targets, "Name an engine with --engine URL, hf:MODEL or vllm:MODEL.")
        key = self.key or ""
        require(key.isascii() and key.isprintable(), "The API key holds a line break or another odd character.")

    @classmethod
    def of(cls, engine: EngineLike) -> "Connection":
        return engine if isinstance(engine, Connection) else cls(engine)

    @property
    def targets(self) -> Sequence[EngineLike]:
        return self.engine if isinstance(self.engine, list | tuple) else [self.engine]

    @property
    def key(self) -> str | None:
        key = self.api_key or os.environ.get("FLIPWISE_API_KEY") or os.environ.get("OPENAI_API_KEY")
        return key.strip() if key else None
