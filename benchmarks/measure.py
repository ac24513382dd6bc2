"""What a command costs, and Markdown tables of it."""

import json
import os
import subprocess
import sys
from typing import NamedTuple

# A child's peak memory starts from its parent's, so a small process of its own starts the command.
_LAUNCHER = """
import json, os, sys, time
started = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)
cost = [usage.ru_utime + usage.ru_stime, time.perf_counter() - started, usage.ru_maxrss / 1024]
print("\\n" + json.dumps([*cost, os.waitstatus_to_exitcode(status)]))
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    megabytes: float
    code: int
    output: str


def cost(command, folder=None, **variables):
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"} | variables
    launcher = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    done = subprocess.run(launcher, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    output, _, figures = done.stdout.rstrip().rpartition("\n")
    return Cost(*json.loads(figures), output)


def median(costs):
    costs = sorted(costs)
    return costs[len(costs) // 2]


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    row(*["---"] * len(cells))
