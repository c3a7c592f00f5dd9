"""The Messaging of nova.py, on the real oslo.messaging."""

import logging
from collections.abc import Callable
from typing import Any

import oslo_messaging
from oslo_config import cfg


class _Endpoint:
    def __init__(self, handler: Callable[[str], str]) -> None:
        self._handler = handler

    def handle(self, _context: Any, text: str) -> str:
        return self._handler(text)

    def info(self, _context: Any, _publisher: str, _event: str, text: str, _metadata: Any) -> None:
        self._handler(text)

    error = info


class Messaging:
    def __init__(self, path: str) -> None:
        # It retries what the broker refuses, so only its log shows that.
        logging.basicConfig(level=logging.ERROR)
        cfg.CONF([], default_config_files=[path])
        oslo_messaging.set_transport_defaults(control_exchange="nova")
        self._rpc = oslo_messaging.get_rpc_transport(cfg.CONF)
        self._notifications = oslo_messaging.get_notification_transport(cfg.CONF)
        self._servers: list[Any] = []

    def serve(self, topic: str, server: str, handler: Callable[[str], str]) -> None:
        target = oslo_messaging.Target(topic=topic, server=server)
        self._start(oslo_messaging.get_rpc_server(self._rpc, target, [_Endpoint(handler)]))

    def call(self, topic: str, text: str, server: str | None = None) -> str:
        return str(self._client(topic=topic, server=server).call({}, "handle", text=text))

    def cast(self, topic: str, text: str, fanout: bool = False) -> None:
        self._client(topic=topic, fanout=fanout).cast({}, "handle", text=text)

    def notify(self, topic: str, priority: str, text: str) -> None:
        notifier = oslo_messaging.Notifier(self._notifications, "compute", topics=[topic])
        getattr(notifier, priority)({}, "test", text)

    def listen(self, topic: str, handler: Callable[[str], str]) -> None:
        targets = [oslo_messaging.Target(topic=topic)]
        self._start(
            oslo_messaging.get_notification_listener(
                self._notifications, targets, [_Endpoint(handler)]
            )
        )

    def stop(self) -> None:
        for server in self._servers:
            server.stop()
        for server in self._servers:
            server.wait()

    def _client(self, **target: Any) -> Any:
        return oslo_messaging.RPCClient(self._rpc, oslo_messaging.Target(**target))

    def _start(self, server: Any) -> None:
        server.start()
        self._servers.append(server)
