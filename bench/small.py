"""A small recording, where starting up is nearly all of the time."""

from commands import BRANCHES, CALLS, ERRORS, JOBS, PROFILE, ours, perfs, title
from measure import best_seconds
from races import race
from results import Results, figure
from settings import Settings
from workloads import ECHO, record

INJECT_OFTEN = ["inject", "--itrace=i1usle", "--strip"]  # 100 us would give no sample
RUNS_PER_REPEAT = 5  # a run takes milliseconds


def measure(settings: Settings, results: Results) -> None:
    recording = record(ECHO, 1)
    table = results.table("A small recording", f"`{ECHO.name}`, {recording.instructions:,} "
                          "instructions, with two jobs. The target is no longer than perf.")
    for arguments in (ERRORS, BRANCHES, CALLS, PROFILE, INJECT_OFTEN):
        name = title(arguments)
        if not results.agree(race(arguments, recording, 1).agreed, f"{name} on {ECHO.name}"):
            continue
        theirs, own = (1e3 * best_seconds(command, RUNS_PER_REPEAT * settings.repeats) for command in
                       (perfs(arguments, recording), ours(arguments, recording, JOBS[-1])))
        what = f"{name} on {ECHO.name} in perf's {figure(theirs)} ms"
        table.put({"Command": name}, {"perf, ms": figure(theirs),
                                      "branchline, ms": results.judge(figure(own), own <= theirs, what)})
