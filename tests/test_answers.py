"""flame, timeline, latency, last and check, and source lines in script."""

import html
import json
import os
import re
import shutil
from pathlib import Path

import pytest
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from support import pt
from support.emulated import program, record
from support.run import BUILD, ENVIRONMENT, ROOT, branchline, perf, run
from support.stacks import folded, timeline

HOSTILE = "</script><img src=x onerror=alert(1)>\"\\"


@pytest.fixture(scope="module")
def requests(tmp_path_factory):
    """1,000 calls of handle_request, of which one calls grow_cache."""
    return record(tmp_path_factory.mktemp("requests") / "perf.data", BUILD / "slow_request", terms="cyc")


@pytest.fixture(scope="module")
def threads(tmp_path_factory):
    return record(tmp_path_factory.mktemp("threads") / "perf.data", program("threads.c"))


@pytest.fixture(scope="module")
def crash(tmp_path_factory):
    return record(tmp_path_factory.mktemp("crash") / "perf.data", program("crash.c"), noise=False,
                  status=139)


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    """The same, with `harmless` renamed."""
    folder = tmp_path_factory.mktemp("hostile")
    run("objcopy", f"--redefine-sym=harmless={HOSTILE}\x1b;", program("crash.c", "-static"), folder / "crash")
    return record(folder / "perf.data", folder / "crash", status=139)


def latency(path, *options):
    return json.loads(branchline("latency", "--json", "-i", path, *options).stdout)


def check(path, *options, status):
    return json.loads(branchline("check", "--json", "-i", path, *options, status=status).stdout)


def test_instruction_weights_add_up_for_each_thread(threads):
    assert sum(folded(threads.path).values()) == threads.instructions
    tids = set(branchline("script", "-i", threads.path, "--itrace=c", "-F", "tid").stdout.split())
    totals = [sum(folded(threads.path, "--tid", tid).values()) for tid in tids]
    assert len(totals) > 1 and all(totals) and sum(totals) == threads.instructions


def test_time_weights_are_the_time_on_cpu(requests):
    below = sum(weight for stack, weight in folded(requests.path, weight="time").items()
                if "handle_request" in stack)
    assert below == latency(requests.path, "handle_request")["on_cpu"]


def test_a_trace_without_times_is_measured_in_instructions(tmp_path):
    path = record(tmp_path / "perf.data", BUILD / "slow_request", terms="tsc=0", options=["--per-thread"]).path
    result = latency(path, "handle_request", "--explain")
    assert (result["calls"], result["unit"], result["cause"][2]) == (1000, "instructions", "grow_cache")
    assert "no times" in branchline("flame", "-i", path, "--weight", "time", status=1).stderr
    assert "tsc" in check(path, status=0)["timing_fix"]


def test_inline_adds_frames_and_keeps_the_total(crash):
    weights = folded(crash.path, "--inline")
    assert sum(weights.values()) == crash.instructions
    assert any(stack.endswith("main;update;store") for stack in weights)
    assert not any("update;store" in stack for stack in folded(crash.path))


BROWSER_STEPS = """<script>
const named = text => [...document.querySelectorAll(".box")].filter(box => box.title.startsWith(text));
const seen = {boxes: named("").length, before: named("main:")[0].offsetWidth};
named("main:")[0].click();
Object.assign(seen, {after: named("main:")[0].offsetWidth, text: named("</")[0].textContent,
                     whole: document.getElementById("graph").offsetWidth, images: document.images.length});
document.getElementById("search").value = "</" + "script>";
document.getElementById("search").dispatchEvent(new Event("input"));
seen.matches = [...new Set([...document.querySelectorAll(".match")].map(box => box.title.slice(0, 9)))];
seen.matched = document.getElementById("matched").textContent;
document.getElementById("reset").click();
seen.again = named("main:")[0].offsetWidth;
document.body.textContent = JSON.stringify(seen);
</script>"""


def test_the_flame_graph_in_a_browser(hostile, tmp_path):
    page = branchline("flame", "-i", hostile.path, "-o", "-", "--weight", "instructions").stdout
    assert not re.search(r"https?:|<link|<script[^>]*src", page)
    (tmp_path / "flame.html").write_text(page.replace("</body>", BROWSER_STEPS + "</body>"))
    dom = run("chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-background-networking",
              "--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={tmp_path}/profile",
              "--window-size=1200,800", "--dump-dom", (tmp_path / "flame.html").as_uri(),
              env={**ENVIRONMENT, "HOME": str(tmp_path)}).stdout
    seen = json.loads(html.unescape(re.search(r"<body>(.*})", dom, re.DOTALL)[1]))
    assert seen["boxes"] > 10 and 0 < seen["before"] == seen["again"] < seen["after"] == seen["whole"]
    assert (seen["text"], seen["images"], seen["matches"]) == (HOSTILE + "\\x1b;", 0, ["</script>"])
    weights = folded(hostile.path)
    share = sum(weight for stack, weight in weights.items() if HOSTILE in stack) / hostile.instructions
    assert seen["matched"] == f"Matched: {share:.2%}"


def test_names_stay_text(hostile):
    name = HOSTILE + "\\x1b;"
    assert name in [callee["function"] for callee in latency(hostile.path, "main")["callees"]]
    assert latency(hostile.path, name)["calls"] == 51
    assert name in {one.name for one in timeline(hostile.path)}
    assert name in branchline("last", "-i", hostile.path).stdout
    assert any(stack.endswith(f"main;{HOSTILE}\\x1b:") for stack in folded(hostile.path))


def read_perfetto(path):
    """Parses with protobuf. BRANCHLINE_PERFETTO_SCHEMA may name Perfetto's perfetto_trace.proto."""
    schema = Path(os.environ.get("BRANCHLINE_PERFETTO_SCHEMA", ROOT / "tests/support/perfetto_subset.proto"))
    compiled = path.with_suffix(".schema")
    run("protoc", f"-I{schema.parent}", f"-o{compiled}", schema)
    pool = descriptor_pool.DescriptorPool()
    pool.Add(descriptor_pb2.FileDescriptorSet.FromString(compiled.read_bytes()).file[0])
    kind = pool.FindMessageTypeByName("perfetto.protos.Trace")
    trace = message_factory.MessageFactory(pool).GetPrototype(kind).FromString(path.read_bytes())
    size = trace.ByteSize()
    trace.DiscardUnknownFields()
    assert trace.ByteSize() == size

    names, tracks, running, slices = {}, {}, {}, []
    for packet in trace.packet:
        names.update((name.iid, name.name) for name in packet.interned_data.event_names)
        event = packet.track_event
        if packet.HasField("track_descriptor"):
            tracks[packet.track_descriptor.uuid] = packet.track_descriptor
        elif event.type == event.TYPE_SLICE_BEGIN:
            running.setdefault(event.track_uuid, []).append((names[event.name_iid], packet.timestamp))
        else:
            name, start = running[event.track_uuid].pop()
            assert start <= packet.timestamp
            slices.append((tracks[event.track_uuid].thread.tid, name, packet.timestamp - start))
    assert not any(running.values())
    return list(tracks.values()), slices


def test_perfetto_has_a_track_for_each_thread_and_a_slice_for_each_call(threads, tmp_path):
    branchline("timeline", "-i", threads.path, cwd=tmp_path)
    tracks, slices = read_perfetto(tmp_path / "timeline.pftrace")
    tids = set(branchline("script", "-i", threads.path, "--itrace=c", "-F", "tid").stdout.split())
    assert {str(tid) for tid, _, _ in slices} == tids
    assert "simulated" in tracks[0].process.process_name
    assert any(name == "[preempted]" and length > 0 for _, name, length in slices)
    assert (sorted((name, length) for _, name, length in slices)
            == sorted((one.name, one.end - one.start) for one in timeline(threads.path)))


def test_a_budget_keeps_the_slow_call_and_names_a_window_that_fits(requests, tmp_path):
    output = tmp_path / "small.pftrace"
    options = ["-i", requests.path, "-o", output, "--max-size", "20K"]
    advice = branchline("timeline", *options).stderr
    assert output.stat().st_size <= 20 << 10
    names = [name for _, name, _ in read_perfetto(output)[1]]
    assert "grow_cache" in names and any(re.fullmatch(r"\[\d+ calls merged\]", name) for name in names)
    assert "merged" not in branchline("timeline", *options, "--time", re.search(r"--time (\S+)", advice)[1]).stderr
    assert len(read_perfetto(output)[1]) > 50


def test_latency_agrees_with_the_timeline(requests):
    result = latency(requests.path, "handle_request")
    assert (result["calls"], result["times"]) == (1000, "simulated")
    assert sum(row["calls"] for row in result["histogram"]) == 1000
    assert sum(row["total"] for row in result["callees"]) == result["on_cpu"] + result["off_cpu"]
    calls = sorted(one.end - one.start for one in timeline(requests.path) if one.name == "hash_key")
    result = latency(requests.path, "hash_key")
    assert ([result[key] for key in ("calls", "min", "p50", "max")]
            == [len(calls), calls[0], calls[(len(calls) - 1) // 2], calls[-1]])


def test_explain_names_the_planted_path_and_its_window(requests):
    result = latency(requests.path, "handle_request", "--explain")
    assert result["cause"][:3] == ["handle_request", "remember", "grow_cache"]
    window = latency(requests.path, "handle_request", "--time", result["slowest"][0]["time"])
    assert (window["calls"], window["max"]) == (1, result["max"])


def test_latency_counts_recursion_suspension_and_time_off_cpu(tmp_path):
    path = record(tmp_path / "perf.data", program("stacks.cpp", "-O2")).path
    assert [latency(path, name)["calls"] for name in ("descend", "jumper", "thrower", "tail_direct")] == [1001, 5, 6, 1]
    assert latency(path, "spin")["off_cpu"] > 0
    producer = latency(path, "producer")
    assert producer["calls"] == 1 and producer["off_cpu"] > 0


def test_an_unknown_name_gets_the_nearest(requests):
    assert "handle_request" in branchline("latency", "handel_request", "-i", requests.path, status=1).stderr
    assert "name a function" in branchline("latency", "-i", requests.path, status=2).stderr


def line_of(comment):
    lines = (ROOT / "tests" / "programs" / "crash.c").read_text().splitlines()
    return next(f"crash.c:{number}" for number, line in enumerate(lines, 1) if comment in line)


def test_last_shows_what_led_to_a_crash(crash):
    calls, stack = branchline("last", "-i", crash.path, "-n", "3").stdout.split("Final stack")
    assert [line.split()[1] for line in calls.splitlines()[-4:-1]] == ["harmless", "update", "harmless"]
    assert re.search(rf"#0 +update  at \S*{line_of('the fault')}\n +#1 +main", stack)
    lines, stack = branchline("last", "-i", crash.path, "--lines", "--inline").stdout.split("Final stack")
    assert re.search(rf"store  at \S*{line_of('the fault')}\s*$", lines)
    assert re.search(r"#0 +store \(inlined\).*\n +#1 +update", stack)


def test_last_keeps_the_stack_of_a_wild_call(tmp_path):
    path = record(tmp_path / "perf.data", program("crash.c"), "wild", status=139).path
    assert re.search(r"#[01] +update.*\n +#[12] +main", branchline("last", "-i", path).stdout)


def test_check_passes_a_sound_recording(requests, crash):
    result = check(requests.path, status=0)
    assert (result["ok"], result["share_decoded"], result["instructions"]) == (True, 1, requests.instructions)
    assert result["resolution_ns"] < 50 and 300 < check(crash.path, status=0)["resolution_ns"] < 350


def test_check_names_missing_and_mismatched_binaries(tmp_path):
    binary = shutil.copy(program("crash.c"), tmp_path / "crash")
    path = record(tmp_path / "perf.data", binary, status=139).path
    shutil.copy(BUILD / "slow_request", binary)
    problem = check(path, status=1)["problems"][0]
    assert problem["kind"] == "mismatched_binary" and str(binary) in problem["what"]
    os.remove(binary)
    assert check(path, status=1)["missing_binaries"] == 1
    assert "--symfs" in branchline("check", "-i", path, status=1).stdout


def test_check_measures_an_overflow(tmp_path):
    code = pt.assemble("start: jz start; jmp start")
    trace = (pt.start(code.start) + pt.tnt("T") + pt.tsc(pt.START + 3000) + pt.tnt("T") + pt.OVERFLOW
             + pt.tsc(pt.START + 4000) + pt.fup(code.start) + pt.tnt("T"))
    result = check(pt.recording(tmp_path, code, trace), status=1)
    assert result["overflows"] == 1 and result["share_decoded"] == pytest.approx(0.75, abs=0.02)
    assert "mtc_period" in result["problems"][0]["fix"]


def test_check_notices_lost_data_and_a_cut_file(tmp_path, crash):
    code = pt.assemble("start: jz start; jmp start")
    data = pt.empty_recording(code)
    data.aux(0, 64, flags=1, pid=pt.PID)
    data.auxtrace(pt.start(code.start) + pt.tnt("TT"), reference=pt.START * 2, tid=pt.PID)
    assert check(data.write(tmp_path / "lost.data"), status=1)["lost_data"] == 1
    (tmp_path / "cut.data").write_bytes(crash.path.read_bytes()[:crash.path.stat().st_size // 2])
    assert "cut_short" in [problem["kind"] for problem in check(tmp_path / "cut.data", status=1)["problems"]]


def test_the_input_is_not_overwritten(crash):
    assert "is the input" in branchline("flame", "-i", crash.path, "-o", crash.path, status=2).stderr


@pytest.mark.parametrize("options", [["--itrace=i1i", "-F", "ip,sym,srcline,insn"],
                                     ["--itrace=b", "-F", "ip,addr,sym,srcline"],
                                     ["--itrace=i1ig2", "-F", "ip,sym,dso,srcline"]], ids=" ".join)
def test_srcline_is_as_in_perf(crash, options):
    window = latency(crash.path, "update")["slowest"][0]["time"]
    # With --time, perf's call chains lack the callers from before.
    times = [] if "--itrace=i1ig2" in options else ["--time", window]
    options = ["script", "-i", crash.path, "-S", "update,harmless", *times, *options]
    ours = branchline(*options).stdout
    assert "crash.c:" in ours and ours == perf(*options).stdout


def test_script_inline(crash):
    output = branchline("script", "-i", crash.path, "-S", "update", "--itrace=i1ig2", "--inline",
                        "-F", "ip,sym,srcline").stdout
    assert re.search(rf"store\n  {line_of('the fault')} \(inlined\)\n.* update\n  {line_of('its caller')}\n", output)


def test_the_tutorial(tmp_path):
    """Runs each command, and looks for the lines of output that do not hold figures."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    steps = re.findall(r"^    \$ (.*)\n((?:    [^$].*\n|\n(?=    [^$]))*)",
                       (ROOT / "docs" / "tutorial.md").read_text(), re.MULTILINE)
    assert len(steps) >= 6
    window = None
    for command, shown in steps:
        result = run("sh", "-c", re.sub(r"--time \S+", f"--time {window}", command), cwd=tmp_path,
                     env={**ENVIRONMENT, "PATH": f"{BUILD}:{os.environ['PATH']}"})
        words = set((result.stdout + result.stderr).split())
        assert set(re.findall(r"(?<!\S)[A-Za-z_]{3,}(?!\S)", shown)) <= words
        window = window or next(iter(re.findall(r"--time (\S+)", result.stdout)), None)
    assert {"flame.html", "slow.pftrace"} <= {path.name for path in tmp_path.iterdir()}
