"""Compares branchline with perf on the same recordings: first the output, then the time.

A time is the best elapsed time of a few runs, with output to /dev/null. The exceptions are the
commands on which perf spends minutes, where one run of it serves for both output and time. Its
branches and calls go through a pipe into a hash, and it is charged only its CPU time in user mode,
so that the pipe costs it nothing. Its profile is of a short recording, and rates are compared.

The workloads have one thread, so the order between CPUs is fixed and whole outputs must be equal.
"""

import argparse
import os
import subprocess
import sys
from dataclasses import dataclass, field

import arm
from measure import (BRANCHLINE, BUILD, Command, Failure, best_seconds, hash_output, number_after,
                     peak_mebibytes, run)
from profiles import race_inject, race_profile
from recording import recording_costs
from workloads import (CC1PLUS, PYTHON, Recording, Workload, record, record_bytes,
                       record_instructions)

INSTRUCTIONS = 300e6
ARM_INSTRUCTIONS = 220e6
MEMORY_TRACE_BYTES = 1 << 30
MEMORY_LIMIT_MIB = 300
TOP_TARGET = 10
JOBS = (1, 2)

ERRORS = ["script", "--itrace=e"]
BRANCHES = ["script", "--itrace=b"]
CALLS = ["script", "--call-trace"]
PROFILE = ["report", "--itrace=i1i", "--stdio"]
SPARSE = ["script", "--itrace=i1000000i"]
SPARSE_FIELDS = [*SPARSE, "-F", "cpu,tid,ip,sym"]  # perf 6.1 has no times for CoreSight
CALLS_AND_RETURNS = ["script", "--call-ret-trace"]


@dataclass(frozen=True)
class Comparison:
    arguments: Command
    targets: dict[int, int]  # times perf's speed, by the number of jobs


COMPARISONS = {
    "errors": Comparison(ERRORS, {1: 8, 2: 14}),
    "branches": Comparison(BRANCHES, {2: 20}),
    "calls": Comparison(CALLS, {2: 12}),
    "profile": Comparison(PROFILE, {2: 300}),
}
PROFILE_TARGETS = {"inject": {2: 10}, "autofdo": {2: 100}}
PARTS = [*COMPARISONS, *PROFILE_TARGETS, "answers", "decoder", "top", "memory", "recording", "arm"]


@dataclass
class Verdicts:
    misses: list[str] = field(default_factory=list)
    disagreements: list[str] = field(default_factory=list)

    def mark(self, met: bool, what: str) -> str:
        if not met:
            self.misses.append(what)
        return "" if met else " MISS"

    def agree(self, agreed: bool, what: str) -> None:
        if not agreed:
            self.disagreements.append(what)
            print(f"  DIFFERENT: {what}")


def ours(arguments: Command, recording: Recording, jobs: int) -> Command:
    return [BRANCHLINE, *arguments, "-i", str(recording.path), "--jobs", str(jobs)]


def perfs(arguments: Command, recording: Recording) -> Command:
    return ["perf", *arguments, "-i", str(recording.path)]


def script_rate(arguments: Command, recording: Recording, repeats: int) -> float | None:
    """perf's instructions per second, or None if our output is not the same."""
    expected, seconds = hash_output(perfs(arguments, recording))
    if arguments == ERRORS:
        seconds = best_seconds(perfs(arguments, recording), repeats)
    elif expected.size == 0:
        raise Failure(f"perf {' '.join(arguments)} printed nothing for {recording.path}")
    agreed = all(hash_output(ours(arguments, recording, jobs))[0] == expected for jobs in JOBS)
    return recording.instructions / seconds if agreed else None


def profile_lines(report: str) -> list[list[str]]:
    """The rows and the total, whatever the order of equal rows."""
    return sorted(line.split() for line in report.splitlines()
                  if line.startswith("# Event count") or (line and not line.startswith("#")))


def profile_rate(workload: Workload, recording: Recording) -> float | None:
    """The same for a profile. perf gets a short recording; the long one must add up."""
    short = record(workload, 0)
    expected = run(perfs(PROFILE, short))
    agreed = all(
        profile_lines(run(ours(PROFILE, short, jobs)).stdout) == profile_lines(expected.stdout)
        and recording.instructions == number_after("# Event count (approx.):",
                                                   run(ours(PROFILE, recording, jobs)).stdout)
        for jobs in JOBS)
    return short.instructions / expected.seconds if agreed else None


def compare(comparison: Comparison, workload: Workload, recording: Recording, repeats: int,
            verdicts: Verdicts) -> None:
    arguments = comparison.arguments
    name = " ".join(arguments)
    perf_rate = (profile_rate(workload, recording) if arguments == PROFILE
                 else script_rate(arguments, recording, repeats))
    verdicts.agree(perf_rate is not None, f"{name} on {workload.name}")
    if perf_rate is not None:
        print_ratios(name, [BRANCHLINE, *arguments, "-i", str(recording.path)], comparison.targets,
                     perf_rate, workload, recording, repeats, verdicts)


def print_ratios(name: str, command: Command, targets: dict[int, int], perf_rate: float,
                 workload: Workload, recording: Recording, repeats: int, verdicts: Verdicts) -> None:
    row = f"  {name:<29}{perf_rate / 1e6:>9.2f}"
    for jobs in JOBS:
        seconds = best_seconds([*command, "--jobs", str(jobs)], repeats)
        ratio = recording.instructions / seconds / perf_rate
        goal = ""
        if target := targets.get(jobs):
            what = f"{name} on {workload.name} with --jobs {jobs}: {ratio:.1f}x, not {target}x"
            goal = f"{target}x{verdicts.mark(ratio >= target, what)}"
        row += f"{seconds:>10.3f}{ratio:>8.1f}x  {goal:<9}"
    print(row.rstrip())


def compare_answers(workload: Workload, recording: Recording, repeats: int,
                    verdicts: Verdicts) -> None:
    """Against the text that other tools need from perf before they can start."""
    _, perf_seconds = hash_output(perfs(CALLS_AND_RETURNS, recording))
    print(f"  perf {' '.join(CALLS_AND_RETURNS)}: {perf_seconds:.2f} s")
    # The function is the entry point, so that nearly every call is below it.
    for arguments, target in ((["flame", "-o", "-"], 15), (["timeline", "-o", "-"], 10),
                              (["latency", "_start"], 10)):
        command = ours(arguments, recording, JOBS[-1])
        seconds = best_seconds(command, repeats)
        ratio = perf_seconds / seconds
        what = f"{arguments[0]} on {workload.name}: {ratio:.1f}x, not {target}x"
        print(f"  {arguments[0]:<9} with --jobs {JOBS[-1]}: {seconds:.3f} s, "
              f"{peak_mebibytes(command):.0f} MiB, {ratio:.1f}x, "
              f"target {target}x{verdicts.mark(ratio >= target, what)}")
    page = run(ours(["flame", "-o", "-", "--weight", "instructions"], recording, JOBS[-1])).stdout
    verdicts.agree(f'"boxes":[0,0,{recording.instructions},' in page,
                   f"flame's total on {workload.name}")


def describe_decoder(workload: Workload, recording: Recording, repeats: int,
                     verdicts: Verdicts) -> None:
    libipt = min((run([str(BUILD / "libipt_count"), str(recording.path)]) for _ in range(repeats)),
                 key=lambda result: result.seconds)
    verdicts.agree(number_after("instructions:", libipt.stdout) == recording.instructions,
                   f"libipt's count on {workload.name}")
    print(f"  libipt's block decoder: {libipt.seconds:.3f} s, "
          f"{recording.instructions / libipt.seconds / 1e6:.0f} M instructions/s")
    native = best_seconds(recording.command, repeats)
    for jobs in JOBS:
        seconds = best_seconds(ours(ERRORS, recording, jobs), repeats)
        print(f"  decoding with --jobs {jobs}: {recording.instructions / seconds / 1e6:.0f} "
              f"M instructions/s, {libipt.seconds / seconds:.1f}x libipt's speed, "
              f"{seconds / native:.1f}x the native run time of {native:.3f} s")
    result = run([*ours(ERRORS, recording, JOBS[-1]), "--stats"])
    errors = result.stdout.count("instruction trace error")
    verdicts.agree(errors == 0, f"decode errors on {workload.name}")
    chunks = number_after("chunks:", result.stderr)
    twice = number_after("chunks decoded twice:", result.stderr)
    print(f"  errors: {errors}; chunks decoded twice: {twice} of {chunks} ({twice / chunks:.1%})")


def measure_top(workload: Workload, instructions: float, repeats: int, verdicts: Verdicts) -> None:
    """`top` gets a pipe as fast as it can take it, and must drop nothing."""
    recording = record_instructions(workload, instructions)
    perf_rate = recording.instructions / best_seconds(perfs(ERRORS, recording), 1)
    piped = record(workload, workload.units_for(4 * instructions), pipe_format=True)
    command = ["sh", "-c", 'cat "$1" | "$0" top -i -', BRANCHLINE, str(piped.path)]
    fastest = min((run(command) for _ in range(repeats)), key=lambda result: result.seconds)
    last_table = fastest.stdout.strip().split("\n\n")[-1]
    verdicts.agree(last_table.startswith(f"{piped.instructions} instructions,"),
                   f"top's count on {workload.name}")
    rate = piped.instructions / fastest.seconds
    mark = verdicts.mark(rate >= TOP_TARGET * perf_rate, f"top on {workload.name}")
    print(f"  top through a pipe: {rate / 1e6:.0f} M instructions/s, {rate / perf_rate:.1f}x perf's "
          f"{' '.join(ERRORS)} (target: {TOP_TARGET}x){mark}")


def measure_speed(workload: Workload, parts: list[str], scale: float, repeats: int,
                  verdicts: Verdicts) -> None:
    recording = record_instructions(workload, INSTRUCTIONS * scale)
    print(f"\n{workload.name}: {recording.instructions / 1e6:.0f} M instructions, "
          f"{recording.size / 1e6:.1f} MB")
    comparisons = [comparison for part, comparison in COMPARISONS.items() if part in parts]
    if comparisons or PROFILE_TARGETS.keys() & parts:
        columns = "".join(f"{f'jobs {jobs}, s':>10}{'ratio':>9}  {'target':<9}" for jobs in JOBS)
        print(f"  {'command':<25}{'perf, M ins/s':>13}{columns}".rstrip())
    for comparison in comparisons:
        compare(comparison, workload, recording, repeats, verdicts)
    for part, targets in PROFILE_TARGETS.items():
        if part in parts:
            race = race_inject(recording, repeats) if part == "inject" else race_profile(recording)
            verdicts.agree(race.agreed, f"{race.name} on {workload.name}")
            perf_rate = recording.instructions / race.perf_seconds
            print_ratios(race.name, race.command, targets, perf_rate, workload, recording, repeats,
                         verdicts)
    if "answers" in parts:
        compare_answers(workload, recording, repeats, verdicts)
    if "decoder" in parts:
        describe_decoder(workload, recording, repeats, verdicts)
    if "top" in parts:
        measure_top(workload, INSTRUCTIONS * scale, repeats, verdicts)


def piped_peak(arguments: Command, recording: Recording) -> float:
    with subprocess.Popen(["cat", recording.path], stdout=subprocess.PIPE) as source:
        assert source.stdout is not None
        command = [BRANCHLINE, *arguments, "-i", "-", "--jobs", str(JOBS[-1])]
        return peak_mebibytes(command, source.stdout.fileno())


def measure_memory(scale: float, verdicts: Verdicts) -> None:
    print(f"\nPeak resident memory with --jobs {JOBS[-1]} (limit: {MEMORY_LIMIT_MIB} MiB)")
    for source in ("file", "pipe"):
        recording = record_bytes(MEMORY_TRACE_BYTES * scale, pipe_format=source == "pipe")
        for arguments in (ERRORS, PROFILE):
            peak = (piped_peak(arguments, recording) if source == "pipe"
                    else peak_mebibytes(ours(arguments, recording, JOBS[-1])))
            what = f"{' '.join(arguments):<29}{recording.size / 2**30:.2f} GiB {source}"
            mark = verdicts.mark(peak < MEMORY_LIMIT_MIB, f"{what}: {peak:.0f} MiB")
            print(f"  {what}{peak:>8.0f} MiB{mark}")


def measure_recording(scale: float, repeats: int, verdicts: Verdicts) -> None:
    print("\nThe recorder's own CPU time on cpu-clock (target: no more than perf's)")
    print(f"  {'options':<18}{'perf, ms':>10}{'samples':>10}{'ours, ms':>10}{'samples':>10}")
    for case, theirs, own in recording_costs(scale, repeats):
        # The number of samples follows the time that the busy process got.
        verdicts.agree(own.samples > theirs.samples / 2, f"samples of record {case}")
        mark = verdicts.mark(own.seconds <= theirs.seconds, f"CPU time of record {case}")
        print(f"  {case:<18}{theirs.seconds * 1e3:>10.1f}{theirs.samples:>10}"
              f"{own.seconds * 1e3:>10.1f}{own.samples:>10}{mark}")


def measure_arm(scale: float, repeats: int, verdicts: Verdicts) -> None:
    recording, on_x86 = arm.record_both(ARM_INSTRUCTIONS * scale)
    print(f"\nCoreSight, four CPUs into one sink: "
          f"{recording.instructions / 1e6:.0f} M instructions, {recording.size / 1e6:.1f} MB")
    perf = run(perfs(SPARSE_FIELDS, recording))
    opencsd = run([str(BUILD / "opencsd_count"), str(recording.path)])
    verdicts.agree(number_after("instructions:", opencsd.stdout) == recording.instructions,
                   "OpenCSD's count")
    for jobs in JOBS:
        samples = run(ours(SPARSE_FIELDS, recording, jobs)).stdout
        verdicts.agree(sorted(samples.splitlines()) == sorted(perf.stdout.splitlines()),
                       f"samples from CoreSight with --jobs {jobs}")
        total = number_after("# Event count (approx.):", run(ours(PROFILE, recording, jobs)).stdout)
        verdicts.agree(total == recording.instructions, f"count from CoreSight with --jobs {jobs}")

    def rate(arguments: Command, traced: Recording, jobs: int) -> float:
        return traced.instructions / best_seconds(ours(arguments, traced, jobs), repeats)

    print(f"  {'command':<27}{'jobs':>4}{'M ins/s':>9}  {'against':<9}{'M ins/s':>8}"
          f"{'ratio':>9}  target")
    for arguments, jobs, reference, theirs, target in [
            (SPARSE, 2, "perf", recording.instructions / perf.seconds, 50),
            (SPARSE, 1, "OpenCSD", recording.instructions / opencsd.seconds, 25),
            (PROFILE, 2, "Intel PT", rate(PROFILE, on_x86, 2), 0.5)]:
        name, own = " ".join(arguments), rate(arguments, recording, jobs)
        mark = verdicts.mark(own / theirs >= target, f"{name} on CoreSight: {own / theirs:.1f}x "
                                                     f"{reference}, not {target}x")
        print(f"  {name:<29}{jobs:>2}{own / 1e6:>9.0f}  {reference:<9}{theirs / 1e6:>8.1f}"
              f"{own / theirs:>8.1f}x  {target}x{mark}")


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--workload", choices=[CC1PLUS.name, PYTHON.name], help="default: both")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the recordings, as by 0.1")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each quick command")
    options = parser.parse_args()
    if options.scale <= 0 or options.repeats < 1:
        parser.error("--scale and --repeats must be positive")
    return options


def main() -> int:
    options = parse_options()
    parts = options.part or PARTS
    verdicts = Verdicts()
    print(f"{run(['perf', '--version']).stdout.strip()}, {len(os.sched_getaffinity(0))} cores")
    for workload in (CC1PLUS, PYTHON):
        if options.workload in (None, workload.name) and set(parts) - {"memory", "recording", "arm"}:
            measure_speed(workload, parts, options.scale, options.repeats, verdicts)
    if "arm" in parts:
        measure_arm(options.scale, options.repeats, verdicts)
    if "recording" in parts:
        measure_recording(options.scale, options.repeats, verdicts)
    if "memory" in parts:
        measure_memory(options.scale, verdicts)

    print()
    for miss in verdicts.misses:
        print(f"Missed: {miss}")
    for disagreement in verdicts.disagreements:
        print(f"Different: {disagreement}")
    if not verdicts.misses and not verdicts.disagreements:
        print("Outputs agree, and every target measured is met.")
    return 1 if verdicts.disagreements else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
