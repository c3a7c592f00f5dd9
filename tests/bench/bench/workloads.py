"""What the contenders are asked to make."""

from bench.rig import GROUP, Rig, wait_until
from sandbox.kube import Json

SET = "agent"
_CONFIG = """[DEFAULT]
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


def add_set(rig: Rig, pods_only: bool = False) -> None:
    spec: Json = {"template": _pod_template()}
    if not pods_only:
        pod = spec["template"]["spec"]
        pod["volumes"] = [{"name": "config", "secret": {"secretName": "config"}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "config", "mountPath": "/etc/agent"}]
        spec["amqpUser"] = {"serverRef": {"name": "rabbit"}, "user": "compute-{{ node.name }}"}
        spec["values"] = {"workers": 4}
        spec["configs"] = [{"name": "config", "files": {"agent.conf": _CONFIG}}]
    rig.post(rig.path("configureddaemonsets", GROUP), ours("ConfiguredDaemonSet", SET, spec))


def await_set_ready(rig: Rig) -> None:
    def ready() -> bool:
        status = rig.kube.get(f"{rig.path('configureddaemonsets', GROUP)}/{SET}")["status"]
        return bool(status["conditions"][0]["status"] == "True")

    wait_until("the set is Ready", ready, 0.5)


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
