"""Fixed name.

Elsewhere, a new check demanded generated names for immutable objects, while the operator's own
credentials Secret had a fixed one. Every reconcile threw, for ever. Here the broker's credentials
are in just such a Secret: immutable, under a fixed name.
"""

import re

from demo.stage import Stage, is_ready, name_of, uid_of


def play(stage: Stage) -> None:
    stage.add_server()
    stage.run("""kubectl patch secret rabbit-admin -p '{"immutable": true}'""")
    [before] = stage.objects("secrets")
    stage.start_fleet()
    stage.wait("the AMQPServer is Ready", lambda: all(map(is_ready, stage.objects("amqpservers"))))

    stage.say(
        "It is a valid input. Every immutable Secret that Lockstep makes has a generated name."
    )
    stage.run("kubectl get secrets -o custom-columns=NAME:.metadata.name,IMMUTABLE:.immutable")
    secrets = stage.objects("secrets")
    ours = [each for each in secrets if each.get("immutable") and uid_of(each) != uid_of(before)]
    stage.check(
        "five credentials and five configs end in a generated suffix",
        sum(bool(re.search(r"^nova-.*-[a-z0-9]{10}$", name_of(each))) for each in ours) >= 10,
    )
    stage.check("the fixed-name Secret is untouched", before in secrets)
    stage.check_quiet()
