"""One sandbox with a fleet of realistic nodes, and the instruments that read it."""

import base64
import contextlib
import http.client
import itertools
import json
import os
import tempfile
import threading
import time
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sandbox.client import Sandbox, launch
from sandbox.kube import Json, Kube
from sandbox.servers import SERVERS, SERVICES

WIDTH = 16
PATIENCE = 1200.0
GROUP = "/apis/lockstep.dev/v1"
_ETCD_COMMIT_INTERVAL = 0.1


def in_parallel[T](work: Callable[[T], object], items: Iterable[T]) -> None:
    with ThreadPoolExecutor(WIDTH) as pool:
        list(pool.map(work, items))


def timed(work: Callable[[], object]) -> float:
    start = time.monotonic()
    work()
    return time.monotonic() - start


def wait_until(what: str, holds: Callable[[], bool], interval: float = 0.05) -> None:
    deadline = time.monotonic() + PATIENCE
    while not holds():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain until {what}")
        time.sleep(interval)


def _node(index: int, role: str) -> Json:
    name = f"node-{index}"
    labels = {f"example.com/label-{i}": f"value-{(index + i) % 7}" for i in range(17)}
    images = [
        {
            "names": [f"images.example/app-{i}@sha256:{i:064x}", f"images.example/app-{i}:1.{i}"],
            "sizeBytes": 100_000_000 + i,
        }
        for i in range(40)
    ]
    return {
        "metadata": {
            "name": name,
            "labels": labels | {"role": role, "rack": str(index // 40), "group": str(index // 50)},
        },
        "status": {
            "images": images,
            "addresses": [
                {"type": "Hostname", "address": name},
                {"type": "InternalIP", "address": f"10.0.{index // 250}.{index % 250}"},
            ],
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    }


class Management:
    """A broker's management API. Thread-safe; each thread keeps one connection alive."""

    def __init__(self, facts: Json) -> None:
        self.facts = facts
        login = base64.b64encode(f"{facts['username']}:{facts['password']}".encode()).decode()
        self._headers = {"Authorization": f"Basic {login}", "Content-Type": "application/json"}
        self._local = threading.local()

    def call(self, method: str, path: str, body: Json | None = None) -> bytes:
        if time.monotonic() - getattr(self._local, "used", 0.0) > 5:
            address = urllib.parse.urlsplit(self.facts["management_url"]).netloc
            self._local.connection = http.client.HTTPConnection(address, timeout=120)
        connection: http.client.HTTPConnection = self._local.connection
        payload = None if body is None else json.dumps(body).encode()
        connection.request(method, f"/api/{path}", payload, self._headers)
        response = connection.getresponse()
        reply = response.read()
        self._local.used = time.monotonic()
        if response.status >= 300:
            raise RuntimeError(f"{method} {path}: {response.status}")
        return reply

    def users(self) -> list[Json]:
        users: list[Json] = json.loads(self.call("GET", "users"))
        return [user for user in users if user["name"] != self.facts["username"]]

    def empty(self) -> None:
        names = [user["name"] for user in self.users()]
        batches = [names[i : i + 50] for i in range(0, len(names), 50)]
        in_parallel(lambda batch: self.call("POST", "users/bulk-delete", {"users": batch}), batches)


class Rig:
    """No scheduler or kubelet runs, so the clock stops when a pod exists."""

    def __init__(self, sandbox: Sandbox, nodes: int, spares: int) -> None:
        self.sandbox = sandbox
        self.size = nodes
        self.state = sandbox.command("ensure", names=["apiserver", "rabbitmq", *SERVICES])
        self.kube = Kube(Path(self.state["kubeconfig"]))
        self.broker = Management(self.state["processes"]["rabbitmq"])
        self.spares = [f"node-{i}" for i in range(nodes, nodes + spares)]
        self._rounds = 0
        self.namespace = "default"
        self._add_account()
        in_parallel(
            lambda i: self.post("/api/v1/nodes", _node(i, "compute" if i < nodes else "spare")),
            range(nodes + spares),
        )

    def post(self, path: str, body: Json) -> bytes:
        return self.kube.request("POST", path, body)

    def path(self, plural: str, group: str = "/api/v1") -> str:
        return f"{group}/namespaces/{self.namespace}/{plural}"

    def start(self, name: str, *flags: str) -> None:
        self.state = self.sandbox.command("start", name=name, flags=flags)

    def reset(self) -> None:
        """Stops the controllers, drops the last round's objects, and opens a new namespace."""
        for name in ("gateway", "controller-manager"):
            self.state = self.sandbox.command("kill", name=name)
        if self._rounds > 0:
            self._drop_namespace()
        self.broker.empty()
        self._rounds += 1
        self.namespace = f"round-{self._rounds}"
        self.post("/api/v1/namespaces", {"metadata": {"name": self.namespace}})
        self._add_account()
        self.settle()

    def _add_account(self) -> None:
        self.post(self.path("serviceaccounts"), {"metadata": {"name": "default"}})

    def _drop_namespace(self) -> None:
        """Straight from etcd, since finalizers and the garbage collector would take minutes."""
        kinds = ["pods", "secrets", "configmaps", "events", "daemonsets", "controllerrevisions"]
        ours = ["amqpusers", "amqpservers", "configureddaemonsets", "manifestsets"]
        kinds += [f"lockstep.dev/{kind}" for kind in ours]
        for kind in kinds:
            _drop_keys(self.state["processes"]["etcd"]["url"], f"/registry/{kind}/{self.namespace}")

    def settle(self) -> None:
        """Waits until the sandbox's processes have been nearly idle for half a second."""
        running = [name for name, each in self.state["processes"].items() if each.get("pid")]

        def idle() -> bool:
            before = self.cpu(running)
            time.sleep(0.5)
            return self.cpu(running) - before < 0.06

        wait_until("the servers are idle", idle, 0)

    def cpu(self, names: Iterable[str] = SERVERS) -> float:
        """Seconds of processor time that these processes have used."""
        ticks = 0
        for name in names:
            with contextlib.suppress(FileNotFoundError):
                fields = self._proc(name, "stat").rpartition(")")[2].split()
                ticks += int(fields[11]) + int(fields[12])
        return ticks / os.sysconf("SC_CLK_TCK")

    def cpu_by_party(self) -> dict[str, float]:
        """Includes the programs that this one has run and waited for."""
        used = os.times()
        return {
            "API server and etcd": self.cpu(["apiserver", "etcd"]),
            "RabbitMQ": self.cpu(["rabbitmq"]),
            "Lockstep's servers": self.cpu(),
            "kube-controller-manager": self.cpu(["controller-manager"]),
            "client": used.user + used.system + used.children_user + used.children_system,
        }

    def resident_megabytes(self, name: str) -> float:
        return int(self._proc(name, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6

    def peak_megabytes(self, name: str) -> float:
        return int(self._proc(name, "status").partition("VmHWM:")[2].split()[0]) * 1024 / 1e6

    def _proc(self, name: str, file: str) -> str:
        return Path(f"/proc/{self.state['processes'][name].get('pid')}/{file}").read_text()

    def metric(self, name: str, prefix: str, *containing: str) -> float:
        text = _open(self.state["processes"][name]["metrics_url"] + "/metrics").decode()
        lines = (line for line in text.splitlines() if line.startswith(prefix))
        return sum(float(x.split()[-1]) for x in lines if all(part in x for part in containing))

    def broker_requests(self, *containing: str) -> float:
        return self.metric("amqp", "lockstep_broker_requests_total", *containing)

    def gateway_writes(self) -> list[Json]:
        """The objectRef of each of its writes so far, but for the Lease and dry runs."""
        entries = map(json.loads, Path(self.state["audit_log"]).read_text().splitlines())
        return [
            entry["objectRef"]
            for entry in entries
            if entry["user"]["username"] == self.state["gateway_user"]
            and entry["objectRef"]["resource"] != "leases"
            and "dryRun=" not in entry["requestURI"]
        ]

    def time_until_pods(
        self, count: int, trigger: Callable[[], object], start_them: bool = False
    ) -> float:
        """Seconds from `trigger` until a watch has seen `count` new pods in the namespace.

        With `start_them`, each is marked Ready as soon as it is seen."""
        version = self.kube.get(self.path("pods") + "?limit=1")["metadata"]["resourceVersion"]

        def watch(version: str) -> float:
            added = 0
            with ThreadPoolExecutor(WIDTH) as kubelets:
                while True:  # The API server ends a watch that falls behind.
                    for event in self.kube.watch(self.path("pods"), {"resourceVersion": version}):
                        metadata = event["object"]["metadata"]
                        version = metadata["resourceVersion"]
                        if event["type"] != "ADDED":
                            continue
                        if start_them:
                            kubelets.submit(self._mark_ready, metadata["name"])
                        added += 1
                        if added == count:
                            return time.monotonic()

        pool = ThreadPoolExecutor(1)
        end = pool.submit(watch, version)
        pool.shutdown(wait=False)
        self.settle()
        start = time.monotonic()
        trigger()
        return end.result(PATIENCE) - start

    def mark_pods_ready(self) -> None:
        names = [pod["metadata"]["name"] for pod in self.kube.get(self.path("pods"))["items"]]
        in_parallel(self._mark_ready, names)

    def _mark_ready(self, pod: str) -> None:
        status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        self.kube.patch(f"{self.path('pods')}/{pod}/status", {"status": status})

    @contextlib.contextmanager
    def churning(self, change: Callable[[int], object], per_second: float) -> Iterator[None]:
        """Calls `change` with 0, 1 and so on at that pace, until the block ends."""
        ended = threading.Event()

        def churn() -> None:
            start = time.monotonic()
            for i in itertools.count():
                if ended.wait(start + i / per_second - time.monotonic()):
                    return
                change(i)

        with ThreadPoolExecutor(1) as pool:
            churner = pool.submit(churn)
            try:
                yield
            finally:
                ended.set()
            churner.result()


def _open(url: str, body: bytes | None = None) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(url, body) as response:
        reply: bytes = response.read()
        return reply


def _drop_keys(etcd_url: str, folder: str) -> None:
    """A few in each commit. etcd 3.4 keeps a buffer as large as its largest commit, and copies it
    for every read, so one large deletion would slow all later rounds."""
    start, end = (base64.b64encode(f"{folder}{last}".encode()).decode() for last in "/0")
    page = json.dumps({"key": start, "range_end": end, "keys_only": True, "limit": 250}).encode()
    while True:
        found = json.loads(_open(f"{etcd_url}/v3/kv/range", page))
        keys = {"key": start, "range_end": found["kvs"][-1]["key"] if found.get("more") else end}
        _open(f"{etcd_url}/v3/kv/deleterange", json.dumps(keys).encode())
        if not found.get("more"):
            return
        time.sleep(_ETCD_COMMIT_INTERVAL)


@contextlib.contextmanager
def open_rig(binaries: Path, nodes: int, spares: int = 0) -> Iterator[Rig]:
    with (
        tempfile.TemporaryDirectory(prefix="lockstep-bench-") as directory,
        launch(Path(directory), binaries) as sandbox,
    ):
        yield Rig(sandbox, nodes, spares)
        sandbox.down()
