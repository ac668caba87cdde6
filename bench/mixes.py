"""Decoding against perf on every mix of packets and records, from real hardware and emulated."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import hardware
from commands import ERRORS, JOBS, PROFILE, adds_up, ours, perfs, title
from measure import best_in_turns, number_after, run
from memory import FLAT, least_cost
from results import Results, figure
from settings import Settings
from workloads import CYCLES, DEFERRED, LONG_TNT, NORETCOMP, PROCESSES, UNTIMED, Recording

MOST_FOR_REPORT = 2  # times as long as decoding alone


@dataclass(frozen=True)
class Targets:
    ratio: int  # to perf, with one job
    second_job: float


REAL = {hardware.VARIABLE_NAME: Targets(25, 1.7), hardware.FAA: Targets(15, 1.7),
        hardware.SWAP: Targets(5, 1.5), hardware.BUBBLESORT: Targets(5, 1.5)}
EMULATED = {DEFERRED: Targets(20, 1.8), LONG_TNT: Targets(20, 1.8), NORETCOMP: Targets(20, 1.8),
            CYCLES: Targets(20, 1.8), UNTIMED: Targets(25, 1.8), PROCESSES: Targets(15, 1.7)}
EMULATED_DEFAULT = Targets(30, 1.8)


def rows(settings: Settings) -> Iterator[tuple[str, Callable[[], Recording], Targets]]:
    if not hardware.are_here():
        print("Leaving out real hardware's trace: BRANCHLINE_EXTERNAL is not set.")
    for specimen, targets in REAL.items() if hardware.are_here() else ():
        yield f"{specimen.name} (real)", functools.partial(hardware.repeated, specimen, settings.scale), targets
    for workload in settings.workloads:
        yield (workload.name, functools.partial(settings.recording, workload),
               EMULATED.get(workload, EMULATED_DEFAULT))


def measure(settings: Settings, results: Results) -> None:
    table = results.table("Decoding", f"{title(ERRORS)} with one job, as a multiple of perf's speed. "
                          f"The exact `report` may take {MOST_FOR_REPORT} times as long as that.")
    for name, make_recording, targets in rows(settings):
        recording = make_recording()
        errors = run(perfs(ERRORS, recording)).stdout
        agreed = all(run(ours(ERRORS, recording, jobs)).stdout == errors and adds_up(recording, jobs)
                     for jobs in JOBS)
        if not results.agree(agreed, f"decoding {name}"):
            continue
        perf, one, two, report = best_in_turns(
            [perfs(ERRORS, recording), *(ours(ERRORS, recording, jobs) for jobs in JOBS),
             ours(PROFILE, recording, 1)], settings.repeats)
        statistics = run([*ours(ERRORS, recording, JOBS[-1]), "--stats"]).stderr
        tuned = number_after("tuned bytes:", statistics) / number_after("trace bytes:", statistics)
        table.put({"Trace": name}, {
            "MB": f"{recording.size / 1e6:.0f}",
            "Seconds: perf, ours": f"{figure(perf)}, {figure(one)}",
            "Ratio": results.ratio(perf / one, targets.ratio, f"decoding {name}"),
            "Target": str(targets.ratio),
            "Two jobs against one": results.ratio(one / two, targets.second_job, f"a second job on {name}"),
            "Its target": str(targets.second_job),
            "`report`": results.judge(figure(report / one), report <= MOST_FOR_REPORT * one,
                                      f"report on {name}, against decoding"),
            "Tuned path": f"{tuned:.1%}"})


def measure_memory(settings: Settings, results: Results) -> None:
    if not hardware.are_here():
        return
    short, long = (hardware.repeated(hardware.FAA, scale * settings.scale) for scale in (1, 10))
    table = results.table("Ten times the switch records",
                          f"With two jobs, on {short.size / 1e6:,.0f} MB and {long.size / 1e6:,.0f} MB "
                          f"of `{hardware.FAA.name}`. Peak memory may grow by {FLAT}.")
    for arguments in (ERRORS, PROFILE):
        (_, small), (_, large) = (least_cost(ours(arguments, recording, JOBS[-1]), settings.repeats)
                                  for recording in (short, long))
        table.put({"Command": title(arguments)}, {
            "Peak MiB": f"{small:.0f}, {large:.0f}",
            "Growth": results.judge(f"{large / small:.2f}", large <= FLAT * small,
                                    f"growth of the memory of {title(arguments)} on real trace")})
