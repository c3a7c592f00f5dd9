"""What the sandbox takes from its host: the checkout, the tools, ports and scratch space."""

import contextlib
import errno
import os
import random
import shutil
import socket
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TOOLS = ROOT / ".tools"
CHART = ROOT / "deploy/helm/lockstep"
LOOPBACK = "127.0.0.1"
CONTROL_SOCKET = "control"


class SandboxError(Exception):
    """A failure whose message is all that the user needs."""


def tool(name: str) -> str:
    return str(TOOLS / "env/bin" / name)


def make_scratch_dir() -> Path:
    """A private directory, in memory where there is room, so that fsync costs nothing."""
    memory, disk = Path("/dev/shm"), Path(tempfile.gettempdir())
    for parent in (memory, disk):
        for control in parent.glob(f"lockstep-sandbox-*/{CONTROL_SOCKET}"):
            if _is_abandoned(control):
                shutil.rmtree(control.parent, ignore_errors=True)
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 << 30
    return Path(tempfile.mkdtemp(prefix="lockstep-sandbox-", dir=memory if roomy else disk))


def _is_abandoned(control: Path) -> bool:
    """Whether this is our own socket, left by a supervisor that was killed."""
    with socket.socket(socket.AF_UNIX) as probe, contextlib.suppress(OSError):
        probe.setblocking(False)
        found = control.lstat()
        # A new socket also refuses connections, for a moment.
        old = found.st_uid == os.getuid() and found.st_mtime < time.time() - 60
        return old and probe.connect_ex(str(control)) == errno.ECONNREFUSED
    return False


class Ports:
    """Hands out loopback ports that stay ours while their server is stopped.

    They lie below the kernel's range for outgoing connections, and each is claimed against other
    sandboxes by an abstract socket, which disappears with this process.
    """

    def __init__(self) -> None:
        self._claims: list[socket.socket] = []

    def take(self) -> int:
        for port in random.sample(range(20000, 32000), 200):
            claim = socket.socket(socket.AF_UNIX)
            try:
                claim.bind(f"\0lockstep-sandbox-port-{port}")
                with socket.socket() as trial:
                    trial.bind((LOOPBACK, port))
            except OSError:
                claim.close()
                continue
            self._claims.append(claim)
            return port
        raise SandboxError("found no free loopback port between 20000 and 32000")
