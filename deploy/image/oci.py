"""Writes OCI image archives. The same files always give the same digest."""

import gzip
import hashlib
import io
import json
import platform
import tarfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

_MEDIA = "application/vnd.oci.image"


def _digest(content: bytes) -> str:
    return f"sha256:{hashlib.sha256(content).hexdigest()}"


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """A tar filter that drops who made a file, when, and under which umask."""
    mode = 0o755 if member.mode & 0o100 else 0o644
    # A deep copy would take the whole archive along.
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, mode=mode, deep=False)


@dataclass(frozen=True)
class Layer:
    compressed: bytes
    diff_id: str

    @staticmethod
    def of(root: Path) -> "Layer":
        buffer = io.BytesIO()
        with tarfile.open(fileobj=buffer, mode="w") as archive:
            for entry in sorted(root.iterdir()):
                archive.add(entry, entry.name, filter=anonymous)
        plain = buffer.getvalue()
        return Layer(gzip.compress(plain, compresslevel=4, mtime=0), _digest(plain))


def write_image(
    path: Path, name: str, layers: Sequence[Layer], config: Mapping[str, object]
) -> str:
    """`name` is REGISTRY/REPOSITORY:TAG. Returns the manifest's digest."""
    files = {"oci-layout": b'{"imageLayoutVersion": "1.0.0"}'}

    def store(kind: str, content: bytes) -> dict[str, object]:
        digest = _digest(content)
        files[f"blobs/{digest.replace(':', '/')}"] = content
        return {"mediaType": f"{_MEDIA}.{kind}", "digest": digest, "size": len(content)}

    image = {
        "architecture": {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()],
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [layer.diff_id for layer in layers]},
    }
    manifest = {
        "schemaVersion": 2,
        "mediaType": f"{_MEDIA}.manifest.v1+json",
        "config": store("config.v1+json", json.dumps(image).encode()),
        "layers": [store("layer.v1.tar+gzip", layer.compressed) for layer in layers],
    }
    entry = store("manifest.v1+json", json.dumps(manifest).encode())
    entry["annotations"] = {
        "io.containerd.image.name": name,
        "org.opencontainers.image.ref.name": name.rpartition(":")[2],
    }
    files["index.json"] = json.dumps({"schemaVersion": 2, "manifests": [entry]}).encode()

    path.parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(path, "w") as archive:
        for file, content in files.items():
            member = tarfile.TarInfo(file)
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    return str(entry["digest"])
