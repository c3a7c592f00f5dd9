"""Lockstep's own four servers."""

from collections.abc import Callable, Sequence
from pathlib import Path

from sandbox.cluster import NAMESPACE
from sandbox.host import LOOPBACK, TOOLS
from sandbox.process import Site, Spec, accepts, answers

SERVICES = ("naming", "amqp", "nodes")
SERVERS = (*SERVICES, "gateway")


def kind_of(name: str) -> str | None:
    """The server that a process name such as `naming` or `naming-2` stands for."""
    kind, dash, number = name.partition("-")
    return kind if kind in SERVERS and (not dash or number.isdigit()) else None


def service_spec(name: str, site: Site) -> Spec:
    port, metrics = site.ports.take(), site.ports.take()
    return Spec(
        name=name,
        program=str(site.binaries / f"lockstep-{kind_of(name)}"),
        args=[f"--listen={LOOPBACK}:{port}", f"--metrics-listen={LOOPBACK}:{metrics}"],
        env={"TZDIR": f"{TOOLS}/env/share/zoneinfo"},
        ready=lambda: accepts(port) and answers(metrics, "/healthz"),
        facts={"address": f"{LOOPBACK}:{port}", "metrics_url": f"http://{LOOPBACK}:{metrics}"},
    )


def gateway_spec(
    name: str, site: Site, kubeconfig: Path, replicas: Callable[[str], Sequence[str]]
) -> Spec:
    """`replicas` gives a service's addresses, which the gateway learns each time it starts."""
    metrics = site.ports.take()
    return Spec(
        name=name,
        program=str(site.binaries / "lockstep-gateway"),
        args=lambda: [
            f"--kubeconfig={kubeconfig}",
            f"--metrics-listen={LOOPBACK}:{metrics}",
            # Otherwise each restart after a kill would wait out the lease.
            "--leader-elect=false",
            f"--lease-namespace={NAMESPACE}",
            *(f"--{service}-address={','.join(replicas(service))}" for service in SERVICES),
        ],
        needs=["apiserver"],
        ready=lambda: answers(metrics, "/healthz"),
        facts={"metrics_url": f"http://{LOOPBACK}:{metrics}"},
    )
