"""A server for tests that speaks as vLLM, SGLang, llama.cpp or plain OpenAI, with scripted answers."""

import asyncio
import inspect
import json
import re
import threading
import zlib
from dataclasses import dataclass, field
from functools import cache

from aiohttp import web

TEXTS = {}


@cache
def token_id(text):
    number = zlib.crc32(text.encode()) >> 8
    TEXTS[number] = text
    return number


def pieces(text):
    return re.findall(r"\|~\|~\||\s?\w+|[\s\S]", text)


@dataclass
class Say:
    text: str
    finish: str = "stop"
    reasoning: str | None = None
    top: list | None = None
    """For each token, its candidates as (text, logprob). By default the token leads by 3 nats."""

    def positions(self, count):
        tokens = pieces(self.text)
        rivals = [(f"<{n}>", -3.1 - n) for n in range(count)]
        return tokens, [row[:count] for row in self.top or ([(token, -0.1), *rivals] for token in tokens)]


@dataclass
class Ask:
    prompt: str
    body: dict
    request: web.Request
    number: int
    """How many generation requests came before."""
    in_flight: int
    rank: int
    warm: bool
    others: list = field(default_factory=list)


class FakeServer:
    """`model` takes an `Ask`, and returns a text, a `Say` or a raw response. It may be async.

    Each request stays in flight for `hold` seconds, so that those sent together overlap however threads are run.
    """

    def __init__(self, model, kind="vllm", name="fake", key=None, ranks=1, port=0, flush=True, tls=None, hold=0):
        self.model, self.kind, self.name, self.key, self.ranks = model, kind, name, key, ranks
        self.flush, self.tls, self.port, self.hold = flush, tls, port, hold
        self.listing = {"owned_by": kind, "max_model_len": 40960}
        self.settings = {"dtype": "bfloat16"}
        self.forced_top = lambda position, token: [(token, -0.1), ("<0>", -3.1), ("<1>", -4.1)]
        self.asks, self.flushes, self.peak = [], 0, 0
        self._cache, self._flying = set(), {}

    @property
    def url(self):
        return f"http{'s' if self.tls else ''}://127.0.0.1:{self.port}"

    def start(self):
        app = web.Application(client_max_size=1 << 26)
        app.router.add_route("*", "/{path:.*}", self._route)
        self._loop = asyncio.new_event_loop()
        self._runner = web.AppRunner(app, access_log=None, shutdown_timeout=0.05, handler_cancellation=True)
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._listen(), self._loop).result()
        return self

    async def _listen(self):
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self.port, backlog=4096, ssl_context=self.tls).start()
        self.port = self._runner.addresses[0][1]

    def stop(self):
        if self._thread.is_alive():
            asyncio.run_coroutine_threadsafe(self._runner.cleanup(), self._loop).result()
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def __enter__(self):
        return self.start()

    def __exit__(self, *exception):
        self.stop()

    async def _route(self, request):
        path, kind = request.path, self.kind
        is_open = kind == "llamacpp" and path == "/v1/models"
        if self.key and not is_open and request.headers.get("Authorization") != f"Bearer {self.key}":
            return web.json_response({"error": "Unauthorized"}, status=401)
        body = await request.json() if request.can_read_body else {}
        if path in ("/v1/completions", "/v1/chat/completions") or (kind, path) == ("sglang", "/generate"):
            return await self._generate(request, body)
        if (kind, path) in (("vllm", "/reset_prefix_cache"), ("sglang", "/flush_cache")) and self.flush is not None:
            if self.flush:
                self.flushes += 1
                self._cache.clear()
            if kind == "vllm":
                return web.json_response({"success": self.flush})
            return web.Response(text="Cache flushed." if self.flush else "busy", status=200 if self.flush else 400)
        secrets = {"api_key": self.key, "hf_token": self.key, "model_path": f"/models/{self.key or self.name}"}
        replies = {
            "/v1/models": lambda: {"data": [{"id": self.name, **self.listing}]},
            ("vllm", "/version"): lambda: {"version": "0.1"},
            ("vllm", "/server_info"): lambda: {
                "vllm_config": {
                    "model_config": self.settings | secrets,
                    "parallel_config": {"data_parallel_size": self.ranks},
                }
            },
            ("sglang", "/server_info"): lambda: (
                {"version": "0.1", "internal_states": [secrets] * self.ranks} | self.settings | secrets
            ),
            ("llamacpp", "/props"): lambda: {"build_info": "b1", "total_slots": 8},
            "/tokenize": lambda: {"tokens": [token_id(piece) for piece in pieces(_prompt(body))]},
            "/detokenize": lambda: dict.fromkeys(
                ["prompt", "text"], "".join(TEXTS.get(t, "?") for t in body["tokens"])
            ),
        }
        reply = replies.get(path) or replies.get((kind, path))
        return web.json_response(reply()) if reply else web.Response(status=404)

    async def _generate(self, request, body):
        if "prompt_logprobs" in body or "input_ids" in body:
            return web.json_response(self._force(body))
        pin = request.headers.get("X-data-parallel-rank", body.get("routed_dp_rank"))
        rank = len(self.asks) % self.ranks if pin is None else int(pin)
        if rank >= self.ranks:
            return web.json_response({"error": {"message": "rank is out of range"}}, status=400)
        prompt = _prompt(body)
        cached = (prompt, body.get("cache_salt"), rank)
        warm = cached in self._cache and body.get("cache_prompt", True)
        self._cache.add(cached)
        ask = Ask(prompt, body, request, len(self.asks), 0, rank, warm)
        self.asks.append(ask)
        self._flying[ask.number] = prompt
        try:
            for seconds in (self.hold, 0, 0):  # lets the requests that were sent together arrive
                await asyncio.sleep(seconds)
            ask.in_flight, ask.others = len(self._flying), [p for p in self._flying.values() if p != prompt][:4]
            self.peak = max(self.peak, ask.in_flight)
            said = self.model(ask)
            said = await said if inspect.isawaitable(said) else said
        finally:
            del self._flying[ask.number]
        if isinstance(said, web.StreamResponse):
            return said
        return web.json_response(self.reply(Say(said) if isinstance(said, str) else said, ask))

    def reply(self, say, ask):
        body, kind = ask.body, self.kind
        chat, native = "messages" in body, "text" in body
        count = body.get("top_logprobs" if chat else "top_logprobs_num" if native else "logprobs") or 0
        tokens, top = say.positions(count)
        ids, prompt_ids = [token_id(t) for t in tokens], [token_id(piece) for piece in pieces(ask.prompt)]
        usage = {"prompt_tokens": len(prompt_ids), "completion_tokens": len(ids)}
        meta = usage | {"dp_rank": ask.rank if self.ranks > 1 else None, "finish_reason": {"type": say.finish}}
        meta["output_token_logprobs"] = [[-0.1, number, None] for number in ids]
        if kind == "sglang":
            meta["output_top_logprobs"] = [[[value, token_id(text), text] for text, value in row] for row in top]
        if native:
            return {"text": say.text, "output_ids": ids, "prompt_token_ids": prompt_ids, "meta_info": meta}

        def entry(text, value):
            name = f"token_id:{token_id(text)}" if body.get("return_tokens_as_token_ids") else text
            listed = {"token": name, "logprob": value, "bytes": list(text.encode())}
            return listed | ({"id": token_id(text)} if kind == "llamacpp" else {})

        message = {"role": "assistant", "content": say.text, "reasoning_content": say.reasoning}
        choice = {"index": 0, "finish_reason": say.finish} | ({"message": message} if chat else {"text": say.text})
        if count and (chat or kind == "llamacpp"):
            rows = zip(tokens, top, strict=True)
            choice["logprobs"] = {
                "content": [entry(t, -0.1) | {"top_logprobs": [entry(*c) for c in row]} for t, row in rows]
            }
        elif count:
            choice["logprobs"] = {
                "tokens": [entry(token, 0)["token"] for token in tokens],
                "top_logprobs": [{entry(text, 0)["token"]: value for text, value in row} for row in top],
            }
        if body.get("return_token_ids"):
            choice |= {
                "response_token_ids" if kind == "sglang" and chat else "token_ids": ids,
                "prompt_token_ids": prompt_ids,
            }
        if body.get("return_meta_info"):
            choice["meta_info"] = meta
        extra = {"__verbose": {"tokens": ids}} if body.get("verbose") else {}
        usage["total_tokens"] = len(prompt_ids) + len(ids)
        head = {"id": "0", "object": "chat.completion" if chat else "text_completion", "created": 0, "model": self.name}
        return head | {"choices": [choice], "usage": usage} | extra

    def _force(self, body):
        ids = body.get("input_ids") or body["prompt"]
        rows = [self.forced_top(position, TEXTS[number]) for position, number in enumerate(ids)]
        if self.kind == "vllm":
            listed = [{str(token_id(text)): {"logprob": value} for text, value in row} for row in rows]
            return {"choices": [{"prompt_logprobs": [None, *listed[1:]]}]}
        start = body["logprob_start_len"]
        top = [[[value, token_id(text), text] for text, value in row] for row in rows[start + 1 :]]
        own = [[None, ids[start], None], *(row[0] for row in top)]
        return {"meta_info": {"input_token_logprobs": own, "input_top_logprobs": [None, *top]}}


def _prompt(body):
    return body["messages"][-1]["content"] if "messages" in body else body.get("prompt") or body.get("text", "")


def error(status, message="boom", **headers):
    return web.Response(status=status, text=json.dumps({"error": {"message": message}}), headers=headers)
