"""Copies programs, with the libraries from the tool environment, into a tree that can move."""

import json
import re
import shutil
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
ENVIRONMENT = (ROOT / ".tools/env").resolve()
LIBRARIES = Path("lib/lockstep")


@dataclass(frozen=True)
class Libraries:
    bundled: frozenset[Path]  # From the tool environment.
    system: frozenset[Path]  # The C library and its loader.


def run(tool: str, *arguments: str | Path) -> str:
    program = ENVIRONMENT / "bin" / tool
    return subprocess.check_output([program if program.exists() else tool, *arguments], text=True)


def libraries_of(program: Path) -> Libraries:
    listing = run("ldd", program)
    if "not found" in listing:
        raise SystemExit(f"{program} lacks libraries; build it again:\n{listing}")
    paths = {Path(path) for path in re.findall(r"(/.*) \(0x", listing.replace(" => ", "\n"))}
    bundled = {path for path in paths if path.resolve().is_relative_to(ENVIRONMENT)}
    return Libraries(frozenset(bundled), frozenset(paths - bundled))


def copy(source: Path, target: Path) -> Path:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)  # It may be running.
    return Path(shutil.copy(source, target))


def add_program(program: Path, prefix: Path) -> None:
    target = copy(program, prefix / "bin" / program.name)
    run("strip", target)
    run("patchelf", "--force-rpath", "--set-rpath", f"$ORIGIN/../{LIBRARIES}", target)


def add_libraries(libraries: Iterable[Path], prefix: Path) -> None:
    """Also adds the licences of the packages that they come from."""
    wanted = set()
    for library in libraries:
        run("strip", "--strip-debug", copy(library, prefix / LIBRARIES / library.name))
        wanted.add(str(library.resolve().relative_to(ENVIRONMENT)))
    for record in (ENVIRONMENT / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if wanted.isdisjoint(package["files"]):
            continue
        folder = prefix / "share/lockstep/licenses" / package["name"]
        folder.mkdir(parents=True, exist_ok=True)
        summary = f"{package['name']} {package['version']}: {package['license']}\n"
        (folder / "SUMMARY").write_text(summary)
        texts = Path(package["extracted_package_dir"], "info/licenses")
        if texts.is_dir():
            shutil.copytree(texts, folder, dirs_exist_ok=True)
        for name in package["files"]:  # Some packages install their licence instead.
            if re.match(r"share/.*licen[cs]e", name, re.IGNORECASE):
                copy(ENVIRONMENT / name, folder / Path(name).name)
