"""A pod's connection to RabbitMQ, made with py-amqp as OpenStack makes it."""

import contextlib
import json
import select
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NoReturn

import amqp

from sandbox.kube import Json
from simulator.config import Endpoint

_TIMEOUT = 20
_BROKEN = (amqp.exceptions.AMQPError, OSError)


class Journal:
    """One JSON line for each login, refusal and end of a connection. Thread-safe."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)

    def record(self, event: str, pod: Json, endpoint: Endpoint, detail: str = "") -> None:
        entry = {
            "time": time.time(),
            "event": event,
            "namespace": pod["metadata"]["namespace"],
            "pod": pod["metadata"]["name"],
            "node": pod["spec"]["nodeName"],
            "user": endpoint.username,
            "vhost": endpoint.vhost,
            "host": endpoint.host,
            "detail": detail,
        }
        self._file.write(json.dumps(entry).encode() + b"\n")


class Listener:
    """Watches every idle connection from one thread. Thread-safe."""

    def __init__(self) -> None:
        self._poller = select.epoll()
        self._lock = threading.Lock()
        self._callbacks: dict[int, Callable[[], None]] = {}

    def call_once_readable(self, descriptor: int, callback: Callable[[], None]) -> None:
        """Closing the descriptor cancels the request."""
        with self._lock:
            self._callbacks[descriptor] = callback
            with contextlib.suppress(FileNotFoundError):
                self._poller.unregister(descriptor)
            self._poller.register(descriptor, select.EPOLLIN | select.EPOLLONESHOT)

    def run(self) -> NoReturn:
        while True:
            for descriptor, _ in self._poller.poll():
                with self._lock:
                    callback = self._callbacks[descriptor]
                callback()


class Session:
    """Holds at most one connection. Not thread-safe. `wake` asks for a call of `maintain`."""

    def __init__(
        self,
        pod: Json,
        endpoints: list[Endpoint],
        ca: str | None,
        journal: Journal,
        listener: Listener,
        wake: Callable[[], None],
    ) -> None:
        self._pod = pod
        self._endpoints = endpoints
        self._ca = ca
        self._journal = journal
        self._listener = listener
        self._wake = wake
        self._connection: Any = None
        self._endpoint = endpoints[0]
        self._readable = False

    def maintain(self) -> str:
        """Logs in unless connected. Returns why that failed, or nothing."""
        if self._connection is not None and self._readable:
            self._read()
        if self._connection is not None:
            return ""
        problem = ""
        for endpoint in self._endpoints:
            if not (problem := self._log_in(endpoint)):
                break
        return problem

    def close(self) -> None:
        if self._connection is not None:
            with contextlib.suppress(*_BROKEN):
                self._connection.sock.settimeout(2)
                self._connection.close()
            self._forget("closed")

    def _log_in(self, endpoint: Endpoint) -> str:
        self._endpoint = endpoint
        self._connection = amqp.Connection(
            endpoint.host,
            userid=endpoint.username,
            password=endpoint.password,
            virtual_host=endpoint.vhost,
            ssl=self._tls_options() if endpoint.tls else False,
            connect_timeout=_TIMEOUT,
        )
        try:
            self._connection.connect()
        except _BROKEN as error:
            refused = isinstance(error, amqp.AccessRefused | amqp.NotAllowed)
            self._forget("refused" if refused else "unreachable", str(error))
            return f"cannot log in as {endpoint.username}: {error}"
        self._journal.record("login", self._pod, endpoint)
        self._listen()
        return ""

    def _tls_options(self) -> Json:
        # Like oslo.messaging given only a CA file, this checks the chain but not the name.
        return {"context": {"cadata": self._ca, "check_hostname": False}}

    def _listen(self) -> None:
        def on_readable() -> None:
            self._readable = True
            self._wake()

        self._readable = False
        self._listener.call_once_readable(self._connection.sock.fileno(), on_readable)

    def _read(self) -> None:
        try:
            with contextlib.suppress(TimeoutError):
                self._connection.drain_events(timeout=0.05)
        except _BROKEN as error:
            self._forget("dropped", str(error))
        else:
            self._listen()

    def _forget(self, event: str, detail: str = "") -> None:
        with contextlib.suppress(*_BROKEN):
            self._connection.collect()
        self._connection = None
        self._journal.record(event, self._pod, self._endpoint, detail)
