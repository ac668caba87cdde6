"""An archive of a window answers as the whole recording does with --time."""

import re
import struct

import pytest

from support import pt
from support.emulated import program, record
from support.perfdata import Type
from support.run import branchline, perf, run
from support.viewer import serving
from test_explain import record_server, seconds
from test_index import traced
from test_spe import busy_recording

QUESTIONS = ["flame --folded", "flame --folded --weight wall --by-thread", "flame --folded --inline", "last",
             "timeline --format speedscope -o -", "script --ns --itrace=bge -F tid,cpu,time,ip,sym"]


def windows(source, shares):
    """Between the times of branches, so that no window is empty."""
    branches = branchline("script", "--ns", "--itrace=b", "-F", "time", *source).stdout
    times = sorted(set(re.findall(r"\d+\.\d+", branches)), key=float)
    return [f"{times[int(start * len(times))]},{times[int(end * len(times)) + 1]}" for start, end in shares]


def cut(tmp_path, source, window):
    branchline("archive", *source, "--time", window, "-z", 1, "-o", tmp_path / "window.bla")
    return tmp_path / "window.bla"


def without_names(text):
    return re.sub(r'"name": ?"[^"]*\.(data|bla)"', "", text)


def assert_same_answers(tmp_path, source, shares, questions=QUESTIONS):
    for window in windows(source, shares):
        part = cut(tmp_path, source, window)
        for question in questions:
            whole = branchline(*question.split(), *source, "--time", window).stdout
            assert without_names(branchline(*question.split(), "-i", part).stdout) == without_names(whole), (
                window, question)
            assert whole or "script" not in question


@pytest.mark.parametrize("case", ["threads", "cycles", "unusual", "coresight"])
def test_answers_are_those_of_the_whole_recording(tmp_path, case):
    assert_same_answers(tmp_path, ["-i", traced(case)], [(0.25, 0.28), (0.55, 0.58)])


def test_threads_that_sleep_through_the_window(tmp_path):
    path = record_server("x86", tmp_path)
    assert_same_answers(tmp_path, ["-i", path], [(0.6, 0.602)], QUESTIONS[:2])
    assert "[blocked: " in branchline("flame", "--folded", "--weight", "wall", "-i", tmp_path / "window.bla").stdout


def test_a_child_that_has_yet_to_run_keeps_its_callers(tmp_path):
    (tmp_path / "a.c").write_text("""#include <sys/wait.h>
        #include <unistd.h>
        volatile int sink;
        __attribute__((noipa)) void spin(int n) { for (unsigned r = n; n != 0; --n) if ((r = r * 1103515245 + 12345) & 65536) ++sink; }
        __attribute__((noipa)) void spawn(void) { if (!fork()) spin(100000), _exit(0); wait(0); ++sink; }
        int main(void) { spin(400000); spawn(); ++sink; }""")
    run("gcc", "-O1", "-static", "a.c", "-o", "a", cwd=tmp_path)
    path = record(tmp_path / "data", tmp_path / "a", noise=False).path
    events = branchline("script", "-i", path, "--ns", "--itrace=e", "--show-task-events").stdout
    forked = int(re.search(r"(\d+\.\d+): +PERF_RECORD_FORK", events)[1].replace(".", ""))
    for start in forked - 1, forked + 1:
        window = f"{seconds(start)},{seconds(start + 10**8)}"
        whole = branchline("flame", "--folded", "-i", path, "--time", window).stdout
        assert branchline("flame", "--folded", "-i", cut(tmp_path, ["-i", path], window)).stdout == whole
        assert re.search(r"^_start;.*;main;spawn;spin ", whole, re.M)


def test_the_edges_of_windows_on_real_hardware(tmp_path, external):
    folder = external / "skylake" / "zombie-1f4bb222"
    source = ["-i", folder / "perf.data", "--symfs", folder / "symfs"]
    for part in range(10, 19):
        archive = cut(tmp_path, source, f"5%/{part}")
        for options in ["--by-thread"], ["-C", 1]:
            whole = branchline("flame", "--folded", *options, *source, "--time", f"5%/{part}").stdout
            assert branchline("flame", "--folded", *options, "-i", archive).stdout == whole, part


def test_real_hardware(tmp_path, external):
    for name in ["faa-6567809d", "swap-734c120f"]:
        folder = external / "skylake" / name
        assert_same_answers(tmp_path, ["-i", folder / "perf.data", "--symfs", folder / "symfs"],
                            [(0.3, 0.31), (0.9, 0.92)])


def test_it_is_small_and_perf_reads_it(tmp_path):
    whole = record(tmp_path / "whole.data", program("threads.c"), 3000, terms="psb_period=0").path
    [window] = windows(["-i", whole], [(0.6, 0.61)])
    branchline("archive", "--unpack", tmp_path / "out", cut(tmp_path, ["-i", whole], window))
    part = tmp_path / "out/perf.data"
    assert part.stat().st_size < whole.stat().st_size / 5
    words = ["script", "--ns", "--itrace=b", "-F", "tid,cpu,time,ip,addr", "--time", window]
    expected = sorted(perf(*words, "-i", whole).stdout.splitlines())
    assert expected and sorted(perf(*words, "-i", part).stdout.splitlines()) == expected


def test_a_window_of_a_window(tmp_path):
    source = ["-i", traced("threads")]
    outer, inner, outside = windows(source, [(0.5, 0.7), (0.6, 0.62), (0.8, 0.9)])
    first = cut(tmp_path, source, outer).rename(tmp_path / "outer.bla")
    expected = branchline("flame", "--folded", *source, "--time", inner).stdout
    assert branchline("flame", "--folded", "-i", first, "--time", inner).stdout == expected
    assert branchline("flame", "--folded", "-i", cut(tmp_path, ["-i", first], inner)).stdout == expected
    refusal = branchline("flame", "--folded", "-i", first, "--time", outside, status=2).stderr
    assert f"holds only the window from {outer.replace(',', ' to ')}" in refusal


def test_the_viewer_shows_only_the_window(tmp_path):
    [window] = windows(["-i", traced("threads")], [(0.6, 0.61)])
    start, end = (int(time.replace(".", "")) for time in window.split(","))
    with serving(tmp_path, "-i", cut(tmp_path, ["-i", traced("threads")], window)) as server:
        assert server.ask("summary")["duration"] == end - start


def test_spe(tmp_path):
    busy_recording(600).write(tmp_path / "spe.data")
    source = ["-i", tmp_path / "spe.data"]
    times = sorted(set(re.findall(r"\d+\.\d+", branchline("script", "--ns", "-F", "time", *source).stdout)), key=float)
    window = f"{times[len(times) // 3]},{times[len(times) // 2]}"
    expected = branchline("script", *source, "--time", window).stdout
    assert expected and branchline("script", "-i", cut(tmp_path, source, window)).stdout == expected


def test_notes_as_documented(tmp_path):
    """Users keep these files, so this one is written from docs/archive.md alone."""
    code = pt.assemble("""
        .type outer, @function; .type inner, @function
        outer: call inner; back: nop; jmp *%rax; .size outer, . - outer
        inner: nop; again: jmp *%rax; .size inner, . - inner""")
    data = pt.empty_recording(code)
    start = pt.nanoseconds(pt.START + 1000)

    def note(tag, body, time, pid=-1):
        data.record(Type.READ, struct.pack("<iiQQ8sQ", pid, pid, 0, 0, tag, 0) + body, time=time)

    note(b"!excerpt", struct.pack("<QQ", start, start + 10**6), 0)
    data.records.insert(0, data.records.pop())
    state = struct.pack("<QIHBBii4BI", 0, 0, 0, 0, 0, -1, -1, 0, 0, 0, 0, 2)
    frames = [struct.pack("<4Q4BI", *frame, 0, 0, 0, 0, 0, 0, 0) for frame in [(code.outer, 0), (code.inner, code.back)]]
    note(b"stack_at", state + b"".join(frames), start, pt.PID)
    trace = pt.start(code.inner) + pt.tip(code.inner) + pt.tsc(pt.START + 2000) + 3 * pt.tip(code.inner) + pt.disable()
    data.auxtrace(trace, reference=pt.START * 1000, tid=pt.PID)
    data.write(tmp_path / "window.data")
    stacks = branchline("flame", "--folded", "--weight", "instructions", "-i", tmp_path / "window.data").stdout
    assert re.fullmatch(r"outer;inner \d+\n", stacks)


@pytest.mark.parametrize("case, window, message", [
    ("untimed", "1,2", "the trace has no times"),
    ("threads", "0%-10%,50%-60%", "give one range"),
    ("threads", "0.000000001,0.000000002", "the recording runs from"),
])
def test_refusals(tmp_path, case, window, message):
    assert message in branchline("archive", "-i", traced(case), "--time", window, "-o", tmp_path / "x", status=2).stderr
    assert not (tmp_path / "x").exists()


def test_it_never_takes_the_name_of_the_whole_archive():
    assert "with -o" in branchline("archive", "-i", traced("threads"), "--time", "10%/2", status=2).stderr
