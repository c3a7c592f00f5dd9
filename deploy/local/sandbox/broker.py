"""RabbitMQ brokers with the management plugin."""

import base64
import secrets
import shutil
from collections.abc import Sequence
from dataclasses import dataclass, field

from sandbox import pki
from sandbox.host import LOOPBACK, ROOT, TOOLS, SandboxError, tool
from sandbox.kube import Json
from sandbox.process import Site, Spec, accepts, answers

_PREFIXES = {"4.2": TOOLS / "env", "3.10": TOOLS / "rabbitmq-3.10"}

# Loopback only; our own epmd, since Erlang's would outlive us; no busy-waiting schedulers.
_ERLANG_FLAGS = (
    "-kernel inet_dist_use_interface {127,0,0,1} -start_epmd false "
    "+sbwt none +sbwtdcpu none +sbwtdio none"
)


@dataclass(frozen=True)
class BrokerOptions:
    version: str = "4.2"
    path_prefix: str = ""  # Of the management API, as in "/rabbit".
    tls_names: Sequence[str] = ()  # If any, TLS listeners with a certificate for these names.
    config: Sequence[str] = ()  # Further lines for rabbitmq.conf.


@dataclass(frozen=True)
class Membership:
    """What the nodes of one RabbitMQ cluster share."""

    nodes: Sequence[str] = ()  # Empty for a broker on its own.
    password: str = field(default_factory=lambda: secrets.token_hex(12))
    cookie: str = field(default_factory=lambda: secrets.token_hex(12))

    def config(self) -> list[str]:
        peers = [
            f"cluster_formation.classic_config.nodes.{number} = {node}@localhost"
            for number, node in enumerate(self.nodes, 1)
        ]
        return (
            ["cluster_formation.peer_discovery_backend = classic_config", *peers] if peers else []
        )


def epmd_spec(port: int) -> Spec:
    """Erlang's name server, shared by the sandbox's brokers."""
    return Spec(
        name="epmd",
        program=tool("epmd"),
        args=["-address", LOOPBACK, "-port", str(port)],
        ready=lambda: accepts(port),
    )


class Broker:
    """Writes one broker's settings, and says how to run it."""

    def __init__(
        self, name: str, options: BrokerOptions, membership: Membership, site: Site, epmd_port: int
    ) -> None:
        prefix = _PREFIXES.get(options.version)
        if prefix is None:
            raise SandboxError(f"no RabbitMQ {options.version}: choose {' or '.join(_PREFIXES)}")
        self.options = options
        self._home = home = site.scratch / name
        home.mkdir(exist_ok=True)
        amqp, management = site.ports.take(), site.ports.take()
        cookie = home / ".erlang.cookie"
        cookie.touch(mode=0o600)
        cookie.write_text(membership.cookie)
        password = membership.password
        config = [
            f"listeners.tcp.1 = {site.listen}:{amqp}",
            f"management.tcp.ip = {site.listen}",
            f"management.tcp.port = {management}",
            "default_user = admin",
            f"default_pass = pw{password}",
            "log.console = true",
            "log.console.level = warning",
            "log.file = false",
            *membership.config(),
        ]
        facts: Json = {
            "version": options.version,
            "address": f"{site.address}:{amqp}",
            "management_url": f"http://{site.address}:{management}{options.path_prefix}",
            "username": "admin",
            "password": f"pw{password}",
        }
        if options.path_prefix:
            config.append(f"management.path_prefix = {options.path_prefix}")
        if options.tls_names:
            amqps, https = site.ports.take(), site.ports.take()
            self.renew_certificates()
            config += self._tls_config(amqps, https)
            facts |= {
                "tls_address": f"{LOOPBACK}:{amqps}",
                "tls_management_url": f"https://{LOOPBACK}:{https}{options.path_prefix}",
                "ca_file": str(home / "ca.crt"),
            }
        (home / "rabbitmq.conf").write_text("\n".join([*config, *options.config, ""]))
        (home / "plugins").write_text("[rabbitmq_management].\n")

        login = base64.b64encode(f"admin:{facts['password']}".encode()).decode()
        # The HTTP port opens before the AMQP port does.
        check = f"{options.path_prefix}/api/health/checks/port-listener/{amqp}"
        self.spec = Spec(
            name=name,
            program=str(prefix / "lib/rabbitmq/sbin/rabbitmq-server"),
            env={
                "PATH": f"{prefix}/bin:/usr/bin:/bin",
                "HOME": str(home),
                "LC_ALL": "C.UTF-8",
                "ERL_EPMD_ADDRESS": LOOPBACK,
                "ERL_EPMD_PORT": str(epmd_port),
                "ERL_CRASH_DUMP_SECONDS": "0",
                "RUNNING_UNDER_SYSTEMD": "true",  # The script then becomes the VM: one pid.
                "RABBITMQ_NODENAME": f"{name}@localhost",
                "RABBITMQ_DIST_PORT": str(site.ports.take()),
                "RABBITMQ_CONFIG_FILE": str(home / "rabbitmq.conf"),
                "RABBITMQ_ENABLED_PLUGINS_FILE": str(home / "plugins"),
                "RABBITMQ_MNESIA_BASE": str(home / "data"),
                "RABBITMQ_LOG_BASE": str(home / "log"),
                "RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS": _ERLANG_FLAGS,
            },
            needs=["epmd"],
            ready=lambda: answers(management, check, {"Authorization": f"Basic {login}"}),
            facts=facts,
        )

    def example_server(self) -> str:
        """The example AMQPServer and its Secret, for this broker."""
        facts = self.spec.facts
        return (
            (ROOT / "examples/server.yaml")
            .read_text()
            .replace("http://rabbit.example:15672", facts["management_url"])
            .replace("rabbit.example:5672", facts["address"])
            .replace("change-me", facts["password"])
        )

    def erase_data(self) -> None:
        """The broker must not be running."""
        shutil.rmtree(self._home / "data", ignore_errors=True)

    def renew_certificates(self) -> None:
        """Replaces the certificate and its authority. The broker must not be running."""
        if not self.options.tls_names:
            raise SandboxError("this broker has no TLS listeners")
        pki.write_server_identity(self._home, self.options.tls_names)

    def _tls_config(self, amqps: int, https: int) -> list[str]:
        files = {"cacertfile": "ca.crt", "certfile": "tls.crt", "keyfile": "tls.key"}
        return [
            f"listeners.ssl.1 = {LOOPBACK}:{amqps}",
            "ssl_options.verify = verify_none",
            "ssl_options.fail_if_no_peer_cert = false",
            f"management.ssl.ip = {LOOPBACK}",
            f"management.ssl.port = {https}",
            *(
                f"{section}.{key} = {self._home / file}"
                for section in ("ssl_options", "management.ssl")
                for key, file in files.items()
            ),
        ]
