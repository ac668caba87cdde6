"""Decoding alone, against libipt and against the traced program's own run time."""

from commands import ERRORS, JOBS, ours
from measure import BUILD, best_seconds, number_after, run
from results import Results, figure
from settings import Settings
from workloads import Recording, Workload

NATIVE_TIMES_TARGET = 2  # with one job


def libipt_seconds(recording: Recording, repeats: int, results: Results) -> float:
    libipt = min((run([str(BUILD / "libipt_count"), str(recording.path)]) for _ in range(repeats)),
                 key=lambda result: result.seconds)
    results.agree(number_after("instructions:", libipt.stdout) == recording.instructions,
                  f"libipt's count on {recording.path.name}")
    return libipt.seconds


def describe(workload: Workload, settings: Settings, results: Results) -> dict[str, str]:
    recording = settings.recording(workload)
    checked = run([*ours(ERRORS, recording, JOBS[-1]), "--stats"])
    errors = checked.stdout.count("instruction trace error")
    results.agree(errors == 0, f"decode errors on {workload.name}")
    chunks = number_after("chunks:", checked.stderr)
    twice = number_after("chunks decoded twice:", checked.stderr)

    def rate(seconds: float) -> str:
        return figure(recording.instructions / seconds / 1e6)

    # libipt_count has one address space for all processes.
    libipt = recording.threads == 1 and libipt_seconds(recording, settings.repeats, results)
    native = best_seconds(recording.command, settings.repeats)
    one, two = (best_seconds(ours(ERRORS, recording, jobs), settings.repeats) for jobs in JOBS)
    slowness = results.judge(figure(one / native), one <= NATIVE_TIMES_TARGET * native,
                             f"decoding {workload.name} in {NATIVE_TIMES_TARGET} native run times")
    return {"libipt's block decoder, M instructions/s": rate(libipt) if libipt else "",
            "One job, M instructions/s": rate(one),
            "Two jobs, M instructions/s": rate(two),
            "The program's native run time, s": figure(native),
            f"One job's time, as a multiple of that (target: {NATIVE_TIMES_TARGET})": slowness,
            "Two jobs' time, as a multiple of that": figure(two / native),
            "Errors": str(errors),
            "Chunks decoded twice": f"{twice} of {chunks}"}


def measure(settings: Settings, results: Results) -> None:
    table = results.table("Decoding alone", "`script --itrace=e` follows all of the trace, and "
                                            "prints only errors.")
    for workload in settings.programs:
        for label, cell in describe(workload, settings, results).items():
            table.put({"Figure": label}, {workload.name: cell})
