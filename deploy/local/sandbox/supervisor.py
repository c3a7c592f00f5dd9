"""The sandbox's processes, and the commands that act on them."""

import json
import re
import threading
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path

from sandbox import servers
from sandbox.broker import Broker, BrokerOptions, Membership, epmd_spec
from sandbox.cluster import Cluster
from sandbox.host import SandboxError
from sandbox.kube import Json
from sandbox.process import Process, Site, Spec
from sandbox.real_node import RealNode

EVERYTHING = ("controller-manager", "scheduler", "simulator", "rabbitmq", *servers.SERVERS)


class Supervisor:
    """Runs one command at a time. Only `close` may be called beside one."""

    def __init__(self, site: Site, control_socket: Path) -> None:
        self._site = site
        self._control_socket = control_socket
        self._state_file = site.directory / "sandbox.json"
        # A command that `close` interrupts must not write the file again.
        self._publishing = threading.Lock()
        self._closed = False
        self._cluster = Cluster(site)
        self._epmd_port = site.ports.take()
        self._processes: dict[str, Process] = {}
        self._brokers: dict[str, Broker] = {}
        for spec in (*self._cluster.specs(), epmd_spec(self._epmd_port)):
            self._declare(spec)
        if site.has_real_node:
            for spec in RealNode(site, self._cluster.kubeconfig("simulator")).specs():
                self._declare(spec)
        self._declare_broker("rabbitmq", BrokerOptions(), Membership())
        for name in servers.SERVERS:
            self._declare_server(name)
        self._example_server = site.directory / "server.yaml"
        self._example_server.touch(mode=0o600)
        self._example_server.write_text(self._brokers["rabbitmq"].example_server())

    def execute(self, command: str, arguments: Json) -> None:
        commands: dict[str, Callable[..., None]] = {
            "status": lambda: None,
            "ensure": self._ensure,
            "start": self._start,
            "stop": lambda name: self._find(name).stop(),
            "kill": lambda name: self._find(name).kill(),
            "freeze": lambda name: self._find(name).freeze(),
            "thaw": lambda name: self._find(name).thaw(),
            "add-broker": self._add_broker,
            "add-broker-cluster": self._add_broker_cluster,
            "wipe": self._wipe,
            "renew-ca": lambda name: self._restart_broker(name, Broker.renew_certificates),
        }
        if command not in commands:
            raise SandboxError(f"no command {command!r}: choose from {', '.join(commands)}")
        commands[command](**arguments)

    def publish(self) -> Json:
        """Writes sandbox.json, and returns its content."""
        state = self._cluster.facts() | {
            "control_socket": str(self._control_socket),
            "example_server": str(self._example_server),
            "binaries": str(self._site.binaries),
            "processes": {name: each.describe() for name, each in self._processes.items()},
        }
        with self._publishing:
            if not self._closed:
                draft = self._state_file.with_suffix(".new")
                draft.touch(mode=0o600)
                draft.write_text(json.dumps(state, indent=2))
                draft.replace(self._state_file)
        return state

    def close(self) -> None:
        """Ends every process. Their data is about to go, so none needs a clean stop."""
        with self._publishing:
            self._closed = True
        for process in reversed(list(self._processes.values())):
            process.close()
        self._state_file.unlink(missing_ok=True)

    def _ensure(self, names: Sequence[str] = EVERYTHING) -> None:
        """Brings these, and what they need, to their usual state, and drops further replicas."""
        for name in list(self._processes):
            if servers.kind_of(name) not in (None, name):
                self._processes.pop(name).kill()
        self._bring_up(names or EVERYTHING)

    def _bring_up(self, names: Iterable[str]) -> None:
        def bring_up(process: Process) -> None:
            for need in process.spec.needs:
                bring_up(self._find(need))
            process.ensure()

        # Not a `with` block: the first failure is reported without waiting for the others.
        pool = ThreadPoolExecutor(len(self._processes))
        started = [pool.submit(bring_up, self._find(name)) for name in names]
        pool.shutdown(wait=False)
        for each in as_completed(started):
            each.result()

    def _start(self, name: str, flags: Sequence[str] = ()) -> None:
        if name not in self._processes and servers.kind_of(name):
            self._declare_server(name)
        process = self._find(name)
        self._bring_up(need for need in process.spec.needs if not self._find(need).alive)
        process.start(flags)

    def _add_broker(self, name: str, **options: object) -> None:
        """Repeating it with the same options only makes sure that the broker runs."""
        wanted = BrokerOptions(**options)  # type: ignore[arg-type]
        if name not in self._brokers or self._brokers[name].options != wanted:
            self._check_broker_name(name)
            self._declare_broker(name, wanted, Membership())
        self._bring_up([name])

    def _add_broker_cluster(self, name: str) -> None:
        """Repeating it starts the nodes that are down, together, as a lost quorum needs."""
        membership = Membership([f"{name}-{number}" for number in (1, 2, 3)])
        if not all(node in self._brokers for node in membership.nodes):
            for node in membership.nodes:
                self._check_broker_name(node)
            for node in membership.nodes:
                self._declare_broker(node, BrokerOptions(), membership)
        self._bring_up(membership.nodes)

    def _check_broker_name(self, name: str) -> None:
        if name in self._processes or servers.kind_of(name):
            raise SandboxError(f"the name {name} is taken")
        if not re.fullmatch(r"[a-z][a-z0-9-]{0,30}", name):
            raise SandboxError(f"{name!r} is no broker name: use a-z, 0-9 and dashes")

    def _wipe(self, name: str) -> None:
        if name != "etcd":
            self._restart_broker(name, Broker.erase_data)
            return
        # Whatever has seen the old cluster must forget it.
        running = [
            each
            for each, process in self._processes.items()
            if process.alive and (each == "etcd" or {"etcd", "apiserver"} & {*process.spec.needs})
        ]
        for each in reversed(running):
            self._find(each).kill()
        self._cluster.erase_data()
        self._bring_up(running)

    def _restart_broker(self, name: str, meanwhile: Callable[[Broker], None]) -> None:
        if name not in self._brokers:
            raise SandboxError(f"no broker {name!r}: there are {', '.join(self._brokers)}")
        process = self._find(name)
        # A kill may lose the latest writes, which matters unless they are to be erased.
        (process.kill if meanwhile is Broker.erase_data else process.stop)()
        try:
            meanwhile(self._brokers[name])
        finally:
            self._bring_up([name])

    def _find(self, name: str) -> Process:
        if name not in self._processes:
            raise SandboxError(f"no process {name!r}: there are {', '.join(self._processes)}")
        return self._processes[name]

    def _declare(self, spec: Spec) -> None:
        self._processes[spec.name] = Process(spec, self._site)

    def _declare_broker(self, name: str, options: BrokerOptions, membership: Membership) -> None:
        self._brokers[name] = Broker(name, options, membership, self._site, self._epmd_port)
        self._declare(self._brokers[name].spec)

    def _declare_server(self, name: str) -> None:
        if servers.kind_of(name) == "gateway":
            kubeconfig = self._cluster.kubeconfig("gateway")
            self._declare(servers.gateway_spec(name, self._site, kubeconfig, self._addresses))
        else:
            self._declare(servers.service_spec(name, self._site))

    def _addresses(self, service: str) -> list[str]:
        return [
            process.spec.facts["address"]
            for name, process in self._processes.items()
            if servers.kind_of(name) == service
        ]
