"""Triggers, rotation and parallel draining on this machine's kernel, with samples in place of trace."""

import os
import re
import signal
import subprocess

import pytest

from support.flight import control, flight, kept, plugin, the_line
from support.run import ENVIRONMENT, branchline, perf

BUSY = "work 100000000"


@pytest.fixture(scope="module", autouse=True)
def may_record():
    if os.geteuid() != 0 and perf("record", "-e", "dummy:u", "-o", "/dev/null", "true", status=None).returncode != 0:
        pytest.skip("kernel.perf_event_paranoid forbids this")


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def record(data, options, steps, before=(), **others):
    return branchline("record", "-e", "cpu-clock:u", "-o", data, *options.split(), *before, flight(), *steps.split(), **others)


def reasons(result):
    return re.findall(r"kept \S+: (.*)", re.sub(r"(thread|process) \d+", r"\1", result.stderr))


def samples(path):
    """Each sample's function, on which perf must agree."""
    ours, theirs = (tool("script", "-i", path, "-F", "comm,tid,time,ip,dso") for tool in (branchline, perf))
    assert ours.stdout == theirs.stdout
    return branchline("script", "-i", path, "-F", "ip,sym").stdout.split()[1::2]


@pytest.mark.parametrize("place", ["landmark", the_line("flight.c")])
def test_a_place_in_the_program(data, place):
    wait = f"wait {data.parent}"
    result = record(data, f"--trigger {place} {control(data)}", f"{BUSY} pass 1 {wait} pass 3 {wait} status TracerPid")
    assert reasons(result) == [f"{place} ran in thread"] * 2 and result.stdout == "TracerPid:\t0\n"
    assert all("work" in samples(path) for path in kept(data))


@pytest.mark.parametrize("place", ["plugin_setup", the_line("flight_plugin.c")])
@pytest.mark.parametrize("before", [[], ["sh", "-c", '"$@"; true', "sh"]])
def test_a_library_cannot_outrun_its_breakpoint(data, place, before):
    """It runs at once, in a thread that blocks all signals. Then the recorder lets the program go."""
    result = record(data, f"--trigger {place} {control(data)}", f"load {plugin()} wait {data.parent} status TracerPid", before)
    assert reasons(result) == [f"{place} ran in thread"] and result.stdout == "TracerPid:\t0\n"


def test_a_program_that_is_watched_for_libraries_gets_its_signals(data):
    result = record(data, "--trigger absent", "churn 20 child 6 crash 10", status=128 + signal.SIGUSR1)
    assert "had no function absent" in result.stderr and kept(data) == []


def test_crashes(data):
    result = record(data, f"--trigger-crash {control(data)}", f"{BUSY} child 13 child 6 wait {data.parent} crash 11", status=139)
    assert reasons(result) == ["process died of signal 6 (Aborted)", "process died of signal 11 (Segmentation fault)"]
    assert "work" in samples(data)


def test_the_program_and_the_user_ask(data):
    wait = f"wait {data.parent}"
    result = record(data, f"--keep 9 {control(data)}", f"ask 0 {wait} signal 12 {wait} status Name")
    assert reasons(result) == ["thread asked for a snapshot", "a snapshot was asked for"] and result.stdout == "Name:\tflight\n"


def test_attaching_switches_marks_on_and_sees_a_library_and_a_crash(data):
    if os.geteuid() != 0:
        pytest.skip("only root may count on ptrace")
    option, wait = control(data), f"wait {data.parent}"
    steps = f"flag 0 {wait} flag 0 load {plugin()} {wait} crash 6".split()
    with subprocess.Popen([flight(), *steps], stdout=subprocess.PIPE, text=True, env=ENVIRONMENT) as process:
        assert process.stdout.readline() == "0\n"
        result = branchline("record", "-e", "cpu-clock:u", "-o", data, "-p", process.pid, "--trigger", "plugin_setup",
                            "--trigger-crash", option)
        assert process.stdout.read() == "1\n"
    assert reasons(result) == ["plugin_setup ran in thread", "process died of signal 6 (Aborted)"]


def test_leaving_switches_marks_off_and_lets_the_program_go(data):
    if os.geteuid() != 0:
        pytest.skip("only root may count on ptrace")
    with subprocess.Popen([flight(), *f"flag 0 read 0 flag 0 load {plugin()} status TracerPid".split()], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=ENVIRONMENT) as process:
        assert process.stdout.readline() == "0\n"
        branchline("record", "-e", "cpu-clock:u", "-o", data, "-p", process.pid, "--trigger", "plugin_setup", "true")
        assert process.communicate("\n")[0] == "0\nTracerPid:\t0\n"


def test_threads_that_have_ended_are_forgotten(data):
    record(data, f"-F 200 --snapshot=e --keep 1 {control(data)}", f"churn 600 wait {data.parent} " * 4 + BUSY)
    assert perf("script", "-i", data, "--show-task-events").stdout.count("FORK") < 3600 and "work" in samples(data)


def test_overwrite_keeps_the_newest_samples_and_the_oldest_maps(data):
    record(data, f"--overwrite -m 2 -F 10000 {control(data)}", f"wait {data.parent} {BUSY} slow 300000000 serve 3778")
    names = samples(data)
    assert 100 < len(names) < len(os.sched_getaffinity(0)) * 8192 / 40 and "rehash" in names


@pytest.mark.parametrize("options", ["", "--overwrite", "--tail-synthesize -z", "--threads"])
def test_each_switched_file_opens_alone(data, options):
    turn = f"{BUSY} signal 12 wait {data.parent} "
    result = record(data, f"--switch-output --switch-max-files 2 {options} {control(data)}", turn * 3 + BUSY)
    assert result.stderr.count("wrote ") == 4 and len(kept(data)) == 2 and not data.exists()
    assert all("work" in samples(path) for path in kept(data))


@pytest.mark.parametrize("when", ["4K", "0.02s"])
def test_switching_by_size_or_time(data, when):
    record(data, f"--switch-output={when} -m 2 {control(data)}", f"{BUSY} {BUSY} wait {data.parent} " * 3)
    assert len(kept(data)) > 2


def test_max_size_ends_the_recording(data):
    assert "stopped at --max-size" in record(data, "--max-size 20K -m 1", "passes -1").stderr
    assert 20 << 10 <= data.stat().st_size < 200 << 10 and "work" in samples(data)


@pytest.mark.parametrize("layout", ["", "=numa", "=0/0"])
def test_threads_write_all_samples(data, layout):
    result = record(data, f"--threads{layout} -F 10000 -g -d -W", "slow 100000000 servers 3778")
    count = int(re.search(r"recorded (\d+) samples", result.stderr)[1])
    assert count > 100
    for tool in (branchline, perf):
        assert tool("script", "-i", data, "-G", "-F", "tid").stdout.count("\n") == count


@pytest.mark.parametrize("options", ["--overwrite", "--tail-synthesize", "--switch-output=1G", "--max-size 1G", "--threads"])
def test_the_newest_perf_reads_the_file(data, newest_perf, options):
    record(data, options, BUSY)
    assert " work" in newest_perf("script", "-i", [*kept(data), data][0], "-F", "ip,sym").stdout
