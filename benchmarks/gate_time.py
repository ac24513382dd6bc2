"""Tokens and time of a gate against those of a full run, on a test server that batches like an engine.

python -m benchmarks.gate_time [SEEDS]
"""

import asyncio
import random
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from statistics import fmean

import flipwise
from benchmarks.measure import header, row
from tests.fake_server import FakeServer
from tests.simulated import STEADY, Model, index_of, write_questions

QUESTIONS, CONCURRENCY = 1314, 128
STEP, PER_REQUEST = 0.002, 0.00002
"""Seconds for one step of the batch, and more for each request in it: ten times the pace of a GPU."""


class Batching:
    """Each step gives every running request one token. Wrong answers are longer, and some run to the limit."""

    def __init__(self, model):
        self.model, self.tokens, self._left, self._stepping = model, 0, {}, None

    async def __call__(self, ask):
        say, rng = self.model(ask), random.Random(index_of(ask.prompt))
        length = rng.lognormvariate(4.6, 0.45)
        if " well" not in say.text:
            length = 512 if rng.random() < 0.1 else 1.4 * length
        done = asyncio.get_running_loop().create_future()
        self._left[done] = min(512, round(length))
        if not self._stepping or self._stepping.done():
            self._stepping = asyncio.create_task(self._step())
        try:
            await done
        finally:
            del self._left[done]
        return say

    async def _step(self):
        due = time.perf_counter()
        while self._left:
            due += STEP + PER_REQUEST * len(self._left)
            await asyncio.sleep(due - time.perf_counter())
            self.tokens += len(self._left)
            for done in self._left:
                self._left[done] -= 1
                with suppress(asyncio.InvalidStateError):
                    if not self._left[done]:
                        done.set_result(None)


def spent(model, call):
    with FakeServer(engine := Batching(model)) as server:
        started = time.perf_counter()
        result = call(flipwise.Connection(server.url, concurrency=CONCURRENCY))
        return engine.tokens, time.perf_counter() - started, result


def trial(seed, folder):
    questions, model = write_questions(folder / "questions.jsonl", QUESTIONS), Model(STEADY, QUESTIONS, seed)
    with FakeServer(model) as server:
        base = flipwise.run(questions, server.url, repeats=4, logprobs=0, out=folder / "base")
    full = spent(model, lambda engine: flipwise.run(questions, engine, logprobs=0, out=folder / "full"))
    return full, spent(model, lambda engine: flipwise.gate(base, engine, out=folder / "gate"))


if __name__ == "__main__":
    trials = []
    for seed in range(int(sys.argv[1]) if len(sys.argv) > 1 else 20):
        with tempfile.TemporaryDirectory() as scratch:
            trials.append(trial(seed, Path(scratch)))
    header("", "Tokens", "Seconds")
    for name, results in zip(("one full run", "gate"), zip(*trials, strict=True), strict=True):
        row(name, f"{fmean(one[0] for one in results):,.0f}", f"{fmean(one[1] for one in results):.2f}")
    print(f"\n{sum(gate[2].verdict == 'pass' for _, gate in trials)} of {len(trials)} gates passed.")
