"""What `make install`, `make dist`, `make manifests` and `make images` run."""

import argparse
import platform
import shutil
import tarfile
import tempfile
from pathlib import Path

from image import bundle, oci, release
from image.bundle import ENVIRONMENT, ROOT

_CHART = ROOT / "deploy/helm/lockstep"
_SERVERS = ("gateway", "naming", "amqp", "nodes")
_USER = 65532
_COMPLETIONS = {
    "bash": "share/bash-completion/completions/lockstep",
    "zsh": "share/zsh/site-functions/_lockstep",
}


def _version(binaries: Path) -> str:
    return bundle.run(str(binaries / "lockstep-gateway"), "--version").strip()


def write_manifests(folder: Path, helm_flags: list[str]) -> None:
    """The chart as plain YAML, for Kustomize and Flux."""
    namespace = "lockstep-system"
    rendered = bundle.run(
        "helm", "template", "lockstep", _CHART, "-n", namespace, "--include-crds", *helm_flags
    )
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "lockstep.yaml").write_text(rendered)
    (folder / "namespace.yaml").write_text(
        f"apiVersion: v1\nkind: Namespace\nmetadata:\n  name: {namespace}\n"
        "  labels: {pod-security.kubernetes.io/enforce: restricted}\n"
    )
    (folder / "kustomization.yaml").write_text(
        "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization\n"
        "resources: [namespace.yaml, lockstep.yaml]\n"
    )


def install(binaries: Path, prefix: Path) -> None:
    programs = [binaries / "lockstep", *(binaries / f"lockstep-{name}" for name in _SERVERS)]
    for program in programs:
        bundle.add_program(program, prefix)
    libraries = {each for program in programs for each in bundle.libraries_of(program).bundled}
    bundle.add_libraries(libraries, prefix)
    plugin = prefix / "bin/kubectl-lockstep"
    plugin.unlink(missing_ok=True)
    plugin.symlink_to("lockstep")

    for shell, path in _COMPLETIONS.items():
        (prefix / path).parent.mkdir(parents=True, exist_ok=True)
        (prefix / path).write_text(bundle.run(str(programs[0]), "completion", shell))

    share = prefix / "share/lockstep"
    folders = {"chart": _CHART} | {name: ROOT / name for name in ("proto", "examples", "docs")}
    for name, source in folders.items():
        # An earlier release's template must not linger in the chart.
        shutil.rmtree(share / name, ignore_errors=True)
        shutil.copytree(source, share / name)
    bundle.copy(ROOT / "LICENSE", share / "LICENSE")
    write_manifests(share / "manifests", [])


def write_dist(binaries: Path, url: str, folder: Path, scratch: Path) -> None:
    name = f"lockstep-{_version(binaries)}-linux-{platform.machine()}"
    install(binaries, scratch / name)
    folder.mkdir(parents=True, exist_ok=True)
    with tarfile.open(folder / f"{name}.tar.gz", "w:gz", compresslevel=4) as archive:
        archive.add(scratch / name, name, filter=oci.anonymous)
    print(folder / f"{name}.tar.gz")
    version = _version(binaries)
    release.write_krew_plugin(binaries / "lockstep", version, url, folder, scratch / "krew")
    release.write_collection(version, folder)


def write_images(binaries: Path, folder: Path, scratch: Path) -> None:
    """Two layers that all four images share, and one of each image's own."""
    contents = {name: [binaries / f"lockstep-{name}"] for name in _SERVERS}
    contents["gateway"].append(binaries / "lockstep-issuer")
    needs = {name: list(map(bundle.libraries_of, each)) for name, each in contents.items()}
    bundled = {name: {path for n in each for path in n.bundled} for name, each in needs.items()}
    common = set.intersection(*bundled.values())

    _add_system(
        {path for each in needs.values() for n in each for path in n.system}, scratch / "os"
    )
    bundle.add_libraries(common, scratch / "common/usr/local")
    shared = [oci.Layer.of(scratch / "os"), oci.Layer.of(scratch / "common")]
    version = _version(binaries)
    for name, programs in contents.items():
        prefix = scratch / name / "usr/local"
        bundle.add_libraries(bundled[name] - common, prefix)
        for program in programs:
            bundle.add_program(program, prefix)
        config = {
            "User": f"{_USER}:{_USER}",
            "Env": ["PATH=/usr/local/bin"],
            "Entrypoint": [f"/usr/local/bin/lockstep-{name}"],
            "Labels": {
                "org.opencontainers.image.title": f"lockstep-{name}",
                "org.opencontainers.image.version": version,
            },
        }
        path = folder / f"lockstep-{name}.tar"
        layers = [*shared, oci.Layer.of(scratch / name)]
        digest = oci.write_image(path, f"localhost/lockstep-{name}:{version}", layers, config)
        print(f"{path}  {path.stat().st_size / 1e6:.0f} MB  {digest}")


def _add_system(libraries: set[Path], root: Path) -> None:
    # Before version 2.34, the C library loads these by name to resolve a host.
    folder = next(path.parent for path in libraries if path.name.startswith("libc.so"))
    resolvers = {folder / f"lib{name}.so.2" for name in ("nss_dns", "nss_files", "resolv")}
    for library in libraries | set(filter(Path.exists, resolvers)):
        bundle.copy(library, root / library.relative_to("/"))
    bundle.copy(ENVIRONMENT / "ssl/cacert.pem", root / "etc/ssl/certs/ca-certificates.crt")
    bundle.copy(ROOT / "LICENSE", root / "usr/local/share/lockstep/LICENSE")
    # For rollout.windows.
    shutil.copytree(ENVIRONMENT / "share/zoneinfo", root / "usr/share/zoneinfo")
    (root / "etc/passwd").write_text(f"lockstep:x:{_USER}:{_USER}::/:/sbin/nologin\n")
    (root / "etc/group").write_text(f"lockstep:x:{_USER}:\n")
    (root / "etc/nsswitch.conf").write_text("hosts: files dns\n")


def main() -> None:
    parser = argparse.ArgumentParser(prog="image", description=__doc__)
    parser.add_argument("--binaries", type=Path, default=ROOT / "build/bin")
    parser.add_argument(
        "--url", default="https://downloads.example", help="where the tarballs will be published"
    )
    parser.add_argument("what", choices=["install", "tarball", "manifests", "images"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("helm_flags", nargs=argparse.REMAINDER, help="for manifests")
    arguments = parser.parse_args()
    binaries = arguments.binaries.absolute()
    with tempfile.TemporaryDirectory(prefix="lockstep-package-") as scratch:
        match arguments.what:
            case "install":
                install(binaries, arguments.folder)
            case "manifests":
                write_manifests(arguments.folder, arguments.helm_flags)
            case "tarball":
                write_dist(binaries, arguments.url, arguments.folder, Path(scratch))
            case "images":
                write_images(binaries, arguments.folder, Path(scratch))


if __name__ == "__main__":
    main()
