"""Compares the recorder's own CPU time with perf record's, for the same events.

Both attach to a busy process that is not their child, so its time is not theirs. perf gets the
options that make it cheapest and its work the same: build IDs in map records, and no BPF thread.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from measure import BRANCHLINE, ENVIRONMENT, Command, check, run
from results import Results, figure
from settings import Settings

SECONDS = 3
COMMON = ["-e", "cpu-clock", "--buildid-mmap", "--no-bpf-event"]
CASES = ["-F 4000", "-F 50000", "-F 50000 -g", "-F 50000 -g -z", "-F 50000 -m 4", "-F 4000 -a"]


@dataclass(frozen=True)
class Cost:
    seconds: float  # in user mode and in the kernel
    samples: int  # as perf counts them in the file


def cost(tool: str, options: Command, seconds: float) -> Cost:
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as stderr:
        path = f"{folder}/perf.data"
        command = [tool, "record", *COMMON, *options, "-o", path, "sleep", str(seconds)]
        with subprocess.Popen(command, stderr=stderr, env=ENVIRONMENT) as process:
            _, status, usage = os.wait4(process.pid, 0)
            process.returncode = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        check(command, process.returncode, stderr.read())
        samples = run(["perf", "script", "-i", path, "-F", "tid"]).stdout.count("\n")
    return Cost(usage.ru_utime + usage.ru_stime, samples)


def recording_costs(scale: float, repeats: int) -> Iterator[tuple[str, Cost, Cost]]:
    """For each case: its options, perf's least cost, and ours."""
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
        try:
            for case in CASES:
                options = case.split()
                if "-a" not in options:
                    options += ["-p", str(busy.pid)]
                elif os.geteuid() != 0:
                    continue
                theirs, ours = (min((cost(tool, options, SECONDS * scale) for _ in range(repeats)),
                                    key=lambda result: result.seconds)
                                for tool in ("perf", BRANCHLINE))
                yield case, theirs, ours
        finally:
            busy.kill()


def measure(settings: Settings, results: Results) -> None:
    table = results.table("Recording", "The recorder's own CPU time on cpu-clock, attached to a busy "
                          "process. The target is no more than perf's. perf gets the options that\n"
                          "make it cheapest: build IDs in map records, and no BPF thread.")
    for case, theirs, own in recording_costs(settings.scale, settings.repeats):
        # The number of samples follows the time that the busy process got.
        if not results.agree(own.samples > theirs.samples / 2, f"samples of record {case}"):
            continue
        table.put({"Options": f"`{case}`"}, {
            "perf, ms": figure(theirs.seconds * 1e3), "perf's samples": f"{theirs.samples:,}",
            "branchline, ms": results.judge(figure(own.seconds * 1e3), own.seconds <= theirs.seconds,
                                            f"CPU time of record {case}"),
            "branchline's samples": f"{own.samples:,}"})
