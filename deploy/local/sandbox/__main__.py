"""The sandbox's command line."""

import argparse
import json
import shlex
import sys
from pathlib import Path

from sandbox.client import Sandbox, launch
from sandbox.daemon import serve
from sandbox.host import ROOT, SandboxError
from sandbox.kube import Json

_BY_NAME = {
    "stop": "end a process with SIGTERM, and wait for it",
    "kill": "end a process with SIGKILL",
    "freeze": "suspend a process, leaving its sockets open",
    "thaw": "resume a frozen process",
    "wipe": "restart a broker, or etcd and so the whole cluster, without its data",
    "add-broker-cluster": "start a RabbitMQ cluster of three nodes: NAME-1 to NAME-3",
    "renew-ca": "restart a TLS broker with a certificate from a new authority",
}


def _absolute(text: str) -> Path:
    return Path(text).absolute()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="sandbox", description="See docs/sandbox.md.")
    parser.add_argument("--dir", type=_absolute, default=ROOT / ".sandbox", help="state and logs")
    verbs = parser.add_subparsers(dest="command", required=True)

    up = verbs.add_parser("up", help="start a sandbox and leave it running")
    ensure = verbs.add_parser("ensure", help="restart what is stopped, changed or rebuilt")
    for each in (up, ensure):
        each.add_argument("names", nargs="*", help="only these processes, and what they need")
    daemon = verbs.add_parser("serve", help="run an empty sandbox in the foreground")
    daemon.add_argument(
        "--owner", type=int, required=True, help="the parent's pid: go down with it"
    )
    for each in (up, daemon):
        each.add_argument("--binaries", type=_absolute, default=ROOT / "build/bin")
    verbs.add_parser("down", help="end every process and remove the data")
    verbs.add_parser("status", help="print addresses, pids and log paths as JSON")

    start = verbs.add_parser("start", help="start a process, or a new replica such as naming-2")
    start.add_argument("name")
    start.add_argument("flags", nargs=argparse.REMAINDER, help="further --flag=value arguments")
    for verb, summary in _BY_NAME.items():
        verbs.add_parser(verb, help=summary).add_argument("name")

    broker = verbs.add_parser("add-broker", help="start a further RabbitMQ")
    broker.add_argument("name")
    broker.add_argument("--version", default="4.2", help="4.2 or 3.10")
    broker.add_argument("--path-prefix", default="", help="of the management API")
    broker.add_argument("--tls-name", dest="tls_names", action="append", default=[])
    broker.add_argument("--config", action="append", default=[], help="a rabbitmq.conf line")
    return parser


def _print_summary(state: Json, directory: Path) -> None:
    print(f"export KUBECONFIG={shlex.quote(state['kubeconfig'])}")
    for name, process in state["processes"].items():
        keys = ("url", "address", "management_url", "metrics_url")
        addresses = [process[key] for key in keys if key in process]
        if addresses and process["state"] == "running":
            print(f"# {name:<10} {'  '.join(addresses)}")
    print(f"# Logs, pids and the broker's password: {directory}/sandbox.json")


def main() -> None:
    arguments = vars(_parser().parse_args())
    directory, command = arguments.pop("dir"), arguments.pop("command")
    if command == "serve":
        serve(directory, **arguments)
    elif command == "up":
        with launch(directory, arguments["binaries"]) as sandbox:
            sandbox.command("ensure", names=arguments["names"])
            _print_summary(sandbox.command("detach"), directory)
    elif command == "down":
        Sandbox(directory).down()
    else:
        state = Sandbox(directory).command(command, **arguments)
        if command in ("status", "add-broker"):
            shown = state["processes"][arguments["name"]] if arguments else state
            print(json.dumps(shown, indent=2))


if __name__ == "__main__":
    try:
        main()
    except SandboxError as error:
        sys.exit(f"sandbox: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
