"""Taking over from a DaemonSet, and handing back.

A fleet that already runs moves to Lockstep node by node, and no node ever has two agents.
"""

from demo.stage import Stage, is_ready, uid_of

_OURS = "lockstep.dev/set"


def play(stage: Stage) -> None:
    def pods_of_the_set() -> list[str]:
        pods = stage.objects("pods")
        return [uid_of(pod) for pod in pods if _OURS in pod["metadata"]["labels"]]

    stage.add_server()
    stage.run("kubectl apply -f examples/sandbox-nodes.yaml", quiet=True)
    stage.run("kubectl apply -f examples/takeover/daemonset.yaml")
    stage.wait("the DaemonSet runs on five nodes", lambda: len(stage.ready_pods()) == 5)

    stage.say("The set waits while the DaemonSet would bring its pods back, and says what to do.")
    stage.run("kubectl apply -f examples/takeover/set.yaml")
    stage.wait(
        "each node has its broker user",
        lambda: sum(map(is_ready, stage.objects("amqpusers"))) == 5,
    )
    stage.run("lockstep status agent")
    stage.check("the set has started no pod", not pods_of_the_set())

    stage.say("Once they are orphaned, it replaces them: a canary first, and then two at a time.")
    stage.run("kubectl delete daemonset agent --cascade=orphan")
    stage.wait("the first node has moved", lambda: bool(pods_of_the_set()))
    stage.run("lockstep rollout status agent --timeout 2m")
    stage.check("five pods run, all the set's", len(pods_of_the_set()) == len(stage.names("pods")))
    stage.check("no login was refused", not stage.logins("refused"))

    stage.say(
        "The way back is the same: orphan the pods, and a DaemonSet adopts and replaces them."
    )
    stage.run("kubectl delete cds agent --cascade=orphan")
    stage.run("kubectl apply -f examples/takeover/daemonset.yaml")
    stage.run("kubectl rollout status daemonset/agent --timeout 2m", quiet=True)
    stage.check("five pods run, none the set's", not pods_of_the_set())
    kinds = "amqpusers,manifestsets,secrets,configmaps,controllerrevisions"
    stage.run(f"kubectl delete {kinds} -l {_OURS}=agent", quiet=True)
    stage.wait("the set's broker users are gone", lambda: not stage.broker_users())
