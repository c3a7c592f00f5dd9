"""The Messaging of nova.py, on py-amqp alone, since conda-forge has no oslo.messaging.

It asks of the broker what oslo.messaging 14.0 does with its default options: the same exchanges,
queues, bindings, routing keys and confirmed publishes. Only the message bodies differ.
"""

import configparser
import contextlib
import functools
import threading
import urllib.parse
import uuid
from collections.abc import Callable
from typing import Any

import amqp

EXCHANGE = "nova"
TRANSIENT = {"x-expires": 1_800_000}


def _open(transport_url: str) -> Any:
    url = urllib.parse.urlsplit(transport_url)
    connection = amqp.Connection(
        f"{url.hostname}:{url.port}",
        userid=urllib.parse.unquote(url.username or ""),
        password=urllib.parse.unquote(url.password or ""),
        virtual_host=urllib.parse.unquote(url.path[1:]),
        confirm_publish=True,
    )
    connection.connect()
    return connection.channel()


def _declare_topic_queue(channel: Any, name: str) -> str:
    channel.exchange_declare(EXCHANGE, "topic", auto_delete=False)
    channel.queue_declare(name, auto_delete=False)
    channel.queue_bind(name, EXCHANGE, name)
    return name


def _declare_fanout_exchange(channel: Any, topic: str) -> str:
    channel.exchange_declare(f"{topic}_fanout", "fanout", auto_delete=True)
    return f"{topic}_fanout"


def _declare_transient_queue(channel: Any, prefix: str) -> str:
    name = f"{prefix}_{uuid.uuid4().hex}"
    channel.queue_declare(name, auto_delete=False, arguments=TRANSIENT)
    return name


class Messaging:
    """Only one thread may send."""

    def __init__(self, path: str) -> None:
        config = configparser.ConfigParser(interpolation=None)
        config.read(path)
        self._rpc_url = config["DEFAULT"]["transport_url"]
        self._notifications_url = config["oslo_messaging_notifications"]["transport_url"]
        self._sender = functools.cache(_open)
        self._stopping = threading.Event()
        self._threads: list[threading.Thread] = []
        self._fanout_queues: list[str] = []

    def serve(self, topic: str, server: str, handler: Callable[[str], str]) -> None:
        channel = _open(self._rpc_url)
        queues = [_declare_topic_queue(channel, name) for name in (topic, f"{topic}.{server}")]
        exchange = _declare_fanout_exchange(channel, topic)
        fanout_queue = _declare_transient_queue(channel, exchange)
        channel.queue_bind(fanout_queue, exchange, topic)
        self._fanout_queues.append(fanout_queue)
        self._consume(channel, [*queues, fanout_queue], handler)

    def call(self, topic: str, text: str, server: str | None = None) -> str:
        channel = self._sender(self._rpc_url)
        replies: list[Any] = []
        reply_queue = _declare_transient_queue(channel, "reply")
        channel.basic_consume(reply_queue, callback=replies.append)
        key = f"{topic}.{server}" if server else topic
        self._publish(amqp.Message(text, reply_to=reply_queue), key)
        while not replies:
            channel.connection.drain_events()
        channel.basic_ack(replies[0].delivery_tag)
        return str(replies[0].body)

    def cast(self, topic: str, text: str, fanout: bool = False) -> None:
        if fanout:
            channel = self._sender(self._rpc_url)
            channel.basic_publish(amqp.Message(text), _declare_fanout_exchange(channel, topic))
        else:
            self._publish(amqp.Message(text), topic)

    def notify(self, topic: str, priority: str, text: str) -> None:
        channel = self._sender(self._notifications_url)
        key = _declare_topic_queue(channel, f"{topic}.{priority}")
        channel.basic_publish(amqp.Message(text), EXCHANGE, key)

    def listen(self, topic: str, handler: Callable[[str], str]) -> None:
        channel = _open(self._notifications_url)
        queues = [_declare_topic_queue(channel, f"{topic}.{each}") for each in ("info", "error")]
        self._consume(channel, queues, handler)

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        for name in self._fanout_queues:
            self._sender(self._rpc_url).queue_delete(name)

    def _publish(self, message: Any, key: str) -> None:
        channel = self._sender(self._rpc_url)
        channel.exchange_declare(EXCHANGE, "topic", auto_delete=False)
        channel.basic_publish(message, EXCHANGE, key)

    def _consume(self, channel: Any, queues: list[str], handler: Callable[[str], str]) -> None:
        def handle(message: Any) -> None:
            channel.basic_ack(message.delivery_tag)
            reply = amqp.Message(handler(message.body))
            if reply_queue := message.properties.get("reply_to"):
                channel.basic_publish(reply, "", reply_queue, mandatory=True)

        def run() -> None:
            while not self._stopping.is_set():
                with contextlib.suppress(TimeoutError):
                    channel.connection.drain_events(timeout=0.1)
            channel.connection.close()

        for name in queues:
            channel.basic_consume(name, callback=handle)
        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()
