"""The traced programs, and their recordings, which are kept in build/bench between runs."""

import hashlib
import os
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BRANCHLINE, BUILD, Command, number_after, run

FOLDER = BUILD / "bench"

CPP_UNIT = """
template <typename T> struct Heap@ {
  T items[64];
  int size = 0;
  void push(T item) {
    int at = size++;
    for (; at > 0 && items[(at - 1) / 2] < item; at = (at - 1) / 2) items[at] = items[(at - 1) / 2];
    items[at] = item;
  }
};
long largest@(const long* values, int count) {
  Heap@<long> heap;
  for (int i = 0; i < count; ++i) heap.push(values[i] * @ % (i + 7));
  return heap.items[0];
}
"""

PYTHON_SCRIPT = """
import sys

def distance(a, b):
    row = list(range(len(b) + 1))
    for i, x in enumerate(a, 1):
        diagonal, row[0] = row[0], i
        for j, y in enumerate(b, 1):
            diagonal, row[j] = row[j], min(row[j] + 1, row[j - 1] + 1, diagonal + (x != y))
    return row[-1]

words = sorted(name.lower() for name in dir(__builtins__))
for unit in range(int(sys.argv[1])):
    typed = words[unit * 7 % len(words)][::-1].ljust(8, "e")[:8]
    nearest = {word: distance(typed, word) for word in words[unit % 5::5]}
    print(f"{typed}: {sorted(nearest, key=nearest.get)[:3]}")
"""


def written(name: str, text: str) -> str:
    FOLDER.mkdir(parents=True, exist_ok=True)
    (FOLDER / name).write_text(text)
    return str(FOLDER / name)


def compiler(units: int) -> Command:
    """GCC's C++ compiler, itself a large C++ program, optimising generated source."""
    source = "".join(CPP_UNIT.replace("@", str(unit + 2)) for unit in range(units))
    cc1plus = run(["g++", "-print-prog-name=cc1plus"]).stdout.strip()
    return [cc1plus, "-quiet", "-nostdinc", "-O2", written(f"heaps{units}.cpp", source),
            "-o", os.devnull]


def interpreter(units: int) -> Command:
    """CPython, finding the nearest words by edit distance."""
    return ["/usr/bin/python3", "-S", written("spelling.py", PYTHON_SCRIPT), str(units)]


@dataclass(frozen=True)
class Workload:
    name: str
    command: Callable[[int], Command]
    instructions_per_unit: float  # roughly

    def units_for(self, instructions: float) -> int:
        return round(instructions / self.instructions_per_unit)


CC1PLUS = Workload("cc1plus", compiler, 27e6)
PYTHON = Workload("python3", interpreter, 5.2e6)


@dataclass(frozen=True)
class Recording:
    path: Path
    command: Command
    instructions: int

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def record(workload: Workload, units: int, terms: str = "", pipe_format: bool = False) -> Recording:
    command = workload.command(units)
    # A recording is stale once its program or its input has changed.
    key = hashlib.sha1(repr((command, terms, pipe_format, CPP_UNIT, PYTHON_SCRIPT)).encode())
    key.update(str(os.stat(command[0]).st_mtime).encode())
    path = FOLDER / f"{workload.name}-{units}-{key.hexdigest()[:8]}.data"
    log = path.with_suffix(".log")
    if not (log.exists() and path.exists()):
        recorder = [BRANCHLINE, "record", "--emulate", "-e", f"intel_pt/{terms}/u", "-o"]
        if pipe_format:
            with path.open("wb") as file:
                result = run([*recorder, "-", "--", *command], stdout=file.fileno())
        else:
            result = run([*recorder, str(path), "--", *command], stdout=subprocess.DEVNULL)
        log.write_text(result.stderr.splitlines()[-1])
    return Recording(path, command, number_after("branchline: recorded", log.read_text()))


def record_instructions(workload: Workload, least: float) -> Recording:
    units = max(1, workload.units_for(least))
    while (recording := record(workload, units)).instructions < least:
        units = max(units + 1, round(units * least / recording.instructions))
    return recording


def record_bytes(least: float, pipe_format: bool) -> Recording:
    """A large trace, made quickly: CYC packets and plain returns double its size."""
    terms = "cyc,noretcomp"
    small_units, large_units = 10, 40
    small, large = record(PYTHON, small_units, terms), record(PYTHON, large_units, terms)
    units = round(1.05 * least * (large_units - small_units) / (large.size - small.size)) + 1
    while (recording := record(PYTHON, units, terms, pipe_format)).size < 1.01 * least:
        units += units // 8 + 1
    return recording
