"""Compiles the programs in tests/programs, records them, and counts their instructions."""

import functools
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path

from support.run import BUILD, ROOT, branchline, perf, run

_BINARIES = tempfile.TemporaryDirectory(prefix="branchline-programs-")


@functools.cache
def program(source, *flags, prefix=""):
    """Compiles a file of tests/programs, once for each set of flags. Returns the binary's path."""
    path = ROOT / "tests" / "programs" / source
    binary = Path(tempfile.mkdtemp(dir=_BINARIES.name)) / path.stem
    compiler, *language = {".c": ["gcc"], ".cpp": ["g++"],
                           ".S": ["gcc", "-nostdlib", "-static"]}[path.suffix]
    run(prefix + compiler, *language, "-O1", "-g", "-pthread", path, "-o", binary, *flags)
    return binary


def arm_program(source, *flags):
    """The same for AArch64."""
    return program(source, *flags, prefix="aarch64-linux-gnu-")


@dataclass
class Recording:
    path: Path
    instructions: int  # the plugin's own count
    stdout: str
    stderr: str


def recorded_instructions(stderr):
    return int(re.search(r"recorded (\d+) instructions", stderr)[1])


def record(path, *command, terms="", options=(), pmu="intel_pt", noise=True, **run_options):
    """Records a command into `path`. `terms` is such as "cyc"; `options`, ["--per-thread"].

    Noise is not the default for users, but it makes the trace harder to decode.
    """
    result = branchline("record", "--emulate", "-o", path, "-e", f"{pmu}/{terms}/u", *options,
                        *(["--noise"] if noise else []), "--", *command, **run_options)
    return Recording(Path(path), recorded_instructions(result.stderr), result.stdout, result.stderr)


def record_arm(path, *command, cpus=None, options=(), **others):
    """Records an AArch64 program as ETMv4: per thread, or CPU-wide with `cpus` such as "0-3"."""
    return record(path, *command, pmu="cs_etm", options=[*options, *(["-C", cpus] if cpus else [])],
                  **others)


def perf_instructions(path):
    """The number of instructions that perf decodes. It must meet no error and give no warning."""
    result = perf("script", "-i", path, "--itrace=i1ie", "-F", "period")
    assert result.stderr.replace("unwind: target platform=arm64 is not supported\n", "") == ""
    errors = [line for line in result.stdout.splitlines() if "error" in line]
    assert errors[:5] == []
    return sum(map(int, result.stdout.split()))


def libipt_instructions(path):
    """The same from libipt, for a recording in which no two files share an address."""
    result = run(BUILD / "libipt_count", path)
    counts = dict(line.split(": ") for line in result.stdout.splitlines())
    assert counts["errors"] == "0", result.stderr
    return int(counts["instructions"])
