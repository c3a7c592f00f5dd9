"""Starts a sandbox, or controls one that is running."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from sandbox.host import SandboxError
from sandbox.kube import Json


class NotRunningError(SandboxError):
    def __init__(self, directory: Path) -> None:
        super().__init__(f"no sandbox is up in {directory}")


class Sandbox:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def command(self, command: str, **arguments: object) -> Json:
        """Returns the sandbox's state after the command."""
        line = self._exchange({"command": command, **arguments})
        reply: Json = json.loads(line) if line else {"error": "the sandbox went down"}
        if "error" in reply:
            raise SandboxError(reply["error"])
        return reply

    def is_up(self) -> bool:
        try:
            self.command("status")
        except NotRunningError:
            return False
        return True

    def down(self) -> None:
        """Returns once every process is gone. A sandbox that is not up is not an error."""
        with contextlib.suppress(NotRunningError, ConnectionError):
            self._exchange({"command": "down"})

    def _exchange(self, request: Json) -> bytes:
        with socket.socket(socket.AF_UNIX) as control:
            try:
                state = json.loads((self.directory / "sandbox.json").read_text())
                control.connect(state["control_socket"])
            except (FileNotFoundError, ConnectionRefusedError):
                raise NotRunningError(self.directory) from None
            control.sendall(json.dumps(request).encode() + b"\n")
            with control.makefile("rb") as lines:
                return lines.readline()


@contextlib.contextmanager
def launch(directory: Path, binaries: Path) -> Iterator[Sandbox]:
    """An empty sandbox. It goes down on an exception, or with this process unless detached."""
    sandbox = Sandbox(directory)
    if sandbox.is_up():
        raise SandboxError(f"a sandbox is already up in {directory}: run 'make down' first")
    directory.mkdir(parents=True, exist_ok=True)
    log = directory / "supervisor.log"
    serve = [f"--dir={directory}", "serve", f"--binaries={binaries}", f"--owner={os.getpid()}"]
    with log.open("w") as output:
        daemon = subprocess.Popen(
            [sys.executable, "-m", "sandbox", *serve],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        while not sandbox.is_up():
            if daemon.poll() is not None:
                raise SandboxError(log.read_text().strip())
            time.sleep(0.05)
        yield sandbox
    except BaseException:
        daemon.terminate()
        daemon.wait()
        raise
