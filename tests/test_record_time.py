"""`record --emulate` without noise: simulated time hides no wait, and invents none."""

import collections
import json
import os
import re
import subprocess

import pytest

from support.emulated import arm_program, perf_instructions, program, record, record_arm
from support.host import repeated_if_stalled
from support.names import without_stub_names
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, branchline, perf, run

MILLISECOND = 1_000_000
NAP = 40 * MILLISECOND
WAITS_FOR_OTHERS = """for_join for_pipe for_socket_pair for_tcp for_udp for_named_socket for_eventfd for_child
    for_end_of_file for_semaphore""".split()

LAYOUTS = {"x86-64": (program, record, {}),
           "x86-64 per thread": (program, record, {"options": ["--per-thread"]}),
           "AArch64": (arm_program, record_arm, {"cpus": "0-15"}),
           "AArch64 per thread": (arm_program, record_arm, {"terms": "timestamp"})}


class Waits:
    """Records waits.c."""

    def __init__(self, path, layout):
        self.path = path
        self.compile, self.recorder, self.settings = LAYOUTS[layout]

    def record(self, *arguments):
        return self.recorder(self.path, self.compile("waits.c"), *arguments, noise=False, **self.settings)

    def latency(self, function):
        return json.loads(branchline("latency", function, "--json", "-i", self.path).stdout)

    def call_times(self, *functions):
        """The names and times of the calls to these, in order."""
        output = branchline("script", "-i", self.path, "--itrace=ce", "--ns", "-F", "time,addr,sym").stdout
        assert "trace error" not in output
        lines = (line.split() for line in output.splitlines())
        return sorted((int(line[0].strip(":").replace(".", "")), line[-1]) for line in lines
                      if line[-1] in functions)


@pytest.fixture(params=LAYOUTS)
def waits(request, tmp_path):
    return Waits(tmp_path / "perf.data", request.param)


@repeated_if_stalled
def test_a_wait_for_the_outside_has_its_real_length_and_delays_nobody(waits):
    measured = waits.record("outside").stdout.split()
    for function, real in zip(["for_sleep", "for_timeout", "for_deadline", "for_alarm", "for_timer"], measured):
        found = waits.latency(function)
        assert found["off_cpu"] <= int(real) and found["on_cpu"] < MILLISECOND / 10
        # The others are set before the wait begins.
        assert found["off_cpu"] > (0.99 if function in ("for_sleep", "for_timeout") else 0.5) * NAP
    requests = waits.latency("request")
    assert requests["off_cpu"] == 0 and requests["max"] < 5000


def delays(waits, count):
    """From what ends each wait to what follows it."""
    calls = waits.call_times("ends_the_wait", "after_the_wait")
    assert [name for _, name in calls] == ["ends_the_wait", "after_the_wait"] * count
    return [after - end for (end, _), (after, _) in zip(calls[::2], calls[1::2])]


@repeated_if_stalled
def test_a_wait_for_a_sleeper_lasts_as_long_as_its_sleep(waits):
    waits.record("sleepers")
    switches = branchline("script", "-i", waits.path, "--no-itrace", "--show-switch-events").stdout
    assert " OUT " in switches
    naps = waits.latency("usleep")
    assert naps["calls"] == len(WAITS_FOR_OTHERS) and naps["min"] >= NAP
    assert max(delays(waits, len(WAITS_FOR_OTHERS))) < MILLISECOND / 10
    assert NAP <= waits.latency("for_tcp")["off_cpu"] < naps["max"] + MILLISECOND


@repeated_if_stalled
def test_a_wait_for_a_thread_or_child_leaves_out_the_emulators_slowness(waits):
    """The other one ends the wait only once it has really begun."""
    waits.record("workers")
    assert max(delays(waits, len(WAITS_FOR_OTHERS))) < MILLISECOND / 10


@repeated_if_stalled
def test_what_only_the_emulators_slowness_has_made_ready_is_still_waited_for(waits):
    waits.record("late")
    calls = waits.call_times("ends_the_wait", "after_the_wait")
    sent, received = ([time for time, name in calls if name == one] for one in ("ends_the_wait", "after_the_wait"))
    assert [after > end for end, after in zip(sent, received)] == [True] * (len(WAITS_FOR_OTHERS) - 1)


def test_nothing_after_a_join_is_earlier_than_the_joined_thread(waits):
    waits.record("ticker")
    delays(waits, 1)


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
@repeated_if_stalled
def test_a_goroutines_sleep_keeps_its_length_on_a_busy_thread(tmp_path, architecture):
    binary, path = tmp_path / "sleeper", tmp_path / "perf.data"
    run("go", "build", "-ldflags=-s", "-o", binary, ROOT / "tests/programs/sleeper.go",
        env={**ENVIRONMENT, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0", "GOTOOLCHAIN": "local",
             "GOARCH": architecture})
    branchline("record", "--emulate", "-T", "-o", path, binary)
    waits = Waits(path, "x86-64")
    marks = [time for time, _ in waits.call_times("main.mark")]
    assert len(marks) == 4  # if Go preempts it, it starts again
    start, slept, timed_out, answered = marks
    assert slept - start >= NAP and timed_out - slept >= NAP and answered - timed_out < 3600 * 1000 * MILLISECOND


@repeated_if_stalled
def test_threads_that_never_wait_are_not_made_to(waits):
    recording = waits.record("never", 12, waits.compile("library.c", "-shared", "-fPIC"))
    requests = waits.latency("request")
    assert (requests["calls"], requests["off_cpu"]) == (12 * 300, 0) and requests["max"] < 5000
    assert waits.latency("serve")["off_cpu"] == 0
    assert waits.latency("entry")["calls"] == 12
    branches = branchline("script", "-i", waits.path, "--itrace=ce", "-F", "flags,ip,sym").stdout
    assert "trace error" not in branches
    # A join of a thread that ends later is a wait, even if QEMU has got there first.
    assert [line for line in branches.splitlines() if re.search("async|hw int", line) and "join" not in line] == []
    assert "trace error" not in perf("script", "-i", waits.path, "--itrace=e").stdout
    assert recording.stderr.count("\n") == 1


def test_a_coroutine_is_not_resumed_before_it_was_left(waits):
    waits.record("coroutine")
    assert [name for _, name in waits.call_times("first_half", "second_half")] == ["first_half", "second_half"]


def test_each_thread_keeps_a_cpu_of_its_own_in_a_pipe_too(tmp_path):
    command = [program("waits.c"), "never", "9", program("library.c", "-shared", "-fPIC")]
    piped = subprocess.run([BUILD / "branchline", "record", "--emulate", "-o", "-", *command],
                           capture_output=True, check=True, env=ENVIRONMENT).stdout
    view = ["script", "-i", "-", "--itrace=ce", "-F", "tid,cpu,addr,sym"]
    ours, perfs = branchline(*view, input=piped), perf(*view, input=piped)
    assert ours.stderr == "" and "out of order" not in perfs.stderr
    our_lines, their_lines = without_stub_names(*(sorted(one.stdout.splitlines()) for one in (ours, perfs)))
    assert our_lines == their_lines
    places = collections.Counter(tuple(line.split()[:2]) for line in ours.stdout.splitlines()
                                 if line.endswith(" request"))
    assert list(places.values()) == [300] * 9 and len({cpu for _, cpu in places}) == 9


@repeated_if_stalled
def test_noise_is_a_setting(tmp_path):
    def interrupts_and_cpus(noise):
        recording = record(tmp_path / "perf.data", program("waits.c"), "count", noise=noise)
        dump = branchline("script", "-i", recording.path, "--itrace=c", "-F", "cpu,flags").stdout
        return dump.count("async"), len({line.split()[0] for line in dump.splitlines()})

    assert interrupts_and_cpus(noise=False) == (0, 1)
    interrupts, cpus = interrupts_and_cpus(noise=True)
    assert interrupts > 5 and cpus > 1


def test_a_full_sink_loses_no_call_and_costs_no_time(tmp_path):
    waits = Waits(tmp_path / "perf.data", "AArch64")
    waits.record("calls")
    assert waits.path.stat().st_size > 9 << 20
    found = waits.latency("first_half")
    assert (found["calls"], found["off_cpu"]) == (600_000, 0) and found["max"] < 1100


def test_perf_decodes_threads_whose_clocks_are_far_apart(tmp_path):
    recording = Waits(tmp_path / "perf.data", "x86-64").record("sleepers")
    assert perf_instructions(recording.path) == recording.instructions


@pytest.mark.skipif(not os.path.exists("/proc/self/io"), reason="the kernel does not count reads")
def test_mappings_are_described_without_a_search(tmp_path):
    """Reading /proc/PID/maps for each would take time in the square of their number."""
    def bytes_read(count):
        script = '"$@" >&2; cat /proc/$$/io'
        result = run("sh", "-c", script, "sh", BUILD / "branchline", "record", "--emulate", "-N", "-o",
                     tmp_path / "perf.data", program("waits.c"), "mappings", count)
        return int(re.search(r"rchar: (\d+)", result.stdout)[1])

    assert bytes_read(1000) < 10 * bytes_read(100)


@pytest.mark.skipif(SANITIZER != "", reason="it measures memory")
def test_ended_threads_take_no_room(tmp_path):
    """QEMU 7.2 would keep each one's processor, and search them all at each start."""
    def peak(count):
        result = run("/usr/bin/time", "-f", "%M", BUILD / "branchline", "record", "--emulate", "-N", "-o",
                     tmp_path / "perf.data", program("waits.c"), "threads", count)
        return int(result.stderr.split()[-1])

    assert peak(2000) < peak(400) + (15 << 10)
