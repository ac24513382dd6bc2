"""A git repository whose commits each serve another model."""

import shlex
import socket
import subprocess
import threading

from flipwise import Connection
from tests.fake_server import FakeServer

_SCRIPT = """
exec >{pipe}
trap 'exec >&-; while [ -e {pipe}.up ]; do sleep 0.01; done; exit' TERM
echo {number}
sleep 3600 >&- & wait
"""


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class History:
    """A commit's script holds a pipe open, and this process serves that commit's model for as long as it does.

    A model of None is a commit that does not build.
    """

    def __init__(self, repo, models):
        self.repo, self.models, self.port, self.commits = repo, models, free_port(), []
        self._pipe = repo.with_name("serving")
        subprocess.run(["mkfifo", self._pipe], check=True)
        repo.mkdir()
        self.git("init")
        for number, model in enumerate(models):
            script = _SCRIPT.format(pipe=shlex.quote(str(self._pipe)), number=number) if model else "exit 1"
            (repo / "serve.sh").write_text(f"echo building {number}\n{script}\n")
            self.git("add", ".")
            self.git("commit", "--message", f"Change {number}")
            self.commits.append(self.git("rev-parse", "HEAD"))
        self.ends = {"repo": repo, "good": self.commits[0], "bad": self.commits[-1]}
        self.connection = Connection(f"http://127.0.0.1:{self.port}", serve="sh serve.sh")

    def git(self, *arguments):
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
        done = subprocess.run(["git", *identity, *arguments], cwd=self.repo, capture_output=True, check=True, text=True)
        return done.stdout.strip()

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._pipe.write_text("")

    def _serve(self):
        while True:
            with self._pipe.open() as pipe:
                if not (line := pipe.readline()):
                    return
                (flag := self._pipe.with_suffix(".up")).touch()
                with FakeServer(self.models[int(line)], port=self.port):
                    pipe.read()
                flag.unlink()
