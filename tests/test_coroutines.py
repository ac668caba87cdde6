"""Stacks that are suspended and resumed: right where the trace tells which, and unknown elsewhere."""

import functools
import json
import re
import tempfile
from pathlib import Path

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.host import repeated_if_stalled
from support.run import BUILD, ENVIRONMENT, ROOT, branchline, run
from support.stacks import call_chains, folded, stacks_of

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-coroutines-")
FOLDER = Path(_FOLDER.name)

# AArch64's default recording has no times, and so no order of the threads that share a coroutine.
each_architecture = pytest.mark.parametrize("architecture", ["x86-64", "aarch64"])
BOTH = {"alpha;request;work", "beta;request;work"}


@functools.cache
def traced(architecture, *case):
    path = FOLDER / f"{architecture}-{case[0]}.data"
    if architecture == "aarch64":
        return record_arm(path, arm_program("coroutines.c"), *case,
                          cpus="0-3" if case == ("moving",) else None).path
    return record(path, program("coroutines.c"), *case).path


def counts(path, function):
    result = branchline("latency", function, "--json", "-i", path)
    answer = json.loads(result.stdout)
    assert (answer["uncertain"] != 0) <= (str(answer["uncertain"]) in result.stderr)
    return answer["calls"], answer["uncertain"]


@each_architecture
def test_a_return_long_after_the_switch_tells_the_stack(architecture):
    path = traced(architecture, "late")
    weights = folded(path)
    assert stacks_of(weights, "work") == BOTH
    assert weights["beta;request;work"] == 2 * weights["alpha;request;work"]
    assert counts(path, "request") == (6, 0)
    assert {";".join(chain) for chain in call_chains(path, "--itrace=i997ig", "-S", "work")} == BOTH


@each_architecture
def test_callers_that_no_return_tells_are_unknown(architecture):
    path = traced(architecture, "never")
    stacks = stacks_of(folded(path), "work", "only_alpha", "only_beta")
    assert stacks == BOTH | {"[unknown];request;work", "alpha;only_alpha", "beta;only_beta"}
    assert "cannot tell which coroutine" in branchline("flame", "-i", path, "--folded").stderr
    assert ["[unknown]", "request", "work"] in call_chains(path, "--itrace=i1ig", "-S", "work")


@each_architecture
def test_calls_of_coroutines_that_are_alike_are_counted_but_not_measured(architecture):
    size = 5000 if architecture == "x86-64" else 3
    path = traced(architecture, "alike", size)
    assert stacks_of(folded(path), "work") == {"alpha;request;work"}
    assert counts(path, "request") == (0, 2 * size)
    assert counts(path, "work") == (size, 0)


@each_architecture
@pytest.mark.parametrize("case, calls", [("moving", 12), ("pinned", 12)])
def test_coroutines_on_several_threads(architecture, case, calls):
    path = traced(architecture, case)
    weights = folded(path)
    assert stacks_of(weights, "work") == BOTH and not any("unknown" in stack for stack in weights)
    assert counts(path, "request") == (calls, 0)


@each_architecture
@pytest.mark.parametrize("case, stack", [("own", "own_coroutine;own_yield;work"), ("longjmp", "hopper;work"),
                                         ("nested", "main;nest;nest;work"),
                                         ("two-places", "main;two_places;two_places;work")])
def test_other_ways_to_change_stacks(architecture, case, stack):
    weights = folded(traced(architecture, case))
    assert stacks_of(weights, "work") == {stack}
    assert not any("main" in one and ("own_coroutine" in one or "hopper" in one) for one in weights)


@each_architecture
def test_a_longjmp_that_no_return_tells_leaves_unknown_frames(architecture):
    path = traced(architecture, "for-good")
    stack = "main;[unknown];nest_for_good;work"
    assert stacks_of(folded(path), "work") == {stack}
    assert stacks_of(map(";".join, call_chains(path, "--itrace=i1ig", "-S", "work")), "work") == {stack}
    assert "at 1 longjmp," in branchline("flame", "-i", path, "--folded").stderr
    assert counts(path, "nest_for_good") == (0, 5)
    assert counts(path, "work") == (1, 0)
    assert re.search(r"nest_for_good.*\n.*\[unknown\].*\n.* main", branchline("last", "-i", path).stdout)


@each_architecture
def test_later_returns_confirm_a_chain_of_longjmps(architecture):
    path = traced(architecture, "recover", 3)
    assert stacks_of(folded(path), "work") == {"main;" + "recover;" * depth + "work" for depth in (1, 2, 3, 4)}
    assert counts(path, "recover") == (4, 0)


@each_architecture
def test_frames_are_known_again_once_the_returns_have_passed_the_doubt(architecture):
    stacks = stacks_of(folded(traced(architecture, "twice")), "work", "only_alpha", "only_beta")
    assert stacks == {"main;[unknown];jump_twice;only_alpha", "main;work",
                      "main;[unknown];jump_twice;only_beta"}


@each_architecture
def test_a_child_inherits_the_doubt(architecture):
    stacks = stacks_of(folded(traced(architecture, "forks")), "only_alpha")
    assert stacks == {"main;[unknown];fork_after_jump;only_alpha"}


@each_architecture
def test_random_longjmps_give_no_stack_that_did_not_exist(architecture, tmp_path):
    build, trace = (arm_program, record_arm) if architecture == "aarch64" else (program, record)
    path = trace(tmp_path / "perf.data", build("long_jumps.c", "-static"), "1").path
    known = unknown = 0
    for stack, weight in folded(path).items():
        *callers, probe = stack.split(";")
        if not probe.startswith("depth_"):
            continue
        if "[unknown]" in callers:
            unknown += weight
            assert callers.count("nest") <= int(probe[-1]), stack
        else:
            known += weight
            assert callers.count("nest") == int(probe[-1]), stack
    assert known > unknown > 0


@each_architecture
def test_a_coroutine_from_before_a_fork_is_not_taken_for_a_new_one(architecture):
    path = traced(architecture, "inherited")
    assert stacks_of(folded(path), "work") <= {"beta;request;work", "[unknown];beta;request;work"}
    assert counts(path, "work")[0] == 1 and counts(path, "request")[0] == 0


def test_a_coroutine_from_before_the_trace_is_not_taken_for_a_known_one(tmp_path):
    """Another worker may be waiting at the same place, with other callers."""
    bodies = dict(schedule="nop; again: call swapcontext; scheduled: jmp again", worker="call request; hlt",
                  request="call swapcontext; resumed: nop; call swapcontext; hlt", swapcontext="ret")
    code = pt.assemble("\n".join(f".type {name}, @function; {name}: {body}; .size {name}, . - {name}"
                                 for name, body in bodies.items()))
    targets = [code.worker, code.scheduled, code.resumed, code.scheduled]
    path = pt.recording(tmp_path, code, pt.psb(code.again) + b"".join(map(pt.tip, targets)))
    weights = folded(path)
    assert (weights["worker;request"], weights["[unknown];request"]) == (1, 2)
    assert counts(path, "request") == (0, 1)


@functools.cache
def go_program(architecture, *flags):
    binary = FOLDER / f"goroutines-{architecture}-{len(flags)}"
    run("go", "build", *flags, "-o", binary, ROOT / "tests" / "programs" / "goroutines.go",
        env={**ENVIRONMENT, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0", "GOTOOLCHAIN": "local",
             "GOARCH": "arm64" if architecture == "aarch64" else "amd64"})
    return binary


def own(stack):
    """Go hides the wrappers of its go statements."""
    return tuple(name for name in stack if name.startswith("main.") and name.count(".") == 1)


@pytest.mark.parametrize("architecture, cpus, flags", [
    ("x86-64", None, ["-ldflags=-s -w"]), ("aarch64", "0-3", []), ("aarch64", None, [])],
    ids=["x86-64-stripped", "aarch64", "aarch64-without-times"])
@repeated_if_stalled
def test_goroutines(architecture, cpus, flags, tmp_path):
    """How the threads interleave differs from run to run, and so does how much is unknown."""
    path = tmp_path / "perf.data"
    recorder = functools.partial(record_arm, cpus=cpus) if architecture == "aarch64" else record
    recording = recorder(path, go_program(architecture, *flags), noise=cpus is not None,
                         env={**ENVIRONMENT, "GOMAXPROCS": "3"})
    reported = {own(line.split()) for line in recording.stdout.splitlines()}
    stacks = [stack.split(";") for stack in folded(path)]
    probes = [stack for stack in stacks if stack[-1] == "main.probe"]
    for stack in probes:
        shown = own(stack)
        fitting = {whole[-len(shown):] for whole in reported} if stack[0] == "[unknown]" else reported
        if shown not in fitting:
            pytest.fail(f"a stack that did not exist, which no repeat excuses: {stack}")
    assert {("main.main", "main.probe"), ("main.ping", "main.probe"),
            ("main.spinner", "main.probe")} <= {own(stack) for stack in probes}
    assert max(map(len, stacks)) < 80

    spinning = [stack for stack in stacks if "main.spin" in stack or "main.stopped" in stack]
    if architecture == "aarch64" and cpus is None:
        assert all(stack[0] == "[unknown]" or own(stack)[0] == "main.spinner" for stack in spinning)
    else:
        assert {own(stack)[:2] for stack in spinning} == {("main.spinner", "main.spin")}
        assert sum(counts(path, "main.spin")) == 1
    assert any("asyncPreempt" in stack[-1] for stack in spinning)

    outputs = {branchline("flame", "--folded", "-i", path, *how).stdout
               for how in (["-j1"], ["-j3", "--chunk-size", "1500"])}
    assert len(outputs) == 1
