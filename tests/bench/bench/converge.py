"""Converging 1,000 nodes, beside the floor and beside Kubernetes' DaemonSet controller."""

import os
import random
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median, quantiles

from bench import floor, render, workloads
from bench.rig import Rig, open_rig, timed
from bench.table import Row, Samples, at_most, faster
from sandbox.kube import Json, Kube

_NODES = 1000
_SMALL_OBJECT = "/api/v1/namespaces/default"
# A round of pods alone is so short that one garbage collection in the API server decides it.
_SHORT_ROUNDS_PER_ROUND = 7

# Readies a contender on emptied servers, and returns what sets it off.
type Contender = Callable[[Rig], Callable[[], None]]


def _lockstep(rig: Rig, spec: Json) -> Callable[[], None]:
    rig.reset()
    rig.start("gateway")
    workloads.add_server(rig)
    if "serviceAccountName" in spec:
        workloads.let_default_account_write(rig)
    return partial(workloads.add_set, rig, spec)


def _daemonset(rig: Rig, stock_limit: bool) -> Callable[[], None]:
    rig.reset()
    workloads.start_daemonset_controller(rig, stock_limit)
    return partial(workloads.add_daemonset, rig)


def _floor(rig: Rig) -> Callable[[], None]:
    chains = floor.record(rig)
    rig.reset()
    return partial(floor.replay, rig, chains)


def _time(rig: Rig, took: Samples, name: str, contender: Contender) -> None:
    trigger = contender(rig)
    rig.settle()
    with took.profile(name, rig):
        took.add(name, rig.time_until_pods(rig.size, trigger))


def _reads_beside(rig: Rig, contender: Contender) -> list[float]:
    """The milliseconds that each read of another client takes while `contender` works."""
    # On the gateway's account, it even shares the gateway's queues in the API server.
    kube = Kube(Path(rig.state["gateway_kubeconfig"]))
    trigger = contender(rig)
    began, ended = threading.Event(), threading.Event()

    def read() -> list[float]:
        kube.get(_SMALL_OBJECT)  # Opens the connection.
        waits = []
        while not ended.wait(0.01):
            if began.is_set():
                waits.append(1000 * timed(partial(kube.get, _SMALL_OBJECT)))
        return waits

    def begin() -> None:
        began.set()
        trigger()

    with ThreadPoolExecutor(1) as pool:
        reader = pool.submit(read)
        try:
            rig.time_until_pods(rig.size, begin)
        finally:
            ended.set()
        return reader.result()


def _spell_waits(waits: list[float]) -> str:
    return f"median {median(waits):.0f} ms, 99th percentile {quantiles(waits, n=100)[-1]:.0f} ms"


def chain(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, _NODES) as rig:
        for _ in range(rounds):
            _time(rig, took, "chain", partial(_lockstep, spec=workloads.set_spec()))
            _time(rig, took, "floor", _floor)
            _time(rig, took, "stock", partial(_daemonset, stock_limit=True))
    work = "1,000 nodes from nothing to user, config and pod"
    yield at_most(work, took["chain"], "the floor", took["floor"], 1.3)
    yield took.spreads("chain", "floor")
    yield took.profiles("chain", "floor")
    # The floor's client shares the cores, and a cheaper one would finish sooner.
    servers = took["floor/API server and etcd"] + took["floor/RabbitMQ"]
    peer = "the floor if its client were free and no core idled"
    yield at_most(work, took["chain"], peer, servers / len(os.sched_getaffinity(0)), 1.3)
    peer = "DaemonSet controller, pods only, stock rate limit"
    yield faster(work, took["chain"], peer, took["stock"], 4)


def compute(binaries: Path, rounds: int) -> Iterator[Row]:
    urls = "a = {{ amqp.transport_url }}\nb = {{ amqp.notify.transport_url }}\n"
    notify = {"serverRef": {"name": "rabbit"}, "user": "notify-{{ node.name }}"}
    resource = {"metadata": {"name": "of-{{ node.name }}"}, "data": {"node": "{{ node.name }}"}}
    spec = workloads.set_spec(config=render.TEMPLATE + urls) | {
        "templateSyntax": "Jinja2",
        "values": render.VALUES,
        "amqpUsers": [{"as": "notify", "spec": notify}],
        "serviceAccountName": "default",
        "nodeResources": [{"apiVersion": "v1", "kind": "ConfigMap"} | resource],
    }
    took = Samples()
    with open_rig(binaries, _NODES) as rig:
        for _ in range(rounds):
            _time(rig, took, "compute", partial(_lockstep, spec=spec))
            _time(rig, took, "floor", _floor)
    work = "1,000 nodes with two users, a node resource and a 350-line template"
    yield at_most(work, took["compute"], "the floor", took["floor"], 1.3)
    yield took.profiles("compute", "floor")


def pods(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    contenders: dict[str, Contender] = {
        "pods": partial(_lockstep, spec=workloads.set_spec(pods_only=True)),
        "lifted": partial(_daemonset, stock_limit=False),
    }
    waits: dict[str, list[float]] = {name: [] for name in contenders}
    with open_rig(binaries, _NODES) as rig:
        for _ in range(rounds * _SHORT_ROUNDS_PER_ROUND):
            # In a fixed order, those collections keep falling on the same contender.
            for name in random.sample(list(contenders), len(contenders)):
                _time(rig, took, name, contenders[name])
        for _ in range(rounds):
            for name, contender in contenders.items():
                waits[name] += _reads_beside(rig, contender)
    peer = "DaemonSet controller, rate limit lifted"
    yield at_most("1,000 nodes, pods only", took["pods"], peer, took["lifted"], 0.9)
    yield took.spreads("pods", "lifted")
    yield took.profiles("pods", "lifted")
    yield Row(
        "…another client's reads meanwhile",
        _spell_waits(waits["pods"]),
        _spell_waits(waits["lifted"]),
    )
