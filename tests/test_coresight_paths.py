"""CoreSight's tuned loops give what its general code gives, and the last run of a trace counts."""

import random
import re
import subprocess

import pytest

from support import etm
from support.emulated import arm_program, record_arm
from support.etm import BLR, ISB, NOP, RET, Recording, a64, address, at, atoms, b, b_eq, bl, start, timestamp
from support.run import BUILD, ENVIRONMENT, SANITIZER, branchline

CODE = a64(NOP, b_eq(4), bl(6), b_eq(-3), BLR, ISB, b_eq(-6), b(-7), NOP, b_eq(-1), RET, b(-11))
MISSING_FILE, UNMAPPED = 0x500000, 0x600000
# A tuned loop stops at the end of its chunk, so this leaves every packet to the general code.
GENERAL = ["--jobs", 1, "--chunk-size", 1]


def statistic(name, result):
    return int(re.search(rf"^{name}: (\d+)", result.stderr, re.M)[1])


def random_trace(choose):
    """It need not fit the code: errors must be alike too."""
    trace, time = start(at(0), 7), 10
    for _ in range(1500):
        time += choose.randrange(2)
        trace += choose.choices([
            atoms("".join(choose.choices("EN", k=choose.randint(1, 5)))), address(at(choose.randrange(12))),
            address(choose.choice([MISSING_FILE, UNMAPPED, at(0) + 1]) + 4 * choose.randrange(9)),
            bytes([0x90 + choose.randrange(3)]), timestamp(time), timestamp(time // 2), b"\x0e\x82\x01",
            b"\x0c\x12", b"\x15", etm.IGNORE, etm.exception(etm.IRQ, at(choose.randrange(12))),
            etm.place(at(0), choose.choice([7, 8])), etm.sync() + etm.place(at(8), 7)],
            [40, 25, 6, 3, 15, 1, 2, 2, 2, 2, 1, 1, 1])[0]
    return trace


@pytest.mark.parametrize("seed", range(4))
def test_generated_trace(tmp_path, seed):
    data = Recording(tmp_path, CODE, config=etm.CONTEXT_IDS | etm.TIMESTAMPS | etm.RETURN_STACK * (seed % 2))
    data.mmap2("/missing", MISSING_FILE, 0x1000, pid=7, time=1)
    for time in (200, 400):
        data.comm(f"from{time}", pid=7, time=time)
    path = data.collect(random_trace(random.Random(seed)), flags=etm.UNFRAMED, time=1000).save()
    fields = ["-F", "comm,tid,time,event,flags,ip,addr", "--ns"]
    for words in [*(["script", f"--itrace={letters}", *fields] for letters in ("e", "be", "cre", "i1i", "i300i", "i7ns")),
                  ["report", "--stdio", "-n", "--sort", "comm,sym"], ["check"]]:
        tuned, general = (branchline(*words, "-i", path, "--stats", *options, status=None) for options in ([], GENERAL))
        assert tuned.stdout == general.stdout != "", words
        assert statistic("tuned bytes", general) == 0 < statistic("tuned bytes", tuned)


@pytest.mark.parametrize("name", ["snapshots/bugfix-exact-match", "snapshots/juno_r1_1", "simpleperf/four-cpus.data",
                                  "simpleperf/perf_kernel.data"])
def test_most_of_a_boards_trace_takes_the_tuned_loops(corpus, name):
    tuned = branchline("script", "--itrace=e", "--stats", "-i", corpus / "coresight" / name)
    assert statistic("tuned bytes", tuned) > 0.85 * statistic("trace bytes", tuned)


def profile(binary, path, kind, *options):
    return branchline("profile", "--binary", binary, "-i", path, "--format", kind, *options).stdout


@pytest.mark.parametrize("terms", ["", "retstack,cycacc"])
def test_branches_that_are_added_up_give_the_same_profile(tmp_path, terms):
    """With a filter, each branch is a step."""
    binary = arm_program("threads.c")
    path = record_arm(tmp_path / "perf.data", binary, 20, terms=terms, cpus="0-3").path
    pid = branchline("script", "-i", path, "--itrace=i10000i", "-F", "pid").stdout.split()[0]
    for kind in ("autofdo", "bolt"):
        assert profile(binary, path, kind) == profile(binary, path, kind, "--pid", pid) != ""


@pytest.mark.skipif(SANITIZER != "", reason="a sanitizer needs memory of its own")
def test_a_profiles_memory_does_not_follow_a_loops_length(tmp_path):
    binary = arm_program("tight_loop.c", "-static")
    path = record_arm(tmp_path / "perf.data", binary, 20_000_000).path
    peak = subprocess.run(["/usr/bin/time", "-f", "%M", BUILD / "branchline", "profile", "--binary", binary, "-i", path,
                           "--format", "bolt", "-j1", "--chunk-size", "1000000"], capture_output=True, env=ENVIRONMENT)
    assert b" 19999999 " in peak.stdout and int(peak.stderr.split()[-1]) < 100 << 10


def profiled_instructions(binary, path):
    """For AArch64."""
    ranges = re.findall(r"^(\w+)-(\w+):(\d+)$", profile(binary, path, "autofdo"), re.M)
    return sum(((int(last, 16) - int(first, 16)) // 4 + 1) * int(count) for first, last, count in ranges)


def test_the_run_that_ends_each_cpus_trace_is_in_the_profile(tmp_path):
    binary = arm_program("threads.c", "-static")
    recording = record_arm(tmp_path / "perf.data", binary, 20, cpus="0-3")
    assert profiled_instructions(binary, recording.path) == recording.instructions


def test_the_return_that_ends_a_cpus_trace_reaches_the_stacks(tmp_path):
    data = Recording(tmp_path, a64(NOP, bl(2), NOP, NOP, RET), config=etm.CONTEXT_IDS | etm.TIMESTAMPS)
    data.collect(start(at(0), 7) + timestamp(10) + atoms("EE"), flags=etm.UNFRAMED, time=20)
    lines = branchline("script", "-i", data.save(), "--itrace=cr", "-F", "flags,ip").stdout.splitlines()
    assert lines[-1].split() == ["tr", "end", "return", f"{at(4):x}"]
