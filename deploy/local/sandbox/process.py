"""One supervised child process."""

import contextlib
import http.client
import os
import re
import signal
import socket
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from sandbox.host import LOOPBACK, TOOLS, Ports, SandboxError
from sandbox.kube import FAILURES, Json

# Generous, because tests share their machine with compilers.
START_TIMEOUT = 300
_STOP_TIMEOUT = 60

# The kernel kills a child when the *thread* that forked it ends, so one lasting thread forks all.
_FORKER = ThreadPoolExecutor(1)


@dataclass(frozen=True)
class Site:
    """Where one sandbox keeps things."""

    directory: Path  # What people read: logs, journals, kubeconfigs. It outlives the sandbox.
    scratch: Path  # The servers' data, removed at the end.
    binaries: Path  # Lockstep's programs.
    # Loopback, unless the sandbox has a real node and a network of its own.
    address: str = LOOPBACK
    ports: Ports = field(default_factory=Ports)

    @property
    def has_real_node(self) -> bool:
        return self.address != LOOPBACK

    @property
    def listen(self) -> str:
        """Where servers that pods call must listen."""
        return "0.0.0.0" if self.has_real_node else LOOPBACK


@dataclass(frozen=True)
class Spec:
    """How to run a process."""

    name: str
    program: str
    # Returns false, or raises a network error, until the process serves.
    ready: Callable[[], bool]
    # A function where the arguments depend on which other processes exist.
    args: Sequence[str] | Callable[[], Sequence[str]] = ()
    env: Mapping[str, str] = field(default_factory=dict)
    needs: Sequence[str] = ()
    after_start: Callable[[], None] = lambda: None
    # Addresses and the like, published in sandbox.json.
    facts: Json = field(default_factory=dict)


class Process:
    """Thread-safe. The child cannot outlive this program, however this program ends."""

    def __init__(self, spec: Spec, site: Site) -> None:
        self.spec = spec
        self._log = site.directory / "logs" / f"{spec.name}.log"
        self._home = site.scratch
        self._lock = threading.RLock()
        # Unlike `_lock`, never held while waiting, so `close` need not wait for a slow start.
        self._forking = threading.Lock()
        self._closed = False
        self._child: subprocess.Popen[bytes] | None = None
        self._launched_as: object = None
        self._frozen = False
        self._ended_by_us = False

    @property
    def alive(self) -> bool:
        return self._child is not None and self._child.poll() is None

    def start(self, extra: Sequence[str] = ()) -> None:
        """Starts it. An extra `--flag=value` replaces the usual flag; `NAME=value` is exported."""
        with self._lock:
            if self.alive:
                raise SandboxError(f"{self.spec.name} is already running")
            if not os.access(self.spec.program, os.X_OK):
                raise SandboxError(f"{self.spec.program} is missing: run 'make build'")
            self._launched_as = self._identity(extra)
            with self._forking:
                if self._closed:
                    raise SandboxError("the sandbox is going down")
                self._child = _FORKER.submit(self._fork, self._command(extra)).result()
            self._frozen = self._ended_by_us = False
            try:
                self._await_ready()
                self.spec.after_start()
            except Exception:
                self.kill()
                raise

    def ensure(self) -> None:
        """Leaves it running and thawed, from today's binary and with its usual flags."""
        with self._lock:
            if self.alive and self._launched_as == self._identity(()):
                self.thaw()
                return
            self.kill()
            self.start()

    def stop(self) -> None:
        """Asks it to end, and waits. A process that ignores the request is an error."""
        try:
            self._end(signal.SIGTERM)
        except subprocess.TimeoutExpired:
            self.kill()
            raise SandboxError(f"{self.spec.name} ignored SIGTERM for {_STOP_TIMEOUT} s") from None

    def kill(self) -> None:
        self._end(signal.SIGKILL)

    def close(self) -> None:
        """Kills it for good: a start that is under way, or comes later, fails."""
        with self._forking:
            self._closed = True
        self.kill()

    def freeze(self) -> None:
        if not self.alive:
            raise SandboxError(f"{self.spec.name} is not running")
        self._signal(signal.SIGSTOP)
        self._frozen = True

    def thaw(self) -> None:
        self._signal(signal.SIGCONT)
        self._frozen = False

    def describe(self) -> Json:
        facts = self.spec.facts | {"log": str(self._log)}
        if self._child is None:
            return facts | {"state": "stopped"}
        if self.alive:
            return facts | {
                "state": "frozen" if self._frozen else "running",
                "pid": self._child.pid,
            }
        state = "stopped" if self._ended_by_us else "exited"
        return facts | {"state": state, "exit_code": self._child.returncode}

    def _command(self, extra: Sequence[str]) -> list[str]:
        usual = self.spec.args() if callable(self.spec.args) else self.spec.args
        replaced = {argument.partition("=")[0] for argument in extra}
        kept = [argument for argument in usual if argument.partition("=")[0] not in replaced]
        variables = [each for each in extra if re.match(r"[A-Z_]+=", each)]
        flags = [each for each in extra if each not in variables]
        return ["env", *variables, self.spec.program, *kept, *flags]

    def _identity(self, extra: Sequence[str]) -> object:
        return self._command(extra), Path(self.spec.program).stat().st_mtime_ns

    def _fork(self, command: list[str]) -> subprocess.Popen[bytes]:
        # Nothing is inherited: no proxy, no KUBECONFIG, no LOCKSTEP_* setting.
        env = {"PATH": f"{TOOLS}/env/bin:{os.defpath}", "HOME": str(self._home), **self.spec.env}
        with self._log.open("ab") as log:
            return subprocess.Popen(
                ["setpriv", "--pdeathsig", "KILL", *command],
                env=env,
                cwd=self._home,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    def _await_ready(self) -> None:
        deadline = time.monotonic() + START_TIMEOUT
        while self.alive and time.monotonic() < deadline:
            with contextlib.suppress(*FAILURES):
                if self.spec.ready():
                    return
            time.sleep(0.1)
        what = f"was not ready after {START_TIMEOUT} s" if self.alive else "ended while starting"
        tail = "\n".join(self._log.read_text(errors="replace").splitlines()[-15:])
        raise SandboxError(f"{self.spec.name} {what}. The end of {self._log}:\n{tail}")

    def _signal(self, number: signal.Signals) -> None:
        if self._child is not None and self.alive:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._child.pid, number)

    def _end(self, number: signal.Signals) -> None:
        self._ended_by_us = True
        self._signal(number)
        self.thaw()
        if self._child is not None:
            self._child.wait(_STOP_TIMEOUT)


def accepts(port: int) -> bool:
    with socket.create_connection((LOOPBACK, port), timeout=5):
        return True


def answers(port: int, path: str, headers: Mapping[str, str] | None = None) -> bool:
    with contextlib.closing(http.client.HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        connection.request("GET", path, headers=headers or {})
        return connection.getresponse().status == 200
