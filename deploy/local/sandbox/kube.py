"""A small Kubernetes client for the kubeconfigs that the sandbox writes."""

import http.client
import json
import ssl
import threading
import time
import urllib.parse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

type Json = dict[str, Any]


class ApiError(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


# Everything that a call may raise because of the server or the network.
FAILURES = (ApiError, OSError, http.client.HTTPException)


class Kube:
    """Thread-safe; each thread keeps one connection alive."""

    def __init__(self, kubeconfig: Path) -> None:
        config = json.loads(kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"]
        self._address = urllib.parse.urlsplit(cluster["server"]).netloc
        self._tls = ssl.create_default_context(cafile=cluster["certificate-authority"])
        self._headers = {
            "Authorization": f"Bearer {config['users'][0]['user']['token']}",
            "User-Agent": "lockstep-sandbox",
        }
        self._local = threading.local()

    def get(self, path: str) -> Json:
        result: Json = json.loads(self.request("GET", path))
        return result

    def find(self, path: str) -> Json | None:
        try:
            return self.get(path)
        except ApiError as error:
            if error.code == 404:
                return None
            raise

    def patch(self, path: str, patch: Json, kind: str = "merge") -> None:
        self.request("PATCH", path, patch, f"application/{kind}-patch+json")

    def request(
        self, method: str, path: str, body: Json | None = None, media: str = "application/json"
    ) -> bytes:
        if not hasattr(self._local, "connection"):
            self._local.connection = self._connect(timeout=30)
        elif time.monotonic() - self._local.used > 60:
            self._local.connection.close()  # The server hangs up after 90 s of silence.
        self._local.used = time.monotonic()
        connection: http.client.HTTPSConnection = self._local.connection
        payload = None if body is None else json.dumps(body).encode()
        try:
            connection.request(method, path, payload, self._headers | {"Content-Type": media})
            response = connection.getresponse()
            reply = response.read()
        except FAILURES:
            connection.close()  # The next request opens it again.
            raise
        if response.status >= 300:
            raise ApiError(response.status, reply.decode(errors="replace"))
        return reply

    def watch(self, path: str, query: dict[str, str]) -> Iterator[Json]:
        """Yields watch events until the server ends the stream."""
        parameters = urllib.parse.urlencode(query | {"watch": "true", "timeoutSeconds": "3000"})
        connection = self._connect(timeout=3030)
        try:
            connection.request("GET", f"{path}?{parameters}", headers=self._headers)
            response = connection.getresponse()
            if response.status != 200:
                raise ApiError(response.status, response.read().decode(errors="replace"))
            for line in response:
                if not line.endswith(b"\n"):
                    return
                event = json.loads(line)
                if event["type"] == "ERROR":
                    raise ApiError(event["object"]["code"], event["object"]["message"])
                yield event
        finally:
            connection.close()

    def _connect(self, timeout: float) -> http.client.HTTPSConnection:
        return http.client.HTTPSConnection(self._address, context=self._tls, timeout=timeout)
