"""What the index costs, and what it saves, on 1 GiB of trace."""

import json
import re
import shutil
from dataclasses import replace

import hardware
import viewing
from commands import FLAME, JOBS, TIMELINE, ours, title
from measure import Command, Failure, best_in_turns, best_seconds, run
from memory import TRACE_BYTES
from results import Results, figure
from settings import Settings
from workloads import FOLDER, PYTHON, PYTHON_SCRIPT, Recording, record, written

CACHE = FOLDER / "cache"
WINDOWED = [FLAME, TIMELINE, ["script", "--itrace=i1000ig"], ["report", "--itrace=i1000ig", "--stdio"]]
PLACES = (0.1, 0.5, 0.9)
WINDOW_TARGET, SEARCH_TARGET = 100, 20
MOST_SIZE, MOST_ADDED = 0.02, 0.15
RARE, RARE_CALLS = "getppid", 41  # in one of a hundred stretches between two checkpoints
BYTES_PER_UNIT = 0.8e6
NOTE = ("With two jobs. A window is 1 ms, with true stacks, and is compared with `flame`'s whole pass; of three "
        f"places, the slowest counts. `{RARE}` runs in 1% of the stretches between checkpoints.")


def with_rare_calls(units: int) -> Command:
    script = f"import posix\n{PYTHON_SCRIPT}    if unit % {max(units // RARE_CALLS, 1)} == 0:\n        posix.{RARE}()\n"
    return ["/usr/bin/python3", "-S", written("rare.py", script), str(units)]


def cached(arguments: Command, recording: Recording) -> Command:
    return ["env", f"XDG_CACHE_HOME={CACHE}", *ours(arguments, recording, JOBS[-1])]


def windows(recording: Recording) -> list[str]:
    """Each starts where something ran, since a real recording is often idle."""
    starts = []
    for place in PLACES:
        share = f"{100 * place:g}%-{100 * place + 1:g}%"
        text = run(cached(["script", "--itrace=i10000i", "--ns", "-F", "time", "--time", share], recording)).stdout
        if (found := re.search(r"(\d+)\.(\d{9})", text)) is None:
            raise Failure(f"nothing ran in {share} of {recording.path}")
        starts.append(int(found[1] + found[2]))
    return [",".join(f"{time // 10**9}.{time % 10**9:09}" for time in (start, start + 10**6)) for start in starts]


def measure_one(name: str, recording: Recording, settings: Settings, results: Results) -> None:
    def put(work: str, target: str, cell: str) -> None:
        results.table("The index", NOTE).put({"Work": work, "Target": target}, {name: cell})

    building = ["sh", "-c", 'rm -rf "$0" && exec "$@"', str(CACHE), *cached(FLAME, recording)]
    first, whole = best_in_turns([building, cached(FLAME, recording)], min(settings.repeats, 2))
    put("`flame`'s whole pass: MB, and seconds", "", f"{recording.size / 1e6:,.0f}, {figure(whole)}")
    added, size = first / whole - 1, sum(path.stat().st_size for path in CACHE.glob("*/*")) / recording.size
    put("Time added to it by building the index", f"{MOST_ADDED:.0%}",
        results.judge(f"{added:.0%}", added <= MOST_ADDED, f"time to build the index of {name}"))
    put("The index, as a share of the recording", f"{MOST_SIZE:.0%}",
        results.judge(f"{size:.2%}", size <= MOST_SIZE, f"size of the index of {name}"))

    viewing.measure(name, cached(["view", "--no-open"], recording), whole, results)

    times = windows(recording)
    question = [*FLAME, "--time", times[-1]]
    from_start = [*ours(question, recording, JOBS[-1]), "--chunk-size", str(1 << 16)]
    results.agree(run(cached(question, recording)).stdout == run(from_start).stdout, f"a window of {name}")
    for arguments in WINDOWED:
        slowest = max(best_seconds(cached([*arguments, "--time", window], recording), settings.repeats)
                      for window in times)
        put(f"{title(arguments)} on a window", str(WINDOW_TARGET),
            results.ratio(whole / slowest, WINDOW_TARGET, f"{title(arguments)} on a window of {name}"))


def measure_search(name: str, recording: Recording, settings: Settings, results: Results) -> None:
    search = ["latency", RARE, "--json"]
    without, with_index = run(ours(search, recording, JOBS[-1])), run(cached(search, recording))
    if results.agree(without.stdout == with_index.stdout and json.loads(without.stdout)["calls"] > 0,
                     f"latency on {name}"):
        ratio = without.seconds / best_seconds(cached(search, recording), settings.repeats)
        results.table("The index", NOTE).put(
            {"Work": f"`latency {RARE}`, against no index", "Target": str(SEARCH_TARGET)},
            {name: results.ratio(ratio, SEARCH_TARGET, f"latency of a rare function on {name}")})


def measure(settings: Settings, results: Results) -> None:
    wanted = TRACE_BYTES * settings.scale
    emulated = record(replace(PYTHON, name="rare", command=with_rare_calls), round(wanted / BYTES_PER_UNIT) + 1)
    measure_one(PYTHON.name, emulated, settings, results)
    measure_search(PYTHON.name, emulated, settings, results)
    if hardware.are_here():
        usual = hardware.repeated(hardware.FAA, 1)
        measure_one(f"{hardware.FAA.name} (real)", hardware.repeated(hardware.FAA, wanted / usual.size), settings, results)
    shutil.rmtree(CACHE)
