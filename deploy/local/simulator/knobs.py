"""How a test tells the simulator to misbehave: annotations, and words in an image or a config."""

from sandbox.kube import Json

# Annotations; each is on when its value is "true".
DOWN = "sandbox.lockstep.dev/down"  # A Node that no longer answers.
NOT_READY = "sandbox.lockstep.dev/not-ready"  # A Node that runs pods, but is not Ready.
RECONNECT = "sandbox.lockstep.dev/reconnect"  # A pod that logs in again and again.
STUCK = "sandbox.lockstep.dev/stuck"  # A pod that ignores its deletion.
UNREADY = "sandbox.lockstep.dev/unready"  # A pod that fails its readiness probe.

# On a Certificate: each new value asks for a renewal.
RENEW = "sandbox.lockstep.dev/renew"

CRASH = "sandbox-crash"  # In an image or a config: the pod crash-loops.
FAIL = "sandbox-fail"  # In an image: the pod fails.
HANG = "sandbox-hang"  # In an image: a Job's pod never ends.


def is_set(obj: Json, annotation: str) -> bool:
    return bool(obj["metadata"].get("annotations", {}).get(annotation) == "true")


def image_has(pod: Json, word: str) -> bool:
    return any(word in container["image"] for container in pod["spec"]["containers"])
