"""Stands in for cert-manager, once examples/sandbox-certificates.yaml has defined its kind."""

import base64
import hashlib
import threading
from typing import NoReturn

from sandbox.kube import Json, Kube
from simulator import knobs, status
from simulator.mirror import Mirror
from simulator.workqueue import WorkQueue

_GROUP = "/apis/cert-manager.io/v1"
_APPLY = "?fieldManager=issuer&force=true"


class Issuer:
    """Gives each Certificate a Secret that it owns, and then the condition Ready."""

    def __init__(self, kube: Kube) -> None:
        self._kube = kube
        self._certificates = Mirror(kube, f"{_GROUP}/certificates", key="uid")
        self._queue = WorkQueue(self._issue)

    def run(self) -> NoReturn:
        definition = Mirror(
            self._kube,
            "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
            key="name",
            field_selector="metadata.name=certificates.cert-manager.io",
        )
        is_defined = threading.Event()
        threading.Thread(
            target=lambda: definition.follow(lambda _: is_defined.set(), lambda: None), daemon=True
        ).start()
        is_defined.wait()
        self._queue.start(workers=2)
        self._certificates.follow(self._queue.add, lambda: None)

    def _issue(self, uid: str) -> None:
        certificate = self._certificates.objects.get(uid)
        if certificate is None or "deletionTimestamp" in certificate["metadata"]:
            return
        metadata = certificate["metadata"]
        renewal = metadata.get("annotations", {}).get(knobs.RENEW, "")
        serial = hashlib.sha256(f"{uid} {metadata['generation']} {renewal}".encode()).hexdigest()
        if status.ready_condition(certificate).get("message") == serial:
            return
        namespace = f"namespaces/{metadata['namespace']}"
        self._kube.request(
            "PATCH",
            f"/api/v1/{namespace}/secrets/{certificate['spec']['secretName']}{_APPLY}",
            _secret(certificate, serial),
            "application/apply-patch+yaml",
        )
        ready = {"type": "Ready", "status": "True", "reason": "Ready", "message": serial}
        ready |= {"observedGeneration": metadata["generation"], "lastTransitionTime": status.now()}
        self._kube.patch(
            f"{_GROUP}/{namespace}/certificates/{metadata['name']}/status",
            {"status": {"conditions": [ready]}},
        )


def _secret(certificate: Json, serial: str) -> Json:
    """Its values are only text, which differs for each serial."""
    owner = {key: certificate["metadata"][key] for key in ("name", "uid")}
    owner |= {"apiVersion": "cert-manager.io/v1", "kind": "Certificate"}
    texts = {"tls.crt": f"certificate {serial[:32]}", "tls.key": f"key {serial[32:]}"}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": certificate["spec"]["secretName"], "ownerReferences": [owner]},
        "type": "kubernetes.io/tls",
        "data": {key: base64.b64encode(text.encode()).decode() for key, text in texts.items()},
    }
