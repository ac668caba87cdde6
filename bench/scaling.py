"""Whether time grows no faster than the input, at ten times the usual size of each dimension."""

import subprocess
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from measure import BRANCHLINE, Command, Failure, number_after, run
from results import Results
from settings import Settings
from synthetic import BASE, PID, Builder, CoreSight, IntelPt

GROWTH = 10
TURN = 20  # packets

COMMANDS = {
    "script": ["script", "--itrace=ce"],
    "report": ["report", "--stdio", "--sort", "pid,cpu,dso,sym"],
    "flame": ["flame", "--folded"],
    "timeline": ["timeline", "-o", "-"],
    "inject": ["inject", "--itrace=i1000il", "-o", "-"],
}


def threads_on_cpus(data: Builder, count: int) -> None:
    for tid in range(PID + 1, PID + 1 + count):
        data.start(PID, tid)
    for turn in range(2 * count):
        data.turn(PID, PID + 1 + turn % count, turn % 7, BASE, TURN)


def threads_with_rings(data: Builder, count: int) -> None:
    for tid in range(PID + 1, PID + 1 + count):
        data.start(PID, tid)
    for turn in range(2 * count):
        data.turn(PID, PID + 1 + turn % count, -1, BASE, TURN)


def processes(data: Builder, count: int) -> None:
    for pid in range(PID + 1, PID + 1 + count):
        data.start(pid, pid)
        data.map(pid, BASE + 0x1000 * pid, data.code)
        data.turn(pid, pid, pid % 7, BASE + 0x1000 * pid, 2 * TURN)


def maps(data: Builder, count: int) -> None:
    """Each is made while the trace runs, and every tenth is of a new file."""
    for number in range(count):
        path = data.code.with_name(f"{data.code.name}-{number // 10}.so")
        if not path.exists():
            path.hardlink_to(data.code)
        data.map(PID, BASE + 0x1000 * (number + 1), path)
        for target in (number + 1, number // 2):
            data.turn(PID, PID, 0, BASE + 0x1000 * target, TURN)


def snapshots(data: Builder, count: int) -> None:
    """Each has a thread of its own, and does not continue the one before."""
    for tid in range(PID + 1, PID + 1 + count):
        data.start(PID, tid)
        data.turn(PID, tid, 0, BASE, 2 * TURN)
    data.snapshots = True


def cpus(data: Builder, count: int) -> None:
    for cpu in range(count):
        data.start(PID, PID + 1 + cpu)
    for turn in range(60 * count):
        data.turn(PID, PID + 1 + turn % count, turn % count, BASE, TURN)


def kibibytes(data: Builder, count: int) -> None:
    for turn in range(count):
        data.turn(PID, PID, turn % 4, BASE, 1024 if isinstance(data, IntelPt) else 1024 // 3)


@dataclass(frozen=True)
class Dimension:
    name: str
    builder: Callable[[Path], Builder]
    fill: Callable[[Builder, int], None]
    usual: int
    commands: tuple[str, ...] = tuple(COMMANDS)


DIMENSIONS = [
    Dimension("threads", IntelPt, threads_on_cpus, 1000),
    Dimension("threads with rings", IntelPt, threads_with_rings, 1000),
    Dimension("processes", IntelPt, processes, 1000),
    Dimension("snapshots", IntelPt, snapshots, 1000),
    Dimension("maps", IntelPt, maps, 1000),
    Dimension("CPUs", IntelPt, cpus, 64),
    Dimension("KiB of trace", IntelPt, kibibytes, 100),
    Dimension("KiB of trace", IntelPt, kibibytes, 5000, ("report",)),
    Dimension("threads, CoreSight", CoreSight, threads_on_cpus, 1000),
    Dimension("maps, CoreSight", CoreSight, maps, 1000),
    Dimension("CPUs, CoreSight", CoreSight, cpus, 64),
    Dimension("KiB, CoreSight", CoreSight, kibibytes, 300),
    Dimension("KiB, CoreSight", CoreSight, kibibytes, 5000, ("report",)),
]


def written(dimension: Dimension, count: int, folder: Path) -> Path:
    data = dimension.builder(folder)
    data.map(PID, BASE, data.code)
    dimension.fill(data, count)
    data.write(path := folder / f"{count}.data")
    report = run([BRANCHLINE, "report", "--stdio", "--sort", "dso", "-i", str(path)]).stdout
    decoded = number_after("# Event count (approx.):", report)
    if decoded != data.instructions:
        raise Failure(f"{count} {dimension.name}: {decoded} instructions, not {data.instructions}")
    return path


def cpu_seconds(arguments: Command, path: Path, repeats: int) -> float:
    """On one core, so that the larger input gains nothing from filling more of them."""
    command = [BRANCHLINE, *arguments, "-i", str(path), "--jobs", "1"]
    return min(run(command, stdout=subprocess.DEVNULL).cpu_seconds for _ in range(repeats))


def measure(settings: Settings, results: Results) -> None:
    table = results.table("Scaling", f"How CPU time with one job grows from the usual size to {GROWTH} "
                                     f"times that. The limit is {GROWTH}. In brackets is the same "
                                     "without the time to start up.")
    for dimension in DIMENSIONS:
        usual = max(2, round(dimension.usual * min(settings.scale, 1)))
        cells = {}
        with tempfile.TemporaryDirectory(prefix="branchline-scaling-") as folder:
            paths = [written(dimension, count, Path(folder)) for count in (1, usual, GROWTH * usual)]
            for name in dimension.commands:
                start, small, large = (cpu_seconds(COMMANDS[name], path, settings.repeats)
                                       for path in paths)
                net = (large - start) / max(small - start, 1e-4)
                cells[name] = results.judge(f"{large / small:.1f} ({net:.1f})", large <= GROWTH * small,
                                            f"{name} with {GROWTH} times the {dimension.name}")
        table.put({"Input": f"{GROWTH * usual:,} {dimension.name}"}, cells)
