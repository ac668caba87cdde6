"""Runs one command in perf and in branchline, compares the outputs, and times perf."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

from agreement import counts_in_report, first_difference
from commands import (AUTOFDO, ERRORS, INJECTED_BY_PERF, INJECTED_BY_US, JOBS, PROFILE, adds_up, ours,
                      perfs)
from measure import ENVIRONMENT, Command, best_seconds, check, checksum, run, streaming
from workloads import Recording

NOTHING = 0  # the checksum of no output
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


def race_text(our_command: Command, perf_command: Command, by_cpu: bool) -> Race:
    with streaming(our_command) as own, streaming(perf_command) as theirs:
        difference = first_difference(own.pieces, theirs.pieces, by_cpu)
    if difference is not None:
        print(difference)
    return Race(difference is None, theirs.user_seconds)


def race_script(arguments: Command, recording: Recording, repeats: int) -> Race:
    text = race_text(ours(arguments, recording, JOBS[-1]), perfs(arguments, recording), recording.threads > 1)
    checksums = {checksum(ours(arguments, recording, jobs)) for jobs in JOBS}
    if arguments == ERRORS:
        return Race(text.agreed and len(checksums) == 1, best_seconds(perfs(arguments, recording), repeats))
    return Race(text.agreed and len(checksums) == 1 and checksums != {NOTHING}, text.perf_seconds)


def race_report(recording: Recording) -> Race:
    counted = [*PROFILE, "-n"]
    perf = run(perfs(counted, recording))
    expected = counts_in_report(perf.stdout)
    agreed = expected.total() == recording.instructions
    for jobs in JOBS:
        counts = counts_in_report(run(ours(counted, recording, jobs)).stdout)
        if counts != expected:
            print(f"ours: {counts - expected}\nperf: {expected - counts}")
            agreed = False
    return Race(agreed, perf.seconds)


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
    agreed = checksum(samples(INJECTED_BY_PERF)) != NOTHING
    for jobs in JOBS:
        run(ours(arguments, recording, jobs))
        agreed = agreed and race_text(samples(INJECTED_BY_US), samples(INJECTED_BY_PERF), by_cpu).agreed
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
