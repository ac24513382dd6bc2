"""A test server that answers every GSM8K question at once and rightly, in about 200 tokens."""

import json
import random
import re
from itertools import cycle, islice

from aiohttp import web

from tests.fake_server import FakeServer, Say, error, pieces

_TOKENS = 200


class InstantServer(FakeServer):
    def __init__(self, questions):
        super().__init__(self._answer)
        self.failing = 0.0
        self._by_start = {question.prompt.strip()[:60]: question for question in questions}
        self._replies, self._random = {}, random.Random(0)

    def _answer(self, ask):
        if self._random.random() < self.failing:
            return error(500)
        key = (ask.prompt, "messages" in ask.body, bool(ask.body.get("logprobs")))
        if key not in self._replies:
            self._replies[key] = json.dumps(self.reply(self._solution(ask.prompt), ask), separators=(",", ":")).encode()
        return web.Response(body=self._replies[key], content_type="application/json")

    def _solution(self, prompt):
        lines = (line.end() for line in re.finditer(r"(?m)^\s*(?:Question: ?)?", prompt))
        *_, question = filter(None, (self._by_start.get(prompt[start : start + 60]) for start in lines))
        working, _, result = question.gold.replace(",", "").rpartition("#### ")
        words = "".join(islice(cycle(pieces(working)), _TOKENS - 20))
        # Each evaluator finds the result in the form that it looks for.
        text, rng = f"{words}\nThe result is \\boxed{{{result}}}.\n#### {result}", random.Random(question.id)
        tokens = pieces(text)
        rivals = (rng.sample(tokens, 4) for _ in tokens)
        top = [
            [(token, -rng.random()), *((f"{n}{rival}", -n - rng.random()) for n, rival in enumerate(others, 2))]
            for token, others in zip(tokens, rivals, strict=True)
        ]
        return Say(text, top=top)
