"""Branches into pyarrow, against a Python script inside perf; and memory while they stream."""

import subprocess

from commands import JOBS
from measure import BUILD, ROOT, Command, peak_mebibytes, run
from memory import FLAT, TRACE_BYTES
from results import Results, figure
from settings import Settings
from workloads import PYTHON, Recording, record_bytes, record_instructions, written

ENVIRONMENT = BUILD / "python-environment"
ROWS_PER_SECOND = 30e6
TIMES_PERF = 100
PERF_INSTRUCTIONS = 20e6  # perf needs minutes for more

# Prints the rows and the seconds, from before the recording is opened.
READER = f"""
import sys, time
sys.path.insert(0, {str(BUILD / "python")!r})
import branchline, pyarrow
start = time.perf_counter()
branches = branchline.open(sys.argv[1], jobs={JOBS[-1]}).branches()
rows = pyarrow.table(branches).num_rows if sys.argv[2] == "keep" else sum(map(len, branches.batches()))
print(rows, time.perf_counter() - start)
"""

PERF_SCRIPT = """
count = 0

def process_event(sample):
    global count
    count += 1

def trace_end():
    print(count)
"""


def reader(recording: Recording, how: str = "stream") -> Command:
    return [str(ENVIRONMENT / "bin/python"), "-B", "-c", READER, str(recording.path), how]


def rows_and_seconds(command: Command, repeats: int) -> tuple[int, float]:
    results = [run(command).stdout.split() for _ in range(repeats)]
    return int(results[0][0]), min(float(seconds) for _, seconds in results)


def measure_speed(settings: Settings, results: Results) -> None:
    table = results.table(
        "Branches into pyarrow",
        f"Millions of rows a second with two jobs, from opening the recording to its last batch. The targets are "
        f"{ROWS_PER_SECOND / 1e6:.0f} as a stream, and {TIMES_PERF} times `perf script -s` with a Python script that "
        "counts the branches. perf's rate is from a shorter run of the same program.")
    for workload in settings.long_workloads:
        recording = settings.recording(workload)
        short = record_instructions(workload, PERF_INSTRUCTIONS * settings.scale)
        theirs = run(["perf", "script", "-i", str(short.path), "--itrace=b", "-s", written("count.py", PERF_SCRIPT)])
        count = int(theirs.stdout.split()[-1])
        if not results.agree(rows_and_seconds(reader(short), 1)[0] == count, f"branches of {workload.name} in pyarrow"):
            continue
        rows, streamed = rows_and_seconds(reader(recording), settings.repeats)
        _, kept = rows_and_seconds(reader(recording, "keep"), settings.repeats)
        rate, perf_rate = rows / streamed, count / theirs.seconds
        table.put({"Workload": workload.name}, {
            "M rows": figure(rows / 1e6),
            "As a stream": results.judge(figure(rate / 1e6), rate >= ROWS_PER_SECOND,
                                         f"rows a second of {workload.name} into pyarrow"),
            "As one table": figure(rows / kept / 1e6), "perf": figure(perf_rate / 1e6),
            "Times perf": results.ratio(rate / perf_rate, TIMES_PERF, f"{workload.name} into pyarrow")})


def measure_memory(settings: Settings, results: Results) -> None:
    recordings = [record_bytes(TRACE_BYTES * settings.scale / share, pipe_format=False) for share in (10, 1)]
    short, long = (peak_mebibytes(reader(recording)) for recording in recordings)
    results.table("Memory while streaming branches",
                  f"Peak resident memory of Python with pyarrow, on `{PYTHON.name}` trace. It may grow by {FLAT}.").put(
        {"MB of trace": ", ".join(f"{recording.size / 1e6:,.0f}" for recording in recordings)},
        {"Peak MiB": f"{short:.0f}, {long:.0f}",
         "Growth": results.judge(f"{long / short:.2f}", long / short <= FLAT, "growth of the memory of a stream")})


def measure(settings: Settings, results: Results) -> None:
    # micromamba needs the user's own environment.
    subprocess.run([ROOT / "scripts/make-python-environment", ENVIRONMENT], check=False)
    if not (ENVIRONMENT / "bin/python").exists():
        print("The part 'tables' is left out: it needs micromamba, to install pyarrow.")
        return
    measure_speed(settings, results)
    measure_memory(settings, results)
