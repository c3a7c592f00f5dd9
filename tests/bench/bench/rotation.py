"""Rotating each node's own user, and one user that all pods share."""

import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import floor, workloads
from bench.rig import GROUP, Rig, in_parallel, open_rig, wait_until
from bench.table import Row, Samples, at_most

_LARGE, _SMALL, _SHARING = 5000, 500, 2000
_ROTATE = {"metadata": {"annotations": {"lockstep.dev/rotate": "now"}}}
_BY_TENTHS = {"rollout": {"maxUnavailable": "10%"}}


def _rotate(rig: Rig, path: str, users: int) -> float:
    """Seconds until every pod is new, and the old users are gone from the broker."""
    deleted = partial(rig.broker_requests, 'method="DELETE"', 'resource="users"')
    goal = deleted() + users
    ask = partial(rig.kube.patch, rig.path(path, GROUP), _ROTATE)
    seconds = rig.time_until_pods(rig.size, ask, start_them=True)
    last_pod = time.monotonic()
    wait_until("the old users are gone", lambda: deleted() >= goal)
    return seconds + time.monotonic() - last_pod


def _reads(rig: Rig) -> float:
    return rig.broker_requests('method="GET"')


def _rotate_fleet(rig: Rig, took: Samples) -> None:
    workloads.run_fleet(rig, partial(workloads.add_set, rig, workloads.set_spec() | _BY_TENTHS))
    writes, reads = len(rig.gateway_writes()), _reads(rig)
    with took.profile(str(rig.size), rig):
        took.add(str(rig.size), _rotate(rig, f"configureddaemonsets/{workloads.SET}", rig.size))
    workloads.await_sets_ready(rig)
    rig.settle()
    took.add(f"writes {rig.size}", (len(rig.gateway_writes()) - writes) / rig.size)
    took.add(f"reads {rig.size}", (_reads(rig) - reads) / rig.size)


def fleet(binaries: Path) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, _SMALL) as rig:
        _rotate_fleet(rig, took)
    with open_rig(binaries, _LARGE) as rig:
        _rotate_fleet(rig, took)
        rig.state = rig.sandbox.command("kill", name="gateway")
        replay = partial(in_parallel, floor.Replayer(rig).rotate, floor.record(rig).values())
        with took.profile("floor", rig):
            took.add("floor", rig.time_until_pods(rig.size, replay, start_them=True))
    work, large = f"Rotating {_LARGE:,} nodes, 10% at a time", str(_LARGE)
    yield at_most(work, took[large], "the floor", took["floor"], 1.3)
    yield took.profiles(large, "floor")
    writes, reads = took[f"writes {large}"], took[f"reads {large}"]
    yield Row("…for each node", f"{writes:.1f} API writes, {reads:.1f} broker reads")
    yield at_most(work, took[large], f"{_SMALL} nodes", took[str(_SMALL)], 12)


def shared(binaries: Path) -> Iterator[Row]:
    spec = workloads.set_spec(config="transport_url = {{ amqp.api.transport_url }}\n") | _BY_TENTHS
    del spec["amqpUser"]
    spec["amqpUsers"] = [{"as": "api", "name": "api"}]
    with open_rig(binaries, _SHARING) as rig:

        def add() -> None:
            user = workloads.ours("AMQPUser", "api", {"serverRef": {"name": "rabbit"}})
            rig.post(rig.path("amqpusers", GROUP), user)
            workloads.add_set(rig, spec)

        def writes() -> int:
            return sum(each["resource"] == "amqpusers" for each in rig.gateway_writes())

        workloads.run_fleet(rig, add)
        writes_before, reads_before = writes(), _reads(rig)
        seconds = _rotate(rig, "amqpusers/api", 1)
        written, read = writes() - writes_before, _reads(rig) - reads_before
    yield Row(
        f"One user shared by {_SHARING:,} pods, rotated",
        f"{seconds:.3g} s, with {written} status writes and {read:g} broker reads",
        target="for each second, at most 3 writes and 30 reads",
        met=written <= 3 * seconds and read <= 30 * seconds,
    )
