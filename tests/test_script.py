"""`script` on real programs: each option against perf."""

import os
import pty
import re
import select
import shutil
import subprocess
from collections import defaultdict

import pytest

from support import pt
from support.emulated import program, record
from support.names import without_stub_names
from support.perfdata import Feature, PerfData
from support.run import BUILD, ENVIRONMENT, branchline, perf, run

SETUPS = {"per-cpu": ("", []), "per-cpu-cyc": ("cyc", []), "per-thread": ("", ["--per-thread"]),
          "per-thread-cyc": ("cyc,noretcomp", ["--per-thread"])}


def record_setup(factory, setup, source, *arguments):
    terms, options = SETUPS[setup]
    return record(factory.mktemp("script") / "perf.data", program(source), *arguments,
                  terms=",".join(filter(None, [terms, "psb_period=0"])), options=options)


@pytest.fixture(scope="module")
def calls(tmp_path_factory):
    return record_setup(tmp_path_factory, "per-cpu-cyc", "calls.c", 2).path


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    return record_setup(tmp_path_factory, "per-cpu", "threads.c").path


def both(path, *options):
    """Our lines and perf's. Small chunks make several of them even of a short trace."""
    ours = branchline("script", "-i", path, "--jobs", 2, "--chunk-size", 2000, *options).stdout
    return ours.splitlines(), perf("script", "-i", path, "--no-inline", *options).stdout.splitlines()


def by_queue(lines):
    """Ties between CPUs, or between threads with a buffer each, may come in either order."""
    queues = defaultdict(list)
    for line in lines:
        cpu = re.search(r"\[(\d+)\]", line)
        queues[cpu[1] if cpu else line.split()[1]].append(line)
    return queues


def assert_equal(ours, theirs):
    """Shows the first difference alone, since pytest would take minutes over all of them."""
    for number, (our_line, their_line) in enumerate(zip(*without_stub_names(ours, theirs))):
        assert our_line == their_line, f"line {number + 1}"
    assert len(ours) == len(theirs) > 0


@pytest.mark.parametrize("setup", SETUPS)
def test_threads_agree_with_the_plugin_and_perf(tmp_path_factory, setup):
    recording = record_setup(tmp_path_factory, setup, "threads.c")
    periods = branchline("script", "-i", recording.path, "--itrace=i1ie", "-F", "period").stdout
    assert sum(map(int, periods.split())) == recording.instructions
    ours, theirs = map(by_queue, both(recording.path, "--ns", "--itrace=be", "-F", "+flags"))
    assert ours.keys() == theirs.keys() and len(ours) > 1
    for queue in ours:
        assert_equal(ours[queue], theirs[queue])


@pytest.mark.parametrize("options", [
    "", "--itrace", "--itrace=b", "--itrace=c", "--itrace=r", "--itrace=cr", "--itrace=p",
    "--itrace=xwpe", "--itrace=i1000i", "--itrace=i500t", "--itrace=i100ns",
    "--itrace=i1us", "--itrace=i0ns -F ip", "--itrace=i7ib --ns",
    "--itrace=i1000il -F ip,brstack",
    "--itrace=i1000il8 -F +brstacksym", "--itrace=i1000il8 -F brstackoff,dso",
    "--itrace=bs1000", "--itrace=i50ibps777", "--itrace=qi",
    "--itrace=qib -F +flags", "--itrace=qqi", "--itrace=b -F +ipc", "--itrace=i1i -F ip,ipc",
    "--itrace=bA -F +ipc", "--itrace=b -F +flags,-dso,+pid,+misc",
    "--itrace=b -F -period,-event,+insn,+insnlen", "--itrace=bp -F hw:ip,sym",
    "--itrace=b -F pid,tid,time,flags,ip,addr,sym,symoff,synth,dso,event,period",
    "--itrace=cr -F +callindent", "--call-trace", "--call-ret-trace", "--insn-trace",
    "--call-trace --graph-function median", "--call-ret-trace --graph-function descend,compare",
    "--itrace=b --dsos calls", "--itrace=b --dsos libc.so.6,ld-linux-x86-64.so.2",
    "--itrace=b -S fibonacci,compare", "--itrace=c --reltime", "--itrace=c --deltatime --ns",
    "--itrace=c -f",
    "--itrace=c --show-mmap-events --show-task-events --show-switch-events --show-lost-events",
    "--no-itrace --show-mmap-events", "--header --itrace=p", "-D",
])
def test_option(calls, options):
    assert_equal(*both(calls, *options.split()))


@pytest.fixture(scope="module")
def calls_in_one_stream(tmp_path_factory):
    return record_setup(tmp_path_factory, "per-thread-cyc", "spin.c", 0).path


@pytest.mark.parametrize("options", ["--itrace=i100ig", "--itrace=i100ig3", "--itrace=i1usg -F tid",
                                     "--itrace=pl2g2 -F +brstack"])
def test_call_chains(calls_in_one_stream, options):
    """perf would lose the callers where a thread changes CPU, and keep those that a longjmp left."""
    assert_equal(*both(calls_in_one_stream, *options.split()))


def test_the_default_period(tmp_path):
    path = record(tmp_path / "perf.data", program("calls.c"), 100).path
    assert_equal(*both(path, "--itrace=i", "--ns"))


@pytest.mark.parametrize("view", ["--itrace=b", "--call-ret-trace"])
def test_lines_much_longer_than_a_wide_copy(tmp_path, view):
    name = "descend" * 100
    source = f"int {name}(int n) {{ return n ? {name}(n - 1) : 0; }} int main() {{ return {name}(99); }}"
    run("gcc", "-xc", "-", "-static", "-o", tmp_path / "long", input=source.encode())
    ours, theirs = both(record(tmp_path / "perf.data", tmp_path / "long").path, view)
    assert sum(name in line for line in ours) >= 200
    assert_equal(ours, theirs)


@pytest.mark.parametrize("name", ["é" * 30, "x" + "é" * 30], ids=["even", "odd"])
def test_a_call_trace_cuts_a_path_between_characters(tmp_path, name):
    code = pt.assemble("start: call inner; hlt; inner: nop; end: hlt")
    data = pt.empty_recording(code)
    data.mmap2(f"/{name}", pt.BASE, 0x10000, 0x1000, pid=pt.PID)
    shutil.copy(code.path, tmp_path / name)
    data.auxtrace(pt.start(code.start) + pt.fup(code.end) + pt.disable(), reference=pt.START * 2, tid=pt.PID)
    text = pt.decode(data.write(tmp_path / "perf.data"), "--call-trace", "--symfs", tmp_path)
    assert re.search(r"\(/x?é{23,24} +\)", text)


def test_limits_on_call_chains_hold_for_trace_too(calls_in_one_stream):
    calls = calls_in_one_stream
    """perf ignores both options once --itrace has a g."""
    assert_equal(both(calls, "--itrace=i1000ig", "-G")[0], both(calls, "--itrace=i1000i")[1])
    assert_equal(both(calls, "--itrace=i1000ig", "--max-stack", 2)[0], both(calls, "--itrace=i1000ig2")[1])


def test_ignoring_time(tmp_path_factory):
    path = record_setup(tmp_path_factory, "per-thread", "threads.c").path
    assert_equal(*both(path, "--itrace=bZ"))


@pytest.mark.parametrize("view", ["--itrace=b", "--call-trace", "--itrace=i100i"])
def test_time_window(threads, view):
    times = [line.strip(" :") for line in both(threads, "--itrace=b", "--ns", "-F", "time")[0]]
    start, end = times[len(times) // 2], times[len(times) * 3 // 4]
    for window in f"{start},{end}", f"{start},", f",{end}":
        ours, theirs = both(threads, view, "--ns", "--time", window)
        if view == "--call-trace":  # the padding depends on the order of ties
            ours, theirs = ([line.rstrip() for line in lines] for lines in (ours, theirs))
        ours, theirs = by_queue(ours), by_queue(theirs)
        assert ours.keys() == theirs.keys() and ours
        for queue in ours:
            assert_equal(ours[queue], theirs[queue])


@pytest.mark.parametrize("letters", ["p", "pc", "pi10000i"])
def test_frequency_opens_each_time_window(calls, letters):
    """The windows start inside chunks, and the later chunks are decoded with fewer steps."""
    times = [line.strip(" :") for line in both(calls, "--itrace=b", "--ns", "-F", "time")[0]]
    for start in times[100::len(times) // 4]:
        ours, theirs = both(calls, f"--itrace={letters}", "--ns", "--time", f"{start},")
        assert any("cbr:" in line for line in ours)
        assert_equal(sorted(ours), sorted(theirs))


def test_several_time_windows(calls):
    times = [line.strip(" :") for line in both(calls, "--itrace=b", "--ns", "-F", "time")[0]]
    windows = f"{times[100]},{times[200]} {times[-300]},{times[-200]}"
    assert_equal(*both(calls, "--itrace=b", "--ns", "--time", windows))


def test_shares_of_a_recording_on_the_wall_clock(tmp_path):
    first = 1_700_000_000 * 10**9 + 130
    data = PerfData()
    data.event("cycles")
    for number in range(5):
        data.sample(time=first + 100 * number, period=number)

    def periods(span, share, **options):
        data.features[Feature.SAMPLE_TIME] = data.words(span)
        path = data.write(tmp_path / "perf.data")
        return branchline("script", "-i", path, "-F", "period", "--time", share, **options).stdout.split()

    assert periods([first, first + 400], "50%/1") == ["0", "1"]
    assert periods([first, first + 400], "50%/2") == ["2", "3", "4"]
    assert periods([first + 400, first], "50%/2", status=2) == []


def test_filters_on_threads(threads):
    pid, tid = max(line.strip() for line in both(threads, "--itrace=c", "-F", "pid,tid")[0]).split("/")
    everything = len(both(threads, "--itrace=b")[0])
    for option in ["-C", "1,3"], ["--tid", tid], ["--comms", "worker"], ["--pid", pid]:
        ours, theirs = map(sorted, both(threads, "--itrace=b", "--ns", *option))
        assert_equal(ours, theirs)
        assert (len(ours) == everything) == (option[0] == "--pid")
    assert both(threads, "--itrace=b", "--pid", 1) == ([], [])


def test_disassembly_agrees_with_objdump(calls):
    listing = run("objdump", "-d", "--no-show-raw-insn", "--disassemble=compare", program("calls.c"))
    expected = re.findall(r":\t(\w+)", listing.stdout)
    for option in ["--insn-trace=disasm"], ["--insn-trace", "--xed"]:
        lines = branchline("script", "-i", calls, "-S", "compare", *option).stdout.splitlines()
        texts = [line.split("\t\t")[1] for line in lines[:len(expected)]]
        assert [text.split()[0].rstrip("l") for text in texts] == expected
        assert "(%rdi), %eax" in texts[0]


def test_pipe_gives_the_same_as_a_file(calls):
    piped = branchline("script", "-i", "-", "--itrace=b", input=calls.read_bytes()).stdout
    assert_equal(piped.splitlines(), both(calls, "--itrace=b")[1])


@pytest.fixture(scope="module")
def long_run(tmp_path_factory):
    return record(tmp_path_factory.mktemp("long") / "perf.data", program("calls.c"), 1500).path


def start(*arguments, **streams):
    return subprocess.Popen([BUILD / "branchline", *map(str, arguments)], env=ENVIRONMENT, **streams)


def test_head_ends_it_quietly(long_run):
    process = start("script", "-i", long_run, "--itrace=i1ig", stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE)
    process.stdout.readline()
    process.stdout.close()
    assert (process.wait(timeout=120), process.stderr.read()) == (0, b"")


def test_progress_bar_on_a_terminal(long_run):
    ours, theirs = pty.openpty()
    process = start("script", "-i", long_run, "--itrace=i1ig", stdout=subprocess.PIPE, stderr=theirs)
    os.close(theirs)
    try:
        # The bar comes only after a while, and a slow reader makes sure that there is work left.
        while not select.select([ours], [], [], 0.01)[0]:
            assert process.stdout.read(1 << 20)
        assert re.match(rb"\rDecoding \[#* *\] +\d+%", os.read(ours, 200))
    finally:
        process.kill()
        process.wait()


def test_full_disk_is_a_failure(calls):
    with open("/dev/full", "wb") as full:
        process = start("script", "-i", calls, stdout=full, stderr=subprocess.PIPE)
        assert b"No space left" in process.stderr.read() and process.wait() == 1


@pytest.mark.parametrize("options, complaint", [
    ("--frobnicate", "unknown"), ("stray", "unexpected"), ("--itrace=k", "'k'"),
    ("--itrace=i5x", "unit"), ("--itrace=g0", "from 1"), ("--itrace=s", "skip"),
    ("--itrace=e-x", "flags"), ("--itrace=i99999999999999999999i", "too large"),
    ("-F nonsense", "no field"), ("-F ip,+sym", "every field"), ("-F nosuch:ip", "event type"),
    ("--jobs 0", "from 1"), ("-C 3-1", "not a number"), ("--time soon", "not a time"),
    ("--time 2,1", "ends before"), ("--time 1.0000000001,", "not a time"), ("--pid x", "number"),
    ("--image a@0x10", "--raw-pt"), ("--insn-trace=hex", "raw or disasm"), ("--tid", "needs a value"),
])
def test_wrong_usage(calls, options, complaint):
    result = branchline("script", "-i", calls, *options.split(), status=2)
    assert complaint in result.stderr and result.stdout == ""


def test_field_that_was_not_recorded(calls):
    assert "'time'" in branchline("script", "-i", calls, "--itrace=bZ", "-F", "time", status=1).stderr


# Recordings made on hardware

HARDWARE = {"bubblesort-1494779a": (11627, 89719), "bubblesort-93a75dfd": (12527, 94665),
            "faa-47083a47": (60079, 505415), "faa-6567809d": (574042, 4898443),
            "swap-23a2ff6f": (6418, 48097), "swap-734c120f": (6490, 48468),
            "variable_name-ae6bd3b3": (139920, 1093472), "zombie-1f4bb222": (8309, 60737)}


@pytest.mark.parametrize("name", HARDWARE)
def test_hardware_recording(external, name):
    path, symfs = external / "skylake" / name / "perf.data", external / "skylake" / name / "symfs"
    ours, theirs = map(by_queue, both(path, "--symfs", symfs, "--ns", "--itrace=be"))
    assert ours.keys() == theirs.keys()
    for cpu in ours:
        assert_equal(ours[cpu], theirs[cpu])
    report = branchline("report", "-i", path, "--symfs", symfs, "--stdio").stdout
    instructions = int(re.search(r"Event count \(approx.\): (\d+)", report)[1])
    assert (sum(map(len, ours.values())), instructions) == HARDWARE[name]


def test_kernel_trace_without_binaries(corpus):
    def count(lines):
        return [sum(word in line for line in lines) for word in ("branches:", "trace error")]

    ours, theirs = both(corpus / "intel-pt/perf.data.intel_pt-4.14", "--ns", "--itrace=be")
    assert_equal(ours, theirs)
    assert count(ours) == [619, 114]
    piped = (corpus / "intel-pt/perf.data.piped.intel_pt-4.14").read_bytes()
    lines = branchline("script", "-i", "-", "--itrace=be", input=piped).stdout.splitlines()
    assert count(lines) == [603, 114]


@pytest.mark.parametrize("letters", ["we", "weZ"])
def test_ptwrite_in_aux_samples(corpus, external, letters):
    ours, theirs = both(corpus / "intel-pt/ubench-ptw.data", "--symfs", external / "memgaze/symfs",
                        "--ns", f"--itrace={letters}")
    assert_equal(ours, theirs)
    assert sum("ptwrite:" in line for line in ours) == 85859


def test_raw_stream_from_hardware(external):
    folder = external / "dynamorio"
    output = branchline("script", "--raw-pt", folder / "pt.bin", "--image", f"{folder}/hello@0x401000",
                        "--itrace=i1ie", "-F", "ip").stdout.split()
    assert (len(output), output[0]) == (8, "401000")
