"""Time outside the program, the causes of slow calls, crashes, and the flame graph's other views."""

import html
import json
import re
import struct
from collections import Counter

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.perfdata import Feature
from support.run import ROOT, branchline, run
from support.stacks import folded, timeline

FLAGS = ["-Og", "-Wl,-z,now", f"-I{ROOT}/include"]
SOURCE = "slow_causes.cpp"


def record_server(architecture, folder, *arguments, **options):
    if architecture == "arm":
        return record_arm(folder / "perf.data", arm_program(SOURCE, *FLAGS), *arguments, terms="timestamp",
                          noise=False, **options).path
    return record(folder / "perf.data", program(SOURCE, *FLAGS), *arguments, terms="cyc", noise=False, **options).path


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    return record_server("x86", tmp_path_factory.mktemp("server"))


@pytest.fixture(scope="module", params=["x86", "arm"])
def crashed(request, tmp_path_factory):
    return record_server(request.param, tmp_path_factory.mktemp("crashed"), "crash", status=139)


def answer(command, path, *options):
    return json.loads(branchline(command, "--json", "-i", path, *options).stdout)


def cause_in(result, name):
    """The greatest one whose path has such a frame."""
    return next(cause for cause in result["causes"] if any(name in frame for frame in cause["path"]))


def test_one_explanation_names_all_four_causes(server):
    result = answer("latency", server, "handle", "--explain")
    assert cause_in(result, "back_off")["path"][-1] == "[blocked: clock_nanosleep]"
    assert sorted(call["marks"] for call in cause_in(result, "back_off")["slowest"]) == [[50], [250], [450]]
    assert {call["marks"][0] % 100 for call in cause_in(result, "__cxa_throw")["slowest"]} == {77}
    assert cause_in(result, "rehash")["calls"] >= 2
    assert cause_in(result, "pthread_mutex_lock")["slowest"][0]["marks"] == [123]
    assert result["slow_calls"] == sum(cause["calls"] for cause in result["causes"])
    named = "\n".join(re.findall("extra time is in .*", branchline("latency", "handle", "--explain", "-i", server).stdout))
    assert all(name in named for name in ("mutex_lock", "nanosleep", "rehash", "__cxa_throw"))
    assert "_Hashtable<…>::" in named and "std::allocator" not in named


def test_a_blocked_call_tells_what_its_waker_did(crashed):
    result = answer("latency", crashed, "handle", "--explain")
    lock = cause_in(result, "pthread_mutex_lock")
    assert lock["path"][-1] == "[blocked: futex]"
    assert [waker["comm"] for waker in lock["wakers"]] == ["flusher"]
    assert "write_to_disk" in lock["waker_stacks"][0]["stack"] and lock["waker_stacks"][0]["share"] > 0.5
    assert cause_in(result, "back_off")["wakers"] == []


def test_calls_are_chosen_by_rank_percentile_or_duration(server):
    slowest = answer("latency", server, "handle", "-n", "600")["slowest"]
    second = answer("latency", server, "handle", "--call", "2")["causes"]
    assert [call["time"] for cause in second for call in cause["slowest"]] == [slowest[1]["time"]]
    long = sum(call["duration"] >= 1_500_000 for call in slowest)
    assert answer("latency", server, "handle", "--above", "1.5ms")["slow_calls"] == long >= 4
    tenth = answer("latency", server, "handle", "--above", "p90")
    assert tenth["slow_calls"] == sum(call["duration"] >= tenth["p90"] for call in slowest) > 0
    assert 0.995 * slowest[60]["duration"] <= tenth["p90"] <= 1.005 * slowest[59]["duration"]
    assert "only 600 calls" in branchline("latency", "handle", "--call", "601", "-i", server, status=1).stderr
    for wrong in ("p", "p100", "p99.99", "fast", "5ins"):
        assert "--above" in branchline("latency", "handle", "--above", wrong, "-i", server, status=2).stderr


def test_interrupts_are_one_cause_wherever_they_strike(tmp_path):
    code = pt.assemble(".type main, @function; main: call f; jmp main; .size main, . - main;"
                       ".type f, @function; f: nop; one: call g; ret; .size f, . - f;"
                       ".type g, @function; g: nop; two: nop; ret; .size g, . - g")
    trace, now = pt.start(code.main), pt.START
    for place in [None] * 5 + [code.one, code.two] + [None] * 5:
        if place:
            now += 20_000
            trace += pt.fup(place) + pt.disable() + pt.tsc(now) + pt.enable(place)
        trace += pt.tnt("TT")
    causes = answer("latency", pt.recording(tmp_path, code, trace), "f", "--above", "5us")["causes"]
    assert [(cause["path"], cause["calls"]) for cause in causes] == [(["f", "[interrupt]"], 2)]


def test_the_page_keeps_names_as_text(tmp_path):
    name = "\"><img src=x onerror=alert(1)>&lt;'"
    run("objcopy", f"--redefine-sym=_Z8back_offv={name}", program(SOURCE, *FLAGS), tmp_path / "server")
    path = record(tmp_path / "perf.data", tmp_path / "server", terms="cyc", noise=False).path
    branchline("latency", "handle", "--html", "-i", path, cwd=tmp_path)
    page = (tmp_path / "latency.html").read_text()
    assert not re.search("<img|<script|https?:", page)
    shown = {html.unescape(text): html.unescape(title) for title, text in re.findall('<code title="([^"]*)">([^<]*)<', page)}
    assert shown[name] == name
    assert any(text.startswith("_Hashtable<…>") and "std::allocator" in title for text, title in shown.items())


def test_wall_time_is_time_on_cpu_and_the_waits(server):
    wall = folded(server, weight="wall")
    waits = {stack: weight for stack, weight in wall.items() if re.search(r"\[(blocked: .*|preempted)\]$", stack)}
    assert {stack: weight for stack, weight in wall.items() if stack not in waits} == folded(server, weight="time")
    slices = [one for one in timeline(server) if one.name == "[blocked: clock_nanosleep]"]
    assert (sum(one.end - one.start for one in slices)
            == sum(weight for stack, weight in waits.items() if "[blocked: clock_nanosleep]" in stack))
    assert any(stack.endswith(";[syscall]") for stack in wall)


@pytest.mark.parametrize("options", [[], ["--inline"]], ids=str)
def test_a_thread_that_sleeps_through_a_window_has_all_of_it(server, options):
    call = cause_in(answer("latency", server, "handle", "--explain"), "pthread_mutex_lock")["slowest"][0]
    start = int(call["time"].split(",")[0].replace(".", "")) + call["duration"] // 2
    window = f"{seconds(start)},{seconds(start + 1000)}"
    (stack, weight), = folded(server, "--time", window, "--comms", "first", "--by-thread", *options, weight="wall").items()
    assert re.fullmatch(r"first \d+/\d+;.*;handle;.*;\[blocked: futex\]", stack) and weight == 1000


def seconds(time):
    return f"{time // 10**9}.{time % 10**9:09}"


def test_a_window_within_a_system_call_has_all_of_it(server):
    first = branchline("script", "-i", server, "--ns", "--itrace=b", "-F", "time").stdout.split(maxsplit=1)[0]
    origin = int(re.sub(r"\D", "", first))  # of the timeline
    for name, weight in ("[syscall]", "time"), ("[blocked: clock_nanosleep]", "wall"):
        longest = max((one for one in timeline(server) if one.name == name), key=lambda one: one.end - one.start)
        start, end = origin + longest.start + 1, origin + longest.end - 1
        window = ["--time", f"{seconds(start)},{seconds(end)}"]
        assert (0, end - start) in {(one.start, one.end) for one in timeline(server, *window) if one.name == name}
        assert sum(time for stack, time in folded(server, *window, weight=weight).items() if stack.endswith(name)) >= end - start


def test_a_window_has_no_time_in_the_kernel_that_nothing_ends(tmp_path):
    (tmp_path / "a.c").write_text("""#include <pthread.h>
        #include <unistd.h>
        void* idle(void* unused) { pause(); return unused; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, idle, 0); usleep(50000); }""")
    run("gcc", "-O1", "-static", "-pthread", "a.c", "-o", "a", cwd=tmp_path)
    path = record(tmp_path / "data", tmp_path / "a", options=["--per-thread", "--no-switch-events"], noise=False).path
    stacks = folded(path, "--time", "25%-50%", weight="time")
    assert len(stacks) == 1 and "nanosleep" in next(iter(stacks))


def test_adjacent_windows_of_real_hardware_add_up(external):
    folder = external / "skylake" / "zombie-1f4bb222"
    source = [folder / "perf.data", "--symfs", folder / "symfs"]

    def in_kernel(*options):
        return sum(time for stack, time in folded(*source, *options, weight="time").items() if stack.endswith("[syscall]"))

    assert sum(in_kernel("--time", f"5%/{part}") for part in range(1, 21)) == pytest.approx(in_kernel(), rel=0.01)


def test_by_thread_and_reverse_only_rearrange_the_stacks(server):
    plain, apart = folded(server), folded(server, "--by-thread")
    joined = Counter()
    for stack, weight in apart.items():
        joined[stack.split(";", 1)[1]] += weight
    assert joined == plain
    assert {stack.split()[0] for stack in apart} == {"slow_causes", "flusher", "first", "second"}
    assert folded(server, "--reverse") == {";".join(stack.split(";")[::-1]): weight for stack, weight in plain.items()}
    assert folded(server, "--reverse", "--by-thread") == {
        ";".join([stack.split(";")[0], *stack.split(";")[:0:-1]]): weight for stack, weight in apart.items()}


def test_the_flame_graph_states_its_threads_and_window(server):
    page = branchline("flame", "-i", server, "-o", "-").stdout
    data = json.loads(re.search(r'application/json">(.*?)</script>', page, re.DOTALL)[1])
    assert re.fullmatch(r"4 threads \(.*flusher \d+/\d+.*\) during .* \(--time [\d.]+,[\d.]+\)", data["scope"])
    assert len(set(data["labels"])) == len(set(data["names"]))
    assert max(map(len, data["labels"])) < 80 < max(map(len, data["names"]))


def test_last_starts_with_the_crash(crashed):
    lines = (ROOT / "tests/programs" / SOURCE).read_text().splitlines()
    fault = next(number for number, line in enumerate(lines, 1) if "the fault" in line)
    result = answer("last", crashed)
    (crash,), thread = result["crashes"], result["threads"][0]
    assert (crash["signal_name"], crash["tid"], crash["tid_inferred"]) == ("SIGSEGV", thread["tid"], False)
    assert (thread["comm"], crash["place"]["function"], crash["place"]["line"]) == ("first", "guilty", fault)
    text = branchline("last", "-i", crashed).stdout
    assert re.match(rf"slow_causes \d+ died of SIGSEGV.\n  Thread: first .*\n(.*\n)+  => +{fault} \|.*the fault", text)


def test_last_claims_no_crash_where_there_is_none(server, crashed):
    assert answer("last", server)["crashes"] == []
    assert answer("last", crashed, "--time", "0%-50%")["crashes"] == []


@pytest.mark.parametrize("signal, number", [("KILL", 9), ("TERM", 15)])
def test_a_signal_from_outside_blames_no_thread(tmp_path, signal, number):
    path = record(tmp_path / "perf.data", "sh", "-c", f"kill -{signal} $$", status=128 + number).path
    assert [(crash["signal"], crash["tid"]) for crash in answer("last", path)["crashes"]] == [(number, None)]


def hardware_recording(code, trace):
    """As perf would write it, without our notes."""
    data = pt.empty_recording(code)
    data.auxtrace(pt.start(code.main) + trace, reference=pt.START * 1000, tid=pt.PID)
    return data


def test_without_a_stored_signal_a_crash_is_an_inference(tmp_path):
    code = pt.assemble(".type main, @function; main: nop; fault: nop; syscall; .size main, . - main")
    for trace, expected in ((pt.fup(code.fault), [(True, None, hex(code.fault))]), (b"", [])):
        data = hardware_recording(code, trace + pt.disable())
        data.exit(pt.PID, time=pt.nanoseconds(pt.START + 5000))
        crashes = answer("last", data.write(tmp_path / "perf.data"))["crashes"]
        assert [(crash["inferred"], crash["signal"], crash["address"]) for crash in crashes] == expected


def tracing_data(number, text):
    """The description of one tracepoint of the scheduler."""
    def sized(content, size="Q"):
        return struct.pack(f"<{size}", len(content)) + content
    return (b"\x17\x08\x44tracing0.6\0" + struct.pack("<BBI", 0, 8, 4096) + b"header_page\0" + sized(b"")
            + b"header_event\0" + sized(b"") + struct.pack("<II", 0, 1) + b"sched\0" + struct.pack("<I", 1)
            + sized(f"name: sched_waking\nID: {number}\nformat:\n{text}".encode()) + sized(b"", "I") * 2 + sized(b""))


@pytest.mark.parametrize("load, name", [("mov $202, %eax", "futex"), ("mov %ebx, %eax", "unknown")])
def test_on_hardware_the_code_names_the_call_and_a_tracepoint_the_waker(tmp_path, load, name):
    code = pt.assemble(".type main, @function; main: call f; jmp main; .size main, . - main;"
                       f".type f, @function; f: jz done; {load}; syscall; done: ret; .size f, . - f")
    quick = pt.tnt("TTTT")
    data = hardware_recording(code, quick + pt.tnt("N") + pt.disable() + pt.tsc(pt.START + 20_000)
                              + pt.enable(code.done) + pt.tnt("T") + quick)
    waking = data.event("sched:sched_waking", "IP TID TIME IDENTIFIER RAW", type=2, config=77)
    data.features[Feature.TRACING_DATA] = tracing_data(77, "\tfield:pid_t pid;\toffset:8;\tsize:4;\tsigned:1;\n")
    data.switch(True, pid=pt.PID, time=pt.nanoseconds(pt.START + 1000))
    data.sample(waking, pid=9, time=pt.nanoseconds(pt.START + 18_000), raw=struct.pack("<8xi", pt.PID))
    data.switch(False, pid=pt.PID, time=pt.nanoseconds(pt.START + 19_000))
    cause, = answer("latency", data.write(tmp_path / "perf.data"), "f", "--above", "5us")["causes"]
    assert (cause["path"], cause["extra_in_path"]) == (["f", f"[blocked: {name}]"], 9000)
    assert cause["wakers"] == [{"tid": 9, "comm": None}]
