"""Checks that each part of the product includes only what it may. `make lint` runs it."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent

# The services decide without Kubernetes, so they get no library that talks to it.
FOR_SERVICES = ("lib/api/", "lib/base/", "lib/http/", "lib/manifest/", "lib/process/", "lib/rpc/")

# What each folder may include beside itself. The longest folder that fits a file counts.
ALLOWED: dict[str, tuple[str, ...]] = {
    "lib/base/": (),
    "lib/api/": ("lib/base/",),
    "lib/jinja/": (),
    "lib/": ("lib/",),
    "services/amqp/": FOR_SERVICES,
    "services/naming/": (*FOR_SERVICES, "lib/jinja/"),
    "services/nodes/": (*FOR_SERVICES, "lib/jinja/"),
    "gateway/core/": ("lib/",),
    "gateway/amqp/": ("lib/", "gateway/core/"),
    "gateway/daemonset/": ("lib/", "gateway/core/"),
    "gateway/manifestset/": ("lib/", "gateway/core/"),
    "gateway/": ("lib/", "gateway/"),
    # It links the services' logic, so that it needs nothing in the cluster.
    "cli/": ("lib/", "services/"),
}

INCLUDE = re.compile(r'^#include "((?:cli|gateway|lib|services|tests)/[^"]+)"', re.MULTILINE)


def problems() -> Iterator[str]:
    for top in ("cli", "gateway", "lib", "services"):
        for path in sorted((ROOT / top).rglob("*")):
            if path.suffix not in (".cc", ".h"):
                continue
            name = str(path.relative_to(ROOT))
            folder = max((each for each in ALLOWED if name.startswith(each)), key=len)
            for header in INCLUDE.findall(path.read_text()):
                if not header.startswith((folder, *ALLOWED[folder])):
                    yield f"{name}: nothing in {folder} may include {header}"


def main() -> int:
    found = list(problems())
    for problem in found:
        print(problem, file=sys.stderr)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
