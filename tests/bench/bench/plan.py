"""`lockstep plan` for 5,000 nodes, beside kubectl listing what the plan reads."""

import json
import multiprocessing
import resource
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

from bench import workloads
from bench.rig import Rig, open_rig
from bench.table import Row, Samples, at_most
from sandbox.host import tool

_NODES = 5000
_MOST_MEGABYTES = 300
_KINDS = (
    "nodes,pods,secrets,configmaps,jobs,daemonsets,statefulsets,"
    "amqpusers,amqpservers,manifestsets,configureddaemonsets"
)


def _measure(command: list[str], env: dict[str, str], output: Path) -> tuple[int, float, float]:
    """The exit code, the seconds, and the peak memory in MB."""
    with output.open("w") as file:
        start = time.monotonic()
        code = subprocess.run(command, env=env, stdout=file, check=False).returncode
    seconds = time.monotonic() - start
    return code, seconds, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e6


def _run(rig: Rig, took: Samples, name: str, command: list[str], exit_code: int) -> Path:
    """Returns the file that has its output."""
    output = rig.sandbox.directory / "output"
    env = {"KUBECONFIG": rig.state["kubeconfig"], "HOME": str(rig.sandbox.directory)}
    rig.settle()
    # Linux counts a parent's memory toward its child's peak, so the parent is a new, small process.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as parent:
        run = parent.submit(_measure, [*command, "-n", rig.namespace], env, output)
        code, seconds, megabytes = run.result()
    if code != exit_code:
        raise RuntimeError(f"{name} exited with {code}")
    took.add(name, seconds)
    took.add(f"{name} MB", megabytes)
    return output


def plan(binaries: Path, rounds: int) -> Iterator[Row]:
    took = Samples()
    with open_rig(binaries, _NODES) as rig:
        workloads.run_fleet(rig, partial(workloads.add_set, rig))
        changed = workloads.ours("ConfiguredDaemonSet", workloads.SET, workloads.set_spec())
        changed["spec"]["values"]["workers"] = 8
        file = rig.sandbox.directory / "set.json"
        file.write_text(json.dumps(changed))
        command = [str(binaries / "lockstep"), "plan", "-f", str(file), "-o", "json"]
        for _ in range(rounds):
            planned = json.loads(_run(rig, took, "plan", command, 1).read_text())["sets"][0]
            if len(planned["nodes"]["restarted"]) != _NODES or len(planned["groups"]) != 1:
                raise RuntimeError("the plan does not restart every node in one group")
            for output in ("json", "name"):
                _run(rig, took, output, [tool("kubectl"), "get", _KINDS, "-o", output], 0)
    work = "`lockstep plan` of a changed config at 5,000"
    yield at_most(work, took["plan"], "`kubectl get -o json` of its inputs", took["json"], 2)
    yield took.spreads("plan", "json")
    yield at_most("The same", took["plan"], "`kubectl get -o name`", took["name"], 2)
    megabytes = took["plan MB"]
    yield Row(
        "…peak memory",
        f"{megabytes:.0f} MB",
        f"`kubectl get -o json`: {took['json MB']:.0f} MB",
        target=f"under {_MOST_MEGABYTES} MB",
        met=megabytes < _MOST_MEGABYTES,
    )
