"""The Kubernetes control plane, and the simulator that stands in for its kubelets."""

import json
import secrets
import shutil
import subprocess
import time
from pathlib import Path

from sandbox import pki
from sandbox.host import CHART, LOOPBACK, ROOT, SandboxError, tool
from sandbox.kube import Json, Kube
from sandbox.process import START_TIMEOUT, Site, Spec, answers

NAMESPACE = "lockstep-system"
GATEWAY_USER = f"system:serviceaccount:{NAMESPACE}:lockstep-gateway"

# Each kubeconfig's user and groups.
_USERS = {
    "admin": ("admin", "system:masters"),
    "controllers": ("controller-manager", "system:masters"),
    "scheduler": ("scheduler", "system:masters"),
    "simulator": ("simulator", "system:masters"),
    "gateway": (GATEWAY_USER, "system:serviceaccounts"),
    # The benchmarks' peer passes RBAC and flow control, as the gateway does.
    "peer": ("system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccounts"),
}

# Node lifecycle is left out: the simulator sends no heartbeats, and sets those taints itself.
_CONTROLLERS = (
    "clusterrole-aggregation",
    "cronjob",
    "daemonset",
    "deployment",
    "disruption",
    "garbage-collector",
    "job",
    "namespace",
    "persistentvolume-binder",
    "persistentvolume-protection",
    "persistentvolumeclaim-protection",
    "pod-garbage-collector",
    "replicaset",
    "replicationcontroller",
    "resourcequota",
    "root-ca-certificate-publisher",
    "serviceaccount",
    "serviceaccount-token",
    "statefulset",
    "taint-eviction",
    "ttl-after-finished",
)

_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["system:apiserver", "scheduler", "simulator"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}

# The one right that the gateway has here beyond the chart's, which grants it account by account.
_IMPERSONATION = f"""
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{name: sandbox-impersonation}}
rules: [{{apiGroups: [""], resources: [serviceaccounts], verbs: [impersonate]}}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{name: sandbox-impersonation}}
roleRef: {{kind: ClusterRole, name: sandbox-impersonation}}
subjects: [{{kind: User, name: "{GATEWAY_USER}"}}]
"""

_REAL_NODE_CONTROLLERS = ("endpointslice", "node-lifecycle")
_API_SERVICE = "10.96.0.1"
_UNTHROTTLED = ("--kube-api-qps=2000", "--kube-api-burst=4000")
_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"


def _is_established(definition: Json) -> bool:
    conditions = definition.get("status", {}).get("conditions") or []
    return any((each["type"], each["status"]) == ("Established", "True") for each in conditions)


class Cluster:
    """Writes the cluster's credentials and settings, and says how to run its processes."""

    def __init__(self, site: Site) -> None:
        self._site = site
        self._port = site.ports.take()
        self._files = site.scratch / "kubernetes"
        self._files.mkdir()
        self._audit_log = site.directory / "audit.jsonl"
        self._journal = site.directory / "logins.jsonl"
        for file in (self._audit_log, self._journal):
            file.write_text("")
        pki.write_server_identity(self._files, [LOOPBACK, "localhost", _API_SERVICE])
        pki.write_key(self._files / "accounts.key")
        (self._files / "audit.json").write_text(json.dumps(_AUDIT_POLICY))
        with (self._files / "tokens.csv").open("w") as tokens:
            for role, (user, group) in _USERS.items():
                token = secrets.token_hex(16)
                print(token, user, role, group, sep=",", file=tokens)
                self._write_kubeconfig(role, token)
        self._kube = Kube(self.kubeconfig("admin"))

    def kubeconfig(self, role: str) -> Path:
        return self._site.directory / ("kubeconfig" if role == "admin" else f"{role}.kubeconfig")

    def facts(self) -> Json:
        return {
            "kubeconfig": str(self.kubeconfig("admin")),
            "gateway_kubeconfig": str(self.kubeconfig("gateway")),
            "gateway_user": GATEWAY_USER,
            "peer_kubeconfig": str(self.kubeconfig("peer")),
            "audit_log": str(self._audit_log),
            "login_journal": str(self._journal),
        }

    def specs(self) -> list[Spec]:
        etcd = self._etcd()
        return [
            etcd,
            self._apiserver(etcd.facts["url"]),
            self._controller_manager(),
            self._scheduler(),
            self._simulator(),
        ]

    def _write_kubeconfig(self, role: str, token: str) -> None:
        cluster = {
            "server": f"https://{LOOPBACK}:{self._port}",
            "certificate-authority": str(self._files / "ca.crt"),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": role, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": role}}],
            "current-context": "sandbox",
        }
        self.kubeconfig(role).touch(mode=0o600)
        self.kubeconfig(role).write_text(json.dumps(config, indent=2))

    def erase_data(self) -> None:
        """Makes it a new, empty cluster. None of its processes may be running."""
        shutil.rmtree(self._site.scratch / "etcd", ignore_errors=True)

    def _etcd(self) -> Spec:
        port = self._site.ports.take()
        url, peer = f"http://{LOOPBACK}:{port}", f"http://{LOOPBACK}:{self._site.ports.take()}"
        return Spec(
            name="etcd",
            program=tool("etcd"),
            args=[
                f"--data-dir={self._site.scratch}/etcd",
                f"--listen-client-urls={url}",
                f"--advertise-client-urls={url}",
                f"--listen-peer-urls={peer}",
                f"--initial-advertise-peer-urls={peer}",
                f"--initial-cluster=default={peer}",
                "--election-timeout=500",
                "--snapshot-count=10000",
                "--logger=zap",
                "--log-level=error",
            ],
            ready=lambda: answers(port, "/health"),
            facts={"url": url},
        )

    def _apiserver(self, etcd_url: str) -> Spec:
        files = self._files
        return Spec(
            name="apiserver",
            program=tool("kube-apiserver"),
            args=[
                f"--etcd-servers={etcd_url}",
                f"--bind-address={self._site.listen}",
                f"--advertise-address={self._site.address}",
                f"--secure-port={self._port}",
                f"--endpoint-reconciler-type={'lease' if self._site.has_real_node else 'none'}",
                "--kubelet-preferred-address-types=InternalIP",
                "--service-cluster-ip-range=10.96.0.0/16",
                f"--tls-cert-file={files}/tls.crt",
                f"--tls-private-key-file={files}/tls.key",
                f"--token-auth-file={files}/tokens.csv",
                "--authorization-mode=RBAC",
                "--enable-admission-plugins=OwnerReferencesPermissionEnforcement",
                # Lets tests edit objects at admission without a webhook server.
                "--feature-gates=MutatingAdmissionPolicy=true",
                "--runtime-config=admissionregistration.k8s.io/v1beta1=true",
                "--allow-privileged=true",
                "--service-account-issuer=https://kubernetes.default.svc",
                f"--service-account-key-file={files}/accounts.key",
                f"--service-account-signing-key-file={files}/accounts.key",
                f"--audit-policy-file={files}/audit.json",
                f"--audit-log-path={self._audit_log}",
                "--audit-log-maxsize=100000",  # Never rotate: readers keep offsets.
                "--shutdown-watch-termination-grace-period=1s",
                "--profiling=false",
            ],
            env={"GOGC": "300"},  # Memory is cheaper here than processor time.
            needs=["etcd"],
            ready=lambda: self._kube.request("GET", "/readyz") == b"ok",
            after_start=self._install,
            facts={"url": f"https://{LOOPBACK}:{self._port}", "ca_file": f"{files}/ca.crt"},
        )

    def _controller_manager(self) -> Spec:
        account = "/api/v1/namespaces/default/serviceaccounts/default"
        names = _CONTROLLERS + (_REAL_NODE_CONTROLLERS if self._site.has_real_node else ())
        return Spec(
            name="controller-manager",
            program=tool("kube-controller-manager"),
            args=[
                f"--kubeconfig={self.kubeconfig('controllers')}",
                "--controllers=" + ",".join(f"{name}-controller" for name in names),
                "--leader-elect=false",
                "--secure-port=0",
                f"--root-ca-file={self._files}/ca.crt",
                f"--service-account-private-key-file={self._files}/accounts.key",
                f"--flex-volume-plugin-dir={self._files}/volume-plugins",
                *_UNTHROTTLED,
            ],
            # The garbage collector finds kinds at its start, and then only every 30 s.
            needs=["apiserver"],
            ready=lambda: self._kube.find(account) is not None,
        )

    def _scheduler(self) -> Spec:
        return Spec(
            name="scheduler",
            program=tool("kube-scheduler"),
            args=[
                f"--kubeconfig={self.kubeconfig('scheduler')}",
                "--leader-elect=false",
                "--secure-port=0",
                *_UNTHROTTLED,
            ],
            needs=["apiserver"],
            ready=lambda: True,  # Pods wait for it.
        )

    def _simulator(self) -> Spec:
        return Spec(
            name="simulator",
            program=tool("python"),
            args=[
                "-m",
                "simulator",
                f"--kubeconfig={self.kubeconfig('simulator')}",
                f"--journal={self._journal}",
            ],
            env={"PYTHONPATH": str(ROOT / "deploy/local")},
            needs=["apiserver"],
            ready=lambda: True,  # Nodes wait for it.
        )

    def _install(self) -> None:
        """Installs the CRDs and the gateway's rights. On a real node, that is left to Helm."""
        if self._site.has_real_node:
            return
        crds = sorted((CHART / "crds").glob("*.yaml"))
        chart = [tool("helm"), "template", "lockstep", str(CHART), f"--namespace={NAMESPACE}"]
        documents = [
            f"apiVersion: v1\nkind: Namespace\nmetadata: {{name: {NAMESPACE}}}",
            self._run([*chart, "--show-only=templates/rbac.yaml"]),
            _IMPERSONATION,
            *(crd.read_text() for crd in crds),
        ]
        kubectl = [tool("kubectl"), f"--kubeconfig={self.kubeconfig('admin')}"]
        apply = ["apply", "--server-side", "--force-conflicts", "--validate=strict", "-f-"]
        self._run([*kubectl, *apply], "\n---\n".join(documents))
        self._await_definitions()

    def _await_definitions(self) -> None:
        # `kubectl wait` fails outright on a definition whose conditions are still null.
        deadline = time.monotonic() + START_TIMEOUT
        while not all(map(_is_established, self._kube.get(_DEFINITIONS)["items"])):
            if time.monotonic() > deadline:
                raise SandboxError(f"the CRDs were not established after {START_TIMEOUT} s")
            time.sleep(0.1)

    def _run(self, command: list[str], stdin: str = "") -> str:
        env = {"HOME": str(self._site.scratch)}
        done = subprocess.run(command, input=stdin, env=env, text=True, capture_output=True)
        if done.returncode != 0:
            raise SandboxError(f"{' '.join(command)} failed:\n{done.stderr}")
        return done.stdout
