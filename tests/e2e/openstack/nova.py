"""Nova's messaging without Nova: `nova.py LIBRARY NOVA_CONF [HOST...]`.

Without hosts it is a nova-compute, and runs until it is ended. With them it is the control plane:
it sends each kind of message to those hosts, and prints what comes back. LIBRARY is `oslo` for the
real oslo.messaging, or `replay` for its broker operations on py-amqp.
"""

import configparser
import importlib
import queue
import signal
import sys
from collections.abc import Callable
from typing import Protocol

TOPICS = ("notifications", "versioned_notifications")
PRIORITIES = ("info", "error")


class Messaging(Protocol):
    """The part of oslo.messaging that Nova uses. A message is one string."""

    def serve(self, topic: str, server: str, handler: Callable[[str], str]) -> None:
        """Answers in the background, once its queues are bound."""

    def call(self, topic: str, text: str, server: str | None = None) -> str: ...

    def cast(self, topic: str, text: str, fanout: bool = False) -> None: ...

    def notify(self, topic: str, priority: str, text: str) -> None: ...

    def listen(self, topic: str, handler: Callable[[str], str]) -> None:
        """Reads notifications in the background, once their queues are bound."""

    def stop(self) -> None:
        """Finishes the messages that are being handled."""


def compute(messaging: Messaging, host: str) -> None:
    def handle(text: str) -> str:
        if text == "fanout":
            messaging.cast("conductor", f"{host} got the fanout")
            return ""
        messaging.cast("scheduler", f"{host} reaches the schedulers", fanout=True)
        for topic in TOPICS:
            for priority in PRIORITIES:
                messaging.notify(topic, priority, f"{host} sends {topic}.{priority}")
        return messaging.call("conductor", f"{host} calls the conductor")

    messaging.serve("compute", host, handle)
    print("serving", flush=True)
    signal.sigwait({signal.SIGTERM})


def control_plane(messaging: Messaging, hosts: list[str]) -> None:
    received: queue.Queue[str] = queue.Queue()

    def handle(text: str) -> str:
        received.put(text)
        return text + " and replies"

    messaging.serve("conductor", "controller", handle)
    messaging.serve("scheduler", "controller", handle)
    for topic in TOPICS:
        messaging.listen(topic, handle)
    for host in hosts:
        print(messaging.call("compute", "call", server=host))
    messaging.cast("compute", "fanout", fanout=True)
    # Beside the notifications: a call, a fanout, and the answer to our fanout.
    for _ in range(len(hosts) * (len(TOPICS) * len(PRIORITIES) + 3)):
        print(received.get(), flush=True)


def main(library: str, path: str, *hosts: str) -> None:
    config = configparser.ConfigParser(interpolation=None)
    config.read(path)
    if not hosts:
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    messaging: Messaging = importlib.import_module("with_" + library).Messaging(path)
    if hosts:
        control_plane(messaging, list(hosts))
    else:
        compute(messaging, config["DEFAULT"]["host"])
    messaging.stop()


if __name__ == "__main__":
    main(*sys.argv[1:])
