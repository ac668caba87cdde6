"""JIT code from dumps and perf maps. `perf inject --jit` is the reference."""

import collections
import itertools
import os
import re
import shutil
import subprocess

import pytest

from support import etm, pt
from support.emulated import arm_program, program, record, record_arm
from support.jitdump import JitDump
from support.perfdata import PerfData, Type
from support.pt import PID, START, disable, enable, nanoseconds, psb, tip, tnt, tsc
from support.run import BUILD, ENVIRONMENT, SANITIZER, branchline, perf
from support.texts import SAVED_AS

HEAP = 0x7000_0000
MONOTONIC = {"use_clockid": 1, "clockid": 1}
NAMES = ["-F", "time,ip,sym,symoff"]
FLOW = ["--itrace=be", "-F", "time,ip,sym,symoff,addr,flags"]

BRANCHES = bytes.fromhex("7401 90 c3")  # jz; nop; ret
JUMPS = bytes.fromhex("90 eb01 90 c3")  # nop; jmp; nop; ret


def script(path, *options):
    return branchline("script", "-i", path, "--ns", *options)


def same_as_injected(path, *options):
    """Our output, once it has been seen to equal perf's after its inject step."""
    ours = script(path, *options)
    assert ours.stderr == ""
    injected = path.with_suffix(".injected")
    perf("inject", "--jit", "-i", path, "-o", injected)
    assert ours.stdout == perf("script", "-i", injected, "--ns", *options).stdout
    assert ours.stdout == script(injected, *options).stdout
    return ours.stdout


def names(output):
    return [line.split()[-1] for line in output.splitlines()]


def sampled(dump_path, samples, mapped=10, **attr):
    """A recording of (time, address) samples."""
    data = PerfData()
    data.event("cycles", **attr)
    data.comm("demo", pid=PID, time=1)
    data.mmap2(str(dump_path), 0x1000, 0x1000, pid=PID, time=mapped)
    data.mmap2("//anon", HEAP, 0x1000, HEAP, pid=PID, time=mapped + 1)
    for when, address in samples:
        data.sample(ip=address, pid=PID, time=when)
    return data


def reusing_dump(base=0, **settings):
    dump = JitDump(PID, **settings)
    dump.load("old", HEAP, BRANCHES, base + 100)
    dump.load("new", HEAP, JUMPS, base + 200)
    return dump


def traced(tmp_path, dump, calls):
    """Intel PT of a program that calls (ticks, address, branch bits) in turn."""
    code = pt.assemble("main: call *%rax; back: syscall")
    data = pt.empty_recording(code)
    data.time_conv(1, 1, nanoseconds(0))
    data.mmap2(str(dump.write(tmp_path)), 0x1000, 0x1000, pid=PID, time=nanoseconds(START))
    data.mmap2("//anon", HEAP, 0x1000, HEAP, pid=PID, time=nanoseconds(START))
    trace = psb()
    for ticks, address, bits in calls:
        trace += tsc(ticks) + pt.mode(64) + enable(code.main) + tip(address) + tnt(bits) + disable()
    data.auxtrace(trace, reference=START * 1000, tid=PID)
    return data


def test_trace_through_a_reused_address_and_a_move(tmp_path):
    dump = JitDump(PID, ticks=True)
    old = dump.load("old", HEAP, BRANCHES, START + 100)
    dump.move(old, HEAP + 0x40, START + 2000)
    dump.load("new", HEAP, JUMPS, START + 2100)
    calls = [(START + 1000, HEAP, "TT"), (START + 3000, HEAP, "T"), (START + 4000, HEAP + 0x40, "NT")]
    path = traced(tmp_path, dump, calls).write(tmp_path / "perf.data")
    output = same_as_injected(path, *FLOW)
    assert re.findall(r"(\w+) +7000\w+ (\S+) =>", output) == [
        ("jcc", "old+0x0"), ("return", "old+0x3"), ("jmp", "new+0x1"), ("return", "new+0x4"),
        ("return", "old+0x3")]
    assert script(path, "--itrace=i1i", "-F", "ip,insn").stdout.count("insn: eb 01") == 1
    assert f"new ({tmp_path}/jit-7.dump)" in script(path, "--itrace=b", "-F", "ip,sym,dso").stdout


def test_trace_with_a_dump_on_the_monotonic_clock(tmp_path):
    """perf cannot do this: with that clock, its trace has no times."""
    dump = JitDump(PID, stamp=5000)
    dump.load("old", HEAP, BRANCHES, 5100)
    dump.load("new", HEAP, JUMPS, 6000)
    data = traced(tmp_path, dump, [(START + 1000, HEAP, "TT"), (START + 3000, HEAP, "T")])
    result = script(data.write(tmp_path / "perf.data"), *FLOW)
    assert re.findall(r"(\w+)\+\w+ => +401002", result.stdout) == ["old", "new"]
    assert "addresses are reused, and the recording does not tell exactly when" in result.stderr


def test_a_perf_map_has_names_but_no_code(tmp_path):
    data = traced(tmp_path, JitDump(PID), [(START + 1000, HEAP, "TT")])
    (tmp_path / "root/tmp").mkdir(parents=True)
    (tmp_path / "root/tmp/perf-7.map").write_text(f"{HEAP:x} 4 Program.Main\n")
    main = pt.assemble("main: call *%rax; back: syscall").path
    (tmp_path / f"root{main.parent}").mkdir(parents=True)
    shutil.copy(main, tmp_path / f"root{main}")
    path = data.write(tmp_path / "perf.data")
    output = script(path, *FLOW, "--symfs", tmp_path / "root").stdout
    assert "=>         70000000 Program.Main+0x0" in output
    assert "ip 0x70000000 code 5" in output


def test_coresight_goes_on_after_code_that_is_in_no_file(tmp_path):
    code = etm.a64(etm.BLR, etm.b(1), etm.RET)
    trace = (etm.start(etm.at(0), PID) + etm.atoms("E") + etm.address(HEAP) + etm.atoms("ENE")
             + etm.address(etm.at(1)) + etm.atoms("EE") + etm.address(etm.at(0)) + etm.atoms("E"))
    path = etm.Recording(tmp_path, code).collect(etm.frames((etm.trace_id(0), trace))).save()
    output = script(path, "--itrace=be", "-F", "ip,addr").stdout
    assert re.search(rf"{etm.at(0):x} => +{HEAP:x}\n.*ip {HEAP:#x} code 5.*{etm.at(1):x} => +{etm.at(2):x}",
                     output, re.DOTALL), output


@pytest.mark.parametrize("big_endian", [False, True])
def test_samples_on_the_monotonic_clock(tmp_path, big_endian):
    dump = reusing_dump(big_endian=big_endian)
    dump.record(4, bytes(24), 250)  # unwinding tables
    dump.load("_ZN2v88internal3runEv", HEAP + 2, b"\x90", 300)
    samples = [(150, HEAP), (199, HEAP + 3), (201, HEAP + 3), (301, HEAP + 2), (302, HEAP + 3)]
    path = sampled(dump.write(tmp_path), samples, **MONOTONIC).write(tmp_path / "perf.data")
    output = script(path, *NAMES).stdout if big_endian else same_as_injected(path, *NAMES)
    assert names(output) == ["old+0x0", "old+0x3", "new+0x3", "v8::internal::run+0x0", "new+0x3"]


@pytest.mark.parametrize("padding, bias", [(0, 0), (0xDEADBEEF, 64), (0xDEADBEEF, 0)])
def test_source_lines(tmp_path, padding, bias):
    """V8, which is known by its padding, may put its lines 64 bytes too far."""
    dump = JitDump(PID, padding=padding)
    dump.lines(HEAP, [(bias, "app.js", 3), (bias + 2, "lib.js", 9)])
    dump.load("sound", HEAP, BRANCHES, 100)
    dump.lines(HEAP + 8, [(bias, "app.js", 5), (2**40, "", 0)])
    dump.load("damaged", HEAP + 8, BRANCHES, 100)
    data = sampled(dump.write(tmp_path), [(200, HEAP + at) for at in (1, 2, 3, 8)], **MONOTONIC)
    output = script(data.write(tmp_path / "perf.data"), "-F", "ip,srcline").stdout
    assert re.findall(r"\w+\.js:\d+", output) == ["app.js:3", "lib.js:9", "lib.js:9"]


def test_readings_of_two_clocks_that_drift_apart(tmp_path):
    data = sampled(reusing_dump(base=9000).write(tmp_path), [(1219, HEAP), (1221, HEAP)])
    for monotonic, when in (9000, 1000), (9400, 1440):
        data.record(Type.READ, bytes(16) + b"clckpair" + data.words([monotonic, 0, when]))
    data.records.insert(0, data.records.pop())
    result = script(data.write(tmp_path / "perf.data"), *NAMES)
    assert (names(result.stdout), result.stderr) == (["old+0x0", "new+0x0"], "")


def test_a_function_that_is_logged_late(tmp_path):
    data = sampled(reusing_dump().write(tmp_path), [(50, HEAP)], **MONOTONIC)
    assert names(script(data.write(tmp_path / "perf.data"), *NAMES).stdout) == ["old+0x0"]


def test_a_later_mmap_over_the_functions(tmp_path):
    data = sampled(reusing_dump().write(tmp_path), [(t, HEAP) for t in range(250, 700, 100)],
                   **MONOTONIC)
    data.mmap2("//anon", HEAP, 0x2000, HEAP, pid=PID, time=300)  # as mprotect gives
    data.fork(8, PID, time=310)
    data.sample(ip=HEAP, pid=8, time=320)
    data.comm("other", exec=True, pid=8, time=330)
    data.sample(ip=HEAP, pid=8, time=340)
    data.mmap2("/memfd:doublemapper (deleted)", HEAP, 0x1000, pid=PID, time=400)
    data.mmap2("/missing/library.so", HEAP, 0x1000, pid=PID, time=500)
    data.mmap2("//anon", HEAP, 0x1000, HEAP, pid=PID, time=600)
    known, unknown = "new+0x0", "[unknown]"
    assert names(script(data.write(tmp_path / "perf.data"), *NAMES).stdout) == [
        known, known, unknown, known, known, unknown, unknown]


def test_where_a_dump_is_found(tmp_path):
    path = sampled("/gone/jit-7.dump", [(250, HEAP)], **MONOTONIC).write(tmp_path / "perf.data")
    assert "/gone/jit-7.dump: this JIT dump was not found" in script(path, *NAMES).stderr
    (tmp_path / "root/gone").mkdir(parents=True)
    dump = reusing_dump().write(tmp_path / "root/gone")
    assert names(script(path, *NAMES, "--symfs", tmp_path / "root").stdout) == ["new+0x0"]
    dump.rename(tmp_path / dump.name)
    assert names(script(path, *NAMES).stdout) == ["new+0x0"]


def test_a_dump_of_a_later_run(tmp_path):
    data = sampled(reusing_dump().write(tmp_path), [(50, HEAP)], **MONOTONIC)
    data.exit(PID, time=60)
    assert "a later run with the same pid" in script(data.write(tmp_path / "perf.data")).stderr


def test_a_dump_that_is_cut_short_or_damaged(tmp_path):
    dump = reusing_dump()
    whole, last = dump.as_bytes(), len(b"".join(dump.records[:-1]))
    path = sampled(dump.write(tmp_path), [(250, HEAP)], **MONOTONIC).write(tmp_path / "perf.data")

    def changed(offset, layout, value):
        field = dump.pack(layout, value)
        return whole[:offset] + field + whole[offset + len(field):]

    for contents, name, problem in [
            (whole[:-1], "old+0x0", f"the record at offset {last:#x} is cut short"),
            (whole[:last + 5], "old+0x0", "cut short"),
            (changed(last + 4, "I", 2**32 - 1), "old+0x0", "cut short"),
            (changed(last + 4, "I", 0), "old+0x0", "damaged"),
            (changed(last + 40, "Q", 2**63), "old+0x0", "damaged"),
            (changed(last + 32, "Q", 2**64 - 2), "old+0x0", "damaged"),
            (changed(0, "I", 0), "[unknown]", "not a jitdump"),
            (changed(4, "I", 9), "[unknown]", "version, 9,"),
            (b"", "[unknown]", "ends before its header")]:
        (tmp_path / "jit-7.dump").write_bytes(contents)
        result = script(path, *NAMES)
        assert names(result.stdout) == [name] and problem in result.stderr


def test_a_dump_that_grows_while_a_pipe_is_read(tmp_path):
    dump = JitDump(PID)
    dump.load("old", HEAP, BRANCHES, 100)
    data = sampled(dump.write(tmp_path), [(150, HEAP)], **MONOTONIC)
    data.finished_round()
    data.finished_round()
    start = data.as_pipe()
    data.sample(ip=HEAP, pid=PID, time=250)
    with subprocess.Popen([BUILD / "branchline", "script", "-i", "-", *NAMES], env=ENVIRONMENT,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        reader.stdin.write(start)
        reader.stdin.flush()
        assert reader.stdout.readline().endswith(b"old+0x0\n")
        reusing_dump().write(tmp_path)
        assert reader.communicate(data.as_pipe()[len(start):], timeout=60)[0].endswith(b"new+0x0\n")


def test_perf_maps_as_people_save_them(tmp_path):
    data = sampled("/none", [(20, HEAP + 0xA1), (21, HEAP + 0xB1)])
    path, text = data.write(tmp_path / "perf.data"), "700000a0 10 one\n0x700000b0 f größer\n"
    (tmp_path / "tmp").mkdir()

    def read(contents):
        (tmp_path / "tmp/perf-7.map").write_bytes(contents)
        result = script(path, *NAMES, "--symfs", tmp_path)
        return names(result.stdout), result.stderr

    for save in SAVED_AS.values():
        assert read(save(text)) == (["one+0x1", "größer+0x1"], "")
    assert 'perf-7.map: line 1 is not "START SIZE NAME" in UTF-8' in read(text.encode("utf-16"))[1]
    found, warning = read(b"a title\n" + text.encode())
    assert found[0] == "one+0x1" and 'line 1 is not "START SIZE NAME"' in warning


def instructions_by_name(recording):
    result = script(recording.path, "--itrace=i1ie", "-F", "ip,sym")
    assert result.stderr == "" and "error" not in result.stdout
    counts = collections.Counter(names(result.stdout))
    assert counts.total() == recording.instructions
    return [counts[name] for name in ("first", "second", "second_again")]


@pytest.mark.parametrize("clock", [[], ["ticks"]])
def test_emulated_compiler(tmp_path, clock):
    recording = record(tmp_path / "perf.data", program("jit.c", "-static"), 100, *clock, cwd=tmp_path)
    assert "generated code" not in recording.stderr
    assert instructions_by_name(recording) == [201, 302, 302]
    by_perf = perf("script", "-i", recording.path, "--itrace=b", "-F", "ip,sym").stdout
    assert " fclose\n" in by_perf or " _IO_new_fclose\n" in by_perf  # it passes over the readings
    serial = script(recording.path, *FLOW, "--jobs=1").stdout
    assert script(recording.path, *FLOW, "--jobs=3", "--chunk-size=512").stdout == serial


@pytest.mark.parametrize("cpus", [None, "0-1"])
def test_emulated_compiler_on_arm(tmp_path, cpus):
    recording = record_arm(tmp_path / "perf.data", arm_program("jit.c", "-static"), 100, cpus=cpus,
                           cwd=tmp_path)
    assert instructions_by_name(recording) == [201, 302, 302]


@pytest.mark.parametrize("options", [[], ["-k", "mono"]])
def test_compiler_sampled_by_the_kernel(tmp_path, options):
    if os.geteuid() != 0 and perf("stat", "-e", "cpu-clock:u", "true", status=None).returncode != 0:
        pytest.skip("kernel.perf_event_paranoid forbids this")
    path = tmp_path / "perf.data"
    branchline("record", "-e", "cpu-clock:u", *options, "-o", path, program("jit.c", "-static"),
               100_000_000, cwd=tmp_path)

    # Samples elsewhere may fall in the stubs that perf names otherwise.
    def generated(output):
        return [line for line in output.splitlines() if line.split()[-1].startswith(("first", "second"))]

    lines = generated(script(path, *NAMES).stdout)
    if options:
        perf("inject", "--jit", "-i", path, "-o", tmp_path / "injected")
        assert lines == generated(perf("script", "-i", tmp_path / "injected", "--ns", *NAMES).stdout)
    inside = [line.split()[-1].split("+") for line in lines]
    assert [name for name, _ in itertools.groupby(name for name, _ in inside)] == [
        "first", "second", "second_again"]


@pytest.mark.skipif(SANITIZER != "", reason="Node.js 18 runs nearly a billion instructions to start")
def test_node(tmp_path):
    if shutil.which("node", path=ENVIRONMENT["PATH"]) is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Node.js is not installed")
    (tmp_path / "app.js").write_text("""
        function fibonacci(n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
        %PrepareFunctionForOptimization(fibonacci);
        fibonacci(3);
        %OptimizeFunctionOnNextCall(fibonacci);
        process.exitCode = fibonacci(15) - 610;""")
    recording = record(tmp_path / "perf.data", "node", "--perf-prof", "--allow-natives-syntax",
                       "app.js", cwd=tmp_path)
    assert script(recording.path, "--itrace=e").stdout == ""
    report = branchline("report", "-i", recording.path, "--itrace=i1i", "--sort=sym", "-n").stdout
    assert int(re.search(r"(\d+) +\[\.\] \w+:\*fibonacci", report)[1]) > 1973 * 10  # its calls
    assert f"(approx.): {recording.instructions}\n" in report
