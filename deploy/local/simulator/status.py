"""The statuses and taints that a kubelet and the node controller would write. No I/O."""

import datetime
import zlib
from dataclasses import dataclass
from typing import Literal

from sandbox.kube import Json
from simulator import knobs

_CAPACITY = {"cpu": "64", "memory": "256Gi", "ephemeral-storage": "1Ti", "pods": "250"}
_NOT_READY = "node.kubernetes.io/not-ready"
_UNREACHABLE = "node.kubernetes.io/unreachable"
_UNSCHEDULABLE = "node.kubernetes.io/unschedulable"
_NODE_REASONS = {"True": "KubeletReady", "False": "KubeletNotReady", "Unknown": "NodeStatusUnknown"}


def now() -> str:
    return datetime.datetime.now(datetime.UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def ready_condition(obj: Json) -> Json:
    conditions = obj.get("status", {}).get("conditions", [])
    return next((each for each in conditions if each["type"] == "Ready"), {})


def _address(network: int, name: str) -> str:
    """A made-up address that is the same for the same name. Nothing listens there."""
    first, second, third, _ = zlib.crc32(name.encode()).to_bytes(4)
    return f"10.{network + first % 32}.{second}.{third % 254 + 1}"


def node_status(node: Json) -> Json | None:
    """The patch that the node's status needs, if any. What its creator supplied is kept."""
    down = knobs.is_set(node, knobs.DOWN)
    wanted = "Unknown" if down else str(not knobs.is_set(node, knobs.NOT_READY))
    status, name = node.get("status", {}), node["metadata"]["name"]
    usual = {
        "capacity": _CAPACITY,
        "allocatable": _CAPACITY,
        "addresses": [
            {"type": "InternalIP", "address": _address(0, name)},
            {"type": "Hostname", "address": name},
        ],
    }
    patch: Json = {key: value for key, value in usual.items() if key not in status}
    if ready_condition(node).get("status") != wanted:
        reason = _NODE_REASONS[wanted]
        times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
        patch["conditions"] = [{"type": "Ready", "status": wanted, "reason": reason} | times]
    return patch or None


def node_taints(node: Json) -> list[Json]:
    """The taints that the node should have. Those that a test put there stay."""
    down = knobs.is_set(node, knobs.DOWN)
    wanted = {(_NOT_READY, "NoSchedule"): knobs.is_set(node, knobs.NOT_READY)}
    wanted[_UNSCHEDULABLE, "NoSchedule"] = node["spec"].get("unschedulable", False)
    if down or ready_condition(node).get("status") == "Unknown":
        wanted[_UNREACHABLE, "NoSchedule"] = wanted[_UNREACHABLE, "NoExecute"] = down
    taints = [
        taint
        for taint in node["spec"].get("taints", [])
        if wanted.pop((taint["key"], taint["effect"]), True)
    ]
    missing = [pair for pair, present in wanted.items() if present]
    return taints + [{"key": key, "effect": effect, "timeAdded": now()} for key, effect in missing]


@dataclass(frozen=True)
class PodState:
    stage: Literal["waiting", "running", "crashing", "succeeded", "failed"]
    ready: bool = False
    reason: str = ""  # Of a waiting container.
    message: str = ""
    restarts: int = 0


_PHASES = {
    "waiting": "Pending",
    "running": "Running",
    "crashing": "Running",
    "succeeded": "Succeeded",
    "failed": "Failed",
}


def pod_status(pod: Json, state: PodState, started: str, ready_since: str) -> Json:
    """A strategic merge patch for the pod's status. `ready_since` is when `ready` last changed."""

    def condition(kind: str, holds: bool, since: str, message: str = "") -> Json:
        text = message or None
        return {"type": kind, "status": str(holds), "lastTransitionTime": since, "message": text}

    def exited(code: int) -> Json:
        reason = "Error" if code else "Completed"
        ended = {"exitCode": code, "reason": reason, "startedAt": started, "finishedAt": now()}
        return {"terminated": ended}

    def container(spec: Json, **fields: object) -> Json:
        return {"name": spec["name"], "image": spec["image"], "imageID": "", **fields}

    current = {
        "waiting": {"waiting": {"reason": state.reason, "message": state.message}},
        "running": {"running": {"startedAt": started}},
        "crashing": {"waiting": {"reason": "CrashLoopBackOff", "message": state.message}},
        "succeeded": exited(0),
        "failed": exited(1),
    }[state.stage]
    status = {
        "phase": _PHASES[state.stage],
        "startTime": started,
        "podIP": _address(128, pod["metadata"]["uid"]),
        "conditions": [
            condition("Initialized", state.stage != "waiting", started),
            condition("ContainersReady", state.ready, ready_since, state.message),
            condition("Ready", state.ready, ready_since, state.message),
        ],
        "containerStatuses": [
            container(
                spec,
                state=current,
                lastState=exited(1) if state.restarts else {},
                ready=state.ready,
                started=state.stage == "running",
                restartCount=state.restarts,
            )
            for spec in pod["spec"]["containers"]
        ],
    }
    if state.stage != "waiting":
        status["initContainerStatuses"] = [
            container(spec, state=exited(0), ready=True, restartCount=0)
            for spec in pod["spec"].get("initContainers", [])
        ]
    return status
