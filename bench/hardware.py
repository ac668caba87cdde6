"""Recordings from a real Skylake processor, repeated until they are long enough to time.

They may not be passed on, so they are read from $BRANCHLINE_EXTERNAL; docs/testing.md says what it holds.
"""

import os
from dataclasses import dataclass
from pathlib import Path

from commands import PROFILE, perfs
from measure import number_after, run
from repeat import repeat
from workloads import FOLDER, Recording


@dataclass(frozen=True)
class Specimen:
    folder: str
    runs: int

    @property
    def name(self) -> str:
        return self.folder.rpartition("-")[0]


VARIABLE_NAME = Specimen("variable_name-ae6bd3b3", 400)  # mostly computing
FAA = Specimen("faa-6567809d", 40)  # a system call every 450 instructions
SWAP = Specimen("swap-23a2ff6f", 1000)  # mostly waiting: nearly all switch records
BUBBLESORT = Specimen("bubblesort-1494779a", 1000)  # the same


def are_here() -> bool:
    return "BRANCHLINE_EXTERNAL" in os.environ


def repeated(specimen: Specimen, scale: float) -> Recording:
    """Its instructions are those that perf counts in one run, times the runs."""
    folder = Path(os.environ["BRANCHLINE_EXTERNAL"], "skylake", specimen.folder)
    once = Recording(folder / "perf.data", [], 0, 1, ["--symfs", str(folder / "symfs")])
    runs = max(1, round(specimen.runs * scale))
    path, count = FOLDER / f"{specimen.name}-{runs}.data", FOLDER / f"{specimen.name}.count"
    FOLDER.mkdir(parents=True, exist_ok=True)
    if not count.exists():
        count.write_text(str(number_after("# Event count (approx.):", run(perfs(PROFILE, once)).stdout)))
    if not path.exists():
        repeat(once.path, path.with_suffix(".part"), runs)
        path.with_suffix(".part").rename(path)
    return Recording(path, [], runs * int(count.read_text()), 1, once.options)
