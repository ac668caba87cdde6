"""The two routes from trace to a compiler's profile: through perf, and through branchline."""

import os
import re
import subprocess
from collections import Counter
from dataclasses import dataclass

from measure import BRANCHLINE, ENVIRONMENT, Command, best_seconds, check, hash_output, run
from workloads import FOLDER, Recording

Branches = dict[tuple[int, int], int]  # counts, by the file offsets of both ends


@dataclass(frozen=True)
class Race:
    name: str
    agreed: bool
    perf_seconds: float
    command: Command  # ours, but for --jobs


def race_inject(recording: Recording, repeats: int) -> Race:
    options = ["inject", "--itrace=i100usle", "--strip"]
    theirs, ours = (str(FOLDER / f"injected-by-{tool}.data") for tool in ("perf", "branchline"))
    seconds = best_seconds(["perf", *options, "-i", str(recording.path), "-o", theirs], repeats)
    command = [BRANCHLINE, *options, "-i", str(recording.path), "-o", ours]
    run(command)
    expected, actual = (hash_output(["perf", "script", "-F", "cpu,tid,ip,brstack", "-i", path])[0]
                        for path in (theirs, ours))
    return Race(" ".join(options[:2]), expected.size > 0 and actual == expected, seconds, command)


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


def race_profile(recording: Recording) -> Race:
    binary = os.path.realpath(recording.command[0])
    expected, seconds = perf_branches(recording, binary)
    command = [BRANCHLINE, "profile", "--binary", binary, "--format", "autofdo",
               "-i", str(recording.path)]
    actual = {(int(source, 16), int(target, 16)): int(count)
              for source, target, count in re.findall(r"(\w+)->(\w+):(\d+)", run(command).stdout)}
    return Race("profile --format autofdo", bool(expected) and actual == expected, seconds, command)
