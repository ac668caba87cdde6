"""Recordings that are mostly switch records, which are indexed and read only where there is trace."""

import random
import re

import pytest

from support import pt
from support.emulated import record
from support.run import BUILD, SANITIZER, branchline, perf, run

CPUS = 4
TRACED_CPUS = (1, 3)
THREADS = [(pt.PID, tid) for tid in range(pt.PID, pt.PID + 5)]
SLICE = 4000  # ticks from one switch to the next


def busy_machine(rounds, seed=0, swaps=0):
    """Returns the recording, and the thread of each traced slice by its CPU and time."""
    chance = random.Random(seed)
    code = pt.assemble("start: syscall")
    data = pt.empty_recording(code, per_cpu=True, switches=3)
    for pid, tid in THREADS[1:]:
        data.fork(pid, pid, tid=tid)
    running, now, offsets = [(0, 0)] * CPUS, [pt.START + cpu for cpu in range(CPUS)], [0] * CPUS
    owners = {}
    for _ in range(rounds):
        end = max(now) + SLICE * chance.choice([2, 30, 900])
        for cpu in range(CPUS):
            first, trace = len(data.records), b""
            while now[cpu] < end:
                before = running[cpu]
                running[cpu] = pid, tid = chance.choice([*THREADS, (0, 0), (900, 900 + chance.randrange(5000))])
                time = pt.nanoseconds(now[cpu])
                data.switch(True, running[cpu], pid=before[0], tid=before[1], cpu=cpu, time=time)
                data.switch(False, before, pid=pid, tid=tid, cpu=cpu, time=time + 20)
                if cpu in TRACED_CPUS and pid == pt.PID and chance.random() < 0.1:
                    ticks = now[cpu] + chance.choice([0, 100, SLICE - 100])
                    trace += pt.start(code.start, ticks=ticks) + pt.disable()
                    data.aux(offsets[cpu], len(trace), pid=pid, tid=tid, cpu=cpu, time=time + 30)
                    owners[cpu, pt.nanoseconds(ticks)] = tid
                now[cpu] += SLICE
            for _ in range(swaps if len(data.records) > first + 1 else 0):
                one, other = chance.sample(range(first, len(data.records)), 2)
                data.records[one], data.records[other] = data.records[other], data.records[one]
            if trace:
                data.auxtrace(trace, offsets[cpu], reference=end + SLICE, index=cpu, cpu=cpu)
                offsets[cpu] += -(-len(trace) // 8) * 8
        data.finished_round()
    return data, owners


def owners_in(text):
    lines = re.findall(r"(\d+) +\[(\d+)\] +(\d+)\.(\d+): +tr strt", text)
    return {(int(cpu), int(seconds + fraction)): int(tid) for tid, cpu, seconds, fraction in lines}


VIEW = ["--itrace=be", "-F", "comm,tid,cpu,time,flags,ip"]


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    """Several of the slices that workers scan."""
    data, owners = busy_machine(55)
    path = data.write(tmp_path_factory.mktemp("switches") / "perf.data")
    assert path.stat().st_size > 5 << 20
    return path, owners


def test_each_slice_is_its_threads(large):
    path, owners = large
    text = pt.same_as_perf(path, *VIEW)
    assert owners_in(text) == owners and len(owners) > 1000
    for jobs, chunk in ((1, 1 << 20), (2, 200), (8, 5000)):
        assert pt.decode(path, *VIEW, "--jobs", jobs, "--chunk-size", chunk) == text


def test_a_late_start_finds_its_thread(large):
    path, owners = large
    start = sorted(time for _, time in owners)[len(owners) * 3 // 4]
    found = owners_in(pt.decode(path, *VIEW, "--time", f"{start // 10**9}.{start % 10**9:09},"))
    assert found == {(cpu, time): tid for (cpu, time), tid in owners.items() if time >= start}


def test_records_keep_their_places_among_the_samples(tmp_path):
    path = busy_machine(8, seed=1)[0].write(tmp_path / "perf.data")
    assert "SWITCH_CPU_WIDE" in pt.same_as_perf(path, *VIEW, "--show-switch-events")


@pytest.mark.parametrize("form", ["out of order", "compressed", "pipe"])
def test_records_in_other_forms_give_the_same_threads(tmp_path, form):
    data, owners = busy_machine(8, seed=1, swaps=3 if form == "out of order" else 0)
    if form == "compressed":
        first_trace = next(at for at, record in enumerate(data.records) if record[0] == 71)
        traces = [record for record in data.records if record[0] == 71]
        data.records = [record for record in data.records if record[0] not in (68, 71)]
        data.compress(start=first_trace // 2)
        data.records += traces
    path = data.write(tmp_path / "perf.data", pipe=form == "pipe")
    assert owners_in(pt.decode(path, *VIEW)) == owners != {}


@pytest.mark.skipif(bool(SANITIZER), reason="measures memory")
def test_memory_does_not_follow_the_switch_records(tmp_path):
    def peak(rounds):
        code = pt.assemble("start: syscall")
        data = pt.empty_recording(code, per_cpu=True, switches=3)
        data.switch(True, THREADS[0], pid=0, tid=0, cpu=0, time=pt.nanoseconds(pt.START))
        data.switch(True, (0, 0), pid=pt.PID, tid=pt.PID, cpu=0, time=pt.nanoseconds(pt.START))
        data.finished_round()
        data.records += [b"".join(data.records[-3:-1]) * 5000, data.records[-1]] * rounds
        data.switch(True, THREADS[0], pid=0, tid=0, cpu=0, time=pt.nanoseconds(pt.START + 2))
        data.auxtrace(pt.start(code.start, ticks=pt.START + 10) + pt.disable(), reference=pt.START + 99, cpu=0)
        path = data.write(tmp_path / "perf.data")
        result = run("/usr/bin/time", "-f", "%M", BUILD / "branchline", "script", "-i", path, "--ns", *VIEW,
                     "--jobs", 1)
        assert list(owners_in(result.stdout).values()) == [pt.PID]
        return int(result.stderr.split()[-1])

    assert peak(200) < 1.25 * peak(20)


@pytest.mark.parametrize("name", ["faa-6567809d", "variable_name-ae6bd3b3"])
def test_the_tuned_path_takes_real_trace(external, name):
    folder = external / "skylake" / name
    for command in ("script --itrace=e", "report --stdio", "script --call-trace"):
        stderr = branchline(*command.split(), "-i", folder / "perf.data", "--symfs", folder / "symfs",
                            "--stats").stderr
        whole, tuned = (int(re.search(rf"{kind} bytes: (\d+)", stderr)[1]) for kind in ("trace", "tuned"))
        assert tuned > 0.95 * whole


def test_a_threads_own_trace_has_the_cpu_of_its_last_switch(tmp_path):
    path = record(tmp_path / "perf.data", "sleep", "0.01", options=["--per-thread"]).path
    options = ["-i", path, "--itrace=b", "-F", "cpu"]
    cpus = branchline("script", *options).stdout
    assert cpus == perf("script", *options).stdout and cpus.split()[-1] != "[-01]"
