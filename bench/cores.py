"""Each command's serial share, and from it an estimate of the speed-up on many cores.

The estimate is Amdahl's, from the CPU times of a run with that many jobs on the cores at hand. So
it includes the work that more workers add, such as filling their caches.
"""

import re
import subprocess
from dataclasses import dataclass

import arm
from commands import (AUTOFDO, ERRORS, FLAME, LATENCY, MAIN_COMMANDS, PROFILE, SPARSE, TIMELINE, ours,
                      title)
from measure import Command, Failure, peak_mebibytes, run
from memory import TRACE_BYTES
from results import Results
from settings import Settings
from workloads import CC1PLUS, PYTHON, Recording, record_bytes

CORES = (16, 64)
COMMANDS = [*MAIN_COMMANDS, AUTOFDO, FLAME, TIMELINE, LATENCY]
MOST_CPU_TIME = 1.3  # with 16 jobs, against one
MOST_MIB = 500  # with 64
MOST_SERIAL_SHARE = 0.03
SERIAL_BYTES = 100e6  # of trace
NOTE = """\
The serial share is the part of the CPU time, with two jobs, that only the main thread can do; `--stats` measures it.
The speed-ups over one job are **estimates**, not measurements: a run with that many jobs on the cores at hand gives its serial and
parallel CPU time, and the parallel time is divided by the cores. That counts the work that more workers add. It leaves out memory
bandwidth and uneven chunks, which would lower it, and that serial work overlaps the workers', which would raise it."""


@dataclass(frozen=True)
class CpuTime:
    total: float
    parallel: float

    @property
    def serial_share(self) -> float:
        return 1 - self.parallel / self.total

    def on(self, cores: int) -> float:
        return self.total - self.parallel + self.parallel / cores


def cpu_time(arguments: Command, recording: Recording, jobs: int) -> CpuTime:
    """The total is the kernel's, so that the serial part includes the process's exit."""
    result = run([*ours(arguments, recording, jobs), "--stats"], stdout=subprocess.DEVNULL)
    parallel = re.search(r"^parallel CPU time: (\S+) s$", result.stderr, re.MULTILINE)
    if parallel is None:
        raise Failure(f"{' '.join(arguments)} --stats gave no times:\n{result.stderr}")
    return CpuTime(result.cpu_seconds, float(parallel[1]))


def measure(settings: Settings, results: Results) -> None:
    cases = [(arguments, workload.name, settings.recording(workload))
             for arguments in COMMANDS for workload in settings.long_workloads]
    # The others end before many workers have learnt the code.
    long = record_bytes(TRACE_BYTES * settings.scale, pipe_format=False)
    cases += [(arguments, f"{PYTHON.name}, {long.size / 1e6:,.0f} MB", long)
              for arguments in (ERRORS, PROFILE)]
    on_arm = arm.record_coresight(settings.scale)
    cases += [(arguments, "CoreSight", on_arm) for arguments in (SPARSE, PROFILE)]
    for arguments, name, recording in cases:
        one, two, *many = (cpu_time(arguments, recording, jobs) for jobs in (1, 2, *CORES))
        results.table("More cores", NOTE).put(
            {"Command": title(arguments), "Recording": name},
            {"Serial share": f"{two.serial_share:.1%}",
             **{f"{cores} cores, estimated": f"{one.total / time.on(cores):.1f}"
                for cores, time in zip(CORES, many)}})


def measure_serial_share(settings: Settings, results: Results) -> None:
    recording = record_bytes(SERIAL_BYTES * settings.scale, pipe_format=False)
    table = results.table("Serial share", f"On {recording.size / 1e6:.0f} MB of trace from `{PYTHON.name}`, with "
                          f"two jobs. At most {MOST_SERIAL_SHARE:.0%} of the CPU time may be serial.")
    for arguments in (PROFILE, AUTOFDO, FLAME, LATENCY):
        name = title(arguments)
        share = min(cpu_time(arguments, recording, 2).serial_share for _ in range(settings.repeats))
        table.put({"Command": name}, {
            "Serial share": results.judge(f"{share:.1%}", share <= MOST_SERIAL_SHARE, f"serial share of {name}")})


def measure_cost(settings: Settings, results: Results) -> None:
    recording = settings.recording(CC1PLUS)
    table = results.table("What more jobs cost", f"On `{CC1PLUS.name}`. 16 jobs may take {MOST_CPU_TIME} times "
                          f"the CPU time of one, and 64 jobs {MOST_MIB} MiB.")
    for arguments in COMMANDS:
        name = title(arguments)
        rounds = [[cpu_time(arguments, recording, jobs).total for jobs in (1, 2, CORES[0])]
                  for _ in range(settings.repeats)]
        one, two, many = (min(times) for times in zip(*rounds))
        peak = peak_mebibytes(ours(arguments, recording, CORES[1]))
        table.put({"Command": name}, {
            "CPU time, 2 jobs": f"{two / one:.2f}",
            "CPU time, 16 jobs": results.judge(f"{many / one:.2f}", many <= MOST_CPU_TIME * one,
                                               f"CPU time of {name} with 16 jobs"),
            "Peak MiB, 64 jobs": results.judge(f"{peak:.0f}", peak <= MOST_MIB, f"memory of {name} with 64 jobs")})
