"""What a pod's process finds when it starts: its Secrets and ConfigMaps, and its broker URLs."""

import base64
import re
import urllib.parse
from collections.abc import Iterator
from dataclasses import dataclass, field

from sandbox.kube import Json, Kube
from simulator import knobs

_INI_LINE = re.compile(r"^[ \t]*transport_url[ \t]*=[ \t]*(\S+)", re.MULTILINE)


class MissingConfigError(Exception):
    """The pod cannot start yet. `reason` is the kubelet's word for it."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


@dataclass(frozen=True)
class Endpoint:
    host: str  # With its port.
    username: str
    password: str = field(repr=False)
    vhost: str
    tls: bool


@dataclass(frozen=True)
class Config:
    urls: list[str] = field(repr=False)
    ca: str | None
    crashes: bool


@dataclass(frozen=True)
class _Reference:
    resource: str
    name: str
    keys: list[str] | None  # None: all of them.
    optional: bool
    mounted: bool


def read_config(kube: Kube, pod: Json) -> Config:
    entries = [entry for each in _references(pod["spec"]) for entry in _read(kube, pod, each)]
    for container in pod["spec"]["containers"]:
        entries += [
            (e["name"].lower(), e["value"]) for e in container.get("env", []) if "value" in e
        ]
    # The first of these that has any counts.
    sources = [
        *([text] for key, text in entries if key == "transport_url"),
        *(_INI_LINE.findall(text) for _, text in entries),
        *([text] for key, text in entries if key == "uri"),
    ]
    return Config(
        urls=[url.strip() for url in next(filter(None, sources), [])],
        ca=next((text for key, text in entries if key == "ca.crt"), None),
        crashes=any(knobs.CRASH in text for _, text in entries),
    )


def parse_url(url: str) -> list[Endpoint]:
    """Reads an AMQP URI, or oslo.messaging's form with several hosts. May raise ValueError."""
    scheme, _, rest = url.partition("://")
    if scheme not in ("rabbit", "amqp", "amqps"):
        raise ValueError("the URL's scheme is not rabbit, amqp or amqps")
    rest, _, query = rest.partition("?")
    hosts, _, path = rest.partition("/")
    ssl_option = urllib.parse.parse_qs(query).get("ssl", [""])[0].lower()
    tls = scheme == "amqps" or ssl_option in ("1", "true")
    endpoints = []
    for each in hosts.split(","):
        login, _, host = each.rpartition("@")
        username, _, password = login.partition(":")
        if not username or not re.fullmatch(r".+:\d+", host):
            raise ValueError("the URL lacks a user, a host or a port")
        username, password, vhost = map(urllib.parse.unquote, (username, password, path))
        endpoints.append(Endpoint(host, username, password, vhost or "/", tls))
    return endpoints


def _references(spec: Json) -> Iterator[_Reference]:
    def reference(kind: str, source: Json, mounted: bool) -> _Reference:
        keys = [each["key"] for each in source.get("items", [source]) if "key" in each]
        name = source.get("secretName") or source["name"]
        optional = source.get("optional", False)
        return _Reference(f"{kind.lower()}s", name, keys or None, optional, mounted)

    for kind in ("secret", "configMap"):
        for volume in spec.get("volumes", []):
            if volume["name"].startswith("kube-api-access-"):
                continue  # The API server's own addition; its ca.crt is not the broker's.
            for source in volume.get("projected", {}).get("sources", [volume]):
                if kind in source:
                    yield reference(kind, source[kind], mounted=True)
        for container in spec.get("initContainers", []) + spec["containers"]:
            for source in container.get("envFrom", []):
                if f"{kind}Ref" in source:
                    yield reference(kind, source[f"{kind}Ref"], mounted=False)
            for variable in container.get("env", []):
                if source := variable.get("valueFrom", {}).get(f"{kind}KeyRef"):
                    yield reference(kind, source, mounted=False)


def _read(kube: Kube, pod: Json, reference: _Reference) -> list[tuple[str, str]]:
    namespace = pod["metadata"]["namespace"]
    name = urllib.parse.quote(reference.name, safe="")
    found = kube.find(f"/api/v1/namespaces/{namespace}/{reference.resource}/{name}")
    data: dict[str, str] = {}
    if found is not None:
        encoded = "data" if reference.resource == "secrets" else "binaryData"
        data = found.get("data", {}) | {
            key: base64.b64decode(value).decode(errors="replace")
            for key, value in found.get(encoded, {}).items()
        }
    absent = [key for key in reference.keys or [] if key not in data]
    if (found is None or absent) and not reference.optional:
        what = f'{reference.resource[:-1]} "{reference.name}"'
        raise MissingConfigError(
            "ContainerCreating" if reference.mounted else "CreateContainerConfigError",
            f"{what} not found" if found is None else f"{what} has no key {absent[0]}",
        )
    return [(key, data[key]) for key in reference.keys or data if key in data]
