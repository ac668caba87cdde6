"""Shapes of input that have broken other tools. The rest are tested beside their features."""

import json
import re

import pytest

from support import etm, pt
from support.etm import NOP, RET, a64, at, atoms, b_eq, bl, frames, start, timestamp
from support.perfdata import Feature
from support.run import branchline
from support.stacks import folded, slices_of, timeline


def functions(**bodies):
    return pt.assemble("\n".join(f".type {name}, @function\n{name}: {body}\n.size {name}, . - {name}"
                                 for name, body in bodies.items()))


@pytest.fixture
def code():
    return functions(outer="call work; again: jnz outer; end: hlt", work="jnz work; in_work: nop; ret",
                     handler="nop; iretq")


def latency(path, name):
    return json.loads(branchline("latency", name, "--json", "-i", path).stdout)


def test_an_interrupt_at_the_time_of_an_overflow_does_not_become_the_root(tmp_path, code):
    trace = (pt.start(code.outer) + pt.tnt("T") + pt.OVERFLOW + pt.fup(code.work)
             + pt.fup(code.work) + pt.tip(code.handler) + pt.tip(code.work)
             + pt.tnt("N") + pt.tip(code.again) + pt.tnt("N") + pt.fup(code.end) + pt.disable())
    path = pt.recording(tmp_path, code, trace)
    assert {stack for stack in folded(path) if "handler" in stack} == {"[gap];outer;work;handler"}
    assert [one.stack for one in timeline(path) if one.name == "handler"] == [["outer", "work", "handler"]]


def on_cpus(code, **settings):
    return pt.empty_recording(code, per_cpu=True, switches=2, **settings)


def run_on(data, cpu, ticks, tid=pt.PID):
    data.itrace_start(pid=pt.PID, tid=tid, cpu=cpu, time=pt.nanoseconds(ticks - 10))


def one_call(code):
    return pt.tnt("NTN") + pt.fup(code.end) + pt.disable()


def test_rings_of_different_eras_show_a_gap_and_no_call_across_it(tmp_path, code):
    data, late = on_cpus(code, snapshot=True), 1000 * pt.START
    run_on(data, 0, pt.START)
    run_on(data, 1, 2 * pt.START)
    stale = pt.start(code.outer) + pt.tsc(pt.START + 200) + pt.tnt("T") + pt.fup(code.work) + pt.disable()
    wrapped = pt.tip(code.again)[3:] + pt.tnt("TT") + pt.psb(code.work, late) + pt.tnt("N")
    wrapped += pt.tsc(late + 200) + pt.tip(code.again) + pt.tnt("N") + pt.fup(code.end) + pt.disable()
    for cpu, trace in enumerate([stale, wrapped]):
        data.auxtrace(trace, reference=late + 1000, index=cpu, cpu=cpu)
    path = data.write(tmp_path / "perf.data")
    slices = timeline(path)
    assert [one.name[:4] for one in slices if not one.parent] == ["oute", "[gap", "oute"]
    assert max(one.end - one.start for one in slices if "gap" not in one.name) <= 100
    assert latency(path, "work")["calls"] == 0
    assert "1 break between snapshots" in branchline("check", "-i", path, status=1).stdout


@pytest.mark.parametrize("stray_address", [False, True], ids=["plain", "bdm70"])
def test_a_ring_that_has_not_wrapped_continues_the_stack(tmp_path, code, stray_address):
    data = on_cpus(code, snapshot=True)
    first = pt.start(code.outer) + pt.tnt("T") + pt.fup(code.work) + pt.disable()
    second = pt.psb(code.work if stray_address else None, 2 * pt.START) + pt.enable(code.work)
    second += pt.tnt("N") + pt.tip(code.again) + pt.tnt("N") + pt.fup(code.end) + pt.disable()
    for cpu, trace in enumerate([first, second]):
        run_on(data, cpu, (cpu + 1) * pt.START)
        data.auxtrace(trace, reference=3 * pt.START, index=cpu, cpu=cpu)
    path = data.write(tmp_path / "perf.data")
    assert latency(path, "work")["calls"] == 1
    branchline("check", "-i", path)


def test_errors_stay_out_of_a_flame_graph(tmp_path, code):
    data = pt.empty_recording(code)
    data.aux(0, 64, flags=1, pid=pt.PID, time=pt.nanoseconds(pt.START + 50))
    trace = (pt.start(code.outer) + pt.tnt("T") + pt.OVERFLOW + pt.tsc(pt.START + 200) + pt.fup(code.outer)
             + one_call(code))
    data.auxtrace(trace, reference=pt.START, tid=pt.PID)
    path = data.write(tmp_path / "perf.data")
    assert re.findall(r"code (\d)", pt.decode(path, "--itrace=e")) in (["7", "8"], ["8", "7"])
    assert folded(path) == {"outer": 1, "outer;work": 1, "[gap];outer": 2, "[gap];outer;work": 3}
    assert "gap" in branchline("flame", "--folded", "-i", path).stderr


def test_flag_text_stays_that_of_the_version_that_we_claim(tmp_path, code):
    """Later versions write "tr strt jmp", and tools choose their patterns by the version."""
    path = pt.recording(tmp_path, code, pt.start(code.work) + pt.tnt("N") + pt.fup(code.in_work) + pt.disable())
    lines = pt.same_as_perf(path, "--itrace=bep", "-F", "pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period")
    assert re.findall(r"branches:\w+: +(tr .*?) +[0-9a-f]+ (?:\[|work)", lines) == ["tr strt", "tr end  async"]


def test_a_filtered_function_in_many_threads_keeps_every_call(tmp_path, code):
    data = on_cpus(code, filters=f"filter {code.work - 0x400000:#x}/{code.handler - code.work:#x}@{code.path}")
    for tid in range(10, 15):
        data.fork(pt.PID, pt.PID, tid=tid, ptid=pt.PID, time=pt.nanoseconds(10))
    traces = [pt.psb() + pt.mode(64)] * 2
    for call in range(103):
        cpu, ticks = call % 2, pt.START + 1000 * (call + 1)
        data.switch(False, pid=pt.PID, tid=10 + call % 5, cpu=cpu, time=pt.nanoseconds(ticks - 100))
        traces[cpu] += pt.tsc(ticks) + pt.enable(code.work) + pt.tnt("TN") + pt.disable(code.again)
    for cpu, trace in enumerate(traces):
        data.auxtrace(trace, reference=pt.START, index=cpu, cpu=cpu)
    path = data.write(tmp_path / "perf.data")
    lines = pt.same_as_perf(path, "--itrace=be", "-F", "tid,flags").splitlines()
    assert [int(line.split()[0]) for line in lines if "tr strt" in line] == [10 + call % 5 for call in range(103)]
    assert latency(path, "work")["calls"] == 103


def test_a_cpu_beyond_the_count_of_those_online(tmp_path, code):
    data = on_cpus(code)
    data.features[Feature.NRCPUS] = data.pack("II", 8, 7)
    run_on(data, 7, pt.START)
    data.auxtrace(pt.start(code.outer) + one_call(code), reference=pt.START, index=6, cpu=7)
    path = data.write(tmp_path / "perf.data")
    for options in ([], ["-C", "7"]):
        assert pt.decode(path, "--itrace=i1i", "-F", "cpu", *options).split() == ["[007]"] * 5


def test_a_million_short_calls_and_a_slow_one_fit_a_budget(tmp_path, code):
    def calls(first):  # 15 to a packet, and a tick of the clock for every ten packets
        return b"".join(pt.mtc(n) + pt.tnt("NTT" * 15) * 10 for n in range(first, first + 3334))

    trace = pt.start(code.outer) + calls(1) + pt.tnt("T") + pt.tsc(10 * pt.START) + pt.tma(0) + calls(1)
    output = tmp_path / "timeline.json"
    result = branchline("timeline", "-i", pt.recording(tmp_path, code, trace), "-o", output, "--max-size", "100K")
    assert output.stat().st_size <= 100 << 10
    assert int(re.search(r"for (\d+) calls", result.stderr)[1]) > 10**6 and "--time" in result.stderr
    from_file = slices_of(json.loads(output.read_text()))
    assert max(one.end - one.start for one in from_file if one.name == "work") > 4_000_000


# CoreSight

LOOP = a64(NOP, NOP, b_eq(-2), NOP, RET)


def rows(path, itrace, fields):
    output = branchline("script", "-i", path, f"--itrace={itrace}", "-F", fields).stdout
    return [line.split() for line in output.splitlines()]


def collect_thread(data, tid, trace, flags=0, head=None):
    trace += etm.IGNORE * (-len(trace) % 16)
    data.aux(head or 0, len(trace), flags, cpu=-1, pid=7, tid=tid, time=5)
    data.auxtrace(trace, head - len(trace) if head else 0, index=tid, tid=tid)


def test_wrapped_unframed_rings_of_two_threads_on_a_host_at_el1(tmp_path):
    data = etm.Recording(tmp_path, LOOP, magic=etm.ETE)
    for tid in (8, 9):
        overwritten = etm.address(at(3))[4:] + atoms("NEN")
        collect_thread(data, tid, overwritten + start(at(0), tid, level=1) + atoms("E" * tid),
                       etm.UNFRAMED | etm.OVERWRITE, head=0x5000)
    lines = rows(data.save(), "i1ie", "tid,ip,dso")
    assert [tid for tid, _, _ in lines] == ["8"] * 24 + ["9"] * 27
    assert all(dso.endswith("/code)") for _, _, dso in lines)


def test_two_threads_on_one_cpu_have_their_own_chains_and_branches(tmp_path):
    def turn(tid, index, count):
        return start(at(index), tid) + atoms("E" * count) + etm.exception(etm.IRQ, at(4))

    trace = turn(8, 0, 13) + turn(9, 2, 13) + turn(8, 4, 12) + turn(9, 4, 12)
    data = etm.Recording(tmp_path, a64(bl(4), NOP, bl(2), NOP, b_eq(0)), cpus=1)
    output = branchline("script", "-i", data.collect(frames((0x10, trace))).save(), "--itrace=g16i10il64",
                        "-F", "tid,ip,brstack").stdout
    samples = re.findall(r"^ *(\d) *\n.*\n\s+(\w+).*\n(.*)", output, re.MULTILINE)
    assert {tid for tid, _, _ in samples} == {"8", "9"} and len(samples) == 5
    for tid, caller, branches in samples:
        own, other = (0, 2) if tid == "8" else (2, 0)
        assert int(caller, 16) % etm.BASE == 4 * (own + 1)
        assert f"{at(own):#x}/" in branches and f"{at(other):#x}/" not in branches


def test_a_thread_whose_timestamps_are_all_zero(tmp_path):
    data = etm.Recording(tmp_path, LOOP, etm.CONTEXT_IDS | etm.TIMESTAMPS)
    collect_thread(data, 8, frames((0x10, start(at(0), 8) + (atoms("EE") + timestamp(0)) * 2)))
    assert rows(data.save(), "i1i", "tid") == [["8"]] * 12


@pytest.mark.parametrize("lost", [1, 7, 15])
def test_a_ring_that_was_overwritten_in_the_midst_of_a_frame(tmp_path, lost):
    trace = frames((0x10, start(at(0), 7) + atoms("E" * 30))) + frames((0x10, start(at(0), 7) + atoms("EE")))
    data = etm.Recording(tmp_path, LOOP)
    data.aux(0x1000, len(trace) - lost, etm.OVERWRITE, cpu=0, pid=7, time=5)
    data.auxtrace(b"\xff" * lost + trace[lost:], 0x1000 - len(trace), cpu=0)
    assert rows(data.save(), "i1ie", "ip") == [[f"{at(index):x}"] for index in range(3)] * 2
