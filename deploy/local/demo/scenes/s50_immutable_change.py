"""Immutable change.

Changing an immutable Secret, or a Deployment's selector, fails with 422 even when forced. The usual
workaround deletes and re-creates on every run, and with a typo leaves nothing behind.
"""

from demo.stage import Stage, uid_of
from sandbox.host import ROOT


def play(stage: Stage) -> None:
    config = (ROOT / "examples/shop/config.yaml").read_text()
    deployment = (ROOT / "examples/shop/deployment.yaml").read_text()
    path = f"/apis/apps/v1/namespaces/{stage.namespace}/deployments/shop"
    stage.run("kubectl apply -f examples/sandbox-nodes.yaml", quiet=True)
    stage.run("kubectl apply -f examples/shop")

    stage.say(
        "The password changes. kubectl gives up; Lockstep makes a new version and rolls to it."
    )
    config = config.replace("change-me", "s3cret")
    stage.run("kubectl apply -f -", config, exit_code=1)
    stage.run("lockstep apply --force-conflicts -f -", f"{config}---\n{deployment}")
    stage.check("the old Secret stays for the pods that use it", len(stage.names("secrets")) == 2)
    before = uid_of(stage.kube.get(path))

    stage.say(
        "The selector changes, with a typo. The successor is tried first, so nothing is lost."
    )
    typo = deployment.replace("matchLabels: {app: shop}", "matchLabels: {app: stroe}")
    stage.run("lockstep apply --allow-replace -f -", f"{config}---\n{typo}", exit_code=1)
    stage.check("the Deployment is untouched", uid_of(stage.kube.get(path)) == before)

    stage.say("Without the typo it is replaced, once, and only with permission.")
    wanted = f"{config}---\n{deployment.replace('{app: shop}', '{app: store}')}"
    stage.run("lockstep apply -f -", wanted, exit_code=1)
    stage.run("lockstep apply --allow-replace -f -", wanted)
    after = uid_of(stage.kube.get(path))
    stage.check("it was replaced", after != before)
    again = stage.run("lockstep apply --allow-replace -f -", wanted)
    stage.check(
        "the same command again changes nothing",
        again.count("unchanged") == 3 and uid_of(stage.kube.get(path)) == after,
    )
