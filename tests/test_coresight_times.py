"""The times of CoreSight branches, against fixed values and against the newest perf.

That perf has two habits which we do not share:
- timestamp lag: in running trace, it takes up a timestamp only when the next one comes;
- late ends: it prints the end of trace when trace begins again, with that time.
"""

import collections
import itertools
import re

import pytest

from support import etm
from support.emulated import arm_program, record_arm
from support.etm import NOP, TRACE_ON, a64, at, atoms, b_eq, exception, place, start, sync, timestamp
from support.run import branchline

LOOP = a64(*[NOP] * 19, b_eq(-19))  # perf estimates 2 ns for a round
ROUND = atoms("E")
BEGIN = start(at(0), 7) + timestamp(1000)
RESUME = TRACE_ON + place(at(0), 7) + timestamp(9000) + ROUND * 2
INTERRUPT = exception(etm.IRQ, at(3))

Branch = collections.namedtuple("Branch", "tid time source target")


def branches(path, tool):
    """By CPU. Times are in nanoseconds."""
    found = collections.defaultdict(list)
    output = tool("script", "-i", path, "--itrace=bT", "--ns", "-F", "tid,cpu,time,ip,addr").stdout
    for line in output.splitlines():
        tid, cpu, time, source, _, target = line.split()
        found[cpu].append(Branch(tid, int(time.strip(":").replace(".", "")), source, target))
    return found


# The trace, our times, and perf 7.2's if they differ. The first branch is the start of trace, and
# the last round is not shown, since its target is not known.
CASES = {
    "a repeated timestamp": (
        BEGIN + (ROUND * 2 + timestamp(2000) * 2) + (ROUND * 2 + timestamp(3000) * 2) + ROUND * 2,
        [1000, 1000, 2000, 2000, 3000, 3000], None),
    "a sync packet in running trace": (
        BEGIN + ROUND * 2 + sync() + place(at(0), 7) + timestamp(2000) + ROUND * 2,
        [1000, 1000, 2000, 2000], None),
    "timestamp lag": (
        BEGIN + (ROUND * 2 + timestamp(2000)) + (ROUND * 2 + timestamp(3000)) + ROUND * 2,
        [1000, 1000, 2000, 2000, 3000, 3000], [1000, 1000, 1002, 1004, 2002, 2004]),
    "late ends": (
        BEGIN + ROUND + INTERRUPT + timestamp(2000) + RESUME,
        [1000, 1000, 2000, 9000, 9000], [1000, 1000, 9000, 9000, 9000]),
    "a sync packet after a pause": (
        BEGIN + ROUND + INTERRUPT + sync() + timestamp(8000) + RESUME,
        [1000, 1000, 1000, 9000, 9000], [1000, 1000, 9000, 9000, 9000]),
}


class RecordingInNanoseconds(etm.Recording):
    def auxtrace_info(self, *arguments):
        self.time_conv(0, 1, 0)  # perf heeds only one that comes first
        super().auxtrace_info(*arguments)


def times_of(folder, trace, tool):
    data = RecordingInNanoseconds(folder, LOOP, etm.CONTEXT_IDS | etm.TIMESTAMPS)
    # perf drops what it has not yet decoded of the last frame.
    data.collect(etm.frames((etm.trace_id(0), trace + etm.IGNORE * 32)), time=10_000)
    return [branch.time for branch in branches(data.save(), tool)["[000]"]]


@pytest.mark.parametrize("case", CASES)
def test_a_branch_has_the_time_of_the_timestamp_behind_it(tmp_path, case):
    trace, expected, _ = CASES[case]
    assert times_of(tmp_path, trace, branchline) == expected


@pytest.mark.parametrize("case", CASES)
def test_the_newest_perf_differs_only_as_listed(tmp_path, newest_perf, case):
    trace, ours, perfs = CASES[case]
    assert times_of(tmp_path, trace, newest_perf) == (perfs or ours)


@pytest.fixture(scope="module", params=["", "retstack,cycacc"])
def migrating(request, tmp_path_factory):
    return record_arm(tmp_path_factory.mktemp("arm") / "perf.data", arm_program("threads.c"), 200,
                      terms=request.param, cpus="0-3").path


def test_the_emulator_writes_a_timestamp_once(migrating):
    packets = collections.defaultdict(list)
    dump = branchline("script", "-D", "-i", migrating).stdout
    for source, kind in re.findall(r"ID:(\w+);\t(I_[A-Z]+)", dump):
        packets[source].append(kind)
    pairs = collections.Counter(pair for listed in packets.values() for pair in itertools.pairwise(listed))
    assert pairs["I_ATOM", "I_TIMESTAMP"] > 50
    assert pairs["I_TIMESTAMP", "I_TIMESTAMP"] == 0


def test_the_newest_perf_lags_behind_migrating_threads(migrating, newest_perf):
    period = 1000  # between the emulator's timestamps
    ours, perfs = branches(migrating, branchline), branches(migrating, newest_perf)
    assert len(ours) == 4 and ours.keys() == perfs.keys()
    assert len({branch.time for listed in ours.values() for branch in listed}) > 200
    lags = []
    for cpu, listed in ours.items():
        assert [one._replace(time=0) for one in listed] == [one._replace(time=0) for one in perfs[cpu]]
        times = sorted({branch.time for branch in listed})
        # A thread can stall for longer than the period, in a join that makes no system call.
        earliest = {time: min(before, time - 1.1 * period) for before, time in itertools.pairwise([times[0], *times])}
        for (branch, following), perfs_branch in zip(itertools.pairwise(listed), perfs[cpu]):
            assert branch.time <= following.time
            if branch.target == "0":  # late ends
                assert perfs_branch.time == following.time
            else:
                assert earliest[branch.time] <= perfs_branch.time <= branch.time
                lags.append(branch.time - perfs_branch.time)
    assert max(lags) > period / 2
