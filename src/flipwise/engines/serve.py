"""`--serve CMD`: starts the user's server, keeps its log, and stops all that it started."""

import asyncio
import os
import socket
import subprocess
import threading
import time
import uuid
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path

import psutil

from flipwise.core.errors import EngineError, InputError, require
from flipwise.core.limits import MB
from flipwise.core.secrets import Redactor
from flipwise.engines.base import RequestFailed
from flipwise.engines.http import Http, root_url
from flipwise.engines.options import Connection
from flipwise.engines.registry import in_process

_MARK = "FLIPWISE_SERVER"
_GRACE_SECONDS = 15


class ServerDidNotStart(EngineError):
    pass


class Server:
    def __init__(
        self, connection: Connection, log: Path, redactor: Redactor, folder: Path | None, variables: Mapping[str, str]
    ) -> None:
        self._connection = connection
        require(
            not any(map(in_process, connection.targets)), "--serve needs --engine URL, where the server will listen."
        )
        for target in connection.targets:
            _refuse_if_answering(target)
        self._id = uuid.uuid4().hex
        self._tail: deque[str] = deque(maxlen=8)
        self._process = subprocess.Popen(
            connection.serve or "",
            shell=True,
            cwd=folder,
            env={**os.environ, **variables, _MARK: self._id},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        self._copier = threading.Thread(target=self._copy_log, args=(log, redactor), daemon=True)
        self._copier.start()

    def _copy_log(self, log: Path, redactor: Redactor) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            for raw in iter(partial(output.readline, MB), b""):
                self._tail.append(redactor.text(raw.decode(errors="replace")))
                # On a full disk keep reading, or the server would block on its own output.
                with suppress(OSError), log.open("a", encoding="utf-8") as file:
                    file.write(self._tail[-1])

    async def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self._connection.serve_timeout
        for target in self._connection.targets:
            http = Http(target, self._connection.key)
            try:
                while not await _is_ready(http):
                    code = self._process.poll()
                    if code or (code == 0 and not self._processes()):  # a launcher may exit and leave the server
                        self._copier.join(1)
                        raise self._failure(f"exited with code {code} before {http.address} was ready")
                    if time.monotonic() > deadline:
                        raise self._failure(f"did not make {http.address} ready within --serve-timeout")
                    await asyncio.sleep(0.1)
            finally:
                await http.close()

    def _failure(self, what: str) -> ServerDidNotStart:
        output = "".join(f"  {line[:300].rstrip()}\n" for line in list(self._tail)).rstrip()
        return ServerDidNotStart(f"The --serve command {what}." + (f" Its last output:\n{output}" if output else ""))

    def _processes(self) -> list[psutil.Process]:
        """Found by ancestry, session and environment, since workers may leave any one of these."""
        found = set()
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                ours = os.getsid(process.pid) == self._process.pid or process.environ().get(_MARK) == self._id
                if ours and process.status() != psutil.STATUS_ZOMBIE:
                    found |= {process, *process.children(recursive=True)}
        return list(found)

    def stop(self) -> None:
        processes = self._processes()
        try:
            _signal_and_wait(processes, "terminate")
        finally:  # a second Ctrl-C only cuts the grace short
            _signal_and_wait([*processes, *self._processes()], "kill")
            self._process.wait()
            self._copier.join(2)


def _signal_and_wait(processes: list[psutil.Process], how: str) -> None:
    for process in processes:
        with suppress(psutil.Error):
            getattr(process, how)()
    deadline = time.monotonic() + _GRACE_SECONDS
    for process in processes:
        # psutil's own wait never ends for an orphan in a container whose init reaps nothing.
        with suppress(psutil.Error):
            while process.status() != psutil.STATUS_ZOMBIE and time.monotonic() < deadline:
                time.sleep(0.02)


def _refuse_if_answering(target: str) -> None:
    url = root_url(target)
    try:
        socket.create_connection((url.host, url.port or 80), timeout=2).close()
    except OSError:
        return
    raise InputError(
        f"Something already answers at {url.host}:{url.port}, so it would be judged in place of --serve. "
        "Stop it, or use another port."
    )


async def _is_ready(http: Http) -> bool:
    """SGLang lists its model before it has warmed up, and only it has /ready."""
    for path in ("/v1/models", "/ready"):
        try:
            await http.send(path, seconds=5)
        except RequestFailed as failure:
            if failure.trouble != "refused":
                return False
    return True
