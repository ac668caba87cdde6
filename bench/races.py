"""Runs one command in perf and in branchline, compares the outputs, and times perf."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

from commands import (AUTOFDO, CALLS, ERRORS, INJECTED_BY_PERF, INJECTED_BY_US, JOBS, PROFILE,
                      adds_up, ours, perfs)
from measure import ENVIRONMENT, Command, Failure, best_seconds, check, hash_output, run
from workloads import Recording

Branches = dict[tuple[int, int], int]  # counts, by the file offsets of both ends


@dataclass(frozen=True)
class Race:
    agreed: bool
    perf_seconds: float


def race(arguments: Command, recording: Recording, repeats: int) -> Race:
    if arguments == PROFILE:
        return race_report(recording)
    if arguments[0] == "inject":
        return race_inject(arguments, recording, repeats)
    if arguments == AUTOFDO:
        return race_autofdo(recording)
    return race_script(arguments, recording, repeats)


def without_names(arguments: Command) -> Command:
    """perf misnames stubs and labels, and does not group split or stripped functions."""
    if arguments == PROFILE:
        return [*arguments, "--sort", "comm,dso"]
    if arguments == ERRORS:
        return arguments
    return ["script", "--itrace=cr" if arguments == CALLS else arguments[1], "-F", "-sym,-symoff"]


def race_script(arguments: Command, recording: Recording, repeats: int) -> Race:
    by_cpu = recording.threads > 1
    compared = without_names(arguments)
    expected, _ = hash_output(perfs(compared, recording), by_cpu)
    if arguments == ERRORS:
        seconds = best_seconds(perfs(arguments, recording), repeats)
    elif expected.size == 0:
        raise Failure(f"perf {' '.join(compared)} printed nothing for {recording.path}")
    else:
        seconds = best_seconds(perfs(arguments, recording), 1)
    return Race(all(hash_output(ours(compared, recording, jobs), by_cpu)[0] == expected
                    for jobs in JOBS), seconds)


def profile_lines(report: str) -> list[list[str]]:
    """The rows and the total, whatever the order of equal rows."""
    return sorted(line.split() for line in report.splitlines()
                  if line.startswith("# Event count") or (line and not line.startswith("#")))


def race_report(recording: Recording) -> Race:
    compared = without_names(PROFILE)
    expected = profile_lines(run(perfs(compared, recording)).stdout)
    return Race(all(profile_lines(run(ours(compared, recording, jobs)).stdout) == expected
                    and adds_up(recording, jobs) for jobs in JOBS),
                best_seconds(perfs(PROFILE, recording), 1))


def race_report_by_rate(recording: Recording, short: Recording) -> Race:
    """perf gets only the short recording, and its time is scaled. The long one must add up."""
    result = race_report(short)
    return Race(result.agreed and all(adds_up(recording, jobs) for jobs in JOBS),
                result.perf_seconds * recording.instructions / short.instructions)


def race_inject(arguments: Command, recording: Recording, repeats: int) -> Race:
    def samples(path: str) -> Command:
        return ["perf", "script", "-F", f"{'cpu,' * by_cpu}tid,ip,brstack", "-i", path]

    by_cpu = recording.threads > 1
    seconds = best_seconds(perfs(arguments, recording), repeats)
    expected, _ = hash_output(samples(INJECTED_BY_PERF), by_cpu)
    agreed = expected.size > 0
    for jobs in JOBS:
        run(ours(arguments, recording, jobs))
        agreed = agreed and hash_output(samples(INJECTED_BY_US), by_cpu)[0] == expected
    return Race(agreed, seconds)


def perf_branches(recording: Recording, binary: str) -> tuple[Branches, float]:
    """Also returns perf's time in user mode. Counting its lines is not charged to it."""
    command = ["perf", "script", "-i", str(recording.path), "--itrace=b", "-F", "ip,addr",
               "--show-mmap-events"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=ENVIRONMENT, bufsize=1 << 20) as perf:
        assert perf.stdout is not None
        lines = Counter(perf.stdout)
        _, status, usage = os.wait4(perf.pid, 0)
        perf.returncode = os.waitstatus_to_exitcode(status)
    check(command, perf.returncode, "")

    mapping = rf"\[(0x\w+)\((0x\w+)\) @ (\w+) .*r-xp {re.escape(binary)}$"
    found = next(filter(None, (re.search(mapping, line.decode()) for line in lines)))
    start, size, offset = (int(number, 16) for number in found.groups())
    branches = {}
    for line, count in lines.items():
        if b"=>" in line:
            source, target = (int(end, 16) - start for end in line.split(b"=>"))
            if 0 <= source < size and 0 <= target < size:
                branches[source + offset, target + offset] = count
    return branches, usage.ru_utime


def race_autofdo(recording: Recording) -> Race:
    def branches(jobs: int) -> Branches:
        profile = run(ours(AUTOFDO, recording, jobs)).stdout
        return {(int(source, 16), int(target, 16)): int(count)
                for source, target, count in re.findall(r"(\w+)->(\w+):(\d+)", profile)}

    expected, seconds = perf_branches(recording, recording.binary)
    return Race(bool(expected) and all(branches(jobs) == expected for jobs in JOBS), seconds)
