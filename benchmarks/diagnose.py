"""How often `diagnose` names a planted cause, on test servers with the noisy engine's flips.

python -m benchmarks.diagnose [SEEDS]
"""

import sys
import tempfile
from pathlib import Path
from statistics import fmean

import flipwise
from benchmarks.measure import header, row
from tests.fake_server import FakeServer
from tests.simulated import NOISY, Model, plant, write_questions

CAUSES = ["batching", "prefix-cache", "rank", "decay", "crosstalk", "random", "persistent"]


def diagnose_planted(cause, seed, folder, count=1314):
    """Seeds take turns over the kind of server, the kind of noise and the number of baseline passes."""
    kind, noise = ["sglang", "vllm"][seed % 2], ["batching", "random"][seed // 2 % 2]
    passes = [2, 2, 1, 4, 1][seed % 5]
    questions = write_questions(folder / "questions.jsonl", count)
    healthy = Model(NOISY, count, seed, noise=noise)
    with FakeServer(healthy, kind) as server:
        base = flipwise.run(questions, server.url, repeats=passes, logprobs=3, out=folder / "base")
    model, options = plant(cause, healthy)
    with FakeServer(model, kind, **options) as server:
        candidate = flipwise.run(questions, server.url, logprobs=3, out=folder / "candidate")
        return flipwise.diagnose(base, candidate, server.url)


if __name__ == "__main__":
    seeds = int(sys.argv[1]) if len(sys.argv) > 1 else 40
    header("Planted", "Right", "Another cause blamed too", "Requests")
    for cause in [None, *CAUSES]:
        right, extra, requests = 0, 0, []
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as folder:
                result = diagnose_planted(cause, seed, Path(folder))
            faults = {experiment.cause for experiment in result.experiments if experiment.status == "fault"}
            right += cause in faults if cause else not result.fault
            extra += bool(faults - {cause})
            requests.append(result.requests)
        row(cause or "nothing", f"{right} of {seeds}", extra, f"{fmean(requests):.0f}")
