"""flipwise, its peers and a bare aiohttp loop against one instant test server: all of GSM8K, 128 at once.

python -m benchmarks.client ENVIRONMENTS DATA [--repeats 3] [--only NAME ...]
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import flipwise
from benchmarks.instant_server import InstantServer
from benchmarks.measure import cost, header, median, row
from benchmarks.peers import OFFLINE, REQUIREMENTS, Job, environment
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection

ALL = 1319
SLOW = 20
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
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--only", nargs="+", default=["floor", *REQUIREMENTS])
    arguments = parser.parse_args()
    sizes = {}
    for name in REQUIREMENTS:
        usage = subprocess.check_output(["du", "-smH", environment(arguments.environments, name)], text=True)
        sizes[name] = f"{int(usage.split()[0]):,}"
    header("Client", "CPU s", "Wall s", "Peak MB", "Start-up s", "Installed MB", "Right", "With 5% failing")
    with InstantServer(load_task("gsm8k", Selection(), arguments.data).questions) as server:
        for name, logprobs in (entry for entry in ENTRIES if entry[0] in arguments.only):
            server.failing = 0.0
            first, score = once(name, logprobs, ALL, server, arguments)  # fills its caches, and the server's
            repeats = arguments.repeats if first.wall < SLOW else 1
            whole = median(once(name, logprobs, ALL, server, arguments)[0] for _ in range(repeats))
            single = median(once(name, logprobs, 1, server, arguments)[0] for _ in range(arguments.repeats))
            server.failing = 0.05
            _, faulty = once(name, logprobs, ALL, server, arguments, must_finish=False)
            label = name + (f", top-{logprobs} logprobs" if logprobs else "")
            figures = f"{whole.cpu:.2f}", f"{whole.wall:.1f}", f"{whole.megabytes:.0f}", f"{single.wall:.2f}"
            row(label, *figures, sizes.get(name, ""), score, faulty)
    bin = arguments.environments / "flipwise/bin"
    header("Command", "Wall ms")
    for label, command in {
        "flipwise --help": [bin / "flipwise", "--help"],
        "import click": [bin / "python", "-c", "import click"],
    }.items():
        row(f"`{label}`", f"{1000 * sorted(cost(command).wall for _ in range(21))[10]:.0f}")


if __name__ == "__main__":
    main()
