import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.conftest import COMMAND, ROOT, cli
from tests.history import free_port
from tests.test_faults import wait_for

SERVER = """
import asyncio, os, subprocess, sys, time
sys.path.insert(0, {root!r})
from tests.fake_server import FakeServer
from tests.simulated import right

worker = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(os.getpid(), worker.pid, file=open("pids", "a"), flush=True)
print("started with", sys.argv, flush=True)
hang = lambda ask: (open("asked", "w"), asyncio.sleep(600))[1]
FakeServer(hang if "hang" in sys.argv else right, port={port}).start()
time.sleep(600)
"""


@pytest.fixture
def command(questions):
    port = free_port()
    Path("server.py").write_text(SERVER.format(root=str(ROOT), port=port))
    return ["run", str(questions(3)), "--out=run", f"--engine=127.0.0.1:{port}", "--serve"]


def started_and_alive():
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    alive = [p.pid for p in psutil.process_iter(["status"]) if p.pid in pids and p.info["status"] != "zombie"]
    return len(pids), alive


def test_the_server_is_restarted_for_each_pass_and_its_log_is_kept_without_its_key(command):
    cli(*command, f"{sys.executable} server.py --api-key sk-serve-secret", "--repeats", 2)
    assert started_and_alive() == (4, [])
    log = Path("run/server.log").read_text()
    assert log.count("started with") == 2
    assert "sk-serve-secret" not in log + Path("run/manifest.json").read_text()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_stops_the_whole_process_tree(command, number):
    process = subprocess.Popen(
        [*COMMAND, *command, f"{sys.executable} server.py hang"],
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(Path("asked").exists)
    process.send_signal(number)
    assert process.wait() == 128 + number
    assert started_and_alive() == (2, [])


def test_a_server_that_does_not_start_is_explained(command):
    assert "out of memory" in cli(*command, "echo out of memory; exit 7", code=4).stderr
    assert "--serve-timeout" in cli(*command, "sleep 600", "--serve-timeout", 0.3, code=4).stderr
