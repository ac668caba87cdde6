"""Intel PT: each command's speed as a multiple of perf's, on each workload."""

from dataclasses import dataclass

from commands import AUTOFDO, BRANCHES, CALLS, INJECT, JOBS, PROFILE, ours, title
from measure import Command, best_seconds
from races import race, race_report_by_rate
from results import Results, figure
from settings import Settings
from workloads import LONG_WORKLOADS, record


@dataclass(frozen=True)
class Comparison:
    arguments: Command
    targets: dict[int, int]  # times perf's speed, by the number of jobs


COMPARISONS = {
    "branches": Comparison(BRANCHES, {2: 50}),
    "calls": Comparison(CALLS, {2: 30}),
    "profile": Comparison(PROFILE, {2: 1000}),
    "inject": Comparison(INJECT, {2: 20}),
    "autofdo": Comparison(AUTOFDO, {2: 100}),
}


def measure(comparison: Comparison, settings: Settings, results: Results) -> None:
    arguments, name = comparison.arguments, title(comparison.arguments)
    note = ("Speed as a multiple of perf's. `profile` is compared with "
            "`perf script --itrace=b -F ip,addr`, not counting the time to add up its lines.")
    if not settings.whole_profile:
        note += (f"\nFor `report` on {' and '.join(one.name for one in LONG_WORKLOADS)}, perf gets "
                 "a shorter recording, and its time is scaled by the instructions.")
    ratios = results.table("Intel PT", note)
    times = results.table("Times on Intel PT", "In seconds: perf, then one job, then two jobs.")
    found: dict[int, dict[str, float]] = {jobs: {} for jobs in JOBS}

    def row(jobs: int) -> dict[str, str]:
        target = comparison.targets.get(jobs)
        return {"Command": name, "Jobs": str(jobs), "Target": f"{target:,}" if target else ""}

    workloads = settings.workloads if arguments in (BRANCHES, INJECT) else settings.programs
    for workload in settings.long_workloads if arguments == AUTOFDO else workloads:
        recording = settings.recording(workload)
        if arguments == PROFILE and workload in LONG_WORKLOADS and not settings.whole_profile:
            result = race_report_by_rate(recording, record(workload, 0))
        else:
            result = race(arguments, recording, settings.repeats)
        if not results.agree(result.agreed, f"{name} on {workload.name}"):
            continue
        seconds = [best_seconds(ours(arguments, recording, jobs), settings.repeats) for jobs in JOBS]
        times.put({"Command": name},
                  {workload.name: ", ".join(map(figure, [result.perf_seconds, *seconds]))})
        for jobs, own in zip(JOBS, seconds):
            found[jobs][workload.name] = ratio = result.perf_seconds / own
            what = f"{name} on {workload.name} with --jobs {jobs}"
            ratios.put(row(jobs),
                       {workload.name: results.ratio(ratio, comparison.targets.get(jobs), what)})
    for jobs, by_workload in found.items():
        if by_workload:
            ratios.put(row(jobs), {"Worst": min(by_workload, key=by_workload.__getitem__)})
