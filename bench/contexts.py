"""What calling contexts cost, against a flat profile of the same trace."""

from pathlib import Path

from commands import JOBS
from measure import BRANCHLINE, Command, best_in_turns, checksum, peak_mebibytes
from quality import LUA, PROBES, SQLITE, Builder
from results import Results, figure
from settings import Settings

TARGET = 3


def compare(name: str, common: Command, flat: Command, by_context: Command, settings: Settings,
            results: Results) -> None:
    def command(options: Command, jobs: int = JOBS[-1]) -> Command:
        return [BRANCHLINE, "profile", *common, *options, "--jobs", str(jobs)]

    if not results.agree(len({checksum(command(by_context, jobs)) for jobs in JOBS}) == 1,
                         f"contexts of {name} with one job and with two"):
        return
    flat_seconds, seconds = best_in_turns([command(flat), command(by_context)], settings.repeats)
    ratio = seconds / flat_seconds
    results.table(
        "Calling contexts", "With two jobs. `llvm-cs` is compared with `llvm`. Programs without debug information are "
        f"counted to a counts file, with contexts and without. The ratio should be at most {TARGET}."
    ).put({"Program": name},
          {"Seconds: flat, by context": f"{figure(flat_seconds)}, {figure(seconds)}",
           "Ratio": results.judge(figure(ratio), ratio <= TARGET, f"contexts of {name}, target {TARGET}"),
           "Peak MiB": ", ".join(f"{peak_mebibytes(command(one)):.0f}" for one in (flat, by_context))})


def measure(settings: Settings, results: Results) -> None:
    def inputs(recording: Path, binary: Path | str) -> Command:
        return ["-i", str(recording), "--binary", str(binary)]

    for program in (LUA, SQLITE):
        builder = Builder(program)
        for anchors, binary in (("lines", builder.plain()), ("probes", builder.clang("probes", *PROBES))):
            compare(f"{program.name}, {anchors}", inputs(builder.trace(binary), binary),
                    ["--format", "llvm"], ["--format", "llvm-cs"], settings, results)
    for workload in settings.long_workloads:
        recording = settings.recording(workload)
        compare(workload.name, [*inputs(recording.path, recording.binary), "--format", "counts"],
                [], ["--with", "contexts"], settings, results)
