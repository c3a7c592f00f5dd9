"""A cluster that is shared with much else: others' objects, many sets, and large configs."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from bench import workloads
from bench.rig import Rig, in_parallel, open_rig
from bench.table import Row, Samples, at_most
from sandbox.servers import SERVICES

_FOREIGN, _FOREIGN_NAMESPACES = 50_000, 50
_SETS, _NODES_PER_SET = 100, 50
_CHANGES_PER_SECOND = 50
_WATCHED_SECONDS = 15


def _annotate(rig: Rig, path: str, value: int) -> None:
    rig.kube.patch(path, {"metadata": {"annotations": {"example.com/seen": str(value)}}})


def _foreign_path(index: int, plural: str) -> str:
    return f"/api/v1/namespaces/other-{index % _FOREIGN_NAMESPACES}/{plural}"


def _add_foreign(rig: Rig, index: int) -> None:
    metadata = {"name": f"app-{index}", "labels": {"app": f"app-{index // 10}"}}
    spec = {"containers": [{"name": "app", "image": "app:1"}]}
    rig.post(_foreign_path(index, "pods"), {"metadata": metadata, "spec": spec})
    secret = {"metadata": metadata, "stringData": {"token": "x" * 200}}
    rig.post(_foreign_path(index, "secrets"), secret)


def _change_foreign(rig: Rig, step: int) -> None:
    index = step % _FOREIGN
    _annotate(rig, f"{_foreign_path(index, 'pods' if step % 2 else 'secrets')}/app-{index}", step)


def neighbours(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, 1000) as rig:
        workloads.run_fleet(rig, partial(workloads.add_set, rig))

        def measure(name: str, change: Callable[[int], None]) -> None:
            for _ in range(rounds):
                for _ in range(5):
                    took.add(f"start {name}", workloads.restart_gateway(rig))
                with rig.churning(change, _CHANGES_PER_SECOND):
                    time.sleep(_WATCHED_SECONDS)
                took.add(f"CPU {name}", rig.cpu(["gateway"]))
                took.add(f"memory {name}", rig.resident_megabytes("gateway"))

        measure("alone", lambda _: None)
        for i in range(_FOREIGN_NAMESPACES):
            rig.post("/api/v1/namespaces", {"metadata": {"name": f"other-{i}"}})
            rig.post(_foreign_path(i, "serviceaccounts"), {"metadata": {"name": "default"}})
        in_parallel(partial(_add_foreign, rig), range(_FOREIGN))
        measure("shared", partial(_change_foreign, rig))
    for work, name, unit in (
        (f"The gateway's start beside {_FOREIGN:,} foreign pods and as many Secrets", "start", "s"),
        (f"Its CPU for that start and the next {_WATCHED_SECONDS} s", "CPU", "s"),
        ("Its memory then", "memory", "MB"),
    ):
        shared, alone = took[f"{name} shared"], took[f"{name} alone"]
        yield at_most(work, shared, "without them", alone, 1.1, unit)


def _add_small_sets(rig: Rig) -> None:
    for i in range(_SETS):
        spec = workloads.set_spec()
        spec["template"]["spec"]["nodeSelector"]["group"] = str(i)
        workloads.add_set(rig, spec, f"agent-{i}")


def many_sets(binaries: Path) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, _SETS * _NODES_PER_SET) as rig:

        def change(step: int) -> None:
            _annotate(rig, f"/api/v1/nodes/node-{step * 7 % rig.size}", time.monotonic_ns())

        for name, add in (("one", workloads.add_set), ("many", _add_small_sets)):
            before = rig.cpu(SERVICES)
            workloads.run_fleet(rig, partial(add, rig))
            took.add(f"build {name}", rig.cpu() - before)
            before = rig.cpu()
            # As long as the server's check interval, so that each contender has one check.
            with rig.churning(change, _CHANGES_PER_SECOND):
                time.sleep(30)
            rig.settle()
            took.add(name, rig.cpu() - before)
    peer = f"one set of {_SETS * _NODES_PER_SET:,}"
    work = f"CPU of all four for {_SETS} sets of {_NODES_PER_SET} nodes, while annotations churn"
    yield at_most(work, took["many"], peer, took["one"], 1.3)
    yield Row("…CPU seconds to build them", f"{took['build many']:.3g}", f"{took['build one']:.3g}")


def large_config(binaries: Path, rounds: int) -> Iterator[Row]:
    filler = "".join(f"option_{i:05} = a value of some length\n" for i in range(200_000 // 38))
    spec = workloads.set_spec(config=workloads.CONFIG + filler)
    took = Samples()
    with open_rig(binaries, 200) as rig:
        workloads.run_fleet(rig, partial(workloads.add_set, rig, spec))
        for _ in range(rounds):
            workloads.restart_gateway(rig)
            time.sleep(_WATCHED_SECONDS)
            took.add("peak", rig.peak_megabytes("gateway"))
            took.add("rest", rig.resident_megabytes("gateway"))
    work = "The gateway's peak memory in a restart, with a 200 kB config on 200 nodes"
    yield at_most(work, took["peak"], "at rest", took["rest"], 1.5, "MB")
