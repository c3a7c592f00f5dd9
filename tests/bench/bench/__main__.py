"""Prints the table in docs/performance.md. Single measurements go to standard error."""

import argparse
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from bench import converge, crowd, plan, render, rotation, scale, tools
from bench.table import HEADER, Row


def main() -> None:
    parts: dict[str, Callable[[], Iterator[Row]]] = {
        "chain": lambda: converge.chain(binaries, options.rounds),
        "compute": lambda: converge.compute(binaries, options.rounds),
        "pods": lambda: converge.pods(binaries, options.rounds),
        "repair": lambda: tools.repair(binaries, options.rounds),
        "apply": lambda: tools.apply(binaries, options.rounds),
        "services": lambda: tools.services(binaries),
        "render": lambda: render.render(binaries, options.rounds),
        "plan": lambda: plan.plan(binaries, options.rounds),
        "scale": lambda: scale.scale(binaries, options.rounds, options.rest),
        "rotation": lambda: rotation.fleet(binaries),
        "shared": lambda: rotation.shared(binaries),
        "neighbours": lambda: crowd.neighbours(binaries, options.rounds),
        "sets": lambda: crowd.many_sets(binaries),
        "config": lambda: crowd.large_config(binaries, options.rounds),
    }
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--binaries", type=Path, default=Path("build/bin"))
    parser.add_argument("--rounds", type=int, default=3, help="the table shows their median")
    parser.add_argument("--rest", type=float, default=600, help="seconds to watch it rest")
    parser.add_argument("parts", nargs="*", choices=list(parts), help="by default, all")
    options: argparse.Namespace = parser.parse_args()
    binaries: Path = options.binaries.resolve()
    rows: list[Row] = []
    for name in options.parts or parts:
        print(name, file=sys.stderr, flush=True)
        for row in parts[name]():
            print(f"  {row}", file=sys.stderr, flush=True)
            rows.append(row)
    print(HEADER, *rows, sep="\n")


main()
