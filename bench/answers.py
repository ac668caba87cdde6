"""The commands that perf lacks, against the text that other tools need from it to start."""

from commands import ERRORS, FLAME, JOBS, LATENCY, TIMELINE, ours, perfs, title
from measure import BRANCHLINE, best_seconds, peak_mebibytes, run, user_seconds
from results import Results, Table
from settings import Settings
from workloads import record

CALLS_AND_RETURNS = ["script", "--call-ret-trace"]
TARGETS = [(FLAME, 60), (TIMELINE, 10), (LATENCY, 10)]
TOP_TARGET = 10


def table_in(results: Results) -> Table:
    return results.table("Answers", "With two jobs, against `perf script --call-ret-trace`. `top` "
                         "reads a pipe, drops nothing, and is compared with `perf script --itrace=e`.")


def measure(settings: Settings, results: Results) -> None:
    for workload in settings.long_workloads:
        recording = settings.recording(workload)
        page = run(ours([*FLAME, "--weight", "instructions"], recording, JOBS[-1])).stdout
        if not results.agree(f'"boxes":[0,0,{recording.instructions},' in page,
                             f"flame's total on {workload.name}"):
            continue
        perf_seconds = user_seconds(perfs(CALLS_AND_RETURNS, recording))
        for arguments, target in TARGETS:
            name, command = title(arguments[:1]), ours(arguments, recording, JOBS[-1])
            ratio = perf_seconds / best_seconds(command, settings.repeats)
            table_in(results).put(
                {"Command": name, "Target": str(target)},
                {workload.name: results.ratio(ratio, target, f"{name} on {workload.name}"),
                 f"{workload.name}, peak MiB": f"{peak_mebibytes(command):.0f}"})


def measure_top(settings: Settings, results: Results) -> None:
    """`top` gets a pipe as fast as it can take it, and must drop nothing."""
    for workload in settings.long_workloads:
        recording = settings.recording(workload)
        units = workload.units_for(4 * workload.instructions * settings.scale)
        piped = record(workload, units, pipe_format=True)
        command = ["sh", "-c", 'cat "$1" | "$0" top -i -', BRANCHLINE, str(piped.path)]
        fastest = min((run(command) for _ in range(settings.repeats)),
                      key=lambda result: result.seconds)
        last_table = fastest.stdout.strip().split("\n\n")[-1]
        if not results.agree(last_table.startswith(f"{piped.instructions} instructions,"),
                             f"top's count on {workload.name}"):
            continue
        perf_rate = recording.instructions / best_seconds(perfs(ERRORS, recording), 1)
        ratio = piped.instructions / fastest.seconds / perf_rate
        table_in(results).put(
            {"Command": "`top`", "Target": str(TOP_TARGET)},
            {workload.name: results.ratio(ratio, TOP_TARGET, f"`top` on {workload.name}")})
