"""The main job.

Every compute node is to run an agent with a RabbitMQ user and a config of its own. That takes one
AMQPServer, which names the broker, and one ConfiguredDaemonSet.
"""

import re

from demo.stage import Stage, config_name, name_of, uid_of
from sandbox.kube import Json


def play(stage: Stage) -> None:
    _create(stage)
    _change(stage)
    _shrink(stage)
    stage.say("At rest, Lockstep leaves the cluster alone.")
    stage.check_quiet()


def _config(stage: Stage, pod: Json) -> str:
    return stage.secret(config_name(pod))["nova.conf"]


def _create(stage: Stage) -> None:
    stage.add_server()
    stage.run("kubectl apply -f examples/sandbox-nodes.yaml -f examples/compute.yaml")
    # The set is also Ready before then, while the new nodes are still tainted.
    stage.wait("five nodes have a Ready pod", lambda: len(stage.ready_pods()) == 5)
    stage.run("kubectl wait --for=condition=Ready --timeout=2m configureddaemonset/nova-compute")
    stage.run("kubectl get amqpservers,configureddaemonsets,amqpusers")
    pods = stage.ready_pods()
    users = {f"compute-node-{number}" for number in range(1, 6)}
    stage.check("the broker has a user for each node", stage.broker_users() == users)
    stage.wait("each pod is connected as its own user", lambda: stage.connected_users() == users)
    configs = set(map(config_name, pods.values()))
    immutable = {name_of(each) for each in stage.objects("secrets") if each.get("immutable")}
    stage.check("each pod has an immutable config of its own", len(configs & immutable) == 5)
    stage.say(f"This is node-1's, the Secret {config_name(pods['node-1'])}:")
    stage.show(re.sub(r":[^:@/]+@", ":****@", _config(stage, pods["node-1"])))


def _change(stage: Stage) -> None:
    stage.say("A change of config rolls through the nodes, one at a time.")
    old = set(map(uid_of, stage.objects("pods")))
    stage.run(
        "kubectl patch configureddaemonset nova-compute --type=merge "
        """-p '{"spec": {"values": {"workers": 8}}}'"""
    )
    counts = []

    def rolled_out() -> bool:
        ready = set(map(uid_of, stage.ready_pods().values()))
        counts.append(len(ready))
        return len(ready - old) == 5

    stage.wait("all five pods were replaced", rolled_out)
    configs = [_config(stage, pod) for pod in stage.ready_pods().values()]
    stage.check("they have the new config", all("workers = 8" in text for text in configs))
    stage.check("at least four were Ready whenever we looked", min(counts) >= 4)
    stage.check("no login was refused", not stage.logins("refused"))


def _shrink(stage: Stage) -> None:
    stage.say("One node stops being a compute node, and another is deleted.")
    staying = {f"node-{number}" for number in (1, 2, 3)}
    pods = {uid_of(pod) for node, pod in stage.ready_pods().items() if node in staying}
    configs = {config_name(pod) for node, pod in stage.ready_pods().items() if node in staying}
    children = stage.objects("amqpusers")
    credentials = {each["status"]["secretName"] for each in children if _node(each) in staying}
    leaving = {each["status"]["secretName"] for each in children} - credentials
    leaving |= {name_of(s) for s in stage.objects("secrets") if _node(s) in ("node-4", "node-5")}
    stage.run("kubectl label node node-4 role-")
    stage.run("kubectl delete node node-5")

    stage.wait(
        "their pods are gone, and the other three are untouched",
        lambda: set(map(uid_of, stage.objects("pods"))) == pods,
    )
    users = {f"compute-{node}" for node in staying}
    stage.wait("exactly their broker users are gone", lambda: stage.broker_users() == users)
    stage.wait("their Secrets are gone", lambda: not leaving & stage.names("secrets"))
    stage.check("the others' are not", configs | credentials <= stage.names("secrets"))


def _node(child: Json) -> str | None:
    node: str | None = child["metadata"].get("annotations", {}).get("lockstep.dev/node")
    return node
