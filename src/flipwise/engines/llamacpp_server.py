"""llama.cpp's `llama-server`."""

import math
import zlib
from collections.abc import Sequence
from typing import Any
from urllib.parse import urlencode

from msgspec.structs import replace

from flipwise.core.trace import Candidates, Trace
from flipwise.core.types import Reply, Request
from flipwise.engines.base import Engine, RequestFailed
from flipwise.engines.openai import OpenAIServer, plain_settings, refused_key
from flipwise.engines.shapes import Completion, Position, Shape, Tokens

_FORCING_BIAS = 1000


class Predicted(Shape):
    completion_probabilities: list[Position] | None = None


class LlamaCppServer(OpenAIServer):
    kind = "llama.cpp"
    can = frozenset({"salt", "force", "shorten"})
    advice = {"deterministic": "--parallel 1", "no-cache": "--no-cache-prompt"}  # noqa: RUF012
    greedy = {  # noqa: RUF012
        "presence_penalty": 0, "frequency_penalty": 0, "repeat_penalty": 1.0, "dry_multiplier": 0, "mirostat": 0,
        "samplers": ["top_k", "temperature"],
    }  # fmt: skip

    @property
    def _named(self) -> dict[str, Any]:
        """In router mode, every endpoint needs the model's name."""
        return {"model": self.info.model}

    async def describe(self) -> None:
        try:  # /v1/models needs no key, so this is the first test of it
            props: dict[str, Any] = await self._http.json(dict, "/props?" + urlencode(self._named))
        except RequestFailed as failure:
            if failure.status == 401:
                raise refused_key(self.info.address) from None
            props = {}
        settings = plain_settings(props, ["model_path", "model_ftype", "total_slots", "bos_token", "eos_token"])
        if template := props.get("chat_template"):
            settings["chat_template_crc"] = f"{zlib.crc32(str(template).encode()):08x}"
        context = plain_settings(props.get("default_generation_settings"), ["n_ctx"]).get("n_ctx")
        self.info = replace(self.info, version=props.get("build_info"), context=context, settings=settings)
        self.concurrency = settings.get("total_slots") or 4

    def body(self, request: Request) -> dict[str, Any]:
        return {"top_k": 0 if request.settings.temperature else 1} | super().body(request)

    def extensions(self, request: Request) -> dict[str, Any]:
        details = True if request.logprobs else None
        # Erasing a slot is no flush, since the prompt cache in host memory refills it.
        return {"return_tokens": details, "verbose": details, "cache_prompt": request.salt is None or request.warm}

    def reply(self, completion: Completion) -> Reply:
        reply = super().reply(completion)
        if completion.timings and completion.timings.cache_n is not None:
            reply.cached_tokens = completion.timings.cache_n
        return reply

    def trace(self, completion: Completion) -> Trace | None:
        logprobs = completion.choices[0].logprobs
        listed = (logprobs and logprobs.content) or []
        if any(position.id is None for position in listed):
            return super().trace(completion)
        tokens = (completion.verbose and completion.verbose.tokens) or [position.id or 0 for position in listed]
        # A token that ends inside a UTF-8 character has no entry, so align by id.
        top: list[Candidates] = []
        waiting = listed[::-1]
        for token in tokens:
            top.append(self._candidates(waiting.pop()) if waiting and waiting[-1].id == token else ())
        return Trace.of(tokens, top) if tokens else None

    def _candidates(self, position: Position) -> Candidates:
        listed = position.top_logprobs or ()  # empty for a verified draft token, whose logprob is a false 0
        self.vocabulary.update({candidate.id or 0: candidate.token for candidate in listed})
        return [(candidate.id or 0, candidate.logprob) for candidate in listed]

    async def tokenize(self, request: Request) -> list[int]:
        text = request.prompt
        if request.is_chat:
            body = {**request.settings.extra, "messages": request.messages, **self._named}
            text = (await self._http.json(dict, "/apply-template", body)).get("prompt", "")
        return (
            await self._http.json(Tokens, "/tokenize", {"content": text, "add_special": True, **self._named})
        ).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        return str((await self._http.json(dict, "/detokenize", {"tokens": tokens, **self._named})).get("content", ""))

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        """There are no prompt logprobs, so ask one position at a time. The slot's cache keeps it linear."""
        rows, own = [], []
        for index, token in enumerate(tokens):
            body = {"prompt": [*prompt, *tokens[:index]], "n_predict": 1, "n_probs": top, "temperature": 0}
            # Probabilities are taken before the samplers, so the bias only picks whose is reported.
            body |= {"cache_prompt": index > 0, "logit_bias": [[token, _FORCING_BIAS]], **self._named}
            try:
                listed = (await self._ask(Predicted, "/completion", body, 1, top)).completion_probabilities
            except RequestFailed as failure:
                if (failure.trouble, failure.status) != ("refused", 500):
                    raise
                listed = None  # the token is part of a UTF-8 character
            rows.append(self._candidates(listed[0]) if listed else ())
            logprob = listed[0].logprob if listed and listed[0].id == token else dict(rows[-1]).get(token, -math.inf)
            own.append(math.nan if logprob is None else logprob)
        return Trace.of(tokens, rows), own

    async def score_choices(self, request: Request) -> list[float]:
        return await Engine.score_choices(self, request)
