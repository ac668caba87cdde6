"""Long traces: peak memory, and how time and memory grow with the trace."""

import subprocess

from commands import ERRORS, JOBS, MAIN_COMMANDS, PROFILE, adds_up, ours, title
from measure import BRANCHLINE, Command, peak_mebibytes, seconds_and_peak
from results import Results, figure
from settings import Settings
from workloads import PYTHON, Recording, record_bytes

TRACE_BYTES = 1 << 30
LIMIT_MIB = 300
FLAT = 1.25  # leaves room for the workers' timing, on which the peak depends
MOST_REPEATS = 2  # of runs that take many seconds


def piped_peak(arguments: Command, recording: Recording) -> float:
    with subprocess.Popen(["cat", recording.path], stdout=subprocess.PIPE) as source:
        assert source.stdout is not None
        command = [BRANCHLINE, *arguments, "-i", "-", "--jobs", str(JOBS[-1])]
        return peak_mebibytes(command, source.stdout.fileno())


def measure(settings: Settings, results: Results) -> None:
    for source in ("file", "pipe"):
        recording = record_bytes(TRACE_BYTES * settings.scale, pipe_format=source == "pipe")
        table = results.table("Memory", f"Peak resident memory with two jobs, on "
                              f"{recording.size / 2**30:.2f} GiB of `{PYTHON.name}` trace. "
                              f"The limit is {LIMIT_MIB} MiB.")
        for arguments in (ERRORS, PROFILE):
            peak = (piped_peak(arguments, recording) if source == "pipe"
                    else peak_mebibytes(ours(arguments, recording, JOBS[-1])))
            name = title(arguments)
            table.put({"Command": name}, {f"From a {source}": results.judge(
                f"{peak:.0f} MiB", peak < LIMIT_MIB, f"memory of {name} from a {source}")})


def least_cost(command: Command, repeats: int) -> tuple[float, float]:
    seconds, peaks = zip(*(seconds_and_peak(command) for _ in range(repeats)))
    return min(seconds), min(peaks)


def measure_growth(settings: Settings, results: Results) -> None:
    long = record_bytes(TRACE_BYTES * settings.scale, pipe_format=False)
    short = record_bytes(TRACE_BYTES * settings.scale / 10, pipe_format=False)
    if not results.agree(adds_up(short, JOBS[-1]) and adds_up(long, JOBS[-1]), "counts of long traces"):
        return
    growth = long.size / short.size
    table = results.table(
        "Ten times the trace",
        f"With two jobs, on {short.size / 1e6:,.0f} MB and {long.size / 1e6:,.0f} MB of "
        f"`{PYTHON.name}` trace. Time may grow as the trace does, by {growth:.1f}, and peak memory "
        f"by {FLAT}.")
    for arguments in MAIN_COMMANDS:
        (short_time, short_peak), (long_time, long_peak) = (
            least_cost(ours(arguments, recording, JOBS[-1]), min(settings.repeats, MOST_REPEATS))
            for recording in (short, long))
        name, slower, larger = title(arguments), long_time / short_time, long_peak / short_peak
        table.put({"Command": name}, {
            "Seconds": f"{figure(short_time)}, {figure(long_time)}",
            "Growth of time": results.judge(f"{slower:.1f}", slower <= growth,
                                            f"growth of the time of {name}"),
            "Peak MiB": f"{short_peak:.0f}, {long_peak:.0f}",
            "Growth of memory": results.judge(f"{larger:.2f}", larger <= FLAT,
                                              f"growth of the memory of {name}")})
