"""`fleet` on many small recordings: against `profile`, on Dask, and what adding them up costs."""

import math
import shutil
from pathlib import Path

import cluster
from measure import BRANCHLINE, ENVIRONMENT, Command, Failure, Run, number_after, run
from results import Results, figure
from settings import Settings
from workloads import FOLDER, SQLITE, record

RECORDINGS = 1000
KINDS = 2  # the recordings are copies of this many
MOST_CPU, LEAST_GAIN = 1.2, 1.7
PYTHON = "/usr/bin/python3"
FLEET, CACHE = FOLDER / "fleet", FOLDER / "fleet-cache"

# For the estimate.
LARGE_FLEET, WORKERS, TASKS_PER_WORKER, FAN_IN = 100_000, 1000, 5, 4
SCHEDULER_SECONDS_PER_TASK, BYTES_PER_SECOND = 0.005, 100e6


def fleet(*arguments: str, is_first: bool = True) -> Run:
    if is_first:
        shutil.rmtree(CACHE, ignore_errors=True)
    return run(["env", f"BRANCHLINE_PYTHON={PYTHON}", BRANCHLINE, "fleet", "--cache", str(CACHE), "--stats",
                *arguments])


def make_fleet(count: int) -> tuple[list[Path], str]:
    """The recordings, and the library in which they spend their time."""
    originals = [record(SQLITE, units) for units in range(1, KINDS + 1)]
    shutil.rmtree(FLEET, ignore_errors=True)
    FLEET.mkdir()
    paths = [FLEET / f"{number:04}.data" for number in range(count)]
    for number, path in enumerate(paths):
        path.hardlink_to(originals[number % KINDS].path)
    return paths, next(word for word in run(["ldd", originals[0].binary]).stdout.split()
                       if word.startswith("/") and "libsqlite3" in word)


def measure_speed(paths: list[Path], profile: Command, results: Results) -> None:
    table = results.table("A fleet", f"{len(paths):,} recordings of `{SQLITE.name}`, of "
                          f"{sum(path.stat().st_size for path in paths) / len(paths) / 1e3:,.0f} kB on average, as one "
                          "profile for BOLT. Each run fills an empty cache. A time on Dask includes starting its client; "
                          "the scheduler and the workers are on this machine.")
    inputs = [word for path in paths for word in ("-i", str(path))]
    single, first = run([BRANCHLINE, "profile", *profile, *inputs]), fleet(*profile, str(FLEET))
    expected = single.stdout
    if not results.agree(first.stdout == expected, "fleet and profile"):
        return
    theirs, ours = single.cpu_seconds, first.cpu_seconds
    table.put({"Work": "CPU time, against one `profile` with an `-i` for each"},
              {"Seconds": f"{figure(ours)} and {figure(theirs)}", "Target": f"at most {MOST_CPU}",
               "Ratio": results.judge(figure(ours / theirs), ours <= MOST_CPU * theirs, "fleet's CPU time")})
    again = fleet(*profile, str(FLEET), is_first=False)
    if results.agree(again.stdout == expected, "fleet's second run"):
        table.put({"Work": "CPU time of a second run, against the first"},
                  {"Seconds": figure(again.cpu_seconds), "Ratio": figure(again.cpu_seconds / ours)})

    seconds = []
    for workers in (1, 2):
        try:
            with cluster.running(PYTHON, workers, ENVIRONMENT) as dask:
                there = fleet(*profile, "--scheduler", dask.address, str(FLEET))
        except RuntimeError as error:
            raise Failure(str(error)) from error
        if not results.agree(there.stdout == expected, f"fleet on {workers} Dask workers"):
            return
        seconds.append(there.seconds)
    table.put({"Work": "Two Dask workers, against one"},
              {"Seconds": f"{figure(seconds[1])} and {figure(seconds[0])}", "Target": f"at least {LEAST_GAIN}",
               "Ratio": results.ratio(seconds[0] / seconds[1], LEAST_GAIN, "two Dask workers")})


def estimated_seconds(decoding: float, merging: float, size: float) -> float:
    """From the cost of one recording, and as if the scheduler's work overlapped with none of the rest."""
    leaves = WORKERS * TASKS_PER_WORKER
    tasks = leaves * FAN_IN / (FAN_IN - 1)
    levels = math.ceil(math.log(leaves, FAN_IN))
    grown = 10  # how much larger than one recording's a merged result is taken to be
    return (LARGE_FLEET / WORKERS * decoding + tasks * SCHEDULER_SECONDS_PER_TASK +
            levels * FAN_IN * grown * (merging + size / BYTES_PER_SECOND))


def measure_costs(paths: list[Path], profile: Command, results: Results) -> None:
    table = results.table(
        "A fleet's cost for each recording",
        f"Measured on {len(paths)} of those recordings. The last column is **an estimate**, for {LARGE_FLEET:,} of them "
        f"on {WORKERS:,} workers. It assumes {1e3 * SCHEDULER_SECONDS_PER_TASK:g} ms of the scheduler for each task, "
        f"{BYTES_PER_SECOND / 1e6:g} MB/s between workers, merged results ten times the size of one, and a file "
        "system that keeps up.")
    for name, arguments in {"profile": profile, "`--flame`": ["--flame", "--folded"],
                            "`--latency`": ["--latency", "sqlite3_step"]}.items():
        result = fleet(*arguments, *map(str, paths))
        size = number_after("result bytes:", result.stderr) / len(paths)
        merging = number_after("merge nanoseconds:", result.stderr) / 1e9 / len(paths)
        decoding = result.cpu_seconds / len(paths)
        table.put({"Result": name}, {"CPU, ms": figure(1e3 * decoding), "Bytes": f"{size:,.0f}",
                                     "Merging, ms": figure(1e3 * merging),
                                     "Estimate, s": f"{estimated_seconds(decoding, merging, size):.0f}"})


def measure(settings: Settings, results: Results) -> None:
    paths, library = make_fleet(max(round(RECORDINGS * settings.scale), 2 * KINDS))
    profile = ["--binary", library, "--format", "bolt"]
    measure_speed(paths, profile, results)
    measure_costs(paths[:64], profile, results)
    for folder in (FLEET, CACHE):
        shutil.rmtree(folder, ignore_errors=True)
