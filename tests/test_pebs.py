"""Samples that the processor wrote into Intel PT (aux-output). Unless a test says otherwise, perf agrees."""

import pytest

from support import pt
from support.perfdata import Type
from support.pt import START, fup, mtc, same_as_perf, start, tnt
from support.run import branchline, perf

PROGRAM = "main: call loop; hlt; loop: nop; load: nop; again: jnz loop; ret"
REGISTERS, BASIC, MEMORY, BRANCHES, VECTORS = 1, 4, 5, 8, 16
ALL = "IP TID TIME ADDR IDENTIFIER PERIOD BRANCH_STACK WEIGHT_STRUCT REGS_INTR TRANSACTION"
END, END_WITH_FUP = b"\x02\x33", b"\x02\xb3"


@pytest.fixture
def c():
    return pt.assemble(PROGRAM)


def block(kind, *values, size=8):
    """An item that is None is left out."""
    return bytes([2, 0x63, kind | (size == 4) << 7]) + b"".join(
        bytes([index << 3 | 4]) + value.to_bytes(size, "little") for index, value in enumerate(values) if value is not None)


def recording(c, fields="IP TID TIME IDENTIFIER PERIOD", names=["loads"], config=0x5d0, **settings):
    data = pt.empty_recording(c, **settings)
    for name in names:
        data.event(name, fields, type=4, config=config, sample_period=1009, aux_output=1, precise_ip=2,
                   sample_regs_intr=0x3_00ff_03ff)
    return data


def write(data, folder, trace):
    data.auxtrace(trace, reference=START * 1000, tid=pt.PID)
    return data.write(folder / "perf.data")


@pytest.fixture
def rich(tmp_path, c):
    whole = (block(BASIC, c.load, 1, START + 150) + mtc(2) + block(MEMORY, 0x7000, 0, 40 << 32 | 55, 3 << 32) +
             block(REGISTERS, *range(100, 118)) + block(VECTORS, 0xaa, 0xbb) +
             block(BRANCHES, c.again, c.loop, 1 << 63 | 17, c.main, c.loop, 5))
    trace = (start(c.main) + mtc(1) + tnt("T") + whole + END_WITH_FUP + fup(c.again) + tnt("T") +
             block(REGISTERS, 2, c.again, *range(16), size=4) + block(VECTORS, 1, 2) +
             block(MEMORY, None, None, 90) + END + tnt("N") + block(BASIC, None, 1) + END_WITH_FUP + fup(c.again + 2))
    return write(recording(c, ALL), tmp_path, trace)


@pytest.mark.parametrize("itrace", ["o", "obe", "oi1i", "ol4", "oq", "os1"])
def test_each_field(rich, c, itrace):
    text = same_as_perf(rich, f"--itrace={itrace}", "-F", "hw:event,time,ip", "-F",
                        "raw:event,period,time,ip,addr,weight,ins_lat,iregs,brstack")
    assert text.count("loads:") == (2 if itrace == "os1" else 3)
    assert itrace == "os1" or f"{c.again:#x}/{c.loop:#x}/M/-/-/17" in text and "AX:0x66    BX:0x69" in text


def test_they_are_shown_unless_other_letters_are_given(rich):
    assert same_as_perf(rich, "-F", "event").count("loads:") == 3
    assert "loads:" not in same_as_perf(rich, "--itrace=b", "-F", "event")
    assert "of event 'loads'" in branchline("report", "-i", rich, "--stdio", "--no-branch-stack").stdout


def test_inject_writes_them_as_samples(rich, tmp_path):
    branchline("inject", "--itrace=o", "-i", rich, "-o", tmp_path / "out")
    fields = ["--ns", "-F", "raw:event,period,time,ip,addr,weight,ins_lat,brstack"]
    assert perf("script", "-i", tmp_path / "out", *fields).stdout == perf("script", "-i", rich, "--itrace=o", *fields).stdout
    assert "AX:0x66    BX:0x69" in perf("script", "-i", tmp_path / "out", "-F", "raw:ip,iregs").stdout


def test_counters_tell_the_events_apart_as_they_change_hands(tmp_path, c):
    data = recording(c, names=["loads", "stores"])
    for event, counter, ticks in [(1, 0, 10), (2, 3, 10), (2, 0, START + 250)]:
        data.record(Type.AUX_OUTPUT_HW_ID, data.words([counter]), event=data.events[event], pid=pt.PID,
                    time=pt.nanoseconds(ticks))
    samples = [mtc(n + 1) + tnt("T") + block(BASIC, c.load, counters) + END for n, counters in enumerate([9, 8, 1])]
    path = write(data, tmp_path, start(c.loop) + b"".join(samples))
    assert branchline("script", "-i", path, "--itrace=o", "-F", "event").stdout.split() == [
        "loads:", "stores:", "stores:", "stores:"]


def test_a_record_that_is_cut_short_gives_no_sample(tmp_path, c):
    path = write(recording(c), tmp_path, start(c.loop) + block(BASIC, c.load) + pt.OVERFLOW + fup(c.loop) + tnt("T"))
    assert same_as_perf(path, "--itrace=ob", "-F", "event").split() == ["branches:u:"] * 3


def test_output_does_not_depend_on_where_the_trace_is_cut(tmp_path, c):
    lap = tnt("T") + block(BASIC, c.load) + block(MEMORY, 0x7000) + END_WITH_FUP + fup(c.again)
    trace = b"".join(pt.psb(c.again, START + 1000 * n) + lap * 40 for n in range(30))
    arguments = ["script", "-i", write(recording(c), tmp_path, trace), "--itrace=o"]
    whole = branchline(*arguments, "--jobs=1").stdout
    assert whole.count("\n") == 1200 and branchline(*arguments, "--jobs=3", "--chunk-size=700").stdout == whole


def sources(tool, path):
    return [int(line.split()[0], 16) for line in tool("script", "-i", path, "--itrace=o", "-F", "raw:data_src").stdout.splitlines()]


def with_each_source(folder, c, model, **event):
    data = recording(c, "IP TID TIME IDENTIFIER DATA_SRC", cpuid=f"GenuineIntel,6,{model},0", **event)
    return write(data, folder, start(c.loop) + b"".join(block(MEMORY, 0, code) + END for code in range(256)))


@pytest.mark.parametrize("model", [190, 175, 150])
def test_data_sources_equal_the_newest_perfs(tmp_path, c, newest_perf, model):
    path = with_each_source(tmp_path, c, model)
    assert sources(branchline, path) == sources(newest_perf, path) and len(sources(branchline, path)) == 256


def test_a_store_is_a_store(tmp_path, c):
    """perf calls it a load."""
    assert {source & 31 for source in sources(branchline, with_each_source(tmp_path, c, 190, config=0x6d0))} == {4}
