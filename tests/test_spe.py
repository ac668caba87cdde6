"""Arm SPE, against perf on built recordings and on the corpus's records."""

import random
import re

import pytest

from support import spe
from support.emulated import arm_program
from support.perfdata import ToolType
from support.run import branchline, perf, run

ALL_FIELDS = ["--ns", "-F", "+pid,+addr,+data_src,+weight,+phys_addr,+misc"]
BASE = 0x400000
NEOVERSE_V2, CORTEX_A53, AMPERE_ONE_A = 0x410FD4F0, 0x410FD030, 0xC00FAC40
THREADS = [(7, 7), (7, 8), (9, 9)]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "perf.data"


def nanoseconds(ticks):
    return 5000 + 40 * ticks


def symbols():
    listing = run("nm", arm_program("threads.c", "-no-pie")).stdout
    return {name: int(at, 16) for at, name in re.findall(r"^(\w+) \w (\w+)$", listing, re.MULTILINE)}


def add_threads(data):
    for pid, tid in THREADS:
        data.comm(f"task{tid}", pid=pid, tid=tid, time=nanoseconds(1))
    binary = str(arm_program("threads.c", "-no-pie"))
    for pid in (7, 9):
        data.mmap2(binary, BASE, 0x3000, pid=pid, time=nanoseconds(2))
        data.mmap2(binary, BASE + 0x1F000, 0x2000, offset=0xF000, prot=3, misc=2 | 1 << 13, pid=pid,
                   time=nanoseconds(3))


def random_record(rng, places, **fields):
    code = [places["main"], places["work"] + 4, places["collatz_steps"], 0x1234, 0xFFFF800008000040]
    operation = rng.choice(["load", "load", "store", "branch", "other"])
    if operation in ("load", "store"):
        fields |= {"address": rng.choice([places["lock"] + 8, places["rounds"], 0x7F0000001000,
                                          0x2AFF000012345678]),
                   "physical": rng.randrange(4) << 30, "source": rng.choice([0, *range(7, 16)])}
    elif operation == "branch":
        fields["target"] = rng.choice(code)
    return spe.record(rng.choice(code), operation, rng.getrandbits(11), rng.choice([0, 4, 31, 700]),
                      size=rng.choice([0, 64]), **fields)


def busy_recording(count=60, contexts=True, timed=True, **options):
    """Three CPUs whose threads change. No two records have the same time."""
    rng, places, data = random.Random(count), symbols(), spe.recording(timed=timed, **options)
    add_threads(data)
    for cpu in range(3):
        records, thread = [], (0, 0)
        for number in range(count):
            ticks = 100 + 12 * number + 3 * rng.randrange(3) + cpu
            if number % 7 == 0 and timed:
                previous, thread = thread, rng.choice(THREADS)
                data.switch(True, thread, pid=previous[0], tid=previous[1], cpu=cpu,
                            time=nanoseconds(99 + 12 * number))
            records.append(random_record(rng, places, time=ticks if timed else None,
                                         context=thread[1] if contexts else None))
        first, second = b"".join(records[:count // 2]), b"".join(records[count // 2:])
        for offset, trace in [(0, first), (len(first), second)]:
            data.auxtrace(trace, offset, index=cpu, **({"cpu": cpu} if timed else {"tid": 7 + cpu}))
    return data


def assert_same(*arguments, edit=lambda text: text):
    ours = edit(branchline(*arguments).stdout)
    assert ours.splitlines() == edit(perf(*arguments).stdout).splitlines()
    return ours


@pytest.mark.parametrize("itrace", [None, "f", "m", "t", "a", "M", "b", "i1i", "i7iM", "fmtaMbi1i"])
def test_each_letter(path, itrace):
    busy_recording().write(path)
    assert assert_same("script", "-i", path, *ALL_FIELDS, *([f"--itrace={itrace}"] if itrace else []))


@pytest.mark.parametrize("options", [
    {"contexts": False}, {"timed": False}, {"midrs": [CORTEX_A53] * 4}, {"midrs": [NEOVERSE_V2] * 4},
    {"clock": (10, 40960, 5000, 2**32, 2**32 - 1, 0x0101)}], ids=str)
def test_kinds_of_recording(path, options):
    busy_recording(**options).write(path)
    assert assert_same("script", "-i", path, *ALL_FIELDS)


@pytest.mark.parametrize("arguments", [
    [], ["--show-switch-events"], ["-C", "1"], ["--tid", "8"], ["--time", "0.000015,0.00003"],
    ["-S", "main"], ["-F", "event,ip,flags,addr,sym"]], ids=str)
def test_script_options(path, arguments):
    busy_recording().write(path)
    assert assert_same("script", "-i", path, *arguments)


def unordered_rows(report):
    """Rows of equal weight may come in any order, and perf ends with a tip."""
    return "\n".join(sorted(line.rstrip() for line in report.splitlines()
                            if line.strip("#") and "Tip:" not in line))


@pytest.mark.parametrize("arguments", [
    "--no-children", "--itrace=i1i -s local_weight,sym", "--mem-mode", "--mem-mode --itrace=i1i -n",
    "--mem-mode -s mem", "--mem-mode -s weight,snoop,pid -n", "--mem-mode -s +phys_daddr",
    "--mem-mode -s dso_daddr,tlb -t ,", "--mem-mode -s symbol_daddr,locked",
    "--mem-mode -C 1"])
def test_report(path, arguments):
    busy_recording().write(path)
    command = ["report", "-i", path, "--stdio", *arguments.split()]
    assert "%" in assert_same(*command, edit=unordered_rows)
    assert branchline(*command, "-j1").stdout == branchline(*command, "-j3", "--chunk-size=99").stdout


def test_memory_keys_need_their_mode_and_data(path):
    busy_recording().write(path)
    assert "needs --mem-mode" in branchline("report", "-i", path, "-s", "tlb", status=2).stderr
    assert "no data sources" in branchline("report", "-i", path, "--mem-mode", "--no-itrace",
                                           status=1).stderr


@pytest.mark.parametrize("name", ["arm-b1-ts0", "arm-b1-ts1", "quipper"])
def test_records_from_hardware(path, corpus, name):
    data = spe.recording()
    data.comm("demo", pid=7, time=nanoseconds(1))
    data.auxtrace((corpus / "spe" / f"{name}.spe").read_bytes(), cpu=0, tid=7)
    data.write(path)
    assert "PC 0x" in assert_same("script", "-i", path, "-D")
    assert assert_same("script", "-i", path, "--itrace=fmtaMbi1i", *ALL_FIELDS)


def test_every_packet_is_listed_as_perf_does(path):
    rng, data = random.Random(1), spe.recording()
    operations = bytes(b for kind in range(4) for sub in range(256) for b in (0x48 + kind, sub))
    # perf aligns by where its own copy lies in memory.
    noise = re.sub(rb"[\x21-\x23]\0", b"", rng.randbytes(20000))
    data.auxtrace(operations + noise + b"\x20\x00\x21\xb1" + bytes(24) + b"\xb0\x01", cpu=0)
    data.write(path)
    assert_same("script", "-i", path, "-D")


def test_version_2_gives_what_version_1_does(path):
    expected = perf("script", "-i", busy_recording().write(path), *ALL_FIELDS).stdout
    busy_recording(version=2).write(path)
    assert branchline("script", "-i", path, *ALL_FIELDS).stdout == expected
    assert "\n    MIDR             :0x410fd0c0\n" in branchline("script", "-i", path, "-D").stdout


def test_version_2_reads_data_sources_by_each_cpus_model(path):
    data = spe.recording(version=2, midrs=[CORTEX_A53, NEOVERSE_V2, AMPERE_ONE_A])
    for cpu in range(3):
        data.auxtrace(spe.record(BASE, events=spe.EVENTS["llc_miss"], source=8, time=cpu + 1),
                      index=cpu, cpu=cpu)
    output = branchline("script", "-i", data.write(path), "--itrace=M", "-F", "data_src").stdout
    assert re.findall(r"LVL ([^|]*)", output) == ["L3 miss", "L2 or L2 hit", "L1 or L1 hit"]


def test_a_damaged_record_is_an_error_and_no_sample(path):
    first, second, third = (spe.record(BASE + n, time=n + 1, context=7) for n in range(3))
    data = spe.recording()
    data.auxtrace(first + second[:14] + b"\xff\xff" + second[14:] + third + first[:20], cpu=0)
    lines = branchline("script", "-i", data.write(path), "-F", "ip").stdout.splitlines()
    assert [line.split()[-1] for line in lines] == ["400000", "packet", "400002"]


def test_untimed_trace_starts_with_no_empty_sample(path):
    data = spe.recording(timed=False)
    data.auxtrace(spe.record(BASE), tid=7)
    arguments = ["script", "-i", data.write(path), "--itrace=i1i", "-F", "ip"]
    assert perf(*arguments).stdout.split() == ["0", "400000"]
    assert branchline(*arguments).stdout.split() == ["400000"]


def test_a_threads_own_switch_records_name_it(path):
    data = spe.recording()
    add_threads(data)
    data.switch(False, pid=7, tid=8, cpu=0, time=nanoseconds(5))
    data.auxtrace(spe.record(BASE, time=10), cpu=0, tid=7)
    assert branchline("script", "-i", data.write(path), "-F", "tid").stdout.split() == ["8"]


def test_a_period_in_time_is_refused_with_a_warning(path):
    result = branchline("script", "-i", busy_recording().write(path), "--itrace=i10us")
    assert result.stdout == "" and "must be in instructions" in result.stderr


@pytest.mark.parametrize("words, message", [
    ([8], "is too short"), ([3, 4, 8, 0], "unknown version 3"), ([2, 9, 8, 0], "impossible size"),
    ([2, 4, 8, 2**60, 1, 0, 2**63, 0], "ends before its last CPU"), ([5, 1], "no event belongs")])
def test_bad_descriptions(path, words, message):
    data = spe.recording()
    data.records.pop()
    data.auxtrace_info(4, words)
    assert message in branchline("script", "-i", data.write(path), status=1).stderr
    assert f"event: {ToolType.AUXTRACE_INFO}" in branchline("script", "-i", path, "-D").stdout


@pytest.mark.parametrize("options", [{}, {"contexts": False}, {"timed": False}], ids=str)
@pytest.mark.threads
def test_any_jobs_and_chunk_size(path, options):
    data, rng = busy_recording(1000, **options), random.Random(2)
    damaged = bytearray(data.records[-1])
    for at in rng.sample(range(48, len(damaged)), 100):
        damaged[at] = rng.randrange(256)
    data.records[-1] = bytes(damaged)
    arguments = ["script", "-i", data.write(path), "--itrace=fMbei3i", *ALL_FIELDS]
    expected = branchline(*arguments, "-j1").stdout
    assert "Bad packet" in expected
    for jobs, size in [(1, 50), (2, 1), (3, 333), (4, 5000)]:
        assert branchline(*arguments, "-j", jobs, "--chunk-size", size).stdout == expected


def test_lost_trace_is_an_error_if_asked_for(path):
    data = busy_recording()
    data.aux(0, 64, flags=1, pid=7, cpu=0, time=nanoseconds(200))
    assert_same("script", "-i", data.write(path))
    assert "Lost trace data" in branchline("script", "-i", path, "--itrace=e").stdout
