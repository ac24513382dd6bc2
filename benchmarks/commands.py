"""Every command, the Python API, the pytest plugin and the page, on small and large inputs.

python -m benchmarks.commands DATA
"""

import json
import random
import shlex
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

import flipwise
from benchmarks.instant_server import InstantServer
from benchmarks.measure import cost, header, row
from flipwise.tasks.registry import load_task
from flipwise.tasks.task import Selection
from tests.browser import watched_page
from tests.fake_server import FakeServer
from tests.simulated import NOISY, Model, index_of, write_questions

BIN = Path(sys.executable).parent


class Bench:
    def __init__(self, folder, data):
        self.folder, self.data = folder, data

    def time(self, line, program="flipwise"):
        spent = cost([BIN / program, *shlex.split(line)], self.folder, FLIPWISE_DATA=str(self.data))
        if spent.code not in (0, 1, 3) or "Traceback" in spent.output:
            raise SystemExit(spent.output)
        shown = " ".join(word for word in line.split() if not word.startswith(("--engine", "--floor")))
        row(f"`{program} {shown}`", f"{spent.cpu:.2f}", f"{spent.megabytes:.0f}")

    def every_command(self, name, count):
        file = write_questions(self.folder / f"{name}.jsonl", count).name
        with FakeServer(Model(NOISY, count)) as server:
            engine, base, new = f"--engine={server.url}", f"{name}-base", f"{name}-new"
            self.time(f"run {file} {engine} --repeats 4 --out={base}")
            self.time(f"run {file} {engine} --out={new}")
            for line in [
                f"show {base}",
                f"compare {base} {new}",
                f"compare {base} {new} --html {name}.html",
                f"plan {base}",
                f"export {base} --out={name}.baseline",
                f"gate {name}.baseline {engine}",
                f"gate {base} {engine} --fail-on changed",
                f"drift {base} {engine} --floor={server.url}",
                f"diagnose {base} {new} {engine}",
                f"rescore {new} --scorer exact --out={name}-rescored",
            ]:
                self.time(line)
            for suffix in ("jsonl", "csv", "parquet"):
                self.time(f"export {base} --out={base}.{suffix}")
                self.time(f"import {base}.{suffix} --out={name}-{suffix}")
            call = f"({name + '.baseline'!r}, {server.url!r})"
            (self.folder / f"gate_{name}.py").write_text(f"import flipwise\nflipwise.gate{call}")
            (self.folder / f"test_{name}.py").write_text(f"def test(flipwise_gate):\n    flipwise_gate{call}")
            self.time(f"gate_{name}.py", "python")
            self.time(f"test_{name}.py", "pytest")

    def long_answers(self):
        def ramble(ask):
            words = random.Random(index_of(ask.prompt)).choices(range(30_000), k=32_000)
            words[random.randrange(32_000)] = 0
            return " ".join(f"w{word}" for word in words)

        write_questions(self.folder / "long.jsonl", 30)
        with FakeServer(ramble) as server:
            line = f"run long.jsonl --engine={server.url} --max-tokens 32000"
            self.time(f"{line} --repeats 2 --out=long-base")
            self.time(f"{line} --out=long-new")
        self.time("compare long-base long-new")
        self.time("compare long-base long-new --html long.html")

    def growth(self):
        questions = load_task("gsm8k", Selection(), self.data).questions
        with InstantServer(questions) as server:
            flipwise.run("gsm8k", server.url, data=self.data, out=self.folder / "warm-up")  # fills the server's cache
            for passes in (1, 10):
                self.time(f"run gsm8k --engine={server.url} --repeats {passes}")
        rng = random.Random(0)
        for count in (14_000, 140_000):
            for side in "ab":
                with (self.folder / f"{side}{count}.jsonl").open("w") as file:
                    for index in range(count):
                        question = questions[index % len(questions)]
                        response = question.gold if rng.random() < 0.9 else f"{question.gold}1"
                        cells = {"id": index, "prompt": question.prompt, "gold": question.gold, "response": response}
                        print(json.dumps(cells), file=file)
                self.time(f"import {side}{count}.jsonl --out={side}{count}")
            self.time(f"compare a{count} b{count}")
        self.time("compare a140000.jsonl b140000.jsonl")
        self.time("compare a14000 b14000 --html texts.html")
        self.time("slice mmlu --sample 500 --out=slice.jsonl")

    def pages(self):
        header("Page", "MB", "Opens, s", "Filters, s", "First search, s")
        with watched_page() as (page, _):
            for name in ("small", "large", "texts", "long"):
                path, marks = self.folder / f"{name}.html", [time.perf_counter()]
                page.goto(path.as_uri())
                page.wait_for_selector("#list details")
                marks.append(time.perf_counter())
                page.select_option("#cell", "both_wrong")
                marks.append(time.perf_counter())
                page.fill("#search", "12")
                marks.append(time.perf_counter())
                row(name, f"{path.stat().st_size / 1e6:.1f}", *(f"{b - a:.2f}" for a, b in pairwise(marks)))


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), Path(sys.argv[1]).absolute())
        header("Command", "CPU s", "Peak MB")
        bench.every_command("small", 200)
        bench.every_command("large", 14_042)
        bench.long_answers()
        bench.growth()
        bench.pages()
