"""The traced programs, and their recordings, which are kept in build/bench between runs."""

import hashlib
import os
import re
import subprocess
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path

from measure import BRANCHLINE, BUILD, Command, Failure, run

FOLDER = BUILD / "bench"
TRACE_STYLE = 2  # changes when the emulator writes other trace for the same run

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


SQL = """
CREATE TABLE customer(id INTEGER PRIMARY KEY, name TEXT, region INTEGER);
CREATE TABLE sale(id INTEGER PRIMARY KEY, customer INTEGER, price REAL, day TEXT, detail TEXT);
CREATE INDEX sale_by_customer ON sale(customer, day);
CREATE VIRTUAL TABLE note USING fts5(body);
INSERT INTO customer SELECT value, printf('name %x', value * 2654435761 % 65521), value % 13
  FROM generate_series(1, @ / 8);
INSERT INTO sale SELECT value, 1 + value * 7919 % (@ / 8), value * 31 % 997 / 4.0,
  date('2020-01-01', (value * 37 % 1000) || ' days'), json_object('item', value * 17 % 101)
  FROM generate_series(1, @);
INSERT INTO note SELECT name || ' ' || day FROM sale JOIN customer ON customer.id = customer;
SELECT region, count(*), avg(price) FROM sale JOIN customer ON customer.id = customer GROUP BY region;
SELECT detail ->> 'item', sum(price) FROM sale GROUP BY 1 ORDER BY 2 DESC LIMIT 5;
SELECT max(total) FROM (SELECT sum(price) OVER (PARTITION BY customer ORDER BY day) total FROM sale);
SELECT count(*) FROM note WHERE note MATCH '2021 AND a*';
UPDATE sale SET price = price * 1.1 WHERE customer IN (SELECT id FROM customer WHERE name LIKE '%a%');
DELETE FROM sale WHERE strftime('%w', day) = '0';
"""

SHELL_SCRIPT = """
for unit in $(seq @); do
  echo "word $unit" | tr a-z A-Z | sed s/O/0/ | sort | wc -c
done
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


def database(units: int) -> Command:
    return ["/usr/bin/sqlite3", "-bail", "-init", os.devnull, ":memory:",
            SQL.replace("@", str(100 * units))]


def pipelines(units: int) -> Command:
    return ["/bin/sh", "-ec", SHELL_SCRIPT.replace("@", str(units))]


@dataclass(frozen=True)
class Workload:
    name: str
    summary: str
    command: Callable[[int], Command]
    instructions_per_unit: float  # roughly
    instructions: float  # the least to record
    terms: str = ""
    options: tuple[str, ...] = ()

    def units_for(self, instructions: float) -> int:
        return round(instructions / self.instructions_per_unit)


CC1PLUS = Workload("cc1plus", "GCC's C++ compiler at `-O2`: a great deal of code", compiler, 27e6, 300e6)
PYTHON = Workload("python3", "CPython, computing edit distances", interpreter, 5.2e6, 300e6)
SQLITE = Workload("sqlite3", "a database: inserts, joins, windows, JSON and text search", database,
                  5e6, 60e6)
CYCLES = replace(SQLITE, name="cycles", summary="the same, with cycle timing (`cyc`)", terms="cyc")
PROCESSES = Workload("processes", "a shell that runs pipelines of short processes", pipelines,
                     0.9e6, 50e6)
DEFERRED = replace(PYTHON, name="deferred", summary="python3 with deferred TIPs", terms="defer_tips")
LONG_TNT = replace(PYTHON, name="long-tnt", summary="python3 with long TNTs", terms="long_tnt")
NORETCOMP = replace(PYTHON, name="cyc-noretcomp", summary="python3 with `cyc,noretcomp`",
                    terms="cyc,noretcomp")
UNTIMED = replace(PYTHON, name="untimed", summary="python3 with `tsc=0,mtc=0` and `--per-thread`",
                  terms="tsc=0,mtc=0", options=("--per-thread",))
ECHO = Workload("echo", "one word", lambda units: ["/bin/echo", *["word"] * units], 1e5, 1e5)

LONG_WORKLOADS = [CC1PLUS, PYTHON]
VARIANTS = [DEFERRED, LONG_TNT, NORETCOMP, UNTIMED]  # of the trace, and not of what runs
WORKLOADS = [*LONG_WORKLOADS, SQLITE, CYCLES, PROCESSES, *VARIANTS]


@dataclass(frozen=True)
class Recording:
    path: Path
    command: Command
    instructions: int
    threads: int
    options: Command = field(default_factory=list)  # to read it with

    @property
    def binary(self) -> str:
        return os.path.realpath(self.command[0])

    @property
    def size(self) -> int:
        return self.path.stat().st_size


def record_once(path: Path, options: Command, command: Command, pipe_format: bool = False) -> Recording:
    log = path.with_suffix(".log")
    if not (log.exists() and path.exists()):
        FOLDER.mkdir(parents=True, exist_ok=True)
        recorder = [BRANCHLINE, "record", "--emulate", "--noise", *options, "-o"]
        if pipe_format:
            with path.open("wb") as file:
                result = run([*recorder, "-", "--", *command], stdout=file.fileno())
        else:
            result = run([*recorder, str(path), "--", *command], stdout=subprocess.DEVNULL)
        log.write_text(result.stderr.splitlines()[-1])
    counts = re.search(r"recorded (\d+) instructions of (\d+) thread", log.read_text())
    if counts is None:
        raise Failure(f"{log} does not say what was recorded")
    return Recording(path, command, int(counts[1]), int(counts[2]))


def record(workload: Workload, units: int, terms: str = "", pipe_format: bool = False) -> Recording:
    command = workload.command(units)
    terms = terms or workload.terms
    # A recording is stale once its program or its input has changed.
    key = hashlib.sha1(repr((TRACE_STYLE, command, terms, pipe_format, CPP_UNIT, PYTHON_SCRIPT)).encode())
    key.update(str(os.stat(command[0]).st_mtime).encode())
    path = FOLDER / f"{workload.name}-{units}-{key.hexdigest()[:8]}.data"
    return record_once(path, ["-e", f"intel_pt/{terms}/u", *workload.options], command, pipe_format)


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
