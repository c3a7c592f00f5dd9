"""The rows that the benchmarks produce, and their judgement against the targets."""

import contextlib
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from statistics import median

from bench.rig import Rig

HEADER = "| Work | Lockstep | Beside | Ratio | Target | Met |\n|---|---|---|---|---|---|"


@dataclass
class Row:
    work: str
    ours: str
    beside: str = ""
    ratio: str = ""
    target: str = ""
    met: bool | None = None

    def __str__(self) -> str:
        verdict = "" if self.met is None else "yes" if self.met else "**no**"
        cells = (self.work, self.ours, self.beside, self.ratio, self.target, verdict)
        return f"| {' | '.join(cells)} |"


class Samples:
    """Named series of measurements. Each is printed as it is taken."""

    def __init__(self) -> None:
        self._series: dict[str, list[float]] = defaultdict(list)

    def add(self, name: str, value: float) -> None:
        self._series[name].append(value)
        print(f"  {name}: {value:.3f}", file=sys.stderr, flush=True)

    @contextlib.contextmanager
    def profile(self, name: str, rig: Rig) -> Iterator[None]:
        """Notes who used the processors meanwhile."""
        before = rig.cpu_by_party()
        yield
        for party, used in rig.cpu_by_party().items():
            self.add(f"{name}/{party}", used - before[party])

    def profiles(self, ours: str, theirs: str) -> Row:
        def spell(name: str) -> str:
            keys = [key for key in self._series if key.startswith(f"{name}/") and self[key] >= 0.05]
            return ", ".join(f"{key.partition('/')[2]} {self[key]:.2f}" for key in keys)

        return Row("…CPU seconds", spell(ours), spell(theirs))

    def spreads(self, ours: str, theirs: str) -> Row:
        def spell(name: str) -> str:
            return f"{min(self._series[name]):.3g} to {max(self._series[name]):.3g} s"

        work = f"…fastest and slowest of {len(self._series[ours])} rounds"
        return Row(work, spell(ours), spell(theirs))

    def __getitem__(self, name: str) -> float:
        return median(self._series[name])


def at_most(work: str, ours: float, peer: str, theirs: float, limit: float, unit: str = "s") -> Row:
    ratio = ours / theirs
    beside = f"{peer}: {theirs:.3g} {unit}"
    return Row(
        work, f"{ours:.3g} {unit}", beside, f"{ratio:.2f}", f"at most {limit:g}", ratio <= limit
    )


def faster(work: str, ours: float, peer: str, theirs: float, factor: float | None) -> Row:
    """Without a `factor`, the row has no target."""
    speedup = theirs / ours
    row = Row(work, f"{ours:.3g} s", f"{peer}: {theirs:.3g} s", f"{speedup:.2f} times as fast")
    if factor is not None:
        row.target, row.met = f"at least {factor:g}", speedup >= factor
    return row
