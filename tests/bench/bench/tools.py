"""Repairing a broker, applying manifests, and the services on their own."""

import json
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from bench import floor, workloads
from bench.rig import GROUP, Rig, in_parallel, open_rig, timed, wait_until
from bench.table import Row, Samples, faster
from sandbox.host import tool
from sandbox.servers import SERVICES

_USERS = 2000


def _logins(rig: Rig) -> float:
    return rig.metric("amqp", "lockstep_broker_logins_total", 'outcome="ok"')


def _created(rig: Rig) -> float:
    return rig.broker_requests('resource="users"', 'code="201"')


def _check_now(rig: Rig, hours: int) -> None:
    """A change of the interval starts a check."""
    path = rig.path("amqpservers/rabbit", GROUP)
    rig.kube.patch(path, {"spec": {"checkInterval": f"{hours}h"}})


def _time_repair(rig: Rig, took: Samples, hours: int) -> None:
    created, logins = _created(rig) + _USERS, _logins(rig) + _USERS
    start = time.monotonic()
    with took.profile("proven", rig):
        with took.profile("restored", rig):
            _check_now(rig, hours)
            wait_until("every user is back", lambda: _created(rig) >= created)
            took.add("restored", time.monotonic() - start)
        wait_until("every login is proven", lambda: _logins(rig) >= logins)
        took.add("proven", time.monotonic() - start)


def repair(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, 0) as rig:
        rig.reset()
        rig.start("gateway")
        workloads.add_server(rig)
        spec = {"serverRef": {"name": "rabbit"}}
        users = (workloads.ours("AMQPUser", f"user-{i}", spec) for i in range(_USERS))
        in_parallel(partial(rig.post, rig.path("amqpusers", GROUP)), users)
        _check_now(rig, 1)
        wait_until("every user is proven", lambda: _logins(rig) >= _USERS)
        rig.settle()
        stored = rig.broker.users()
        for i in range(rounds):
            rig.broker.empty()
            rig.settle()
            with took.profile("serial", rig):
                took.add("serial", timed(partial(floor.put_serially, rig, stored)))
            rig.broker.empty()
            rig.settle()
            _time_repair(rig, took, hours=i + 2)
            rig.settle()
    work = "2,000 users restored to an emptied broker"
    yield faster(work, took["restored"], "serial keep-alive PUTs", took["serial"], 2)
    yield took.profiles("restored", "serial")
    work = "The same run, until each user's login is also proven"
    yield faster(work, took["proven"], "the same PUTs, which prove none", took["serial"], None)
    yield took.profiles("proven", "serial")


def apply(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, 0) as rig:
        file = rig.sandbox.directory / "objects.yaml"
        manifest = (
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: c{0}}}\ndata: {{key: v{0}}}\n"
        )
        file.write_text("---\n".join(manifest.format(i) for i in range(500)))
        commands = {
            "lockstep": [str(binaries / "lockstep"), "apply"],
            "kubectl": [tool("kubectl"), "apply", "--server-side"],
        }
        env = {"KUBECONFIG": rig.state["kubeconfig"], "HOME": str(rig.sandbox.directory)}
        for _ in range(rounds):
            for name, command in commands.items():
                rig.reset()
                line = [*command, "-n", rig.namespace, "-f", str(file)]
                run = partial(subprocess.run, line, env=env, check=True, capture_output=True)
                with took.profile(name, rig):
                    took.add(f"{name} new", timed(run))
                took.add(f"{name} unchanged", timed(run))
    for state, factor in (("unchanged", 2), ("new", 2.5)):
        work, peer = f"`lockstep apply`, 500 objects, {state}", "`kubectl apply --server-side`"
        yield faster(work, took[f"lockstep {state}"], peer, took[f"kubectl {state}"], factor)
    yield took.profiles("lockstep", "kubectl")


def services(binaries: Path) -> Iterator[Row]:
    with open_rig(binaries, 1000) as rig:
        for service in SERVICES:
            rig.start(f"{service}-2")
        rig.start("gateway")
        rig.settle()
        broker = rig.broker.facts
        env = {
            "LOCKSTEP_BROKER_URL": broker["management_url"],
            "LOCKSTEP_BROKER_USERNAME": broker["username"],
            "LOCKSTEP_BROKER_PASSWORD": broker["password"],
        }
        for service in SERVICES:
            replicas = [service, f"{service}-2"]
            addresses = ",".join(rig.state["processes"][name]["address"] for name in replicas)
            command = [str(binaries / "lockstep-load"), service, addresses]
            result = json.loads(
                subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE).stdout
            )
            method = f'method="{result["method"]}"'
            calls = [rig.metric(name, "lockstep_rpc_served_total", method) for name in replicas]
            shares = " and ".join(f"{100 * each / sum(calls):.0f}%" for each in calls)
            yield Row(
                f"{service}: `{result['method']}`, 8 callers, 2 replicas",
                f"{result['per_second']:,.0f} calls/s; 99th percentile {result['p99_ms']:.1f} ms; "
                f"replicas took {shares}",
            )
