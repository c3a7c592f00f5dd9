"""What a scene can do: narrate, run commands, look at the cluster and the broker, and check."""

import base64
import contextlib
import json
import os
import shlex
import subprocess
import sys
import textwrap
import time
import urllib.request
from collections.abc import Callable, Iterable
from pathlib import Path

from sandbox.client import Sandbox
from sandbox.host import ROOT, TOOLS, SandboxError
from sandbox.kube import Json, Kube

_PATIENCE = 120
# The gateway holds a set's progress back for up to a second, so a shorter pause says nothing.
_LULL = 2
_OUR_KINDS = ("manifestsets", "configureddaemonsets", "amqpusers", "amqpservers")


class ClaimError(SandboxError):
    """Something that a scene claims is not so."""


def styled(code: int, text: str) -> str:
    plain = not sys.stdout.isatty() or "NO_COLOR" in os.environ
    return text if plain else f"\033[{code}m{text}\033[0m"


def name_of(obj: Json) -> str:
    return str(obj["metadata"]["name"])


def uid_of(obj: Json) -> str:
    return str(obj["metadata"]["uid"])


def is_ready(obj: Json) -> bool:
    status, metadata = obj.get("status", {}), obj["metadata"]
    return (
        "deletionTimestamp" not in metadata
        and status.get("observedGeneration") in (None, metadata.get("generation"))
        and any((c["type"], c["status"]) == ("Ready", "True") for c in status.get("conditions", []))
    )


class Journal:
    """The JSON lines that are added to a file from now on."""

    def __init__(self, path: str) -> None:
        self._path = Path(path)
        self._offset = self._path.stat().st_size

    def read(self) -> list[Json]:
        entries = []
        for line in self._path.read_bytes()[self._offset :].splitlines():
            with contextlib.suppress(ValueError):  # Half a line, at either end.
                entries.append(json.loads(line))
        return entries


class Stage:
    """One scene's namespace, in a sandbox without nodes or broker users."""

    def __init__(self, sandbox: Sandbox, namespace: str) -> None:
        self.sandbox = sandbox
        self.namespace = namespace
        self._state = sandbox.command("ensure")
        self._logins = Journal(self._state["login_journal"])
        self.kube = Kube(Path(self._state["kubeconfig"]))
        config = json.loads(Path(self._state["kubeconfig"]).read_text())
        config["contexts"][0]["context"]["namespace"] = namespace
        kubeconfig = sandbox.directory / "demo.kubeconfig"
        kubeconfig.touch(mode=0o600)
        kubeconfig.write_text(json.dumps(config))
        self._env = {
            "PATH": f"{self._state['binaries']}:{TOOLS}/env/bin:{os.defpath}",
            "HOME": str(sandbox.directory),
            "KUBECONFIG": str(kubeconfig),
        }
        self.kube.request("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})

    def say(self, text: str) -> None:
        print("\n" + textwrap.fill(" ".join(text.split()), 96), flush=True)

    def show(self, text: str) -> None:
        print(textwrap.indent(text.rstrip(), "    "), flush=True)

    def run(self, command: str, stdin: str = "", exit_code: int = 0, quiet: bool = False) -> str:
        """Runs kubectl or lockstep in the project's root, without a shell. Returns its output."""
        done = subprocess.run(
            shlex.split(command),
            input=stdin,
            env=self._env,
            cwd=ROOT,
            text=True,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
        if not quiet:
            print(styled(36, f"  $ {command}"))
            if done.stdout:
                self.show(done.stdout)
        if done.returncode != exit_code:
            raise ClaimError(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
        return done.stdout

    def check(self, claim: str, holds: bool) -> None:
        if not holds:
            raise ClaimError(f"it is not true that {claim}")
        print(f"  {styled(32, 'ok')} {claim}", flush=True)

    def wait(self, claim: str, holds: Callable[[], bool]) -> None:
        """Checks a claim that takes a while to come true."""
        deadline = time.monotonic() + _PATIENCE
        while not (result := holds()) and time.monotonic() < deadline:
            time.sleep(0.1)
        self.check(claim, result)

    def check_quiet(self, seconds: int = 3) -> None:
        """Lets the last step's writes end, then checks that no others follow."""
        deadline = time.monotonic() + _PATIENCE
        while self._writes_during(_LULL) and time.monotonic() < deadline:
            pass
        self.check(f"nothing is written for {seconds} s", not self._writes_during(seconds))

    def add_server(self) -> None:
        """Applies examples/server.yaml, pointed at the sandbox's broker, as AMQPServer `rabbit`."""
        self.run(f"kubectl apply -f {shlex.quote(self._state['example_server'])}", quiet=True)

    def start_fleet(self) -> dict[str, Json]:
        """Sets up what the first scene shows, and returns the pods by node."""
        self.add_server()
        self.run(
            "kubectl apply -f examples/sandbox-nodes.yaml -f examples/compute.yaml", quiet=True
        )
        self.wait("five nodes run examples/compute.yaml", lambda: len(self.ready_pods()) == 5)
        return self.ready_pods()

    def objects(self, plural: str) -> list[Json]:
        """This namespace's objects of a core or a Lockstep resource, such as "secrets"."""
        group = "/apis/lockstep.dev/v1" if plural in _OUR_KINDS else "/api/v1"
        listing = self.kube.find(f"{group}/namespaces/{self.namespace}/{plural}")
        return list(listing["items"]) if listing else []

    def names(self, plural: str) -> set[str]:
        return set(map(name_of, self.objects(plural)))

    def ready_pods(self) -> dict[str, Json]:
        """By node."""
        return {pod["spec"]["nodeName"]: pod for pod in self.objects("pods") if is_ready(pod)}

    def secret(self, name: str) -> dict[str, str]:
        secret = self.kube.get(f"/api/v1/namespaces/{self.namespace}/secrets/{name}")
        return {key: base64.b64decode(value).decode() for key, value in secret["data"].items()}

    def broker_users(self) -> set[str]:
        return {user["name"] for user in self._ask_broker("users")} - {"admin"}

    def connected_users(self) -> set[str]:
        return {each["user"] for each in self._ask_broker("connections?disable_stats=true")}

    def logins(self, event: str) -> list[Json]:
        """This scene's pods' events of one kind, such as "login" or "refused"."""
        return [entry for entry in self._logins.read() if entry["event"] == event]

    def clear(self) -> None:
        """Deletes what the scene made, which Lockstep must let go of without a trace."""
        self.sandbox.command("ensure")
        for plural in _OUR_KINDS:
            if self.objects(plural):
                self.run(f"kubectl delete {plural} --all --timeout={_PATIENCE}s", quiet=True)
        self.kube.request("DELETE", f"/api/v1/namespaces/{self.namespace}")
        self.kube.request("DELETE", f"/api/v1/namespaces/{self.namespace}/pods")
        self.kube.request("DELETE", "/api/v1/nodes")
        if left := self.broker_users():
            raise ClaimError(f"the broker still has the users {', '.join(sorted(left))}")

    def _ask_broker(self, path: str) -> Iterable[Json]:
        broker = self._state["processes"]["rabbitmq"]
        login = base64.b64encode(f"{broker['username']}:{broker['password']}".encode()).decode()
        request = urllib.request.Request(
            f"{broker['management_url']}/api/{path}", headers={"Authorization": f"Basic {login}"}
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(request, timeout=30) as response:
            return list(json.load(response))

    def _writes_during(self, seconds: float) -> list[Json]:
        audit = Journal(self._state["audit_log"])
        time.sleep(seconds)
        return [
            event
            for event in audit.read()
            if event["user"]["username"] == self._state["gateway_user"]
            and "dryRun=All" not in event["requestURI"]
        ]


def config_name(pod: Json) -> str:
    """The Secret that a pod of examples/compute.yaml mounts."""
    volumes = {volume["name"]: volume for volume in pod["spec"]["volumes"]}
    return str(volumes["config"]["secret"]["secretName"])
