"""Snapshots, triggers and marks under emulation."""

import os
import re
import signal
import subprocess
import time

import pytest

from support import pt
from support.flight import INCLUDE, ask, control, flight, kept, marks_during, numbers, plugin, the_line, trigger_of
from support.run import BUILD, ENVIRONMENT, SANITIZER, branchline, perf, run

ARM = "aarch64-linux-gnu-"
# The compiler's prefix, and the options.
LAYOUTS = {"x86": ("", []), "x86 threads": ("", ["--per-thread"]), "arm": (ARM, []), "arm cpus": (ARM, ["-C", "0-3"])}
both = pytest.mark.parametrize("prefix", ["", ARM])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def record(data, options, steps, prefix="", **others):
    options = options.split() if isinstance(options, str) else options
    return branchline("record", "--emulate", "-o", data, *options, flight(prefix=prefix), *steps.split(), **others)


def assert_opens_alone(path):
    verdict = branchline("check", "-i", path)
    assert verdict.stderr == ""
    theirs = perf("script", "-i", path, "--itrace=i10000ie", "-F", "comm,ip,sym").stdout
    assert "flight" in theirs and "trace error" not in theirs


@pytest.mark.parametrize("layout", LAYOUTS)
def test_one_slow_request_in_5000_is_kept_whole_and_explained(data, layout):
    prefix, options = LAYOUTS[layout]
    result = record(data, [*options, "--trigger-slower", "handle=50us"], "serve 10000", prefix)
    assert "warning" not in result.stderr and len(kept(data)) == 2
    for path, request in zip(kept(data), (3777, 8777)):
        trigger = trigger_of(path)
        assert (trigger["cause"], trigger["name"]) == ("slower", "handle") and f"kept {path}: handle took" in result.stderr
        latency = ask("latency handle --explain", path)
        assert abs(latency["max"] - (trigger["time"] - trigger["start"])) < 3000 and latency["calls"] > 100
        assert "rehash" in latency["cause"] and request in marks_during(path, trigger)
    assert_opens_alone(data)


def test_slow_calls_are_found_once_in_each_thread_and_across_batches(data):
    record(data, "-e intel_pt/cyc/u --trigger-slower handle=250us --trigger-slower parse=1s",
           "slow 800000 servers 3800")
    triggers = [trigger_of(path) for path in kept(data)]
    assert len({trigger["tid"] for trigger in triggers}) == len(triggers) == 3
    for path, trigger in zip(kept(data), triggers):
        assert ask("latency handle", path, "--tid", trigger["tid"])["max"] == pytest.approx(
            trigger["time"] - trigger["start"], abs=1000)


def test_a_call_that_outlasts_the_ring_is_still_timed(data):
    result = record(data, "-m ,64K -e intel_pt/cyc/u --trigger-slower handle=1ms", "slow 3000000 serve 4000")
    assert "began before the oldest trace" in result.stderr
    assert trigger_of(data)["time"] - trigger_of(data)["start"] > 1_000_000 and len(kept(data)) == 1


def test_a_hole_in_a_threads_trace_is_a_gap(data):
    """The rings of the CPUs start at different times. Each call has one mark."""
    record(data, "--noise -m ,64K --snapshot=e --keep 1", "relays 300")
    marks = ask("marks", data)["marks"]
    checked = 0
    for call in ask("latency relay", data, "-n", 10_000)["slowest"]:
        start, end = (int(time.replace(".", "")) for time in call["time"].split(","))
        own = [mark for mark in marks if mark["tid"] == call["tid"]]
        after = next((index for index, mark in enumerate(own) if mark["time"] >= end), 0)
        # Nothing waits between two calls, so a mark that comes at once is the next call's.
        if after and own[after]["time"] - end < 400 and own[after - 1]["time"] >= start:
            assert own[after]["number"] == own[after - 1]["number"] + 1
            checked += 1
    assert checked > 0


@both
@pytest.mark.parametrize("place, turns", [("landmark", [0, 1, 2, 3]), (the_line("flight.c"), [1, 3]), ("inlined", [2])])
def test_each_pass_of_a_place_gets_a_file_that_ends_there(data, prefix, place, turns):
    record(data, ["--trigger", place], "passes 4", prefix)
    assert [numbers(path) for path in kept(data)] == [list(range(turn + 1)) for turn in turns]
    assert trigger_of(data)["name"] == place and data.samefile(kept(data)[-1])
    assert_opens_alone(data)


@both
@pytest.mark.parametrize("place", ["plugin_setup", the_line("flight_plugin.c")])
def test_a_place_in_a_library_that_is_loaded_later(data, prefix, place):
    result = record(data, ["--trigger", place], f"mark 5 load {plugin(prefix)} mark 6", prefix)
    assert len(kept(data)) == 1 and "warning" not in result.stderr
    assert sorted(numbers(data)) == ([5] if place == "plugin_setup" else [5, 77])
    assert "plugin_setup" in branchline("flame", "--folded", "--weight", "instructions", "-i", data).stdout


def test_a_place_in_a_child(data):
    branchline("record", "--emulate", "-o", data, "--trigger", "landmark", "sh", "-c",
               f"{flight()} pass 1; {flight()} pass 2; true")
    assert [numbers(path) for path in kept(data)] == [[1], [1, 2]]


def test_what_never_ran_is_named(data):
    result = record(data, "--trigger absent --trigger flight.c:1 --trigger-slower missing=1s", "pass 1")
    for words in ("had no function absent", "had no code for flight.c:1", "no function 'missing' ran", "in 0 snapshots"):
        assert words in result.stderr
    assert list(data.parent.iterdir()) == []


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_crash_is_kept_with_its_signal(data, layout):
    prefix, options = LAYOUTS[layout]
    record(data, [*options, "--trigger-crash", "-S32K"], "work 1000000 churn 3 mark 9 crash 11", prefix, status=139)
    assert (trigger_of(data)["cause"], trigger_of(data)["signal"]) == ("crash", 11) and numbers(data) == [9]
    assert "died of signal 11 (Segmentation fault)" in branchline("marks", "-i", data).stdout
    assert re.search(r"\bfault\b", branchline("last", "-i", data).stdout)
    assert len(kept(data)) == 1 and data.stat().st_size < 100_000
    assert_opens_alone(data)


@pytest.mark.parametrize("number, signals", [(signal.SIGSEGV, [11]), (signal.SIGABRT, [6]), (signal.SIGPIPE, []), (0, [])])
def test_the_crash_of_a_child(data, number, signals):
    record(data, f"--trigger-crash {control(data)}", f"child {number:d} wait {data.parent}")
    assert [trigger_of(path)["signal"] for path in kept(data)] == signals


def test_only_the_newest_files_stay_and_an_earlier_recording_is_not_lost(data):
    data.write_text("earlier")
    result = record(data, "--trigger landmark --keep 3", "passes 7")
    assert [numbers(path)[-1] for path in kept(data)] == [4, 5, 6] and "the oldest 4 files deleted" in result.stderr
    assert data.with_name("perf.data.old").read_text() == "earlier" and len(list(data.parent.iterdir())) == 5


def test_a_recording_that_is_made_meanwhile_is_not_lost(data):
    steps = f"{flight()} pass 1 wait {data.parent}; rm {data}; echo other >{data}; {flight()} pass 2 pass 3"
    branchline("record", "--emulate", "-o", data, "--trigger", "landmark", control(data), "sh", "-c", steps)
    assert data.with_name("perf.data.old").read_text() == "other\n" and numbers(data) == [1, 2, 3]


@pytest.mark.parametrize("option", ["--switch-output", "--keep=1"])
@pytest.mark.parametrize("target", ["/dev/null", "/proc/self/fd/1"])
def test_a_series_does_not_take_the_name_of_a_device(data, option, target):
    data.symlink_to(target)
    assert "is no file" in branchline("record", "-e", "cpu-clock:u", option, "-o", data, "true", status=2).stderr
    assert list(data.parent.iterdir()) == [data]


def test_a_trigger_that_fires_all_the_time_has_its_last_kept_and_the_rest_counted(data):
    result = record(data, "--trigger landmark --keep 1 -S32K", "passes 1500")
    written = int(re.search(r"in (\d+) snapshots", result.stderr)[1])
    passed_over = sum(map(int, re.findall(r"(\d+) triggers? too soon", result.stderr)))  # none, if the machine is slow
    assert written + passed_over == 1500 and numbers(data)[-1] == 1499


@pytest.mark.parametrize("layout", LAYOUTS)
def test_snapshots_without_a_trigger_share_one_file(data, layout):
    prefix, options = LAYOUTS[layout]
    far = "work 1200000"
    result = record(data, [*options, "--snapshot=e32K", control(data)],
                    f"mark 1 {far} mark 2 ask 0 mark 3 ask 0 mark 4 {far} mark 5 signal 12 wait {data.parent} "
                    f"mark 6 {far} mark 7", prefix)
    assert "in 4 snapshots" in result.stderr and kept(data) == []
    assert numbers(data) == [2, 3, 5, 7]
    assert "branchline:keep" not in branchline("script", "--show-task-events", "--no-itrace", "-i", data).stdout
    assert " work" in perf("script", "-i", data, "--itrace=i10000i", "-F", "ip,sym").stdout


def test_the_program_asks_for_a_file(data):
    record(data, "--keep 5", "mark 1 ask 0 mark 2")
    assert trigger_of(data)["cause"] == "program" and numbers(data) == [1]


@pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("options, step, count", [
    ("--trigger landmark -e intel_pt/psb_period=0/u -m ,8K", "churn", 51),
    ("--trigger landmark -e intel_pt/psb_period=0/u -m ,64K --per-thread", "churn", 101),
    ("--trigger-slower handle=20us -e intel_pt/cyc,noretcomp/u -m ,32K", "serve", 20_000)])
def test_ten_times_the_run_takes_no_more_memory_or_disk(tmp_path, options, step, count):
    used = []
    for times in (1, 10):
        (folder := tmp_path / str(times)).mkdir()
        data = folder / "perf.data"
        result = record(data, f"{options} --keep 1 {control(data)}",
                        f"slow 100000 {step} {count * times} wait {folder} memory RssAnon")
        used.append((int(result.stdout.split()[1]), sum(path.stat().st_size for path in kept(data))))
    (memory, disk), (more_memory, more_disk) = used
    swing = 25_000 if "slower" in options else 2000  # in KiB; each batch has a decoder's tables
    assert more_memory < memory + swing and 0 < more_disk < disk + 150_000
    assert_opens_alone(data)


def test_killed_at_any_moment_it_leaves_only_whole_files(tmp_path):
    for delay in range(4):
        (folder := tmp_path / str(delay)).mkdir()
        command = [BUILD / "branchline", "record", "--emulate", "-o", folder / "perf.data", "--trigger", "landmark",
                   "--keep", "2", flight(), "passes", "-1"]
        with subprocess.Popen(command, env=ENVIRONMENT, stderr=subprocess.PIPE, start_new_session=True) as process:
            assert b"kept" in process.stderr.readline()
            time.sleep(delay / 77)
            os.killpg(process.pid, signal.SIGKILL)
        files = [path for path in folder.iterdir() if not path.name.startswith(".")]
        assert 2 <= len(files) <= 5
        for path in files:
            branchline("check", "-i", path)


VALUES = [0, 1, 2, 0x5555555555555555, 1 << 63, (1 << 64) - 1]


@both
@pytest.mark.parametrize("flags", [["-O0"], ["-O2", "-s", "-static", "-Wl,--gc-sections"]])
def test_marks_are_read_again(data, prefix, flags):
    steps = [word for value in VALUES for word in ("mark", value)]
    branchline("record", "--emulate", "--noise", "-o", data, flight(*flags, prefix=prefix), *steps, "servers", 3000)
    marks = ask("marks", data)["marks"]
    threads = {mark["tid"]: [one["number"] for one in marks if one["tid"] == mark["tid"]]
               for mark in {mark["tid"]: mark for mark in marks}.values()}
    assert sorted(threads.values(), key=len) == [VALUES, *[list(range(3000))] * 3]
    assert branchline("marks", "-i", data, "-j3", "--chunk-size", 3000).stdout == branchline("marks", "-i", data).stdout


def test_ptwrite_is_a_mark_too(tmp_path):
    code = pt.assemble("start: ptwrite %rax\nlast: jmp start")
    trace = pt.start(code.start) + b"\x02\x32" + (1234).to_bytes(8, "little") + pt.fup(code.last) + pt.disable()
    assert numbers(pt.recording(tmp_path, code, trace)) == [1234]


@pytest.mark.parametrize("compiler", ["gcc -std=c99 -O0", "g++ -xc++ -Wold-style-cast -O2", f"{ARM}gcc -O0", f"{ARM}gcc -O2"])
def test_the_header_costs_at_most_five_instructions_when_nobody_traces(tmp_path, compiler):
    counts = []
    for statement in ("", "branchline_mark(count);", "branchline_snapshot();"):
        (source := tmp_path / "cost.c").write_text(
            "#include <branchline/mark.h>\nint main(void) { long count; "
            f'for (count = 0; count < 1000; ++count) {{ __asm__ __volatile__("" : "+r"(count)); {statement} }} return 0; }}\n')
        run(*compiler.split(), "-Wall", "-Wextra", "-Wpedantic", "-Werror", INCLUDE, source, "-o", tmp_path / "cost")
        result = branchline("record", "--emulate", "-o", "/dev/null", tmp_path / "cost",
                            env={**ENVIRONMENT, "BRANCHLINE_MARKS": "0"})
        counts.append(int(re.search(r"recorded (\d+) instructions", result.stderr)[1]))
    assert all(1000 <= count - counts[0] + 100 < 5200 for count in counts[1:]), counts


@pytest.mark.parametrize("options, words", [
    ("--trigger-slower handle", "FUNCTION=DURATION"), ("--trigger-slower handle=5", "no duration"),
    ("--trigger-slower handle=-1s", "no duration"), ("--keep 0", "--keep"), ("--trigger f -o -", "exclude each other"),
    ("--trigger-slower f=1s -e intel_pt/tsc=0/u --per-thread", "need times"),
    ("--overwrite", "does not work with --emulate"), ("--switch-max-files 2", "needs --switch-output"),
    ("--switch-output=5", "write signal"), ("--threads=0/0:0/1", "two threads"), ("--threads=x", "write cpu")])
def test_refusals(tmp_path, options, words):
    assert words in branchline("record", "--emulate", *options.split(), "true", status=2, cwd=tmp_path).stderr
