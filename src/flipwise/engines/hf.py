"""`hf:MODEL`: transformers in this process."""

import inspect
import sys
from collections.abc import Sequence
from typing import Any

from flipwise.core.errors import InputError, missing_extra, require
from flipwise.core.events import Notify
from flipwise.core.trace import Candidates, Trace
from flipwise.core.types import EngineInfo, Reply, Request
from flipwise.engines.base import RequestFailed
from flipwise.engines.batched import BatchedEngine
from flipwise.engines.options import Connection
from flipwise.engines.tokenizers import encode

try:
    import torch
    import transformers
except ImportError as error:
    raise missing_extra("hf:MODEL", "local") from error


class HfEngine(BatchedEngine):
    """Decodes in a loop of its own, so that no default of the checkpoint's can touch the logits."""

    can = frozenset({"force", "shorten"})
    concurrency = 32

    def __init__(self, target: str, connection: Connection, notify: Notify) -> None:
        super().__init__(notify)
        name, arguments = target.removeprefix("hf:"), dict(connection.engine_args)
        round_bits = arguments.pop("round_bits", None)
        device = arguments.pop("device", "cuda" if torch.cuda.is_available() else "cpu")
        arguments.setdefault("dtype", "float32" if device == "cpu" else "auto")
        if not sys.stderr.isatty():
            transformers.logging.disable_progress_bar()
        try:
            shared = {key: arguments[key] for key in ("revision", "token", "trust_remote_code") if key in arguments}
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(name, **shared)
            model = transformers.AutoModelForCausalLM.from_pretrained(name, **arguments)
            self._model = model if "device_map" in arguments else model.to(device)
        except Exception as error:
            cause = str(error).strip().partition("\n")[0].rstrip(".")
            raise InputError(f"Could not load {target}: {cause}. Check the name and any --engine-arg.") from error
        settings = {"dtype": str(model.dtype).removeprefix("torch."), "device": model.device.type}
        if round_bits is not None:
            require(round_bits in range(2, 17), f"round_bits must be from 2 to 16, not {round_bits}.")
            _round_weights(self._model, round_bits)
            settings["round_bits"] = round_bits
        context = getattr(model.config, "max_position_embeddings", None)
        self.info = EngineInfo("hf", target, name, transformers.__version__, context, settings=settings)
        # transformers 5 renames this argument, and remote code keeps the old name.
        self._cache_name = "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"
        ends = model.generation_config.eos_token_id
        self._ends = {*(ends if isinstance(ends, list) else [ends]), self._tokenizer.eos_token_id}

    async def flush(self) -> bool:
        return True

    async def close(self) -> None:
        del self._model

    async def tokenize(self, request: Request) -> list[int]:
        return encode(self._tokenizer, request)

    async def detokenize(self, tokens: Sequence[int]) -> str:
        return self._decode(tokens)

    def _decode(self, tokens: Sequence[int]) -> str:
        return str(self._tokenizer.decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False))

    def generate_batch(self, requests: list[Request]) -> list[Reply | RequestFailed]:
        unknown = set(requests[0].settings.extra) - {"chat_template_kwargs"}
        require(not unknown, f"hf: takes no extra request field but chat_template_kwargs; got {', '.join(unknown)}.")
        answers = [_Answer(request, encode(self._tokenizer, request), self.info.context) for request in requests]
        if fitting := [answer for answer in answers if answer.budget > 0]:
            with torch.inference_mode():
                self._decode_together(fitting)
        too_long = RequestFailed("refused", f"the prompt is longer than the model's context of {self.info.context}")
        return [self._reply(answer) if answer.budget > 0 else too_long for answer in answers]

    def _decode_together(self, active: list["_Answer"]) -> None:
        width = max(len(answer.prompt) for answer in active)
        device, settings = self._model.device, active[0].request.settings
        tokens = torch.tensor([[0] * (width - len(a.prompt)) + a.prompt for a in active], device=device)
        mask = torch.tensor([[0] * (width - len(a.prompt)) + [1] * len(a.prompt) for a in active], device=device)
        generator = None if settings.seed is None else torch.Generator(device).manual_seed(settings.seed)
        cache = None
        while active:
            positions = (mask.cumsum(1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
            options = {"attention_mask": mask, "position_ids": positions, self._cache_name: cache}
            output = self._model(tokens, use_cache=True, logits_to_keep=1, **options)
            logprobs, cache = output.logits[:, -1].float().log_softmax(-1), output[self._cache_name]
            tokens = logprobs.argmax(-1, keepdim=True)
            if settings.temperature:
                tokens = torch.multinomial((logprobs / settings.temperature).softmax(-1), 1, generator=generator)
            top = self._top(logprobs, active[0].request.logprobs)
            for answer, token, candidates in zip(active, tokens[:, 0].tolist(), top, strict=True):
                answer.tokens.append(token)
                answer.top.append(candidates)
                answer.stopped = token in self._ends or self._met_stop_string(answer)
            going = [row for row, a in enumerate(active) if not a.stopped and len(a.tokens) < a.budget]
            if going and len(going) < len(active):
                cache.reorder_cache(torch.tensor(going, device=device))
            active, tokens = [active[row] for row in going], tokens[going]
            mask = torch.nn.functional.pad(mask[going], (0, 1), value=1)

    def _met_stop_string(self, answer: "_Answer") -> bool:
        stops = answer.request.settings.stop
        tail = self._decode(answer.tokens[-4 * max(map(len, stops)) :]) if stops else ""
        return any(stop in tail for stop in stops)

    def _top(self, logprobs: Any, count: int) -> list[Candidates]:
        values, ids = (part.tolist() for part in logprobs.topk(count))
        for token in {token for row in ids for token in row} - self.vocabulary.keys():
            self.vocabulary[token] = self._tokenizer.decode([token], clean_up_tokenization_spaces=False)
        return [list(zip(*row, strict=True)) for row in zip(ids, values, strict=True)]

    def _reply(self, answer: "_Answer") -> Reply:
        text = self._decode(answer.tokens)
        for stop in answer.request.settings.stop:
            text = text.partition(stop)[0]
        return Reply(
            text,
            "stop" if answer.stopped else "length",
            prompt_tokens=len(answer.prompt),
            completion_tokens=len(answer.tokens),
            trace=Trace.of(answer.tokens, answer.top, answer.prompt),
        )

    def logprobs_after(self, prompt: Sequence[int], tokens: Sequence[int]) -> Any:
        """The whole distribution before each of `tokens`."""
        sequence = torch.tensor([[*prompt, *tokens[:-1]]], device=self._model.device)
        with torch.inference_mode():
            return self._model(sequence, logits_to_keep=len(tokens)).logits[0, -len(tokens) :].float().log_softmax(-1)

    async def force(self, prompt: Sequence[int], tokens: Sequence[int], top: int) -> tuple[Trace, list[float]]:
        logprobs = self.logprobs_after(prompt, tokens)
        return Trace.of(tokens, self._top(logprobs, top)), logprobs[range(len(tokens)), list(tokens)].tolist()


class _Answer:
    def __init__(self, request: Request, prompt: list[int], context: int | None) -> None:
        self.request = request
        self.prompt = prompt
        self.budget = min(request.settings.max_tokens, (context or sys.maxsize) - len(prompt))
        self.tokens: list[int] = []
        self.top: list[Candidates] = []
        self.stopped = False


def _round_weights(model: Any, bits: int, group: int = 32) -> None:
    """Round every projection to `bits` bits, with one scale for each group of weights."""
    for layer in model.modules():
        if isinstance(layer, torch.nn.Linear) and layer is not model.get_output_embeddings():
            weights = layer.weight.data.view(-1, group if layer.in_features % group == 0 else layer.in_features)
            scale = weights.abs().amax(1, keepdim=True).clamp(min=1e-12) / (2 ** (bits - 1) - 1)
            weights.copy_((weights / scale).round() * scale)
