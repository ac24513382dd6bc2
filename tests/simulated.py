"""Models for the fake server, with a known accuracy, known noise and planted faults."""

import json
import random
import re
from collections import Counter
from functools import cache

import numpy as np

from flipwise.stats.simulation import NoisyEngine
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection
from tests.fake_server import Say, pieces

STEADY, NOISY, EXACT = NoisyEngine(0.85, 0.03), NoisyEngine(0.36, 0.128), NoisyEngine(0.8, 0.0)


def prompt(index):
    words = random.Random(index).sample(range(5000), 8)
    return f"Locker {index} holds {' '.join(f'item{word}' for word in words)}. What is its code?"


def write_questions(path, count):
    rows = ({"id": f"q{i}", "prompt": prompt(i), "gold": str(i + 7), "subject": f"s{i % 3}"} for i in range(count))
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def index_of(text):
    return int(re.search(r"Locker (\d+)", text)[1])


def right(ask):
    return f"The answer is {index_of(ask.prompt) + 7}."


class Model:
    """Right and wrong answers part at their fourth token: at a near tie, unless a fault decided."""

    def __init__(self, engine, count, seed=0, drop=0.0, shift=0.0, noise="random", fault=None):
        rng = np.random.default_rng(seed)
        self.chances = engine.chances(rng, count)
        self.broken = rng.random(count) * engine.accuracy < drop
        self.jitter = 0.05 if engine.flip_rate else 0.0
        self.shift, self.noise, self.fault = shift, noise, fault
        self.stream, self.random, self._asked = f"{seed}/{drop}/{shift}", random.Random(), Counter()

    def draw_for(self, ask):
        """Noise depends on the question and how often it was asked, so the order of arrival cannot change a test."""
        self._asked[ask.prompt] += 1
        self.random.seed(f"{self.stream}/{ask.prompt}/{self._asked[ask.prompt]}")
        return self.random

    def __call__(self, ask):
        index, noise = index_of(ask.prompt), self.draw_for(ask)
        varies = self.noise == "random" or ask.in_flight > 1
        correct = (noise if varies else random.Random(index)).random() < self.chances[index]
        if self.broken[index] or (self.fault and self.fault(ask)):
            return self.say(index, "badly", 4.0, varies)
        return self.say(index, "well" if correct else "ill", 0.15, varies)

    def say(self, index, turn, lead, varies=True):
        text = f"Let me think {turn} about it. The answer is {index + 7 + (turn != 'well')}."
        lasting, top = random.Random(index), []
        for position, token in enumerate(pieces(text)):
            moved = self.shift * lasting.gauss(0, 1) + self.jitter * varies * self.random.gauss(0, 1)
            rival, gap = ((" ill" if turn == "well" else " well"), lead) if position == 3 else ("<0>", 3.0)
            top.append([(token, -0.7), (rival, -0.7 - abs(gap + moved)), ("<1>", -9.0)])
        return Say(text, top=top)


def plant(cause, model, ranks=2):
    """Give a model a fault. Returns the model to serve, and the server's options."""
    chance = model.random.random
    if cause == "persistent":
        model.broken = np.random.default_rng(list(model.stream.encode())).random(len(model.broken)) < 0.2
    if cause == "crosstalk":
        return (lambda ask: ask.others[0] if ask.others and model.draw_for(ask).random() < 0.1 else model(ask)), {}
    model.fault = {
        "batching": lambda ask: ask.in_flight > 4 and chance() < 0.25,
        "prefix-cache": lambda ask: (
            (ask.warm or (ask.in_flight > 1 and not ask.body.get("cache_salt"))) and chance() < 0.25
        ),
        "rank": lambda ask: ask.rank == ranks - 1 and chance() < 0.3,
        "decay": lambda ask: chance() < min(0.6, ask.number / 2000),
        "random": lambda ask: chance() < 0.2,
    }.get(cause)
    return model, {"ranks": ranks if cause in ("rank", None) else 1}


@cache
def _gsm8k_results():
    return {question.prompt: question.gold.split()[-1] for question in load_task("gsm8k", Selection()).questions}


def knows_gsm8k(prompt):
    asked = prompt.rpartition("Question: ")[2].removesuffix("\nAnswer:")
    return f"#### {_gsm8k_results().get(asked, 0)}"
