"""How often `diagnose` names a planted cause, on test servers with the noisy engine's flips.

python -m benchmarks.diagnose [SEEDS]
"""

import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import flipwise
from benchmarks.measure import header, row
from tests.fake_server import FakeServer
from tests.simulated import NOISY, Model, plant, write_questions

CAUSES = ["batching", "prefix-cache", "rank", "decay", "crosstalk", "random", "persistent"]
HOLD = 0.005


def diagnose_planted(causes, seed, folder, count=1314):
    """Seeds take turns over the kind of server, the kind of noise and the number of baseline passes."""
    kind, noise = ["sglang", "vllm"][seed % 2], ["batching", "random"][seed // 2 % 2]
    passes = [2, 2, 1, 4, 1][seed % 5]
    questions = write_questions(folder / "questions.jsonl", count)
    with FakeServer(Model(NOISY, count, seed, noise=noise), kind, hold=HOLD) as server:
        base = flipwise.run(questions, server.url, repeats=passes, logprobs=3, out=folder / "base")
    for cause in causes:
        healthy = Model(NOISY, count, seed, noise=noise)
        healthy.stream = f"{seed}/{cause}"
        model, options = plant(cause, healthy)
        with FakeServer(model, kind, hold=HOLD, **options) as server:
            candidate = flipwise.run(questions, server.url, logprobs=3, out=folder / str(cause))
            yield flipwise.diagnose(base, candidate, server.url)


def tally(seed):
    """For each planted cause: whether it was named, whether another was blamed, and the requests."""
    with tempfile.TemporaryDirectory() as folder:
        results = diagnose_planted([None, *CAUSES], seed, Path(folder))
        found = []
        for cause, result in zip([None, *CAUSES], results, strict=True):
            faults = {experiment.cause for experiment in result.experiments if experiment.status == "fault"}
            found.append((cause in faults if cause else not result.fault, bool(faults - {cause}), result.requests))
            if faults != {cause} - {None} or not found[-1][0]:
                print(f"seed {seed}: planted {cause}, blamed {sorted(faults)}", file=sys.stderr)
    return found


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    with ProcessPoolExecutor() as pool:
        by_cause = zip(*pool.map(tally, range(seeds)), strict=True)
    header("Planted", "Right", "Another cause blamed too", "Requests")
    for cause, trials in zip(["nothing", *CAUSES], by_cause, strict=True):
        right, extra, requests = zip(*trials, strict=True)
        row(cause, f"{sum(right)} of {seeds}", sum(extra), f"{fmean(requests):.0f}")
