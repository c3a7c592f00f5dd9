"""One kubelet for all nodes: it keeps their status, and runs the pods bound to them."""

import contextlib
import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NoReturn

from sandbox.kube import ApiError, Json, Kube
from simulator import knobs, status
from simulator.config import Endpoint
from simulator.mirror import Mirror
from simulator.session import Journal, Listener, Session
from simulator.status import PodState
from simulator.workload import Workload
from simulator.workqueue import WorkQueue


@dataclass
class _Pod:
    """What the kubelet remembers of a pod. Only the worker that holds its key touches it."""

    node: str
    workload: Workload
    started: str = field(default_factory=status.now)
    reported: PodState | None = None
    ready: bool = False
    ready_since: str = field(default_factory=status.now)


class Kubelet:
    def __init__(self, kube: Kube, journal: Journal) -> None:
        self._kube = kube
        self._journal = journal
        self._listener = Listener()
        self._nodes = Mirror(kube, "/api/v1/nodes", key="name")
        self._pods = Mirror(kube, "/api/v1/pods", key="uid", field_selector="spec.nodeName!=")
        self._node_queue = WorkQueue(self._sync_node)
        self._pod_queue = WorkQueue(self._sync_pod)
        self._running: dict[str, _Pod] = {}
        # Whether each node was up when its pods were last told; absent once it is gone.
        self._node_is_up: dict[str, bool] = {}
        self._pods_by_node: dict[str, set[str]] = {}

    def run(self) -> NoReturn:
        nodes_listed = threading.Event()
        follow = self._nodes.follow
        threading.Thread(
            target=lambda: follow(self._node_changed, nodes_listed.set), daemon=True
        ).start()
        threading.Thread(target=self._listener.run, daemon=True).start()
        nodes_listed.wait()
        self._node_queue.start(workers=4)
        # Enough that a few logins to a frozen broker hold up nobody else.
        self._pod_queue.start(workers=16)
        self._pods.follow(self._pod_changed, lambda: None)

    def _node_changed(self, name: str) -> None:
        node = self._nodes.objects.get(name)
        before = self._node_is_up.pop(name, None) if node is None else self._node_is_up.get(name)
        if node is not None:
            self._node_is_up[name] = not knobs.is_set(node, knobs.DOWN)
            self._node_queue.add(name)
        if before != self._node_is_up.get(name):
            for uid in list(self._pods_by_node.get(name, ())):
                self._pod_queue.add(uid)

    def _pod_changed(self, uid: str) -> None:
        if pod := self._pods.objects.get(uid):
            self._pods_by_node.setdefault(pod["spec"]["nodeName"], set()).add(uid)
        self._pod_queue.add(uid)

    def _sync_node(self, name: str) -> None:
        node = self._nodes.objects.get(name)
        if node is None:
            return
        # One write a pass: its event brings the next. Taints follow from the old status, so first.
        path = f"/api/v1/nodes/{name}"
        unchanged = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}}
        taints, patch = status.node_taints(node), status.node_status(node)
        # A new node gets its capacity before the scheduler may use it.
        is_new = "allocatable" not in node.get("status", {})
        with _unless_overtaken():
            if taints != node["spec"].get("taints", []) and not is_new:
                self._kube.patch(path, unchanged | {"spec": {"taints": taints}})
            elif patch is not None:
                self._kube.patch(f"{path}/status", unchanged | {"status": patch}, "strategic-merge")

    def _sync_pod(self, uid: str) -> float | None:
        pod = self._pods.objects.get(uid)
        if pod is None:
            if gone := self._running.pop(uid, None):
                gone.workload.stop()
                self._pods_by_node[gone.node].discard(uid)
            return None
        if uid not in self._running:
            self._running[uid] = self._admit(pod)
        record = self._running[uid]
        node_is_up = self._node_is_up.get(pod["spec"]["nodeName"])
        deleted = "deletionTimestamp" in pod["metadata"]
        ended = pod["status"]["phase"] in ("Succeeded", "Failed")

        if node_is_up is False:
            record.workload.stop()
            if record.reported is not None and not ended:
                lost = dataclasses.replace(record.reported, ready=False, message="node is down")
                self._report(pod, record, lost)
        elif deleted and not (node_is_up and knobs.is_set(pod, knobs.STUCK)):
            # Also without a node, where Kubernetes would do the same after about a minute.
            record.workload.stop()
            if pod["metadata"].get("finalizers") and not ended:
                self._report(pod, record, PodState("failed"))
            self._finish_deletion(pod)
        elif node_is_up is None or ended:
            record.workload.stop()
        else:
            state, again = record.workload.step(pod)
            self._report(pod, record, state)
            return again
        return None

    def _admit(self, pod: Json) -> _Pod:
        uid = pod["metadata"]["uid"]

        def new_session(pod: Json, endpoints: list[Endpoint], ca: str | None) -> Session:
            return Session(
                pod, endpoints, ca, self._journal, self._listener, lambda: self._pod_queue.add(uid)
            )

        record = _Pod(pod["spec"]["nodeName"], Workload(self._kube, new_session))
        if ready := status.ready_condition(pod):  # It ran before this simulator started.
            record.started = pod["status"].get("startTime", record.started)
            record.ready = ready["status"] == "True"
            record.ready_since = ready.get("lastTransitionTime") or record.ready_since
        return record

    def _report(self, pod: Json, record: _Pod, state: PodState) -> None:
        if state == record.reported:
            return
        if state.ready != record.ready:
            record.ready, record.ready_since = state.ready, status.now()
        patch = {
            "metadata": {"uid": pod["metadata"]["uid"]},
            "status": status.pod_status(pod, state, record.started, record.ready_since),
        }
        with _unless_overtaken():
            self._kube.patch(f"{_path(pod)}/status", patch, "strategic-merge")
            record.reported = state

    def _finish_deletion(self, pod: Json) -> None:
        if pod["metadata"].get("deletionGracePeriodSeconds") == 0:
            return  # Only finalizers hold it now.
        options = {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}}
        with _unless_overtaken():
            self._kube.request("DELETE", _path(pod), options)


def _path(pod: Json) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


@contextlib.contextmanager
def _unless_overtaken() -> Iterator[None]:
    """Ignores that the object has gone or changed: the watch is about to say so."""
    try:
        yield
    except ApiError as error:
        if error.code not in (404, 409):
            raise
