"""`record --emulate` without noise: simulated time hides no wait, and invents none."""

import collections
import json
import os
import re
import subprocess

import pytest

from support.emulated import arm_program, perf_instructions, program, record, record_arm
from support.names import without_stub_names
from support.run import BUILD, ENVIRONMENT, branchline, perf, run

MILLISECOND = 1_000_000
NAP = 40 * MILLISECOND
WAITS_FOR_OTHERS = ["for_join", "for_semaphore", "for_pipe", "for_socket", "for_child"]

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


def test_a_wait_for_the_outside_has_its_real_length_and_delays_nobody(waits):
    measured = waits.record("outside").stdout.split()
    for function, real in zip(["for_sleep", "for_timeout", "for_deadline", "for_alarm"], measured):
        found = waits.latency(function)
        assert found["off_cpu"] <= int(real) and found["on_cpu"] < MILLISECOND / 10
        # A deadline and an alarm are set before the wait begins, however long before.
        assert found["off_cpu"] > 0.99 * NAP or function in ("for_deadline", "for_alarm")
    requests = waits.latency("request")
    assert requests["off_cpu"] == 0 and requests["max"] < 5000


def test_a_wait_for_a_sleeper_lasts_as_long_as_its_sleep(waits):
    waits.record("sleepers")
    switches = branchline("script", "-i", waits.path, "--no-itrace", "--show-switch-events").stdout
    assert " OUT " in switches
    naps = waits.latency("usleep")
    assert naps["calls"] == len(WAITS_FOR_OTHERS) and naps["min"] >= NAP
    lengths = {function: waits.latency(function)["off_cpu"] for function in WAITS_FOR_OTHERS}
    del lengths["for_socket"]  # whose other end is guessed from real times
    assert NAP <= max(lengths.values()) < naps["max"] + MILLISECOND


def test_a_wait_for_a_thread_or_child_leaves_out_the_emulators_slowness(waits):
    """The other one ends the wait only once it has really begun."""
    waits.record("workers")
    calls = waits.call_times("ends_the_wait", "after_the_wait")
    assert [name for _, name in calls] == ["ends_the_wait", "after_the_wait"] * len(WAITS_FOR_OTHERS)
    delays = {function: after - end
              for function, (end, _), (after, _) in zip(WAITS_FOR_OTHERS, calls[::2], calls[1::2])}
    del delays["for_socket"]  # whose other end is guessed from real times
    assert max(delays.values()) < MILLISECOND / 10


def test_threads_that_never_wait_are_not_made_to(waits):
    recording = waits.record("never", 12, waits.compile("library.c", "-shared", "-fPIC"))
    requests = waits.latency("request")
    assert (requests["calls"], requests["off_cpu"]) == (12 * 300, 0) and requests["max"] < 5000
    assert waits.latency("serve")["off_cpu"] == 0
    assert waits.latency("entry")["calls"] == 12
    branches = branchline("script", "-i", waits.path, "--itrace=ce", "-F", "flags").stdout
    assert "async" not in branches and "hw int" not in branches and "trace error" not in branches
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
