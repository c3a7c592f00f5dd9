"""GitOps fight.

Elsewhere, an operator wrote a default image into a resource's spec, Flux reverted it, and an alert
fired every five minutes. Lockstep never writes a spec, and names the field and the writer in
anyone's fight.
"""

from demo.stage import Stage, is_ready

_AS_FLUX = "--server-side --field-manager=kustomize-controller"


def play(stage: Stage) -> None:
    stage.add_server()
    stage.run("kubectl apply -f examples/sandbox-nodes.yaml", quiet=True)
    stage.run(f"kubectl apply {_AS_FLUX} -f examples/api.yaml -f examples/shop")
    stage.wait(
        "the ManifestSet is Ready", lambda: all(map(is_ready, stage.objects("manifestsets")))
    )
    stage.check(
        "Git and the cluster agree",
        not stage.run("lockstep diff --additions -f examples/api.yaml -f examples/shop"),
    )
    stage.check_quiet()

    def meddle(deployment: str) -> str:
        return (
            f"kubectl set image deployment/{deployment} *=default:1 --field-manager=some-operator"
        )

    stage.say("Some operator rewrites a Deployment that Flux applied. One command finds it.")
    stage.run(meddle("shop"))
    found = stage.run("lockstep diff -f examples/shop", exit_code=1)
    stage.check(
        "the field and the writer are named", ".image" in found and "some-operator" in found
    )

    stage.say("It does the same to a ManifestSet, which corrects it three times and then stops.")
    path = f"/apis/apps/v1/namespaces/{stage.namespace}/deployments/nova-api"

    def image() -> str:
        return str(stage.kube.get(path)["spec"]["template"]["spec"]["containers"][0]["image"])

    for attempt in range(3):
        stage.run(meddle("nova-api"), quiet=attempt > 0)
        stage.wait("the image is corrected", lambda: image() == "nova-api:1")
    stage.run(meddle("nova-api"), quiet=True)
    stage.run("kubectl wait manifestset/nova-api --for=condition=Contested --timeout=2m")
    message = '{.status.conditions[?(@.type=="Contested")].message}'
    said = stage.run(f"kubectl get manifestset/nova-api -o 'jsonpath={message}'")
    stage.check("the condition names them too", ".image" in said and "some-operator" in said)
    stage.check_quiet()
    stage.check("the fight is over", image() == "default:1")
