"""The files of `make dist` that other package managers install: for krew, and for Ansible."""

import hashlib
import platform
import tarfile
from pathlib import Path

import yaml

from image import bundle, oci
from image.bundle import ROOT

_KREW_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}


def write_krew_plugin(cli: Path, version: str, base_url: str, folder: Path, scratch: Path) -> None:
    """An archive of the CLI alone, without the links that krew refuses, and its manifest."""
    bundle.add_program(cli, scratch)
    bundle.add_libraries(bundle.libraries_of(cli).bundled, scratch)
    bundle.copy(ROOT / "LICENSE", scratch / "LICENSE")
    path = folder / f"kubectl-lockstep-{version}-linux-{platform.machine()}.tar.gz"
    with tarfile.open(path, "w:gz", compresslevel=4) as archive:
        for entry in sorted(scratch.iterdir()):
            archive.add(entry, entry.name, filter=oci.anonymous)

    labels = {"os": "linux", "arch": _KREW_ARCHITECTURES[platform.machine()]}
    manifest = {
        "apiVersion": "krew.googlecontainertools.github.com/v1alpha2",
        "kind": "Plugin",
        "metadata": {"name": "lockstep"},
        "spec": {
            "version": f"v{version}",
            "shortDescription": "Apply immutable objects, and run Lockstep fleets",
            "description": "Applies manifests, also where a field is immutable, and shows and "
            "steers the rollouts of Lockstep's ConfiguredDaemonSets.\n",
            "platforms": [
                {
                    "selector": {"matchLabels": labels},
                    "uri": f"{base_url.rstrip('/')}/{path.name}",
                    "sha256": hashlib.sha256(path.read_bytes()).hexdigest(),
                    "bin": "bin/lockstep",
                }
            ],
        },
    }
    (folder / "krew").mkdir(exist_ok=True)
    (folder / "krew/lockstep.yaml").write_text(yaml.safe_dump(manifest, sort_keys=False))
    print(path, folder / "krew/lockstep.yaml", sep="\n")


def write_collection(version: str, folder: Path) -> None:
    source = ROOT / "deploy/ansible"
    if yaml.safe_load((source / "galaxy.yml").read_text())["version"] != version:
        raise SystemExit(f"{source / 'galaxy.yml'} must have the programs' version, {version}")
    bundle.run("ansible-galaxy", "collection", "build", "--force", "--output-path", folder, source)
    print(folder / f"lockstep-k8s-{version}.tar.gz")
