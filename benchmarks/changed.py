"""How few questions `changed` needs, beside what accuracy needs, on recorded and on simulated engines.

python -m benchmarks.changed DATA [DRAWS]
"""

import json
import math
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path
from statistics import fmean

import numpy as np

import flipwise
from benchmarks.measure import header, row
from flipwise.analysis.change import measure_change
from flipwise.stats.verdict import questions_to_settle


def write_rows(path, rows):
    path.write_text("".join(json.dumps(one) + "\n" for one in rows))
    return path


def recorded(data, folder, name):
    """A recording against a baseline of the first two bf16 passes."""
    lines = ((data / "runs" / f"bf16-{letter}.jsonl").read_bytes().splitlines() for letter in "ab")
    rows = (json.loads(line) | {"pass": number} for number, found in enumerate(lines) for line in found)
    return flipwise.compare(write_rows(folder / "base.jsonl", rows), data / "runs" / f"{name}.jsonl")


def called_changed(comparison, size, draws):
    rng = random.Random(0)
    samples = (rng.sample(comparison.pairs, size) for _ in range(draws))
    return fmean(measure_change(*comparison.runs, pairs, sequential=False).changed is True for pairs in samples)


def simulated(folder, seed, shift, questions=32, passes=3, noise=0.05, shapes=None):
    """Greedy decoding from logits with fresh noise in each pass. The candidate's also carry a lasting shift.

    With `shapes`, each batch of 16 has one of that many shapes, and the same shape gives a question the same noise.
    """
    rng = np.random.default_rng(seed)
    logits = rng.normal(0, 3, (questions, 60, 12))
    roundings = rng.normal(0, noise, (shapes or 0, *logits.shape))

    def rounding():
        if not shapes:
            return rng.normal(0, noise, logits.shape)
        batch = rng.permutation(questions) // 16
        return roundings[rng.integers(shapes, size=questions)[batch], range(questions)]

    def rows(lasting, numbers):
        for number in numbers:
            noisy = logits + lasting + rounding()
            logprobs = noisy - np.log(np.exp(noisy).sum(2, keepdims=True))
            for index, answer in enumerate(logprobs):
                ranks = np.argsort(-answer, axis=1)[:, :5]
                pairs = zip(ranks.tolist(), np.take_along_axis(answer, ranks, 1).tolist(), strict=True)
                ids, top = ranks[:, 0].tolist(), [list(zip(*pair, strict=True)) for pair in pairs]
                question = {"id": index, "prompt": f"p{index}", "pass": number, "correct": True}
                yield question | {"response": str(ids), "token_ids": ids, "top_logprobs": top}

    base = write_rows(folder / "base.jsonl", rows(0, range(passes)))
    candidate = write_rows(folder / "candidate.jsonl", rows(rng.normal(0, shift * noise, logits.shape), [0]))
    return flipwise.compare(base, candidate).changed


def main(data, draws):
    with tempfile.TemporaryDirectory() as scratch:
        folder, sizes = Path(scratch), (4, 5, 6, 8, 32)
        header("Candidate", "Lost / gained", "Accuracy: questions, tokens", *(f"`changed` from {n}" for n in sizes))
        for name in ("bf16-c", "int8", "int4"):
            result = recorded(data, folder, name)
            tokens = fmean(pair.candidate[0].completion_tokens for pair in result.pairs)
            # Seeing a difference of either sign is a fail at a margin of zero.
            sign = -math.copysign(1, result.delta)
            needed = questions_to_settle(Counter(sign * pair.loss(0) for pair in result.pairs), 0.0)
            accuracy = f"{needed:,}, {needed * tokens:,.0f}" if needed else "never"
            cells = (f"{called_changed(result, n, draws):.1%}, {n * tokens:,.0f}" for n in sizes)
            row(name, f"{result.lost} / {result.gained}", accuracy, *cells)
        header("Lasting shift, in rerun noises", "Called changed", "With noise by the batch, of 4 shapes")
        for shift in (0, 0.5, 1, 2):
            found = (
                [simulated(folder, seed, shift, shapes=n) is True for seed in range(draws // 4)] for n in (None, 4)
            )
            row(shift, *(f"{fmean(calls):.1%}" for calls in found))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 1000)
