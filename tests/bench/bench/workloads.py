"""What the contenders are asked to make."""

import time
from collections.abc import Callable
from functools import partial

from bench.rig import GROUP, Rig, wait_until
from sandbox.kube import Json

SET = "agent"
CONFIG = """[DEFAULT]
host = {{ node.name }}
rack = {{ node.labels.rack }}
workers = {{ values.workers }}
transport_url = {{ amqp.transport_url }}
"""


def ours(kind: str, name: str, spec: Json) -> Json:
    return {"apiVersion": "lockstep.dev/v1", "kind": kind, "metadata": {"name": name}, "spec": spec}


def _pod_template() -> Json:
    return {
        "metadata": {"labels": {"app": SET}},
        "spec": {
            "nodeSelector": {"role": "compute"},
            # No controller takes the not-ready taint off these nodes.
            "tolerations": [{"key": "node.kubernetes.io/not-ready", "operator": "Exists"}],
            "containers": [{"name": "agent", "image": "agent:1"}],
        },
    }


def add_server(rig: Rig) -> None:
    facts = rig.broker.facts
    login = {"username": facts["username"], "password": facts["password"]}
    rig.post(rig.path("secrets"), {"metadata": {"name": "admin"}, "stringData": login})
    spec = {
        "management": {"url": facts["management_url"], "credentialsSecretRef": {"name": "admin"}},
        "amqp": {"hosts": [facts["address"]]},
    }
    rig.post(rig.path("amqpservers", GROUP), ours("AMQPServer", "rabbit", spec))


def set_spec(pods_only: bool = False, config: str = CONFIG) -> Json:
    spec: Json = {"template": _pod_template()}
    if not pods_only:
        pod = spec["template"]["spec"]
        pod["volumes"] = [{"name": "config", "secret": {"secretName": "config"}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "config", "mountPath": "/etc/agent"}]
        spec["amqpUser"] = {"serverRef": {"name": "rabbit"}, "user": "compute-{{ node.name }}"}
        spec["values"] = {"workers": 4}
        spec["configs"] = [{"name": "config", "files": {"agent.conf": config}}]
    return spec


def add_set(rig: Rig, spec: Json | None = None, name: str = SET) -> None:
    body = ours("ConfiguredDaemonSet", name, spec or set_spec())
    rig.post(rig.path("configureddaemonsets", GROUP), body)


def let_default_account_write(rig: Rig) -> None:
    rbac = "rbac.authorization.k8s.io"
    binding = {
        "metadata": {"name": "default"},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "default", "namespace": rig.namespace}],
    }
    rig.post(rig.path("rolebindings", f"/apis/{rbac}/v1"), binding)


def await_sets_ready(rig: Rig) -> None:
    def ready() -> bool:
        sets = rig.kube.get(rig.path("configureddaemonsets", GROUP))["items"]
        return all(
            "status" in each and each["status"]["conditions"][0]["status"] == "True"
            for each in sets
        )

    wait_until("the sets are Ready", ready, 0.5)


def run_fleet(rig: Rig, add: Callable[[], object]) -> None:
    """On emptied servers, has `add` ask for a pod on each node, and waits until all are Ready."""
    rig.reset()
    rig.start("gateway")
    add_server(rig)
    rig.time_until_pods(rig.size, add, start_them=True)
    await_sets_ready(rig)
    rig.settle()


def restart_gateway(rig: Rig) -> float:
    """Seconds from its start until it has planned every node."""
    rig.state = rig.sandbox.command("kill", name="gateway")
    rig.settle()
    start = time.monotonic()
    rig.start("gateway")
    available = partial(rig.metric, "gateway", "lockstep_set_nodes", 'state="available"')
    wait_until("it has planned every node", lambda: available() == rig.size, 0.01)
    return time.monotonic() - start


def start_daemonset_controller(rig: Rig, stock_limit: bool) -> None:
    limit = ["--kube-api-qps=20", "--kube-api-burst=30"] if stock_limit else []
    account = f"--kubeconfig={rig.state['peer_kubeconfig']}"
    rig.start("controller-manager", "--controllers=daemonset-controller", account, *limit)
    # It is up once it has answered a DaemonSet that wants no node.
    add_daemonset(rig, "probe", "none")
    probe = rig.path("daemonsets/probe", "/apis/apps/v1")
    wait_until("it is up", lambda: "observedGeneration" in rig.kube.get(probe)["status"])


def add_daemonset(rig: Rig, name: str = SET, role: str = "compute") -> None:
    template = _pod_template()
    template["metadata"]["labels"]["app"] = name
    template["spec"]["nodeSelector"]["role"] = role
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    rig.post(rig.path("daemonsets", "/apis/apps/v1"), {"metadata": {"name": name}, "spec": spec})
