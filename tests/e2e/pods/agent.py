"""The workload of the real-pod tests: it logs in with its config's URL, and stays connected."""

import configparser
import signal
import sys
import urllib.parse
from pathlib import Path

import amqp

signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
config = configparser.ConfigParser(interpolation=None)
config.read("/etc/nova/nova.conf")
url = urllib.parse.urlsplit(config["DEFAULT"]["transport_url"])
with amqp.Connection(
    f"{url.hostname}:{url.port}",
    userid=urllib.parse.unquote(url.username or ""),
    password=urllib.parse.unquote(url.password or ""),
    virtual_host=urllib.parse.unquote(url.path[1:]) or "/",
) as connection:
    print("workers", config["DEFAULT"]["workers"], flush=True)
    Path("/dev/shm/ready").touch()
    while True:
        connection.drain_events()
