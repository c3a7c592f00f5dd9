"""The least that the servers must do: a Lockstep round's writes and logins, replayed bare."""

import base64
import json
from dataclasses import dataclass
from pathlib import Path

import amqp

from bench.rig import GROUP, Rig, in_parallel
from sandbox.kube import Json, Kube

_ALL_RIGHTS = {"configure": ".*", "write": ".*", "read": ".*"}


@dataclass
class Chain:
    child: Json
    credential: Json
    broker_user: Json
    config: Json
    pod: Json


def record(rig: Rig) -> list[Chain]:
    """Reads back what Lockstep has just made."""

    def by_name(path: str) -> dict[str, Json]:
        objects = {each["metadata"]["name"]: each for each in rig.kube.get(path)["items"]}
        for each in objects.values():
            for field in ("namespace", "uid", "resourceVersion", "managedFields"):
                del each["metadata"][field]
        return objects

    secrets, pods = by_name(rig.path("secrets")), by_name(rig.path("pods"))
    users = {user["name"]: user for user in rig.broker.users()}
    chains = []
    for name, child in by_name(rig.path("amqpusers", GROUP)).items():
        status, pod = child["status"], pods[name]
        del pod["status"]
        config = secrets[pod["spec"]["volumes"][0]["secret"]["secretName"]]
        chains.append(
            Chain(child, secrets[status["secretName"]], users[status["username"]], config, pod)
        )
    return chains


def replay(rig: Rig, chains: list[Chain]) -> None:
    kube = Kube(Path(rig.state["gateway_kubeconfig"]))

    def build(chain: Chain) -> None:
        children = rig.path("amqpusers", GROUP)
        child = {field: value for field, value in chain.child.items() if field != "status"}
        name = json.loads(kube.request("POST", children, child))["metadata"]["name"]
        kube.request("POST", rig.path("secrets"), chain.credential)
        username = chain.broker_user["name"]
        user = {
            key: chain.broker_user[key] for key in ("password_hash", "hashing_algorithm", "tags")
        }
        rig.broker.call("PUT", f"users/{username}", user | {"permissions": {"/": _ALL_RIGHTS}})
        password = base64.b64decode(chain.credential["data"]["password"]).decode()
        connection = amqp.Connection(rig.broker.facts["address"], username, password)
        connection.connect()
        connection.close()
        kube.patch(f"{children}/{name}/status", {"status": chain.child["status"]})
        kube.request("POST", rig.path("secrets"), chain.config)
        kube.request("POST", rig.path("pods"), chain.pod)

    in_parallel(build, chains)


def put_serially(rig: Rig, users: list[Json]) -> None:
    """As an operator with one worker does: a user, then its permission, on one connection."""
    for user in users:
        body = {key: user[key] for key in ("password_hash", "hashing_algorithm", "tags")}
        rig.broker.call("PUT", f"users/{user['name']}", body)
        rig.broker.call("PUT", f"permissions/%2F/{user['name']}", _ALL_RIGHTS)
