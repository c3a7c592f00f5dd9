"""A real kubelet with its container runtime, Service routing and DNS.

These exist only inside deploy/local/isolate, whose namespaces they depend on.
"""

import json
import shutil
import subprocess
from pathlib import Path

from image import oci
from sandbox.host import TOOLS, SandboxError, tool
from sandbox.kube import Kube
from sandbox.process import Site, Spec, accepts

_MARKER = Path("/run/lockstep-real-node")
_PATH = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin"}
_PODS = "10.244.0.0/24"
# Also the image that holds each pod's namespaces, which could not be pulled from here.
_BUSYBOX = "localhost/busybox:local"

_CONTAINERD = """\
version = 2
disabled_plugins = [
  "io.containerd.internal.v1.opt",
  "io.containerd.snapshotter.v1.aufs",
  "io.containerd.snapshotter.v1.btrfs",
  "io.containerd.snapshotter.v1.devmapper",
  "io.containerd.snapshotter.v1.zfs",
]
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "{image}"
restrict_oom_score_adj = true
disable_apparmor = true
cni = {{ bin_dir = "/usr/lib/cni", conf_dir = "{networks}" }}
"""


def address() -> str | None:
    """The node's address, if this process is isolated."""
    return _MARKER.read_text().strip() if _MARKER.exists() else None


class RealNode:
    def __init__(self, site: Site, kubeconfig: Path) -> None:
        self._site = site
        self._kubeconfig = kubeconfig
        self._files = site.scratch / "node"

    def specs(self) -> list[Spec]:
        return [self._containerd(), self._kubelet(), self._kube_proxy(), self._dns()]

    def _write(self, name: str, content: object) -> Path:
        path = self._files / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(content if isinstance(content, str) else json.dumps(content))
        return path

    def _containerd(self) -> Spec:
        ranges = [[{"subnet": _PODS, "gateway": self._site.address}]]
        bridge = {
            "type": "bridge",
            "bridge": "cni0",
            "isDefaultGateway": True,
            "hairpinMode": True,
            "ipam": {"type": "host-local", "ranges": ranges},
        }
        network = {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
        networks = self._write("cni/pods.conflist", network).parent
        config = self._write(
            "containerd.toml", _CONTAINERD.format(image=_BUSYBOX, networks=networks)
        )
        return Spec(
            name="containerd",
            program="/usr/bin/containerd",
            args=[f"--config={config}"],
            env=_PATH,
            ready=Path("/run/containerd/containerd.sock").exists,
            after_start=self._import_busybox,
        )

    def _import_busybox(self) -> None:
        root, archive = self._files / "busybox", self._files / "busybox.tar"
        (root / "bin").mkdir(parents=True, exist_ok=True)
        shutil.copy("/bin/busybox", root / "bin")
        config = {"Env": ["PATH=/bin"], "Entrypoint": ["busybox", "sleep", "inf"]}
        oci.write_image(archive, _BUSYBOX, [oci.Layer.of(root)], config)
        command = ["ctr", "--namespace=k8s.io", "images", "import", str(archive)]
        done = subprocess.run(command, env=_PATH, capture_output=True, text=True)
        if done.returncode != 0:
            raise SandboxError(f"importing {_BUSYBOX}: {done.stderr}")

    def _kubelet(self) -> Spec:
        never = ("memory.available", "nodefs.available", "nodefs.inodesFree", "imagefs.available")
        config = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
            # Nothing outside this network namespace can reach it.
            "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
            "authorization": {"mode": "AlwaysAllow"},
            # It manages no cgroups and sets no OOM scores; runc still applies containers' limits.
            "cgroupsPerQOS": False,
            "enforceNodeAllocatable": [],
            "oomScoreAdj": 0,
            "failSwapOn": False,
            # A busy host must not cost us pods, or images that cannot be pulled again.
            "evictionHard": dict.fromkeys(never, "0%"),
            "imageGCHighThresholdPercent": 100,
            "localStorageCapacityIsolation": False,
            "volumePluginDir": "/var/lib/kubelet/volume-plugins",
            "resolvConf": "",
            "clusterDNS": [self._site.address],
            "clusterDomain": "cluster.local",
            "syncFrequency": "5s",
        }
        kube = Kube(self._kubeconfig)
        return Spec(
            name="kubelet",
            program=tool("kubelet"),
            args=[
                f"--config={self._write('kubelet.json', config)}",
                f"--kubeconfig={self._kubeconfig}",
                f"--node-ip={self._site.address}",
            ],
            env=_PATH,
            needs=["containerd", "apiserver"],
            ready=lambda: bool(kube.get("/api/v1/nodes")["items"]),
        )

    def _kube_proxy(self) -> Spec:
        config = {
            "apiVersion": "kubeproxy.config.k8s.io/v1alpha1",
            "kind": "KubeProxyConfiguration",
            "clientConnection": {"kubeconfig": str(self._kubeconfig)},
            "clusterCIDR": _PODS,
            "oomScoreAdj": 0,
            # Zeros leave the host's connection tracking as it is.
            "conntrack": {
                "maxPerCore": 0,
                "tcpEstablishedTimeout": "0s",
                "tcpCloseWaitTimeout": "0s",
            },
        }
        return Spec(
            name="kube-proxy",
            program=tool("kube-proxy"),
            args=[f"--config={self._write('kube-proxy.json', config)}"],
            env=_PATH,
            needs=["kubelet"],
            ready=lambda: accepts(10256),
        )

    def _dns(self) -> Spec:
        zone = f"kubernetes cluster.local {{\nkubeconfig {self._kubeconfig} sandbox\n}}"
        config = self._write("Corefile", f". {{\nerrors\n{zone}\n}}\n")
        return Spec(
            name="dns",
            program=str(TOOLS / "test/bin/coredns"),
            args=["-conf", str(config)],
            needs=["apiserver"],
            ready=lambda: accepts(53),
        )
