import json
import os
import random
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import flipwise
from flipwise.runs import delivery
from tests.fake_server import FakeServer
from tests.simulated import write_questions

ROOT = Path(__file__).parent.parent
DATA = Path(os.environ.get("FLIPWISE_TEST_DATA", ROOT.parent / "shared" / "data"))
COMMAND = [sys.executable, "-m", "flipwise"]

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=60, database=None)
settings.register_profile("fuzz", deadline=None, max_examples=3000, database=None)
settings.load_profile(os.environ.get("FLIPWISE_FUZZ", "quick"))


def need(available, reason):
    """Skip on a developer's machine. In CI, a missing tool is a failure."""
    if not available:
        (pytest.fail if os.environ.get("FLIPWISE_REQUIRE_TOOLS") else pytest.skip)(reason)


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("FLIPWISE_DATA", "FLIPWISE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(delivery, "FIRST_BACKOFF", 0.002)
    monkeypatch.setattr("secrets.randbits", random.Random(0).getrandbits)  # seeds the drawn orders


@pytest.fixture
def data(monkeypatch):
    if not DATA.is_dir():
        pytest.skip("needs the public data sets and result files: set FLIPWISE_TEST_DATA")
    monkeypatch.setenv("FLIPWISE_DATA", str(DATA))
    return DATA


@pytest.fixture
def serve():
    with ExitStack() as servers:
        yield lambda *args, **options: servers.enter_context(FakeServer(*args, **options))


@pytest.fixture
def questions(tmp_path):
    return lambda count: write_questions(tmp_path / f"questions-{count}.jsonl", count)


class Finished(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def words(self):
        return " ".join((self.stdout + self.stderr).split())


def cli(*arguments, code=0, **options):
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == code, done.stdout + done.stderr
    assert "Traceback" not in done.stderr
    return Finished(done.args, done.returncode, done.stdout, done.stderr)


def plain_file(name, *passes, **shared):
    """A plain file with one row for each 1 (right), 0 (wrong) or None (failed) of each pass."""
    rows = [
        {
            "id": f"q{i}",
            "prompt": f"p{i}",
            "gold": "1",
            "pass": number,
            "response": None if score is None else str(int(score)),
        }
        | shared
        for number, scores in enumerate(passes)
        for i, score in enumerate(scores)
    ]
    return write_rows(name, rows)


def write_rows(name, rows):
    Path(name).write_text("".join(json.dumps(row) + "\n" for row in rows))
    return Path(name)


def read_rows(path):
    return [json.loads(line) for line in Path(path).read_text().split("\n") if line]


@pytest.fixture
def open_page():
    """Writes a result's page and opens it. Any console message or request fails the test."""
    from tests.browser import CHROMIUM, watched_page

    need(CHROMIUM, "needs Chromium on the PATH")

    def open_result(result):
        flipwise.write_reports(result, html="page.html")
        page.goto("about:blank")
        page.goto(Path("page.html").absolute().as_uri())
        return page

    with watched_page() as (page, troubles):
        yield open_result
        assert troubles == []
