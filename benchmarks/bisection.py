"""How often `bisect` blames the right one of sixteen commits of the noisy engine, and at what cost.

python -m benchmarks.bisection [SEEDS]
"""

import random
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from statistics import fmean

import flipwise
from benchmarks.measure import header, row
from tests.fake_server import FakeServer
from tests.history import History
from tests.simulated import NOISY, Model, write_questions

QUESTIONS, COMMITS = 1314, 16


def search(seed, folder):
    """One commit costs 8 points. With odd seeds, an earlier one only shifts the logits."""
    rng = random.Random(seed)
    culprit = rng.randrange(2, COMMITS)
    shifter = rng.randrange(1, culprit) if seed % 2 else COMMITS
    with FakeServer(Model(NOISY, QUESTIONS, seed)) as server:
        questions = write_questions(folder / "questions.jsonl", QUESTIONS)
        base = flipwise.run(questions, server.url, repeats=4, logprobs=2, out=folder / "base")
    models = [Model(NOISY, QUESTIONS, seed, 0.08 * (n >= culprit), 0.5 * (n >= shifter)) for n in range(COMMITS)]
    for number, model in enumerate(models):
        model.stream = f"{seed}/{number}"
    with History(folder / "repo", models) as history:
        result = flipwise.bisect(base, history.connection, **history.ends, out=folder / "search")
    return result, history.commits[culprit]


def _in_scratch(seed):
    with tempfile.TemporaryDirectory() as scratch:
        return search(seed, Path(scratch))


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = list(pool.map(_in_scratch, range(int(sys.argv[1]) if len(sys.argv) > 1 else 60)))
    header("History", "Right commit", "Wrong commit", "No commit named", "Requests a step")
    for name, results in (("one bad commit", found[::2]), ("and an earlier shift of logits", found[1::2])):
        right = sum(result.first_bad == culprit for result, culprit in results)
        unnamed = [result.ending for result, _ in results if result.first_bad is None]
        requests = fmean(step.requests for result, _ in results for step in result.steps)
        row(name, f"{right} of {len(results)}", len(results) - right - len(unnamed), unnamed or 0, f"{requests:.0f}")
