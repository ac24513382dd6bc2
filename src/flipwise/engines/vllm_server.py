"""vLLM's OpenAI-compatible server."""

import asyncio
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from msgspec.structs import replace

from flipwise.core.trace import Trace
from flipwise.core.types import Request
from flipwise.engines.base import RequestFailed
from flipwise.engines.openai import OpenAIServer, holds_nan, plain_settings
from flipwise.engines.shapes import Completion, Tokens

ADVICE = {
    "deterministic": "VLLM_BATCH_INVARIANT=1",
    "no-cache": "--no-enable-prefix-caching",
    "pin": "--data-parallel-size N, with --ranks N here",
}
_SETTINGS = {
    "model_config": ["dtype", "quantization", "revision", "enforce_eager", "logprobs_mode", "generation_config"],
    "cache_config": ["cache_dtype", "block_size", "enable_prefix_caching"],
    "parallel_config": [
        "tensor_parallel_size",
        "pipeline_parallel_size",
        "data_parallel_size",
        "data_parallel_size_local",
        "data_parallel_hybrid_lb",
        "data_parallel_external_lb",
        "enable_expert_parallel",
    ],
    "scheduler_config": ["max_num_seqs", "max_num_batched_tokens", "enable_chunked_prefill", "async_scheduling"],
    "kv_transfer_config": ["kv_connector"],
    "attention_config": ["backend"],
    "compilation_config": ["mode", "cudagraph_mode"],
    "speculative_config": ["method", "model", "num_speculative_tokens"],
}
_FLUSH_TRIES = 10
_SEPARATOR = "|~|~|"


class VllmServer(OpenAIServer):
    kind = "vllm"
    can = frozenset({"salt", "pin", "force"})
    advice = ADVICE
    unfiltered = {"top_k": -1, "min_p": 0}  # noqa: RUF012

    async def describe(self) -> None:
        version, report = await asyncio.gather(
            self._http.optional("/version"), self._http.optional("/server_info?config_format=json")
        )
        settings = plain_settings(report.get("vllm_env"), ["VLLM_BATCH_INVARIANT"])
        if self._model.root:
            settings["model_path"] = self._model.root
        if isinstance(config := report.get("vllm_config"), dict):
            for section, names in _SETTINGS.items():
                settings |= plain_settings(config.get(section), names, section.removesuffix("config").replace("_", "."))
        # Behind an outer load balancer, one address reaches its own node's ranks only.
        is_one_node = any(settings.get(f"parallel.data_parallel_{kind}_lb") for kind in ("hybrid", "external"))
        ranks = settings.get("parallel.data_parallel_size" + "_local" * is_one_node) or await self._count_ranks()
        self.info = replace(
            self.info, version=str(version.get("version") or "") or None, settings=settings, ranks=ranks
        )

    async def _count_ranks(self) -> int:
        with suppress(RequestFailed):
            return len(set(re.findall(rb'\bengine="(\d+)"', bytes(await self._http.send("/metrics"))))) or 1
        return 1

    def extensions(self, request: Request) -> dict[str, Any]:
        ids = True if request.logprobs else None
        return {"return_token_ids": ids, "return_tokens_as_token_ids": ids, "cache_salt": request.salt}

    def headers(self, request: Request) -> Mapping[str, str] | None:
        return None if request.rank is None else {"X-data-parallel-rank": str(request.rank)}

    async def flush(self) -> bool:
        if "kv.transfer.kv_connector" in self.info.settings:  # its cache outlives a flush, but not a salt
            return False
        for _ in range(_FLUSH_TRIES):
            success = (await self._http.optional("/reset_prefix_cache", {})).get("success")
            if success is not False:  # false means that requests are still running
                return success is True
            await asyncio.sleep(0.3)
        return False

    async def name_tokens(self) -> None:
        """One request for all of them, with a separator between, since the reply is a single text."""
        unnamed = [token for token in self._names.values() if token not in self.vocabulary]
        if not unnamed:
            return
        with suppress(RequestFailed):
            body = {"model": self.info.model, "prompt": _SEPARATOR, "add_special_tokens": False}
            between = (await self._http.json(Tokens, "/tokenize", body)).tokens
            text = await self.detokenize([*between, *(part for token in unnamed for part in (token, *between))])
            if len(texts := text.split(_SEPARATOR)[1:-1]) == len(unnamed):
                self.vocabulary.update(zip(unnamed, texts, strict=True))

    async def tokenize(self, request: Request) -> list[int]:
        return (await self._http.json(Tokens, "/tokenize", tokenize_body(self.info.model, request))).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        reply = await self._http.json(dict, "/detokenize", {"model": self.info.model, "tokens": tokens})
        return str(reply.get("prompt", ""))

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        body = {"model": self.info.model, "prompt": [*prompt, *tokens], "max_tokens": 1, "temperature": 0}
        body["prompt_logprobs"] = top
        try:
            choices = (await self._ask(Completion, "/v1/completions", body, len(prompt) + len(tokens), top)).choices
        except RequestFailed as failure:
            if holds_nan(failure):
                return forced(tokens, [{token: None} for token in tokens])
            raise
        listed = ((choices and choices[0].prompt_logprobs) or [])[len(prompt) :]
        if len(listed) != len(tokens):
            raise RequestFailed("refused", "the server sent no logprobs for the prompt")
        rows = [{self._names[f"token_id:{token}"]: c.logprob for token, c in (at or {}).items()} for at in listed]
        return forced(tokens, rows)


def forced(tokens: Sequence[int], rows: Sequence[Mapping[int, float | None]]) -> tuple[Trace, list[float]]:
    own = [row.get(token) for token, row in zip(tokens, rows, strict=True)]
    return Trace.of(tokens, [list(row.items()) for row in rows]), [float("nan") if v is None else v for v in own]


def tokenize_body(model: str, request: Request) -> dict[str, Any]:
    if not request.is_chat:
        return {"model": model, "prompt": request.prompt}
    template = {key: value for key, value in request.settings.extra.items() if key == "chat_template_kwargs"}
    return {"model": model, "messages": request.messages, **template}
