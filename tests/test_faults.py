"""Processes, disks and servers that fail. Each case needs a clear message, the right exit code and whole data."""

import asyncio
import os
import resource
import signal
import subprocess
import sys
import threading
import time
from collections import Counter
from pathlib import Path

import pytest
from aiohttp import web

import flipwise
from flipwise import Connection, EngineError, InputError
from flipwise.runs import delivery
from tests.conftest import COMMAND, cli, read_rows
from tests.fake_server import error
from tests.simulated import index_of, right


def assert_whole(folder, count):
    answered = Counter(row["id"] for row in read_rows(f"{folder}/answers.jsonl") if row["outcome"] != "failed")
    assert answered == {f"q{index}": 1 for index in range(count)}
    run = flipwise.show(folder).run
    assert all(record.correct and len(run.trace(record)) == 5 for record in run.records)


def wait_for(condition):
    while not condition():
        time.sleep(0.002)


# Forks a fresh writer for each kill, which spares 200 start-ups.
KILLER = """
import os, random, signal, sys, time
import flipwise, flipwise.analysis.commands, flipwise.runs.runner, flipwise.engines.vllm_server
file, url = sys.argv[1:]
rng, kills, runs, longest = random.Random(0), 0, 0, 0.02
while kills < 200:
    if not (child := os.fork()):
        flipwise.run(file, flipwise.Connection(url, concurrency=8), out=f"run-{runs}", resume=True)
        os._exit(0)
    time.sleep(rng.uniform(0, longest))
    os.kill(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert code in (0, -9)
    kills, runs, longest = (kills + 1, runs, min(1.15 * longest, 1)) if code else (kills, runs + 1, 0.02)
flipwise.run(file, url, out=f"run-{runs}", resume=True)
"""


def test_200_kills_at_random_moments_lose_and_double_nothing(serve, questions):
    env = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", KILLER, questions(200), serve(right).url], check=True, env=env)
    folders = list(Path().glob("run-*"))
    assert sum(len(flipwise.show(folder).run.manifest.history) - 1 for folder in folders) > 20
    for folder in folders:
        assert_whole(folder, 200)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_keeps_the_answers_and_says_how_to_go_on(serve, questions, number):
    server = serve(lambda ask: right(ask) if ask.number < 30 else asyncio.sleep(600))
    command = ["run", str(questions(60)), "--engine", server.url, "--out", "run", "--concurrency", "4"]
    # A shell starts background jobs with Ctrl-C ignored.
    default = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # noqa: E731
    process = subprocess.Popen([*COMMAND, *command], stderr=subprocess.PIPE, text=True, preexec_fn=default)
    wait_for(lambda: len(server.asks) == 34)
    process.send_signal(number)
    message = process.communicate()[1]
    assert process.returncode == 128 + number
    assert "--resume" in message and "Traceback" not in message
    server.model = right
    cli(*command, "--resume")
    assert len(server.asks) == 64
    assert_whole("run", 60)


@pytest.mark.parametrize("size", [2_000, 30_000])
def test_a_full_disk_keeps_what_fitted(serve, questions, size):
    command = ["run", questions(150), "--engine", serve(right).url, "--out", "run", "--resume"]
    full = cli(*command, code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size)))
    assert "Cannot write" in full.stderr
    cli(*command)
    assert_whole("run", 150)


def test_a_torn_last_line_is_asked_again(serve, questions):
    server = serve(right)
    flipwise.run(questions(10), server.url, out="run")
    os.truncate("run/answers.jsonl", Path("run/answers.jsonl").stat().st_size - 9)
    assert "1 answer missing" in cli("show", "run").words
    flipwise.run(questions(10), server.url, out="run", resume=True)
    assert len(server.asks) == 11
    assert_whole("run", 10)


@pytest.mark.parametrize("name", ["manifest.json", "questions.jsonl", "answers.jsonl", "tokens.msgpack"])
@pytest.mark.parametrize("how", ["garbled", "missing"])
def test_a_damaged_file_is_named(serve, questions, name, how):
    flipwise.run(questions(10), serve(right).url, out="run")
    path = Path("run", name)
    path.write_bytes(b"\0\xff" * 4 + path.read_bytes()[8:]) if how == "garbled" else path.unlink()
    with pytest.raises(InputError, match=name):
        flipwise.compare("run", "run")


def restart_after(server, count, **changes):
    def restart():
        wait_for(lambda: len(server.asks) >= count)
        server.stop()
        time.sleep(0.3)
        vars(server).update(changes)
        server.start()

    (thread := threading.Thread(target=restart)).start()
    return thread


async def unhurried(ask):
    await asyncio.sleep(0.02)
    return right(ask)


def test_a_server_that_dies_and_comes_back_loses_nothing(serve, questions):
    server = serve(unhurried)
    restart_after(server, 20)
    result = flipwise.run(questions(200), Connection(server.url, concurrency=8), out="run")
    assert "stopped answering" in result.notes[0]
    assert_whole("run", 200)


def test_a_server_that_stays_dead_is_given_up(serve, questions, monkeypatch):
    monkeypatch.setattr(delivery, "OUTAGE_SECONDS", 0.3)
    server = serve(unhurried)
    result = flipwise.run(
        questions(500), server.url, out="run", notify=lambda event: getattr(event, "done", 0) == 9 and server.stop()
    )
    assert (result.exit_code, result.accuracy) == (4, 1)
    flipwise.run(questions(500), serve(right).url, out="run", resume=True)
    assert_whole("run", 500)


@pytest.mark.parametrize("restart", [True, False])
def test_another_model_halfway_through_stops_the_run(serve, questions, restart):
    async def model(ask):
        if ask.number == 20 and not restart:
            server.name = "other"
        return await unhurried(ask) if server.name == "fake" else "0"

    server = serve(model)
    thread = restart and restart_after(server, 20, name="other")
    with pytest.raises(EngineError, match=r"another model \(other\)"):
        flipwise.run(questions(200), Connection(server.url, concurrency=4), out="run")
    assert not thread or thread.join() is None
    assert flipwise.show("run").accuracy == 1


async def stream(ask, chunk, pause):
    await (response := web.StreamResponse()).prepare(ask.request)
    while True:
        await response.write(chunk)
        await asyncio.sleep(pause)


@pytest.mark.parametrize(
    ("misbehave", "message"),
    [
        (lambda ask: asyncio.sleep(600), "no answer within 2.5 s"),
        (lambda ask: stream(ask, b" ", 1), "no answer within 2.5 s"),
        (lambda ask: stream(ask, b" " * 2**20, 0), "without ending"),
        (lambda ask: web.Response(text="<html>Sign in</html>"), "not the expected JSON: <html>Sign in"),
        (lambda ask: web.Response(text="[" * 100_000), "not the expected JSON"),
        (lambda ask: web.json_response({"choices": []}), "holds no answer"),
    ],
    ids=["hangs", "a byte a second", "endless", "html", "nested", "no choices"],
)
def test_a_reply_that_is_none_is_never_a_wrong_answer(serve, questions, misbehave, message):
    server = serve(lambda ask: right(ask) if index_of(ask.prompt) else misbehave(ask))
    command = ["run", questions(5), "--engine", server.url, "--out", "run", "--timeout", 2.5, "--retries", 0]
    assert message in cli(*command, code=4).words
    server.model = right
    flipwise.run(questions(5), server.url, out="run", resume=True)
    assert_whole("run", 5)


def test_retry_after_is_obeyed(serve, questions):
    times = []

    def busy(ask):
        times.append(time.monotonic())
        return right(ask) if ask.number else error(429, **{"Retry-After": "1"})

    assert flipwise.run(questions(1), serve(busy).url).correct == 1
    assert times[1] - times[0] >= 0.99


def test_a_retried_timeout_is_shown(serve, questions):
    server = serve(lambda ask: right(ask) if ask.number else asyncio.sleep(600))
    assert "1 attempt timed out" in flipwise.to_text(flipwise.run(questions(1), Connection(server.url, timeout=0.5)))


def test_one_client_keeps_2048_requests_on_8_replicas_under_the_usual_limit_of_files(serve, questions):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 8192)), hard))

    async def until_all_have_come(ask):
        while sum(server.peak for server in servers) < 2048:
            await asyncio.sleep(0.2)
        return right(ask)

    servers = [serve(until_all_have_come) for _ in range(8)]
    engines = [f"--engine={server.url}" for server in servers]
    command = ["run", questions(2500), *engines, "--concurrency", 2048]
    cli(*command, "--out", "run", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard)))
    assert min(server.peak for server in servers) >= 256
    assert_whole("run", 2500)
    capped = cli(
        *command, "--out", "capped", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (1024, 1024))
    )
    assert "hard limit of 1024" in capped.words
    assert_whole("capped", 2500)


def test_a_dead_replicas_questions_go_to_the_others(serve, questions):
    servers = [serve(unhurried) for _ in range(3)]
    engine = Connection([server.url for server in servers], concurrency=24, retries=2)
    result = flipwise.run(
        questions(400), engine, out="run", notify=lambda event: getattr(event, "done", 0) == 30 and servers[0].stop()
    )
    assert f"{servers[0].url} stopped answering, so its questions went to the other" in result.notes[0]
    assert_whole("run", 400)
