"""Shrinking node set.

Elsewhere, unlabelling a node crashed the per-node controller: it looked up a Node by the name of
the pod, and got 404. Here each instance records its node, and a missing node is normal.
"""

from demo.stage import Stage, is_ready, name_of, uid_of


def play(stage: Stage) -> None:
    before = stage.start_fleet()
    gateway = stage.sandbox.command("status")["processes"]["gateway"]["pid"]
    stage.check("no pod is named as its node", all(name_of(p) != n for n, p in before.items()))

    stage.say("Two nodes are unlabelled in quick succession, and one of them then vanishes.")
    stage.run("kubectl label nodes node-2 node-4 role-")
    stage.run("kubectl delete node node-4")
    staying = ("node-1", "node-3", "node-5")
    stage.wait(
        "exactly their pods are gone",
        lambda: set(map(uid_of, stage.objects("pods"))) == {uid_of(before[n]) for n in staying},
    )
    stage.wait(
        "exactly their broker users are gone",
        lambda: stage.broker_users() == {f"compute-{node}" for node in staying},
    )

    stage.say("The controller carries on: a node that comes back is served.")
    stage.run("kubectl label node node-2 role=compute")
    stage.wait("node-2 has a Ready pod again", lambda: "node-2" in stage.ready_pods())
    stage.wait(
        "the set is Ready", lambda: all(map(is_ready, stage.objects("configureddaemonsets")))
    )
    same = stage.sandbox.command("status")["processes"]["gateway"].get("pid") == gateway
    stage.check("the gateway never went down", same)
