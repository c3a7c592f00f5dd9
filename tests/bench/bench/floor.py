"""The least that the servers must do: a Lockstep round's writes and logins, replayed bare."""

import base64
import copy
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

import amqp

from bench.rig import GROUP, Rig, in_parallel
from sandbox.kube import Json, Kube

_ALL_RIGHTS = {"configure": ".*", "write": ".*", "read": ".*"}
_NODE = "lockstep.dev/node"


@dataclass
class User:
    child: Json
    credential: Json
    on_broker: Json


@dataclass
class Chain:
    """What Lockstep has made for one node."""

    users: list[User] = field(default_factory=list)
    # Its nodeResources, which are ConfigMaps.
    resources: list[Json] = field(default_factory=list)
    config: Json = field(default_factory=dict)
    pod: Json = field(default_factory=dict)


def record(rig: Rig) -> dict[str, Chain]:
    """Reads back what Lockstep has just made, by node."""

    def by_name(path: str) -> dict[str, Json]:
        objects = {each["metadata"]["name"]: each for each in rig.kube.get(path)["items"]}
        for each in objects.values():
            for name in ("namespace", "uid", "resourceVersion", "managedFields"):
                del each["metadata"][name]
        return objects

    chains: dict[str, Chain] = defaultdict(Chain)
    secrets = by_name(rig.path("secrets"))
    on_broker = {user["name"]: user for user in rig.broker.users()}
    for child in by_name(rig.path("amqpusers", GROUP)).values():
        status = child["status"]
        user = User(child, secrets[status["secretName"]], on_broker[status["username"]])
        chains[child["metadata"]["annotations"][_NODE]].users.append(user)
    for resource in by_name(rig.path("configmaps")).values():
        chains[resource["data"]["node"]].resources.append(resource)
    for pod in by_name(rig.path("pods")).values():
        del pod["status"]
        chain = chains[pod["metadata"]["annotations"][_NODE]]
        chain.config, chain.pod = secrets[_config_volume(pod)["secretName"]], pod
    return chains


def _config_volume(pod: Json) -> Json:
    volume: Json = pod["spec"]["volumes"][0]["secret"]
    return volume


class Replayer:
    """It has the gateway's account."""

    def __init__(self, rig: Rig) -> None:
        self._rig = rig
        self._kube = Kube(Path(rig.state["gateway_kubeconfig"]))

    def build(self, chain: Chain) -> None:
        for user in chain.users:
            child = {name: value for name, value in user.child.items() if name != "status"}
            self._kube.request("POST", self._rig.path("amqpusers", GROUP), child)
            self._issue(user)
        for resource in chain.resources:
            self._kube.request("POST", self._rig.path("configmaps"), resource)
        self._kube.request("POST", self._rig.path("secrets"), chain.config)
        self._kube.request("POST", self._rig.path("pods"), chain.pod)

    def rotate(self, old: Chain) -> None:
        """Gives a running node a new user, config and pod, and deletes its old user."""
        new = renamed(old, "-next")
        new.pod["metadata"]["name"] = old.pod["metadata"]["name"]
        secrets, pods = self._rig.path("secrets"), self._rig.path("pods")
        for before, after in zip(old.users, new.users, strict=True):
            after.child = before.child
            asked = {"metadata": {"annotations": {"lockstep.dev/rotate": "next"}}}
            self._kube.patch(self._path_of(after.child), asked)
            self._issue(after)
        self._kube.request("POST", secrets, new.config)
        self._kube.request("DELETE", f"{pods}/{old.pod['metadata']['name']}")
        self._kube.request("POST", pods, new.pod)
        for user in old.users:
            self._rig.broker.call("DELETE", f"users/{user.on_broker['name']}")
            self._kube.request("DELETE", f"{secrets}/{user.credential['metadata']['name']}")

    def _issue(self, user: User) -> None:
        self._kube.request("POST", self._rig.path("secrets"), user.credential)
        name = user.on_broker["name"]
        body = {key: user.on_broker[key] for key in ("password_hash", "hashing_algorithm", "tags")}
        self._rig.broker.call("PUT", f"users/{name}", body | {"permissions": {"/": _ALL_RIGHTS}})
        password = base64.b64decode(user.credential["data"]["password"]).decode()
        connection = amqp.Connection(self._rig.broker.facts["address"], name, password)
        connection.connect()
        connection.close()
        status = user.child["status"] | {"username": name}
        self._kube.patch(f"{self._path_of(user.child)}/status", {"status": status})

    def _path_of(self, child: Json) -> str:
        return f"{self._rig.path('amqpusers', GROUP)}/{child['metadata']['name']}"


def renamed(chain: Chain, suffix: str) -> Chain:
    """A copy that can exist beside it."""
    result = copy.deepcopy(chain)
    for user in result.users:
        user.on_broker["name"] += suffix
        for each in (user.child, user.credential):
            each["metadata"]["name"] += suffix
    for each in (*result.resources, result.config, result.pod):
        each["metadata"]["name"] += suffix
    _config_volume(result.pod)["secretName"] += suffix
    return result


def replay(rig: Rig, chains: dict[str, Chain]) -> None:
    in_parallel(Replayer(rig).build, chains.values())


def put_serially(rig: Rig, users: list[Json]) -> None:
    """As an operator with one worker does: a user, then its permission, on one connection."""
    for user in users:
        body = {key: user[key] for key in ("password_hash", "hashing_algorithm", "tags")}
        rig.broker.call("PUT", f"users/{user['name']}", body)
        rig.broker.call("PUT", f"permissions/%2F/{user['name']}", _ALL_RIGHTS)
