"""The parts of OpenAI-style replies that flipwise reads, with the engines' extensions."""

from typing import Any

from msgspec import Struct


class Shape(Struct, gc=False):
    """Replies hold no cycles, so their thousands of entries need not keep the collector busy."""


class Model(Shape):
    id: str
    owned_by: str | None = None
    root: str | None = None
    parent: str | None = None
    max_model_len: int | None = None


class Models(Shape):
    data: list[Model]


class Candidate(Shape):
    token: str = ""
    logprob: float | None = None
    id: int | None = None


class Position(Candidate):
    top_logprobs: list[Candidate] | None = None


class Logprobs(Shape):
    content: list[Position] | None = None
    tokens: list[str] | None = None
    token_logprobs: list[float | None] | None = None
    top_logprobs: list[dict[str, float | None] | None] | None = None


Triple = tuple[float | None, int, str | None]
"""SGLang's logprob, token id and text."""


class MetaInfo(Shape):
    finish_reason: dict[str, Any] | None = None
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    cached_tokens: int | None = None
    dp_rank: int | None = None
    output_token_logprobs: list[Triple] | None = None
    output_top_logprobs: list[list[Triple] | None] | None = None
    input_token_logprobs: list[Triple] | None = None
    input_top_logprobs: list[list[Triple] | None] | None = None


class Message(Shape):
    content: str | None = None
    reasoning: str | None = None
    reasoning_content: str | None = None


class Choice(Shape):
    text: str | None = None
    message: Message | None = None
    finish_reason: str | None = None
    logprobs: Logprobs | None = None
    token_ids: list[int] | None = None
    response_token_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None
    prompt_logprobs: list[dict[str, Candidate] | None] | None = None
    meta_info: MetaInfo | None = None


class CachedTokens(Shape):
    cached_tokens: int | None = None


class Usage(Shape):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    prompt_tokens_details: CachedTokens | None = None


class Timings(Shape):
    cache_n: int | None = None


class Tokens(Shape):
    tokens: list[int] = []


class Completion(Shape, rename={"verbose": "__verbose"}):
    choices: list[Choice]
    model: str | None = None
    usage: Usage | None = None
    system_fingerprint: str | None = None
    prompt_token_ids: list[int] | None = None
    timings: Timings | None = None
    verbose: Tokens | None = None
