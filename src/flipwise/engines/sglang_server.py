"""SGLang's server."""

from collections.abc import Sequence
from typing import Any

from msgspec.structs import replace

from flipwise.core.trace import Candidates, Trace
from flipwise.core.types import Reply, Request
from flipwise.engines.base import RequestFailed
from flipwise.engines.openai import OpenAIServer, finished, plain_settings
from flipwise.engines.shapes import Completion, MetaInfo, Shape, Tokens, Triple
from flipwise.engines.vllm_server import tokenize_body

# fmt: off
_SETTINGS = [
    "model_path", "revision", "dtype", "quantization", "kv_cache_dtype", "device", "tp_size", "pp_size", "dp_size",
    "ep_size", "attn_dp_size", "enable_dp_attention", "attention_backend", "prefill_attention_backend",
    "decode_attention_backend", "sampling_backend", "moe_runner_backend", "moe_a2a_backend", "speculative_algorithm",
    "speculative_num_steps", "disable_radix_cache", "disable_cuda_graph", "disable_overlap_schedule",
    "enable_torch_compile", "enable_hierarchical_cache", "enable_deterministic_inference", "chunked_prefill_size",
    "page_size", "max_running_requests", "schedule_policy", "allow_auto_truncate", "reasoning_parser",
]
# fmt: on


class Generated(Shape):
    meta_info: MetaInfo
    text: str = ""
    output_ids: list[int] | None = None
    prompt_token_ids: list[int] | None = None


class SglangServer(OpenAIServer):
    kind = "sglang"
    can = frozenset({"salt", "pin", "force"})
    advice = {  # noqa: RUF012
        "deterministic": "--enable-deterministic-inference",
        "no-cache": "--disable-radix-cache",
        "pin": "--dp-size N, with --ranks N here",
    }
    unfiltered = {"top_k": -1, "min_p": 0}  # noqa: RUF012
    _has_generate = True

    async def describe(self) -> None:
        report = await self._http.optional("/server_info") or await self._http.optional("/get_server_info")
        facts = plain_settings(report, ["version", "max_req_len"])
        self.info = replace(
            self.info,
            version=facts.get("version"),
            context=facts.get("max_req_len", self.info.context),
            ranks=len(report.get("internal_states") or ()) or 1,
            settings=plain_settings(report, _SETTINGS),
        )
        if report.get("allow_auto_truncate"):
            self.note("The server runs with --allow-auto-truncate, so it cuts long prompts without saying so.")

    def extensions(self, request: Request) -> dict[str, Any]:
        details = True if request.logprobs else None
        return {
            "return_token_ids": details,
            "return_meta_info": details if request.is_chat else None,
            **self._routing(request.salt, request.rank),
        }

    def _routing(self, salt: str | None = None, rank: int | None = None) -> dict[str, Any]:
        # Given as the model, an adapter's listed name would get the base model's answers.
        adapter = self._model.id if self._model.parent else None
        return _given({"cache_salt": salt, "routed_dp_rank": rank, "lora_path": adapter})

    async def generate(self, request: Request) -> Reply:
        reply = None
        # /v1/completions gives neither the candidates' ids nor the rank. The native endpoint does.
        if self._has_generate and request.logprobs and not request.is_chat and not request.settings.extra:
            try:
                reply = await self._generate_natively(request)
            except RequestFailed as failure:
                if failure.status not in (404, 405) and "logprob" not in str(failure):
                    raise
                self._has_generate = False
        reply = reply or await super().generate(request)
        if request.rank is not None and reply.rank not in (None, request.rank):
            raise RequestFailed("refused", f"rank {reply.rank} answered a request pinned to rank {request.rank}")
        return reply

    async def _generate_natively(self, request: Request) -> Reply:
        settings = request.settings
        sampling: dict[str, Any] = {
            "max_new_tokens": settings.max_tokens,
            "temperature": settings.temperature,
            "top_p": 1.0,
        }
        sampling |= {**self.greedy, "stop": settings.stop or None, "sampling_seed": settings.seed}
        body: dict[str, Any] = {
            "text": request.prompt,
            "sampling_params": _given(sampling),
            "return_prompt_token_ids": True,
        }
        body |= _logprob_fields(request.logprobs) | self._routing(request.salt, request.rank)
        generated = await self._post(Generated, "/generate", body, request)
        meta = generated.meta_info
        ids = generated.output_ids or [token for _, token, _ in meta.output_token_logprobs or ()]
        return Reply(
            text=generated.text,
            stop=finished((meta.finish_reason or {}).get("type")),
            prompt_tokens=meta.prompt_tokens,
            completion_tokens=meta.completion_tokens,
            cached_tokens=meta.cached_tokens,
            rank=meta.dp_rank,
            trace=Trace.of(ids, self._top(meta.output_top_logprobs), generated.prompt_token_ids or ()),
        )

    def reply(self, completion: Completion) -> Reply:
        reply = super().reply(completion)
        if meta := completion.choices[0].meta_info:
            reply.rank, reply.cached_tokens = meta.dp_rank, meta.cached_tokens
        return reply

    def trace(self, completion: Completion) -> Trace | None:
        choice = completion.choices[0]
        if not choice.meta_info or not choice.meta_info.output_token_logprobs:
            return super().trace(completion)
        ids = [token for _, token, _ in choice.meta_info.output_token_logprobs]
        return Trace.of(ids, self._top(choice.meta_info.output_top_logprobs), choice.prompt_token_ids or ())

    def _top(self, positions: Sequence[list[Triple] | None] | None) -> list[Candidates]:
        rows = [row or () for row in positions or ()]
        self.vocabulary.update({token: text for row in rows for _, token, text in row if text is not None})
        return [[(token, logprob) for logprob, token, _ in row] for row in rows]

    async def flush(self) -> bool:
        if self.info.settings.get("enable_hierarchical_cache"):  # its storage outlives a flush, but not a salt
            return False
        try:
            return (await self._http.send("/flush_cache?timeout=10", {})).startswith(b"Cache flushed")
        except RequestFailed:
            return False

    async def tokenize(self, request: Request) -> list[int]:
        return (await self._http.json(Tokens, "/tokenize", tokenize_body(self.info.model, request))).tokens

    async def detokenize(self, tokens: Sequence[int]) -> str:
        reply = await self._http.json(dict, "/detokenize", {"model": self.info.model, "tokens": tokens})
        return str(reply.get("text", ""))

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        body: dict[str, Any] = {
            "input_ids": [*prompt, *tokens],
            "sampling_params": {"max_new_tokens": 0, "temperature": 0},
        }
        # The first entry never has a value, so start one token early and drop it.
        body |= _logprob_fields(top) | {"logprob_start_len": len(prompt) - 1} | self._routing()
        meta = (await self._ask(Generated, "/generate", body, len(prompt) + len(tokens), top)).meta_info
        finished((meta.finish_reason or {}).get("type"))
        own = [float("nan") if logprob is None else logprob for logprob, _, _ in (meta.input_token_logprobs or [])[1:]]
        if len(own) != len(tokens):
            raise RequestFailed("refused", "the server sent no logprobs for the prompt")
        return Trace.of(tokens, self._top(meta.input_top_logprobs)[1:]), own


def _logprob_fields(top: int) -> dict[str, Any]:
    return {"return_logprob": True, "top_logprobs_num": top, "return_text_in_logprobs": True}


def _given(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
