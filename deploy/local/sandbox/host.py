"""What the sandbox takes from its host: the checkout, the tools, ports and scratch space."""

import os
import random
import shutil
import socket
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[3]
TOOLS = ROOT / ".tools"
CHART = ROOT / "deploy/helm/lockstep"
LOOPBACK = "127.0.0.1"


class SandboxError(Exception):
    """A failure whose message is all that the user needs."""


def tool(name: str) -> str:
    return str(TOOLS / "env/bin" / name)


def make_scratch_dir() -> Path:
    """A private directory, in memory where there is room, so that fsync costs nothing."""
    memory = Path("/dev/shm")
    roomy = os.access(memory, os.W_OK) and shutil.disk_usage(memory).free > 2 << 30
    return Path(tempfile.mkdtemp(prefix="lockstep-", dir=memory if roomy else None))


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
