"""flipwise, its peers and a bare aiohttp loop against one instant test server: all of GSM8K, 128 at once.

python -m benchmarks.client ENVIRONMENTS DATA [--repeats 7] [--only NAME ...]
"""

import argparse
import subprocess
import tempfile
from collections import defaultdict
from pathlib import Path

import flipwise
from benchmarks.instant_server import InstantServer
from benchmarks.measure import cost, header, median, row
from benchmarks.peers import OFFLINE, REQUIREMENTS, Job, environment
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection

ALL = 1319
SLOW = 14
"""A run of this many seconds is steady enough to time once."""
ENTRIES = [("floor", 0), ("floor", 5), ("flipwise", 5), *((name, 0) for name in REQUIREMENTS)]


def once(name, logprobs, count, server, arguments, must_finish=True):
    """The cost, and the score that the evaluator's own files hold."""
    with tempfile.TemporaryDirectory() as folder:
        job = Job(arguments.environments, arguments.data, Path(folder), server.url, count=count)
        if name == "floor":
            python = arguments.environments / "flipwise/bin/python"
            command = [python, Path(__file__).with_name("floor.py"), server.url, job.file, count, logprobs]
        else:
            command = job.command(name) + (["--logprobs", logprobs] if name == "flipwise" else [])
        server.asks.clear()
        spent = cost(command, folder, **OFFLINE)
        if spent.code and must_finish:
            raise SystemExit(f"{name} failed:\n{spent.output[-3000:]}")
        if name == "floor" or spent.code:
            return spent, "aborts" if spent.code else ""
        shown = flipwise.show(Path(folder, "out"))
        return spent, f"{shown.correct:,} of {shown.scored:,}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("environments", type=lambda text: Path(text).absolute())
    parser.add_argument("data", type=lambda text: Path(text).absolute())
    parser.add_argument("--repeats", type=int, default=7)
    parser.add_argument("--only", nargs="+", default=["floor", *REQUIREMENTS])
    arguments = parser.parse_args()
    sizes = {}
    for name in REQUIREMENTS:
        usage = subprocess.check_output(["du", "-smH", environment(arguments.environments, name)], text=True)
        sizes[name] = f"{int(usage.split()[0]):,}"
    entries = [entry for entry in ENTRIES if entry[0] in arguments.only]
    scores, whole, single = {}, defaultdict(list), defaultdict(list)
    with InstantServer(load_task("gsm8k", Selection(), arguments.data).questions) as server:
        server.failing = 0.05  # this run also fills each client's caches, and the server's
        faulty = {entry: once(*entry, ALL, server, arguments, must_finish=False)[1] for entry in entries}
        server.failing = 0.0
        for _ in range(arguments.repeats):  # in turns, since a shared machine's speed drifts
            for entry in entries:
                if not whole[entry] or whole[entry][0].wall < SLOW:
                    spent, scores[entry] = once(*entry, ALL, server, arguments)
                    whole[entry].append(spent)
                    single[entry].append(once(*entry, 1, server, arguments)[0].wall)
    header("Client", "CPU s", "Wall s", "Peak MB", "Start-up s", "Installed MB", "Right", "With 5% failing")
    for entry in entries:
        (name, logprobs), spent = entry, median(whole[entry])
        figures = f"{spent.cpu:.2f}", f"{spent.wall:.1f}", f"{spent.megabytes:.0f}", f"{median(single[entry]):.2f}"
        label = name + (f", top-{logprobs} logprobs" if logprobs else "")
        row(label, *figures, sizes.get(name, ""), scores[entry], faulty[entry])
    bin = arguments.environments / "flipwise/bin"
    commands = [bin / "flipwise", "--help"], [bin / "python", "-c", "import click"]
    header("`flipwise --help`, ms", "`import click`, ms")
    turns = [[cost(command).wall for command in commands] for _ in range(21)]
    row(*(f"{1000 * median(times):.0f}" for times in zip(*turns, strict=True)))


if __name__ == "__main__":
    main()
