"""True stacks equal those that programs report of themselves."""

import bisect
import collections
import functools
import json
import re
import tempfile
from pathlib import Path

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.run import BUILD, ROOT, SANITIZER, branchline, run
from support.stacks import call_chains, folded, stacks_of, timeline, with_bare_names

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-stacks-")
FOLDER = Path(_FOLDER.name)

ARCHITECTURES = ["x86-64", "aarch64"]
CASES = ["longjmp", "exception", "tail_call", "plt", "cold", "signal", "interrupt", "coroutine",
         "recursion", "fork"]


def record_on(architecture, binary, **options):
    path = FOLDER / f"{binary.name}-{architecture}.data"
    if architecture == "aarch64":
        return record_arm(path, binary, cpus="0-3", **options)
    return record(path, binary, **options)


@functools.cache
def traced(architecture):
    """The recording, and for each probe its case, the program's stack and ours. Only the program's
    own frames are compared, since those of libraries may have no names."""
    compile_ = arm_program if architecture == "aarch64" else program
    binary = compile_("stacks.cpp", "-O2", "-no-pie", "-freorder-blocks-and-partition", "-Wl,-z,lazy")
    recording = record_on(architecture, binary)
    symbols = sorted((int(words[0], 16), int(words[1], 16), words[3].removesuffix(".cold"))
                     for words in map(str.split, run("nm", "-S", binary).stdout.splitlines())
                     if len(words) == 4 and words[2] in "Tt")
    own = {name for _, _, name in symbols}

    def names(addresses):
        for address in (int(text, 16) - 1 for text in addresses if text != "(nil)"):
            start, size, name = symbols[bisect.bisect(symbols, (address, 1 << 64)) - 1]
            if start <= address < start + size:
                yield name

    reported = [(case, list(names(addresses)))
                for case, *addresses in map(str.split, recording.stdout.splitlines())]
    ours = [[name for name in one.stack if name in own]
            for one in timeline(recording.path, "--max-size", "1G") if one.name == "probe"]
    return recording, [(*theirs, stack) for theirs, stack in zip(reported, ours, strict=True)]


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_stacks_equal_backtraces(architecture, case):
    probes = [probe for probe in traced(architecture)[1] if probe[0] == case]
    assert probes
    assert [ours for _, _, ours in probes] == [theirs for _, theirs, _ in probes]


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_no_frame_is_left_over_from_stubs_or_gaps(architecture):
    recording, _ = traced(architecture)
    weights = folded(recording.path)
    assert sum(weights.values()) == recording.instructions
    assert [stack for stack in weights if "plt]" in stack or "@plt" in stack or "[gap" in stack
            or ".cold" in stack][:3] == []
    assert not any("count_down;" in stack for stack in weights)
    assert any(re.search(";main;case_interrupt;spin;[_A-Z]*getppid$", stack) for stack in weights)


@pytest.mark.parametrize("command", [
    ["flame", "--folded"], ["flame", "-o", "-", "--inline"], ["latency", "probe", "--explain"],
    ["timeline", "-o", "-", "--max-size", "100K"], ["last", "--lines"], ["check"]], ids=" ".join)
@pytest.mark.threads
def test_output_does_not_depend_on_jobs_or_chunks(command):
    path = traced("x86-64")[0].path
    outputs = {branchline(*command, "-i", path, *how).stdout
               for how in (["-j1"], ["-j3", "--chunk-size", "1500"])}
    assert len(outputs) == 1 and outputs != {""}


def test_filters_split_the_total_and_keep_whole_stacks():
    recording, _ = traced("x86-64")
    whole = folded(recording.path)
    middle = branchline("latency", "case_interrupt", "-i", recording.path).stdout.split()[-1]
    second, _, nanosecond = middle.split(",")[0].partition(".")
    after = f"{second}.{int(nanosecond) + 1:09}"
    for parts in ([["-C", "0,2"], ["-C", "1,3"]],
                  [["--time", f",{second}.{nanosecond}"], ["--time", f"{after},"]]):
        first, other = (folded(recording.path, *part) for part in parts)
        assert first and other
        assert with_bare_names(first) + with_bare_names(other) == with_bare_names(whole)


def functions(**bodies):
    return pt.assemble("\n".join(f".type {name}, @function\n{name}: {body}\n.size {name}, . - {name}"
                                 for name, body in bodies.items()))


NESTED = dict(outer="call middle; after_middle: nop; end: hlt", middle="call inner; after_inner: ret",
              inner="jz in_inner; in_inner: nop; ret", other="nop; in_other: nop; iretq")


def test_returns_reveal_the_frames_below_the_start(tmp_path):
    code = functions(**NESTED)
    trace = (pt.psb(code.in_inner) + pt.tip(code.after_inner) + pt.tip(code.after_middle)
             + pt.fup(code.end) + pt.disable())
    assert folded(pt.recording(tmp_path, code, trace)) == {
        "outer;middle;inner": 2, "outer;middle": 1, "outer": 1}


def test_a_gap_is_shown_and_the_stack_rebuilt(tmp_path):
    code = functions(**NESTED)
    trace = (pt.start(code.outer) + pt.tnt("T") + pt.OVERFLOW + pt.tsc(pt.START + 2000)
             + pt.fup(code.in_inner) + pt.tip(code.after_inner) + pt.fup(code.after_inner)
             + pt.disable())
    path = pt.recording(tmp_path, code, trace)
    assert folded(path) == {"outer": 1, "outer;middle": 1, "outer;middle;inner": 1,
                            "[gap];middle;inner": 2}
    assert [one.name for one in timeline(path) if not one.parent] == [
        "outer", "[gap: Overflow packet]", "middle"]
    assert "0 calls, and 2 not seen" in branchline("latency", "middle", "-i", path).stdout


def test_a_program_named_gap_is_no_gap(tmp_path):
    code = pt.assemble("start: nop; nop; end: hlt")
    run("strip", code.path, "-o", tmp_path / "gap")
    trace = pt.start(code.start) + pt.fup(code.end) + pt.disable()
    assert folded(pt.recording(tmp_path, pt.Code(tmp_path / "gap"), trace)) == {"[gap]": 2}


def test_snapshots_do_not_make_a_staircase(tmp_path):
    code = functions(**NESTED)
    data = pt.empty_recording(code, snapshot=True)
    for ticks in (pt.START, 2 * pt.START):
        data.auxtrace(pt.psb(code.middle, ticks) + pt.tnt("T") + pt.fup(code.in_inner) + pt.disable(),
                      reference=ticks + 1000, tid=pt.PID)
    assert set(folded(data.write(tmp_path / "perf.data"))) == {
        "middle", "middle;inner", "[gap];middle", "[gap];middle;inner"}


def test_a_traced_interrupt_nests_and_returns(tmp_path):
    code = functions(**NESTED)
    trace = (pt.start(code.outer) + pt.tnt("T") + pt.fup(code.in_inner) + pt.tip(code.other)
             + pt.tip(code.in_inner) + pt.tnt("TT") + pt.fup(code.end) + pt.disable())
    assert folded(pt.recording(tmp_path, code, trace)) == {
        "outer": 2, "outer;middle": 2, "outer;middle;inner": 3, "outer;middle;inner;other": 3}


def test_a_handler_that_jumps_back_to_an_entry_makes_no_call(tmp_path):
    """Go's preemption ends so on Arm."""
    code = functions(top="call leaf; end: hlt", leaf="nop; ret", handler="nop; jmp *%rax")
    trace = (pt.start(code.top) + pt.fup(code.leaf) + pt.disable() + pt.enable(code.handler)
             + pt.tip(code.leaf) + pt.tnt("T") + pt.fup(code.end) + pt.disable())
    assert folded(pt.recording(tmp_path, code, trace)) == {"top": 1, "top;leaf": 2, "top;leaf;handler": 2}


def test_retpolines_and_calls_that_fetch_an_address_leave_no_frame(tmp_path):
    code = functions(top="call 1f; 1: pop %rax; call thunk; back: nop; end: hlt",
                     thunk="call 2f; pause; 2: ret", target="nop; ret")
    trace = pt.start(code.top) + pt.tip(code.target) + pt.tip(code.back) + pt.fup(code.end) + pt.disable()
    weights = folded(pt.recording(tmp_path, code, trace))
    assert (weights["top"], weights["top;target"]) == (4, 2)


def test_time_that_steps_back_gives_no_negative_slice(tmp_path):
    code = functions(**NESTED)
    trace = (pt.start(code.outer) + pt.tsc(pt.START + 100) + pt.tnt("T") + pt.tsc(pt.START + 91)
             + pt.tnt("TT") + pt.fup(code.end) + pt.disable())
    assert [one.end >= one.start for one in timeline(pt.recording(tmp_path, code, trace))] == [True] * 3


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_call_chains_are_true_stacks(architecture):
    recording, probes = traced(architecture)
    own = {name for _, stack, _ in probes for name in stack}

    # Samples are costly, so the long loop and the deep recursion are left out.
    def window(case):
        result = branchline("latency", f"case_{case}", "-i", recording.path, "--json")
        return json.loads(result.stdout)["slowest"][0]["time"]

    cases = ["longjmp", "exception", "signal", "coroutine"]
    times = " ".join(map(window, cases))

    def at_probes():
        chains = call_chains(recording.path, "--itrace=i1ig64", "-S", "probe", "--time", times)
        return {tuple(name for name in (name.removesuffix(".cold") for name in chain) if name in own)
                for chain in chains}

    reported = {tuple(stack) for case, stack, _ in probes if case in cases}
    ours = at_probes()
    # Coarse times may let a neighbouring probe into a window.
    assert reported <= ours <= {tuple(stack) for _, stack, _ in probes}


def test_only_indentation_follows_perfs_rules(tmp_path):
    """A longjmp leaves frames on perf's stack."""
    code = functions(top="call middle; back: call leaf; nop; end: hlt", middle="call jumper",
                     jumper="jmp *%rax", leaf="nop; ret")
    path = pt.recording(tmp_path, code, pt.start(code.top) + pt.tip(code.back) + pt.tip(code.end - 1)
                        + pt.fup(code.end) + pt.disable())
    assert [len(chain) for chain in call_chains(path, "--itrace=i1ig", "-S", "leaf")] == [2, 2]

    def indent(*options):
        lines = branchline("script", "-i", path, "-F", "callindent,ip", *options).stdout.splitlines()
        return next(line.index("leaf") for line in lines if "leaf" in line)

    assert indent("--itrace=c") == indent("--itrace=cpg") == indent("--itrace=c", "--true-stacks") + 4


def test_report_has_the_callers_that_flame_has():
    recording, _ = traced("x86-64")
    weights = folded(recording.path)
    rows = branchline("report", "-i", recording.path, "--itrace=i1000i", "--children", "-g", "none",
                      "-s", "sym").stdout
    share = 100 * sum(weight for stack, weight in weights.items() if ";main;" in stack) / recording.instructions
    assert float(re.search(r"([\d.]+)%.* main$", rows, re.M)[1]) == pytest.approx(share, abs=0.5)


def test_an_exception_past_the_first_frame_leaves_unknown_ones_between(tmp_path):
    code = functions(catcher="nop; pad: nop; end: hlt", thrower="nop; in_thrower: call _Unwind_Resume",
                     _Unwind_Resume="jmp *%rcx")
    trace = pt.psb(code.in_thrower) + pt.tip(code.pad) + pt.fup(code.end) + pt.disable()
    assert folded(pt.recording(tmp_path, code, trace)) == {
        "catcher;[unknown];thrower": 1, "catcher;[unknown];thrower;_Unwind_Resume": 1, "catcher": 1}


@pytest.mark.parametrize("architecture, cpus", [("x86-64", None), ("aarch64", None), ("aarch64", "0-3")])
def test_children_start_with_their_parents_stacks(architecture, cpus, tmp_path):
    path = tmp_path / "perf.data"
    if architecture == "aarch64":
        record_arm(path, arm_program("forks.c"), cpus=cpus)
    else:
        record(path, program("forks.c"))
    assert stacks_of(folded(path), "in_first", "in_grandchild", "in_raw") == {
        "main;first;split;in_first", "main;second;split;in_second;split;in_grandchild", "main;raw;in_raw"}


THUNKS = {
    "plt": ["gcc", "-fuse-ld=lld", "-Wl,-z,retpolineplt,-z,lazy"],
    "plt-now": ["gcc", "-fuse-ld=lld", "-Wl,-z,retpolineplt,-z,now"],
    "outline": ["gcc", "-mindirect-branch=thunk", "-mfunction-return=thunk"],
    "inline": ["gcc", "-mindirect-branch=thunk-inline", "-mfunction-return=thunk-inline"],
    "inline-no-plt": ["gcc", "-mindirect-branch=thunk-inline", "-mfunction-return=thunk", "-fno-plt"],
    "clang": ["clang-19", "-mretpoline"],
    "aarch64": ["aarch64-linux-gnu-gcc", "-mharden-sls=all"],
}


@pytest.mark.parametrize("kind", THUNKS)
def test_thunks_change_no_stack_and_no_count(kind, tmp_path):
    binary, path = tmp_path / "thunks", tmp_path / "perf.data"
    run(*THUNKS[kind], "-O2", ROOT / "tests" / "programs" / "thunks.c", "-o", binary)
    (record_arm if kind == "aarch64" else record)(path, binary)
    own = {"main", "ask", "leaf", "empty", "tail", "recurse", "interpret", "handler"}
    slices = [one for one in timeline(path) if "ask" in one.stack]
    calls = collections.Counter(";".join(name for name in one.stack if name in own)
                                for one in slices if one.name in own)
    assert calls == {
        "main;ask": 5, "main;ask;leaf": 10, "main;ask;tail": 5, "main;ask;empty": 5, "main;ask;recurse": 5,
        "main;ask;recurse;recurse": 5, "main;ask;recurse;recurse;recurse": 5, "main;ask;interpret": 5,
        "main;ask;interpret;leaf": 10, "main;ask;handler": 5}
    assert [one.parent.name for one in slices if one.name.endswith("getppid")] == ["ask"] * 5
    assert not any(re.search("thunk|retpoline|plt|indirect", one.name) for one in slices)


@pytest.mark.parametrize("name, instructions", [("faa-6567809d", 4_898_443), ("zombie-1f4bb222", 60_737)])
def test_hardware_recordings_keep_one_root_across_cpus_and_forks(external, name, instructions):
    folder = external / "skylake" / name
    weights = folded(folder / "perf.data", "--symfs", folder / "symfs")
    assert sum(weights.values()) == instructions
    assert {stack.split(";")[0] for stack in weights} == {"_start"}


@pytest.mark.skipif(bool(SANITIZER), reason="measures memory")
@pytest.mark.parametrize("view", [["flame", "--folded"], ["script", "--itrace=i1000000ig"]], ids=" ".join)
def test_memory_does_not_follow_the_jobs(tmp_path, view):
    code = functions(loop="jz loop")
    laps = b"".join(pt.psb(code.loop, pt.START + lap) + pt.tnt("T" * 6) * 16384 for lap in range(1, 300))
    path = pt.recording(tmp_path, code, pt.start(code.loop) + laps)
    result = run("/usr/bin/time", "-f", "%M", BUILD / "branchline", *view, "-i", path, "--jobs", 64)
    assert "loop" in result.stdout and int(result.stderr.split()[-1]) < 500 * 1024


@pytest.mark.skipif(bool(SANITIZER), reason="measures memory")
@pytest.mark.parametrize("view", [["flame", "--folded", "--weight", "instructions"],
                                  ["script", "--itrace=i1000000ig"]], ids=" ".join)
def test_memory_does_not_follow_a_loop(tmp_path, view):
    code = functions(loop="jz loop")

    def peak(packets):
        path = pt.recording(tmp_path, code, pt.start(code.loop) + pt.tnt("T" * 47) * packets)
        result = run("/usr/bin/time", "-f", "%M", BUILD / "branchline", *view, "-i", path, "--jobs", 1)
        assert "loop" in result.stdout
        return int(result.stderr.split()[-1])

    assert peak(300_000) < peak(30_000) + 8 * 1024
