"""Any OpenAI-compatible server, and the base of the engines that extend that API."""

import asyncio
import json
import shlex
from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from msgspec.structs import replace

from flipwise.core.errors import EngineError, InputError
from flipwise.core.events import Notify
from flipwise.core.limits import MB
from flipwise.core.trace import Candidates, Trace, text_id
from flipwise.core.types import EngineInfo, Reply, Request, Stop, stop_reason
from flipwise.engines.base import Engine, RequestFailed
from flipwise.engines.http import Http
from flipwise.engines.options import Connection
from flipwise.engines.shapes import Completion, Logprobs, Model, Models, Usage

Shape = TypeVar("Shape")


class TokenNames(dict[str, int]):
    """From a token's name in a reply to its id. Each distinct name is worked out once."""

    def __init__(self, vocabulary: dict[int, str]) -> None:
        self._vocabulary = vocabulary

    def __missing__(self, name: str) -> int:
        if name.startswith("token_id:") and name[9:].isdecimal():
            self[name] = int(name[9:])
        else:
            self[name] = text_id(name)
            self._vocabulary[self[name]] = name
        return self[name]


class OpenAIServer(Engine):
    kind = "openai"
    greedy: Mapping[str, Any] = {"presence_penalty": 0, "frequency_penalty": 0, "repetition_penalty": 1.0}
    """Sent always, since an omitted field takes the checkpoint's default and penalties change the argmax."""
    unfiltered: Mapping[str, Any] = {}
    """Sent with a temperature above zero, for the same reason."""

    def __init__(self, http: Http, model: Model, connection: Connection, notify: Notify) -> None:
        super().__init__(notify)
        self.info = EngineInfo(self.kind, http.address, model.id, context=model.max_model_len)
        self._http = http
        self._model = model
        self._timeout = connection.timeout
        self._names = TokenNames(self.vocabulary)
        self._replying_model: str | None = None
        self._refused: set[str] = set()
        self._accepted: set[str] = set()

    async def describe(self) -> None:
        """Complete `info` from the server's own endpoints."""

    async def close(self) -> None:
        await self._http.close()

    async def confirm(self) -> None:
        listed = (await self._http.json(Models, "/v1/models")).data
        if not any((model.id, model.root) == (self._model.id, self._model.root) for model in listed):
            raise self._swapped(", ".join(model.root or model.id for model in listed[:3]))

    def _swapped(self, model: str) -> EngineError:
        return EngineError(f"{self.info.address} now serves another model ({model}), not {self.info.model}.")

    async def generate(self, request: Request) -> Reply:
        try:
            return await self._generate(request, self._refused)
        except RequestFailed as failure:
            if holds_nan(failure) and request.logprobs:
                reply = await self._generate(request, self._refused | {"logprobs"})
                self.note("The server computed NaN logprobs, and could send those answers only without them.")
                reply.trace = Trace.of([unknown := self._names["?"]], [[(unknown, None)]])
                return reply
            if failure.status in (400, 403, 422, 501) or "logprobs" in str(failure):
                return await self._negotiate(request, failure)
            raise

    async def _negotiate(self, request: Request, failure: RequestFailed) -> Reply:
        """Find which optional field the server refuses, and leave it out from now on."""
        optional = {"repetition_penalty", *(["logprobs"] if request.logprobs else [])} - self._accepted
        if "max_completion_tokens" in str(failure) and "max_tokens" in str(failure):
            optional.add("max_tokens")
        trials = [{field} for field in sorted(optional, key=lambda field: field not in str(failure))]
        for left_out in [*trials, optional] if len(optional) > 1 else trials:
            try:
                reply = await self._generate(request, self._refused | left_out)
            except RequestFailed as again:
                if again.trouble != "refused" and again.status != failure.status:
                    raise
                continue
            self._refused |= left_out
            if "repetition_penalty" in left_out:
                self.note("The server refuses repetition_penalty, so any default of its own applies.")
            if "logprobs" in left_out:
                self.note(f"The server refuses logprobs, so answers are kept without them ({failure}).")
            return reply
        raise failure

    async def _generate(self, request: Request, left_out: set[str]) -> Reply:
        if "logprobs" in left_out:
            request = replace(request, logprobs=0)
        body = self.body(request)
        if "repetition_penalty" in left_out:
            body.pop("repetition_penalty", None)
        if "max_tokens" in left_out:
            body["max_completion_tokens"] = body.pop("max_tokens")
        reply = self.reply(await self._post(Completion, _path(request), body, request))
        self._accepted |= body.keys()
        if request.logprobs and reply.text and not (reply.trace and reply.trace.width):
            self.note("The server sent no logprobs, so answers are kept without them.")
        return reply

    async def _post(self, shape: type[Shape], path: str, body: Mapping[str, Any], request: Request) -> Shape:
        return await self._ask(shape, path, body, request.settings.max_tokens, request.logprobs, self.headers(request))

    async def _ask(
        self,
        shape: type[Shape],
        path: str,
        body: Mapping[str, Any],
        tokens: int,
        top: int = 0,
        headers: Mapping[str, str] | None = None,
    ) -> Shape:
        """A request that runs the model. Its limits on time and size grow with the tokens involved."""
        try:
            return await self._http.json(
                shape,
                path,
                body,
                headers=headers,
                seconds=self._timeout or max(600, tokens / 4),
                most_bytes=4 * MB + tokens * (top + 1) * 600,
            )
        except RequestFailed as failure:
            if failure.status == 401:
                raise refused_key(self.info.address) from None
            raise

    def headers(self, request: Request) -> Mapping[str, str] | None:
        return None

    def as_command(self, request: Request) -> str:
        headers = {"Content-Type": "application/json", **(self.headers(request) or {})}
        options = [part for name, value in headers.items() for part in ("-H", f"{name}: {value}")]
        return shlex.join(["curl", self.info.address + _path(request), *options, "-d", json.dumps(self.body(request))])

    def body(self, request: Request) -> dict[str, Any]:
        settings = request.settings
        body: dict[str, Any] = {"model": self.info.model, "max_tokens": settings.max_tokens}
        body |= {"temperature": settings.temperature, "top_p": 1.0, **self.greedy}
        body |= self.unfiltered if settings.temperature else {}
        body |= {"messages": request.messages} if request.is_chat else {"prompt": request.prompt}
        if request.logprobs:
            chat = {"logprobs": True, "top_logprobs": request.logprobs}
            body |= chat if request.is_chat else {"logprobs": request.logprobs}
        optional = {"stop": settings.stop or None, "seed": settings.seed, **self.extensions(request)}
        return body | {name: value for name, value in optional.items() if value is not None} | settings.extra

    def extensions(self, request: Request) -> dict[str, Any]:
        """The engine's own request fields. Those that are None are left out."""
        return {}

    def reply(self, completion: Completion) -> Reply:
        if not completion.choices or (completion.choices[0].message or completion.choices[0].text) is None:
            raise RequestFailed("transient", "the reply holds no answer")
        choice, usage = completion.choices[0], completion.usage or Usage()
        self._replying_model = self._replying_model or completion.model
        if completion.model and completion.model != self._replying_model:
            raise self._swapped(completion.model)
        if completion.system_fingerprint and "fingerprint" not in self.info.settings:
            self.info = replace(
                self.info, settings={**self.info.settings, "fingerprint": completion.system_fingerprint}
            )
        message, details = choice.message, usage.prompt_tokens_details
        return Reply(
            text=(message.content if message else choice.text) or "",
            stop=finished(choice.finish_reason),
            reasoning=(message.reasoning or message.reasoning_content) if message else None,
            prompt_tokens=usage.prompt_tokens,
            completion_tokens=usage.completion_tokens,
            cached_tokens=details.cached_tokens if details else None,
            trace=self.trace(completion),
        )

    def trace(self, completion: Completion) -> Trace | None:
        choice = completion.choices[0]
        ids = choice.token_ids or choice.response_token_ids or []
        tokens, top = self._listed(choice.logprobs or Logprobs())
        if ids and tokens and tokens[0] < 0:  # candidates by text alone cannot be set beside ids
            self.vocabulary.update((token, self.vocabulary[name]) for token, name in zip(ids, tokens, strict=False))
            ids = []
        prompt = choice.prompt_token_ids or completion.prompt_token_ids or ()
        return Trace.of(ids or tokens, top, prompt) if ids or tokens else None

    def _listed(self, logprobs: Logprobs) -> tuple[list[int], Sequence[Candidates]]:
        names = self._names
        if logprobs.content:
            top = [[(names[c.token], c.logprob) for c in at.top_logprobs or ()] for at in logprobs.content]
            return [names[at.token] for at in logprobs.content], top
        top = [[(names[name], value) for name, value in (at or {}).items()] for at in logprobs.top_logprobs or ()]
        return [names[name] for name in logprobs.tokens or ()], top

    async def score_choices(self, request: Request) -> list[float]:
        """As lm-evaluation-harness does: echo each choice after the prompt, and add up its tokens."""

        async def echo(choice: str) -> tuple[list[str], list[float | None]]:
            echoed = replace(request, prompt=f"{request.prompt}{choice}", logprobs=1)
            body = self.body(echoed) | {"echo": True, "max_tokens": 1}
            completion = await self._ask(
                Completion, "/v1/completions", body, len(echoed.prompt), 1, self.headers(request)
            )
            logprobs = completion.choices[0].logprobs if completion.choices else None
            if not logprobs or not logprobs.token_logprobs or len(logprobs.tokens or ()) < 3:
                raise RequestFailed("refused", "the server does not echo a prompt's logprobs, which this task needs")
            finished(completion.choices[0].finish_reason)
            return (logprobs.tokens or [])[:-1], logprobs.token_logprobs[:-1]

        echoes = await asyncio.gather(*map(echo, request.settings.choices))
        columns = enumerate(zip(*(tokens for tokens, _ in echoes), strict=False))
        context = next((index for index, column in columns if len(set(column)) > 1), -1)
        return [sum(float("nan") if value is None else value for value in values[context:]) for _, values in echoes]


def _path(request: Request) -> str:
    return "/v1/chat/completions" if request.is_chat else "/v1/completions"


def finished(finish_reason: str | None) -> Stop:
    stop = stop_reason(finish_reason)
    if stop is None:
        raise RequestFailed("transient", f"the server gave up on the request (finish reason '{finish_reason}')")
    return stop


def holds_nan(failure: RequestFailed) -> bool:
    """Servers built on FastAPI cannot write NaN, and answer with an error in place of the whole reply."""
    return "not JSON compliant" in str(failure)


def refused_key(address: str) -> InputError:
    return InputError(
        f"{address} refused the API key (HTTP 401). Pass the right one with --api-key or $FLIPWISE_API_KEY."
    )


def plain_settings(reported: Any, names: Sequence[str], prefix: str = "") -> dict[str, Any]:
    """Only listed settings are kept: a server's full report holds keys and ever-changing values."""
    values = reported if isinstance(reported, dict) else {}
    return {prefix + name: values[name] for name in names if isinstance(values.get(name), str | int | float)}
