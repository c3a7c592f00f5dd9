"""A fleet of 5,000 nodes: beside one of 500, beside the DaemonSet controller, and at rest."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

from bench import floor, workloads
from bench.rig import Rig, open_rig
from bench.table import Row, Samples, at_most
from sandbox.servers import SERVERS, SERVICES

_SPARES = 9


def _cold_start(rig: Rig, took: Samples) -> None:
    rig.reset()
    rig.kube.request("DELETE", "/apis/coordination.k8s.io/v1/namespaces/lockstep-system/leases")
    workloads.add_server(rig)
    workloads.add_set(rig)
    before = rig.cpu(SERVICES)
    start = partial(rig.start, "gateway", "--leader-elect=true")
    with took.profile(f"cold {rig.size}", rig):
        took.add(f"cold {rig.size}", rig.time_until_pods(rig.size, start))
    took.add(f"CPU {rig.size}", rig.cpu() - before)


def _label(rig: Rig, node: str) -> None:
    rig.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {"role": "compute"}}})


def _bare_chain(rig: Rig) -> float:
    """The median time to label a node and replay what Lockstep has made for one."""
    chains = floor.record(rig)
    rig.state = rig.sandbox.command("kill", name="gateway")
    replayer = floor.Replayer(rig)

    def replay(node: str, chain: floor.Chain) -> None:
        rig.kube.patch(f"/api/v1/nodes/{node}", {"metadata": {"labels": {"role": "again"}}})
        replayer.build(chain)

    copies = {node: floor.renamed(chains[node], "-again") for node in rig.spares}
    return median(rig.time_until_pods(1, partial(replay, *each)) for each in copies.items())


def _writes(rig: Rig) -> float:
    """To Kubernetes, but for the Lease, and to the broker."""
    return len(rig.gateway_writes()) + rig.broker_requests() - rig.broker_requests('method="GET"')


def _converge_peer(rig: Rig) -> None:
    rig.reset()
    workloads.start_daemonset_controller(rig, stock_limit=False)
    rig.time_until_pods(rig.size, partial(workloads.add_daemonset, rig))
    rig.mark_pods_ready()
    rig.settle()


def _rest(rig: Rig, theirs: Rig, seconds: float) -> Iterator[Row]:
    """Both memories are read over the same minutes, since each shrinks after a burst of work."""
    writes_before, cpu_before = _writes(rig), rig.cpu()
    each_before = [(name, rig.cpu([name])) for name in SERVERS]
    memory, their_memory = [], []
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        memory.append(rig.resident_megabytes("gateway"))
        their_memory.append(theirs.resident_megabytes("controller-manager"))
        time.sleep(0.1)
    percent = 100 * (rig.cpu() - cpu_before) / seconds
    written = _writes(rig) - writes_before
    peer = "kube-controller-manager with only that controller"
    work = "The gateway's resident memory at 5,000"
    yield at_most(work, median(memory), peer, median(their_memory), 0.5, "MB")
    yield Row("…highest reading", f"{max(memory):.0f} MB", f"{max(their_memory):.0f} MB")
    yield Row(
        f"{seconds / 60:g} minutes at rest at 5,000 nodes",
        f"{written:g} writes but the Lease; {percent:.2f}% of a core for all four",
        target="no writes; at most 0.4%",
        met=written == 0 and percent <= 0.4,
    )
    shares = (
        f"{name} {100 * (rig.cpu([name]) - used) / seconds:.2f}" for name, used in each_before
    )
    yield Row("…percent of a core", ", ".join(shares))


def _two_sizes(small: Rig, large: Rig, rounds: int) -> Iterator[Row]:
    took = Samples()
    for _ in range(rounds):
        large.reset()
        _cold_start(small, took)
        _cold_start(large, took)
    for rig in (small, large):
        rig.mark_pods_ready()
        workloads.await_sets_ready(rig)
    waits = [
        [rig.time_until_pods(1, partial(_label, rig, rig.spares[i])) for rig in (small, large)]
        for i in range(_SPARES)
    ]
    few, many = (1000 * median(series) for series in zip(*waits, strict=True))
    peer = "500 nodes"
    yield at_most("One node labelled, until its pod exists, at 5,000", many, peer, few, 1.5, "ms")
    bare = 1000 * _bare_chain(small)
    yield at_most("The same at 500", few, "that chain replayed bare", bare, 1.5, "ms")
    work = "Cold start and full convergence at 5,000"
    yield at_most(work, took["cold 5000"], peer, took["cold 500"], 12)
    yield took.profiles("cold 5000", "cold 500")
    yield at_most("The same, CPU of all four", took["CPU 5000"], peer, took["CPU 500"], 12)


def scale(binaries: Path, rounds: int, rest: float) -> Iterator[Row]:
    with open_rig(binaries, 5000, _SPARES) as large:
        with open_rig(binaries, 500, _SPARES) as small:
            yield from _two_sizes(small, large, rounds)
        with open_rig(binaries, 5000) as theirs:
            _converge_peer(theirs)
            large.mark_pods_ready()
            workloads.await_sets_ready(large)
            large.settle()
            time.sleep(min(rest, 5))  # The last status write may be held back for a second.
            yield from _rest(large, theirs, rest)
