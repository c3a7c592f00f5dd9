"""The process that owns a sandbox: it serves the control socket and cleans up at the end.

The protocol is one JSON line each way. A request is `{"command": ..., ...arguments}`; the reply is
the content of sandbox.json, or `{"error": ...}`.
"""

import contextlib
import fcntl
import json
import os
import resource
import select
import shutil
import signal
import socket
import threading
import traceback
from pathlib import Path
from typing import NoReturn

from sandbox import real_node
from sandbox.host import CONTROL_SOCKET, LOOPBACK, SandboxError, make_scratch_dir
from sandbox.kube import Json
from sandbox.process import Site
from sandbox.supervisor import Supervisor


def serve(directory: Path, binaries: Path, owner: int) -> NoReturn:
    """Serves until told to go down, signalled, or its parent `owner` ends without a `detach`."""
    if shutil.which("setpriv", path=os.defpath) is None:
        raise SandboxError("the sandbox needs setpriv: install util-linux")
    (directory / "logs").mkdir(parents=True, exist_ok=True)
    lock = (directory / "lock").open("w")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        raise SandboxError(f"a sandbox is already up in {directory}") from None
    for old in (directory / "logs").glob("*.log"):
        old.unlink()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (min(most_files, 65536), most_files))

    with contextlib.ExitStack() as cleanup:
        wakeup = _wake_on_signals()
        scratch = make_scratch_dir()
        cleanup.callback(shutil.rmtree, scratch, ignore_errors=True)
        site = Site(directory, scratch, binaries, real_node.address() or LOOPBACK)
        supervisor = Supervisor(site, scratch / CONTROL_SOCKET)
        cleanup.callback(supervisor.close)
        _Daemon(supervisor, owner).run(scratch / CONTROL_SOCKET, wakeup)
    os._exit(0)  # A command may still be waiting for a process that we have just ended.


def _wake_on_signals() -> int:
    readable, writable = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(writable)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    return readable


class _Daemon:
    def __init__(self, supervisor: Supervisor, owner: int) -> None:
        self._supervisor = supervisor
        self._owner = owner
        self._detached = False
        self._one_command = threading.Lock()

    def run(self, address: Path, wakeup: int) -> None:
        listener = socket.socket(socket.AF_UNIX)
        listener.bind(str(address))
        listener.listen()
        self._supervisor.publish()
        while self._detached or os.getppid() == self._owner:
            ready, _, _ = select.select([listener.fileno(), wakeup], [], [], 0.25)
            if wakeup in ready:
                return
            if ready:
                threading.Thread(target=self._answer, args=[listener.accept()[0]]).start()

    def _answer(self, client: socket.socket) -> None:
        with client, client.makefile("rb") as lines, contextlib.suppress(OSError):
            try:
                reply = self._execute(json.loads(lines.readline()))
            except SandboxError as error:
                reply = {"error": str(error)}
            except Exception:
                reply = {"error": traceback.format_exc()}
            client.sendall(json.dumps(reply).encode() + b"\n")

    def _execute(self, request: Json) -> Json:
        command = request.pop("command")
        if command == "down":
            os.kill(os.getpid(), signal.SIGTERM)
            threading.Event().wait()  # The client sees the socket close once all is gone.
        with self._one_command:
            try:
                if command == "detach":
                    self._detached = True
                else:
                    self._supervisor.execute(command, request)
            finally:
                state = self._supervisor.publish()
            return state
