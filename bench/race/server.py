"""The client's side of the batch protocol (docs/command.md), which fragflow and all peers speak."""

import contextlib
import json
import os
import select
import signal
import subprocess
import time
from pathlib import Path
from typing import Any, Sequence

Json = dict[str, Any]

SECONDS_TO_EXIT = 10


class Failure(Exception):
    """Why a workload has no result."""


class Refusal(Failure):
    """A server answered with an error."""


class Server:
    """A command that answers requests. It starts with the first request, and again after a crash.

    `cache` stands in for the user's cache folder, so that no shader is compiled already and no stored tuning applies.
    """

    def __init__(self, name: str, command: Sequence[str | Path], cache: Path, timeout_s: float = 600) -> None:
        self.name, self._command, self._timeout_s = name, command, timeout_s
        self._environment = {**os.environ, "XDG_CACHE_HOME": str(cache), "MESA_SHADER_CACHE_DIR": str(cache)}
        self._process: subprocess.Popen[bytes] | None = None
        cache.mkdir(exist_ok=True)

    def ask(self, request: Json) -> Json:
        try:
            reply = dict(json.loads(self._exchange(json.dumps(request).encode() + b"\n")))
        except (OSError, TypeError, ValueError) as error:
            self.close(grace_s=0)
            raise Failure(f"{self.name} gave no reply: {error}") from error
        if "error" in reply:
            raise Refusal(f"{self.name}: {reply['error']['message']}")
        return reply

    def close(self, grace_s: float = SECONDS_TO_EXIT) -> None:
        process, self._process = self._process, None
        if process is None:
            return
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.communicate(timeout=grace_s)
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()

    def _exchange(self, request: bytes) -> bytes:
        if self._process is None:
            pipe = subprocess.PIPE
            self._process = subprocess.Popen(
                self._command, bufsize=0, stdin=pipe, stdout=pipe, env=self._environment, start_new_session=True
            )
        assert self._process.stdin and self._process.stdout
        self._process.stdin.write(request)
        reply, deadline = b"", time.monotonic() + self._timeout_s
        while not reply.endswith(b"\n"):
            if not select.select([self._process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
                raise TimeoutError(f"it was silent for {self._timeout_s:g} s")
            if not (chunk := self._process.stdout.read(1 << 16)):
                raise ConnectionError(f"it exited with status {self._process.wait()}")
            reply += chunk
        return reply
