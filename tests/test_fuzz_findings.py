"""What the fuzzer found. Some of these faults show only in a sanitized build."""

import pytest

from support import etm, pt, specimens
from support.perfdata import PerfData
from support.run import branchline
from support.stacks import folded


def test_a_swapped_sample_whose_events_disagree_on_the_place_of_the_id(tmp_path):
    data = PerfData(big_endian=True)
    data.event("first", "IP ID", ids=[1])
    data.event("second", "IP TID", ids=[2])
    data.sample(data.events[1], ip=0x10, pid=0, tid=2)
    data.sample(data.events[0], ip=0x20)
    result = branchline("script", "-F", "ip", "-i", data.write(tmp_path / "perf.data"))
    assert result.stdout.split() == ["20"] and "belong to no event" in result.stderr


def test_etm3_trace_that_never_synchronizes(tmp_path):
    """OpenCSD says so in an element whose other fields are uninitialised."""
    data = etm.Recording(tmp_path, etm.a64(etm.NOP), magic=etm.ETM3)
    data.collect(etm.frames((etm.trace_id(0), etm.start(etm.at(0), 7) + etm.atoms("E" * 30))))
    assert branchline("script", "--itrace=b", "-i", data.save()).stdout == ""


def test_a_return_from_a_local_call_into_a_function_below_the_only_frame(tmp_path):
    code = pt.assemble(".type thunk, @function\nthunk: call 1f; pause; 1: ret\n.size thunk, . - thunk\n"
                       ".type other, @function\nother: nop; inside: nop; end: hlt\n.size other, . - other")
    trace = pt.start(code.thunk) + pt.tip(code.inside) + pt.fup(code.end) + pt.disable()
    assert folded(pt.recording(tmp_path, code, trace)) == {"thunk": 1, "thunk;thunk": 1, "other": 1}


def test_the_idle_task_of_the_highest_cpu(tmp_path):
    code = pt.assemble(".type idle, @function\nidle: nop; end: hlt\n.size idle, . - idle")
    data = pt.empty_recording(code, per_cpu=True)
    data.mmap2(str(code.path), pt.BASE, 0x10000, 0x1000, pid=0)
    data.auxtrace(pt.start(code.idle) + pt.fup(code.end) + pt.disable(), reference=pt.START, tid=0,
                  cpu=2**31 - 1)
    assert folded(data.write(tmp_path / "perf.data")) == {"idle": 1}


@pytest.mark.parametrize("listed, shown", [
    (b'"a"', "a"), (b'""', ""), (b'"', ""), (b'"\0bc"', ""), (b'"\\n"', ""), (b'"ab\\n"', "ab")])
def test_a_short_string_of_a_tracepoint(tmp_path, listed, shown):
    path = specimens.tracepoints(why=listed).write(tmp_path / "perf.data")
    assert branchline("script", "-F", "trace", "-i", path).stdout.strip().endswith(f"why={shown}")
