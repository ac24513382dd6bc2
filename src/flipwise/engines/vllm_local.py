"""`vllm:MODEL`, or a `vllm.LLM` that the caller made: vLLM in this process."""

from collections.abc import Sequence
from typing import Any

from flipwise.core.errors import InputError
from flipwise.core.events import Notify
from flipwise.core.trace import Trace
from flipwise.core.types import EngineInfo, Reply, Request, stop_reason
from flipwise.engines.base import RequestFailed
from flipwise.engines.batched import BatchedEngine
from flipwise.engines.options import Connection
from flipwise.engines.tokenizers import encode
from flipwise.engines.vllm_server import ADVICE, forced

try:
    import vllm
except ImportError as error:
    raise InputError("vllm:MODEL needs vLLM. Install flipwise into the environment that has it.") from error


class VllmEngine(BatchedEngine):
    can = frozenset({"force", "shorten"})
    concurrency = 16384
    advice = ADVICE

    def __init__(self, target: Any, connection: Connection, notify: Notify) -> None:
        super().__init__(notify)
        self._llm = target
        if isinstance(target, str):
            try:
                self._llm = vllm.LLM(model=target.removeprefix("vllm:"), **connection.engine_args)
            except Exception as error:
                cause = str(error).strip().rstrip(".")
                raise InputError(f"Could not load {target}: {cause}. Check the name and any --engine-arg.") from error
        config = getattr(getattr(self._llm, "llm_engine", None), "model_config", None)
        name = getattr(config, "model", target.removeprefix("vllm:") if isinstance(target, str) else "LLM")
        settings = {key: str(value) for key in ("dtype", "quantization") if (value := getattr(config, key, None))}
        self.info = EngineInfo(
            "vllm",
            f"vllm:{name}",
            name,
            getattr(vllm, "__version__", None),
            getattr(config, "max_model_len", None),
            settings=settings | dict(connection.engine_args),
        )

    async def flush(self) -> bool:
        return bool(self._llm.reset_prefix_cache())

    async def close(self) -> None:
        del self._llm

    async def tokenize(self, request: Request) -> list[int]:
        return encode(self._llm.get_tokenizer(), request)

    async def detokenize(self, tokens: Sequence[int]) -> str:
        return str(self._llm.get_tokenizer().decode(list(tokens), skip_special_tokens=True))

    def generate_batch(self, requests: list[Request]) -> list[Reply | RequestFailed]:
        # One prompt that is too long would make vLLM refuse the whole batch.
        fitting = [index for index, request in enumerate(requests) if self._fits(request)]
        outputs = dict(zip(fitting, self._generate([requests[index] for index in fitting]), strict=True))
        return [self._reply(outputs[i]) if i in outputs else self._too_long() for i in range(len(requests))]

    def _too_long(self) -> RequestFailed:
        return RequestFailed("refused", f"the prompt is longer than max_model_len ({self.info.context})")

    def _fits(self, request: Request) -> bool:
        tokenizer = self._llm.get_tokenizer()
        if request.is_chat and not getattr(tokenizer, "chat_template", None):  # vLLM has its own for some models
            return True
        return not self.info.context or len(encode(tokenizer, request)) < self.info.context

    def _generate(self, requests: list[Request]) -> Any:
        if not requests:
            return []
        settings = requests[0].settings
        extra = dict(settings.extra)
        template = {key: extra.pop(key) for key in ("chat_template_kwargs",) if key in extra}
        fields = {"temperature": settings.temperature, "max_tokens": settings.max_tokens, "stop": list(settings.stop)}
        sampling = vllm.SamplingParams(
            **fields | {"seed": settings.seed, "logprobs": requests[0].logprobs or None} | extra
        )
        if any(request.is_chat for request in requests):
            return self._llm.chat([request.messages for request in requests], sampling, **template)
        return self._llm.generate([request.prompt for request in requests], sampling)

    def _reply(self, result: Any) -> Reply | RequestFailed:
        output = result.outputs[0]
        if (stop := stop_reason(output.finish_reason)) is None:
            return RequestFailed("transient", f"vLLM gave up on the request (finish reason '{output.finish_reason}')")
        tokens, prompt = list(output.token_ids), list(result.prompt_token_ids or ())
        top = [list(row.items()) for row in self._rows(output.logprobs or ())]
        cached = getattr(result, "num_cached_tokens", None)
        return Reply(output.text, stop, None, len(prompt), len(tokens), cached, trace=Trace.of(tokens, top, prompt))

    def _rows(self, positions: Any) -> list[dict[int, float]]:
        self.vocabulary.update(
            {token: c.decoded_token for at in positions for token, c in at.items() if c.decoded_token}
        )
        return [{token: candidate.logprob for token, candidate in at.items()} for at in positions]

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        if self.info.context and len(prompt) + len(tokens) >= self.info.context:
            raise self._too_long()
        result = await self.batched(self._score_batch, ([*prompt, *tokens], top))
        return forced(tokens, self._rows(list(result.prompt_logprobs)[len(prompt) :]))

    def _score_batch(self, items: list[tuple[list[int], int]]) -> Any:
        sampling = vllm.SamplingParams(temperature=0, max_tokens=1, prompt_logprobs=items[0][1])
        return self._llm.generate([{"prompt_token_ids": ids} for ids, _ in items], sampling, use_tqdm=False)
