"""Renamed user.

Elsewhere, an upgrade changed the username scheme. Config was rendered with the new name while the
broker still had the old one, and pods crash-looped on ACCESS_REFUSED. Here config takes its
username from a credential that has been proven, so a rename is a rotation.
"""

from demo.stage import Stage, config_name, is_ready


def play(stage: Stage) -> None:
    stage.start_fleet()
    stage.say("From now on, every agent logs in five times a second.")
    stage.run("kubectl annotate pods --all sandbox.lockstep.dev/reconnect=true", quiet=True)
    stage.wait("they keep reconnecting", lambda: len(stage.logins("login")) > 20)

    stage.say("While the gateway is down, one node's config is lost and the scheme changes.")
    stage.sandbox.command("stop", name="gateway")
    stage.run(f"kubectl delete secret {config_name(stage.ready_pods()['node-5'])}")
    stage.run(
        "kubectl patch configureddaemonset nova-compute --type=merge -p '"
        '{"spec": {"amqpUser": {"user": "nova-{{ node.name }}"}, "template": {"metadata": '
        '{"annotations": {"sandbox.lockstep.dev/reconnect": "true"}}}}}\''
    )
    stage.sandbox.command("start", name="gateway")

    stage.say("Node by node, the new user is proven, the pod replaced and the old user retired.")
    renamed = {f"node-{number}": f"nova-node-{number}" for number in range(1, 6)}
    stage.wait(
        "the broker has the five new users, and no old one",
        lambda: stage.broker_users() == set(renamed.values()),
    )
    stage.wait(
        "the set is Ready", lambda: all(map(is_ready, stage.objects("configureddaemonsets")))
    )
    stage.run("kubectl get amqpusers")
    logins = stage.logins("login")
    stage.check(
        "every pod logs in under its new name",
        {login["node"]: login["user"] for login in logins} == renamed,
    )
    stage.check(f"none of {len(logins)} logins was refused", not stage.logins("refused"))
