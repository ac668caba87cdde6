"""Records trace through a real kernel's AUX ring. One boot makes all the recordings."""

import itertools
import json
import re
import struct
from dataclasses import dataclass
from pathlib import Path

import pytest

from support import guest, sysfs
from support.attrs import attrs, opened_events
from support.emulated import program, record
from support.guest import records, trace_pieces
from support.names import without_stub_names
from support.run import branchline, perf, run

PT = "-e intel_pt/tsc=0,mtc=0/u --per-thread"
TIMED_PT = "-e intel_pt/mtc=0/u"
ALL = 1 << 20
EMPTY_FRAMES = "dd if=/dev/zero of=/dev/standin bs=64 count=1"
ON_BOTH_CLUSTERS = "FEEDER /dev/zero spe.log cpu=1 64 cpu=2 128"
IN_KERNEL = "dd if=/dev/urandom of=/dev/null bs=64k count=60"
TRIGGER_WITHIN_8_MIB = ("ulimit -l 8192; su nobody -c 'branchline record -o {0}.data CONTROL " + TIMED_PT +
                        " --trigger landmark FEEDER /trace {0}.log cpu=1 timed 20000 landmark wait'")
SAMPLES = "-e '{intel_pt/tsc=0,mtc=0/u,mem:LANDMARK:x}' --per-thread"

# For each recording: its options, and the steps of tests/guest/feeder.c.
FED = {
    "full": (PT, ALL),
    "default": ("", f"cpu=1 timed {ALL}"),
    "compressed": (f"{PT} -z", ALL),
    "wrapped": (f"{PT} -m 1,2", "3000 wait " * 12),
    "overflowing": (f"{PT} -m ,2", "20000 wait 4000 wait 20000"),
    "killed": (PT + " -m ,16", "40000 wait SIGKILL"),
    "switched": (f"{PT} -D -1", "8000 enable 8000 disable wait 8000 enable 8000"),
    "snapshots": (f"{PT} -m ,4 --snapshot=e", "4000 snapshot snapshot 8000 SIGUSR2 wait 18000 "
                                              "snapshot 16384 snapshot 8000"),
    "short_snapshot": (f"{PT} -m ,4 -S8000", "20000 snapshot 8000"),
    "triggered": (f"{PT} -m ,4 --trigger landmark", "20000 landmark wait 8000"),
    "exited": (f"{PT} -m ,4 --trigger landmark", "8000 landmark"),
    "no_snapshot": (f"{SAMPLES} -m ,4 -S", "8000 landmark"),
    "sampled": (f"{SAMPLES} --aux-sample=8192", "20000 landmark 8000 landmark"),
    "frequent": (f"{PT} -m ,4 -S", "4000 snapshot " * 8),
    "filtered": (f"{PT} -vv --filter 'filter landmark @FEEDER , tracestop main @FEEDER'", ALL),
}

OTHERS = {
    "list": "branchline list",
    "list_unprivileged": "su nobody -c 'branchline list'",
    "cpu_wide": f"branchline record -o cpu_wide.data {TIMED_PT} -C 2,3 sh -c '"
                f"taskset -c 2 FEEDER /trace cpu2.log timed 30000; "
                f"taskset -c 3 FEEDER /trace cpu3.log timed {ALL}'",
    "large": f"branchline record -o large.data CONTROL {PT} -m ,4 --trigger landmark /large /trace large.log "
             "4000 landmark wait 8000 landmark wait 2000 landmark wait 8000",
    "doctor_without_trace": "branchline doctor",
    "doctor": "cat /known_trace >/dev/standin_known; branchline doctor",
    "doctor_unprivileged": "su nobody -c 'branchline doctor'",
    "piped": f"branchline record -o - {PT} FEEDER /trace piped.log {ALL} >piped.data",
    "counted_snapshots": "echo 1 >/sys/module/standin/parameters/counting_head; "
                         f"branchline record -o counted_snapshots.data CONTROL "
                         f"{FED['snapshots'][0]} "
                         f"FEEDER /trace counted_snapshots.log {FED['snapshots'][1]}",
    "kcore": "for turn in 1 2; do branchline record --kcore -o kcore.data -e cpu-clock:k "
             f"{IN_KERNEL} || exit; done; ls kcore.data.old; rm -r kcore.data.old",
    "running_kernel": f"branchline record -o running.data -e intel_pt// -e cpu-clock:k {IN_KERNEL}; "
                      "for tool in perf branchline; do "
                      "$tool script -i running.data --no-itrace -F ip,sym,insn >$tool.code; done",
    "jit": "branchline record -o jit.data -e cpu-clock:u /jit 10000000",
    "start_filter": "perf record -o /dev/null --no-bpf-event -e intel_pt//u --per-thread "
                    "--filter 'start main @FEEDER' true",
    "bad_term": "branchline record -e intel_pt/mtc_period=1/u true",
    "paused": "branchline record -vv -o paused.data --per-thread "
              "-e intel_pt/tsc=0,mtc=0,aux-action=start-paused/u -e mem:LANDMARK:x/aux-action=resume/u "
              "-e mem:MILESTONE:x/aux-action=pause/u FEEDER /trace paused.log 8000 landmark 8000 milestone 8000",
    "holes": "; ".join(f"echo {flags} >/sys/module/standin/parameters/loss_flags; "
                       f"branchline record -o flags{flags}.data {PT} {EMPTY_FRAMES}" for flags in (4, 8, 9, 0)),
    "coresight": "SYSFS_PATH=/cs_etm branchline record -vv -o coresight.data "
                 "-e cs_etm/@20070000.etr/ -C 2,3 "
                 f"taskset -c 2 sh -c '{EMPTY_FRAMES}; sleep 1'",
    "coresight_thread": "SYSFS_PATH=/cs_etm branchline record -vv -o coresight_thread.data "
                        f"-e cs_etm/cycacc,retstack/u --per-thread {EMPTY_FRAMES}",
    "coresight_timed": "SYSFS_PATH=/cs_etm branchline record -vv -o coresight_timed.data -T "
                       "-e cs_etm//u -C 1 --no-switch-events true",
    "coresight_points": "SYSFS_PATH=/cs_etm branchline record -o /dev/null -e cs_etm//u --per-thread -S4K "
                        "--filter 'start main @FEEDER, stop landmark @FEEDER' true",
    "spe": "SYSFS_PATH=/arm_spe_0 branchline record -vv -o spe.data "
           f"-e arm_spe/load_filter=1,pa_enable,min_latency=10/u {ON_BOTH_CLUSTERS}",
    "spe_thread": "cp -r /unlike/* /arm_spe_0; SYSFS_PATH=/arm_spe_0 branchline record -o spe_thread.data -e arm_spe//u --per-thread "
                  "FEEDER /dev/zero spe.log cpu=0 64 cpu=3 128",
    "bts": "SYSFS_PATH=/intel_bts branchline record -vv -o bts.data true",
    "paranoid": "su nobody -c 'branchline record -e cpu-clock true'",
    "unprivileged": "sysctl -qw kernel.perf_event_paranoid=2; su nobody -c 'ulimit -l 0; "
                    f"branchline record -vv -o unprivileged.data {TIMED_PT} "
                    f"FEEDER /trace unprivileged.log cpu=1 timed {ALL}'",
    "bts_unprivileged": "SYSFS_PATH=/intel_bts su nobody -c 'branchline record true'",
    "spe_unprivileged": "SYSFS_PATH=/arm_spe_0 su nobody -c 'branchline record -e arm_spe/pct_enable/u true'",
    "too_large": "su nobody -c 'ulimit -l 64; branchline record -e intel_pt//u -m ,4M true'",
    "kcore_unprivileged": "su nobody -c 'branchline record --kcore -e cpu-clock:u true'",
    "user_only": "su nobody -c 'branchline record -o user_only.data -e cpu-clock true'",
    "whole_machine": "su nobody -c 'branchline record -e cpu-clock -a true'",
    "full_disk": "mkdir /small; mount -t tmpfs -o size=64k none /small; "
                 f"branchline record -o /small/data CONTROL {PT} -m ,16 "
                 "FEEDER /trace full_disk.log 30000 wait 50000; "
                 "status=$?; cp /small/data full_disk.data; exit $status",
    "four_cpus": TRIGGER_WITHIN_8_MIB.format("four_cpus"),
    "two_cpus": "for cpu in 2 3; do echo 0 >/sys/devices/system/cpu/cpu$cpu/online; done; "
                + TRIGGER_WITHIN_8_MIB.format("two_cpus"),
}


@dataclass
class Results:
    folder: Path
    feeder: Path
    trace: bytes
    instructions: int

    def data(self, name):
        return self.folder / f"{name}.data"

    def fed(self, name):
        return (self.folder / f"{name}.log").read_bytes()

    def output(self, name, status=0):
        text = (self.folder / f"{name}.text").read_text()
        assert int((self.folder / f"{name}.status").read_text()) == status, text
        return text

    def symbol(self, name):
        start, size = re.search(rf"^(\w+) (\w+) T {name}$", run("nm", "-S", self.feeder).stdout,
                                re.MULTILINE).groups()
        return int(start, 16), int(size, 16)


def large_feeder(work):
    """With 100,000 more functions, whose symbols take long to read."""
    (work / "more.s").write_text("".join(f".type f{n}, @function\nf{n}: .fill 64, 1, 0xc3\n.size f{n}, 64\n"
                                         for n in range(100_000)))
    run("gcc", "-O1", "-static", "-Wa,--noexecstack", work / "more.s", guest.SOURCES / "feeder.c", "-o", work / "large")
    return work / "large"


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    guest.find_kernel()
    work = tmp_path_factory.mktemp("guest")
    root, feeder = work / "root", work / "feeder"
    run("gcc", "-O1", "-static", guest.SOURCES / "feeder.c", "-o", feeder)
    emulated = record(work / "emulated.data", feeder, terms="tsc=0,mtc=0,psb_period=0",
                      options=["--per-thread"])
    pieces = trace_pieces(emulated.path)
    results = Results(work / "out", feeder, b"".join(piece for _, _, piece in pieces),
                      emulated.instructions)
    guest.install(root, feeder, feeder)
    guest.install(root, large_feeder(work), "large")
    branchline("doctor", "--keep", work / "doctor", status=None)
    known = record(work / "known.data", work / "doctor/known-program", terms="tsc=0,mtc=0", options=["--per-thread"],
                   noise=False)
    (root / "known_trace").write_bytes(b"".join(piece for _, _, piece in trace_pieces(known.path)))
    guest.install(root, program("jit.c", "-static"), "jit")
    (root / "trace").write_bytes(results.trace)
    (root / "etc").mkdir()
    (root / "etc/passwd").write_text("nobody:x:65534:65534::/:/bin/sh\n")
    (root / "etc/group").write_text("nobody:x:65534:\n")

    commands = {name: f"branchline record -o {name}.data CONTROL {options} "
                      f"FEEDER /trace {name}.log {steps}" for name, (options, steps) in FED.items()}
    script = ""
    for pmus in (["cs_etm"], ["arm_spe_0", "arm_spe_1"], ["intel_bts"]):
        sysfs.make_sysfs(root / pmus[0], *pmus)
        script += "".join(f"cat /sys/bus/event_source/devices/as_{pmu}/type >/{pmus[0]}/devices/{pmu}/type\n"
                          for pmu in pmus)
    sysfs.name_cores(root / "unlike", *[sysfs.BIG_CORE] * 2, *[sysfs.SMALL_CORE] * 2)
    for name, command in (commands | OTHERS).items():
        script += f"({command}) >{name}.text 2>&1; echo $? >{name}.status\n"
    for word, meaning in {"FEEDER": feeder, "CONTROL": "--control fifo:/commands,/acks",
                          "LANDMARK": hex(results.symbol("landmark")[0]),
                          "MILESTONE": hex(results.symbol("milestone")[0])}.items():
        script = script.replace(word, str(meaning))
    guest.boot(root, script)
    return results


def recorded(path, cpu=-1):
    """A buffer's trace, which must have no gaps. A piece's padding ends where the next starts."""
    trace = b""
    for piece_cpu, offset, piece in trace_pieces(path):
        if piece_cpu == cpu:
            assert 0 <= len(trace) - offset < 8
            trace = trace[:offset] + piece
    return trace


def padded(trace):
    return trace + bytes(-len(trace) % 8)


def decoded_alike(path, fields="pid,tid,ip,addr,sym,flags", itrace="be"):
    options = ["script", "-f", "-i", path, f"--itrace={itrace}", "-F", fields]
    branches = branchline(*options).stdout
    ours, theirs = without_stub_names(branches.splitlines(), perf(*options).stdout.splitlines())
    assert ours == theirs
    assert "compare" in branches
    return branches


def instructions(path):
    counts = branchline("script", "-f", "-i", path, "--itrace=i1ie", "-F", "period").stdout
    return sum(map(int, counts.split()))


def test_the_kernel_has_no_complaint(results):
    assert not re.search("WARNING|BUG", (results.folder / "dmesg").read_text())


def test_full_trace(results):
    assert f"recorded {len(results.trace)} bytes of trace" in results.output("full")
    assert "0 records lost, trace truncated 0 times" in results.output("full")
    assert recorded(results.data("full")) == results.fed("full") == results.trace
    assert "error" not in decoded_alike(results.data("full"))
    assert instructions(results.data("full")) == results.instructions


def test_compressed_and_piped(results):
    expected = decoded_alike(results.data("full"), "ip,addr,sym")
    assert decoded_alike(results.data("compressed"), "ip,addr,sym") == expected
    for tool in (perf, branchline):
        piped = tool("script", "-i", "-", "--itrace=be", "-F", "ip,addr,sym",
                     input=results.data("piped").read_bytes()).stdout
        ours, theirs = without_stub_names(expected.splitlines(), piped.splitlines())
        assert ours == theirs


@pytest.mark.parametrize("name", ["default", "unprivileged"])
def test_a_buffer_for_each_cpu(results, name):
    assert "emulating" not in results.output(name)
    assert recorded(results.data(name), 1) == padded(results.fed(name))
    assert "error" not in decoded_alike(results.data(name), "comm,tid,cpu,time,ip,addr,sym")


def test_cpu_wide(results):
    results.output("cpu_wide")
    for cpu in (2, 3):
        assert recorded(results.data("cpu_wide"), cpu) == padded(results.fed(f"cpu{cpu}"))
    branches = decoded_alike(results.data("cpu_wide"), "comm,tid,cpu,time,ip,addr,sym")
    assert len(set(re.findall(r"feeder +(\d+) \[(\d+)\]", branches))) == 2


def test_a_ring_that_wraps(results):
    assert "truncated 0 times" in results.output("wrapped")
    assert recorded(results.data("wrapped")) == results.fed("wrapped") == results.trace[:36000]
    decoded_alike(results.data("wrapped"))


def test_a_ring_that_overflows_is_counted_and_restarted(results):
    assert "trace truncated 2 times" in results.output("overflowing")
    room = 8191
    assert results.fed("overflowing") == results.trace[:room] + results.trace[20000:24000 + room]
    assert recorded(results.data("overflowing")) == results.fed("overflowing") + bytes(1)
    decoded_alike(results.data("overflowing"))


@pytest.mark.parametrize("name, status, size", [("killed", 137, 40000), ("full_disk", 1, 30000)])
def test_trace_survives_the_recorder(results, tmp_path, name, status, size):
    assert ("No space left on device; its first" in results.output(name, status)) == (name == "full_disk")
    assert recorded(results.data(name)) == results.trace[:size]
    # perf reads as far as the header says, and we read on.
    contents = results.data(name).read_bytes()
    (committed := tmp_path / "committed").write_bytes(contents[:sum(struct.unpack_from("QQ", contents, 40))])
    # perf allows -F addr only if the header has an index of the trace, which is written last.
    decoded_alike(committed, "-event")
    branchline("repair", "-i", results.data(name), "-o", tmp_path / "repaired")
    decoded_alike(tmp_path / "repaired", itrace="b")


def test_enable_and_disable(results):
    results.output("switched")
    assert recorded(results.data("switched")) == (results.trace[8000:16000]
                                                  + results.trace[24000:32000])


def windows(results, *ends_and_sizes):
    return [results.trace[end - size:end] for end, size in ends_and_sizes]


@pytest.mark.parametrize("name", ["snapshots", "counted_snapshots"])
def test_snapshots_hold_what_is_new_and_survives(results, name):
    assert "in 6 snapshots" in results.output(name)
    assert [piece for _, _, piece in trace_pieces(results.data(name))] == windows(
        results, (4000, 4000), (12000, 8000), (30000, 16384), (46384, 16384), (54384, 8000))


def test_frequent_snapshots_form_one_stream(results):
    assert "in 8 snapshots" in results.output("frequent")
    assert recorded(results.data("frequent")) == results.trace[:32000]
    verdict = json.loads(branchline("check", "-i", results.data("frequent"), "--json", status=None).stdout)
    assert verdict["trace_bytes"] == 32000 and "break" not in {problem["kind"] for problem in verdict["problems"]}


@pytest.mark.parametrize("name", ["two_cpus", "four_cpus"])
def test_a_trigger_fits_within_the_usual_lock_limit(results, name):
    assert "in 1 snapshot " in results.output(name)
    assert recorded(results.data(name), 1) == padded(results.fed(name))


def test_each_kind_of_loss_is_in_the_closing_line_and_in_check(results):
    assert re.findall(r"trace truncated (.*?)[;)]", results.output("holes")) == [
        "0 times, 1 partial buffer", "0 times, 1 collision", "1 time, 1 collision", "0 times"]
    for flags, kinds in {4: {"partial"}, 8: {"collision"}, 9: {"lost_data", "collision"}}.items():
        verdict = json.loads(branchline("check", "-i", results.data(f"flags{flags}"), "--json", status=1).stdout)
        assert {problem["kind"] for problem in verdict["problems"]} == kinds


@pytest.mark.parametrize("name, size", [("short_snapshot", 8000), ("triggered", 16384)])
def test_one_snapshot_and_none_at_the_end(results, name, size):
    assert "in 1 snapshot " in results.output(name)
    assert [piece for _, _, piece in trace_pieces(results.data(name))] == windows(
        results, (20000, size))
    decoded_alike(results.data(name))


def test_a_trigger_just_before_the_end_is_not_missed(results):
    assert trace_pieces(results.data("exited")) == [(-1, 0, results.trace[:8000])]


def test_a_trigger_in_a_large_program_is_ready_for_the_first_call_and_fires_again(results):
    assert "in 3 snapshots" in results.output("large")
    assert [recorded(path) for path in sorted(results.folder.glob("large.data.*"))] == [
        results.trace[:end] for end in (4000, 12000, 14000)]


def test_samples_beside_a_trace_of_which_no_snapshot_was_taken(results):
    assert "recorded 0 bytes of trace in 0 snapshots and 1 sample to" in results.output("no_snapshot")


def test_samples_of_trace(results):
    assert "recorded 2 samples" in results.output("sampled")
    samples = [body[-8192:] for kind, body, _ in records(results.data("sampled")) if kind == 9]
    assert samples == windows(results, (20000, 8192), (28000, 8192))
    decoded_alike(results.data("sampled"), itrace="b")


def test_filters_reach_the_kernel_and_the_header(results):
    base = 0x400000
    (landmark, size), (main, main_size) = results.symbol("landmark"), results.symbol("main")
    expected = (f"filter {landmark - base:#x}/{size:#x}@{results.feeder},"
                f"stop {main - base:#x}/{main_size:#x}@{results.feeder}")
    assert f"Address filter: {expected}\n" in results.output("filtered")
    assert expected in perf("script", "-f", "-D", "-i", results.data("filtered")).stdout


def test_the_stand_in_refuses_a_start_filter_as_the_driver_does(results):
    assert "Operation not supported" in results.output("start_filter", 255)


def test_terms_are_checked_against_capabilities(results):
    assert "mtc_period=1: this processor allows 0, 3, 6, 9" in results.output("bad_term", 2)


def test_aux_action_pauses_the_trace_or_names_the_kernel_that_it_needs(results):
    if guest.kernel_version() < (6, 13):
        text = results.output("paused", 1)
        assert re.search(r"aux_start_paused +1", text) and "needs Linux 6.13" in text
    else:
        results.output("paused")
        assert recorded(results.data("paused")) == results.trace[8000:16000]


def test_the_crystals_ratio_is_the_drivers(results):
    assert auxtrace_info(results.data("full"))[13:15] == [284, 2]


def auxtrace_info(path):
    body = next(body for kind, body, _ in records(path) if kind == 70)
    return list(struct.unpack(f"{len(body) // 8}Q", body))


def header_dump(path):
    result = perf("report", "-f", "-D", "-i", path)
    warnings = perf("script", "-f", "-i", path, "--itrace=i1i").stderr
    # The trace is empty. perf 6.1 also stumbles over the CPU in a thread's AUX records, which later ones need.
    assert warnings == "" or "SPE CONTEXT packets not found" in warnings or "best effort decoding" in warnings
    return re.sub(r"[ \t]+", " ", result.stdout)


def test_cpu_wide_coresight(results):
    (trace, places), (tracker, _) = opened_events(results.output("coresight"))
    assert places == [(False, 2, False), (False, 3, False)]
    assert int(trace["config"], 16) == 1 << 4 | 1 << 14
    assert int(trace["{ bp_len, config2 }"], 16) == sysfs.SINKS["20070000.etr"]
    assert trace["sample_type"] == tracker["sample_type"] == "IP|TID|TIME|CPU|IDENTIFIER"
    assert tracker["context_switch"] == tracker["build_id"] == "1"
    path = results.data("coresight")
    assert "SWITCH_CPU_WIDE" in perf("script", "-f", "-i", path, "--show-switch-events").stdout
    assert auxtrace_info(path) == [
        3, 1, int(trace["type"]) << 32 | 2, 0,
        0x4040404040404040, 2, 8, 0x840, 0x14, *list(sysfs.ETM4.values())[:-1], 1,
        0x5050505050505050, 3, 9, 0x840, 0x16, *sysfs.ETE.values(), 1]
    assert "TRCDEVARCH 47705a13" in header_dump(path)


def test_per_thread_coresight_describes_every_cpu(results):
    trace, tracker = attrs(results.output("coresight_thread"))
    assert int(trace["config"], 16) == 1 << 29 | 1 << 12 and "TIME" not in tracker["sample_type"]
    dump = header_dump(results.data("coresight_thread"))
    assert re.findall(r" CPU (\d)\n", dump) == list("0123")
    assert dump.count("TRCCONFIGR 1010\n") == 3 and "ETMCR 20001000\n" in dump


def test_per_thread_coresight_tells_whose_trace_id_the_kernel_announces(results):
    results.output("coresight_thread")
    path = results.data("coresight_thread")
    assert any(kind == 21 for kind, _, _ in records(path))
    assert branchline("script", "-f", "-i", path, "--itrace=be").stderr.endswith("no trace from any CPU\n")


def test_etm3_gets_times_but_no_context_ids(results):
    assert attrs(results.output("coresight_timed"))[0]["config"] == hex(1 << 4)
    assert auxtrace_info(results.data("coresight_timed"))[4:8] == [0x3030303030303030, 1, 4, 1 << 28]


def test_coresight_takes_start_and_stop_and_gets_the_two_pages_that_trbe_needs(results):
    results.output("coresight_points")


def test_spe_is_opened_on_each_kind_of_core(results):
    (trace, places), (other, other_places), (tracker, _) = opened_events(results.output("spe"))
    assert (places, other_places) == ([(True, 0, False), (True, 1, False)], [(True, 2, False), (True, 3, False)])
    assert (trace["config"], trace["{ bp_len, config2 }"]) == ("0x200000003", "0xa")
    assert [attr["{ sample_period, sample_freq }"] for attr in (trace, other)] == ["1024", "512"]
    assert trace["sample_type"] == "IP|TID|TIME|CPU|IDENTIFIER|DATA_SRC|PHYS_ADDR"
    assert tracker["context_switch"] == "1"
    assert f"PMU Type {trace['type']}\n" in header_dump(results.data("spe"))
    assert [(cpu, len(piece)) for cpu, _, piece in trace_pieces(results.data("spe"))] == [(1, 64), (2, 128)]


def test_a_thread_has_a_ring_for_each_spe_and_unlike_cores_are_described(results):
    assert "recorded 192 bytes of trace" in results.output("spe_thread")
    words = auxtrace_info(results.data("spe_thread"))
    assert words[:3] + words[4:5] == [4, 2, 4, 4] and words[8::7] == [sysfs.BIG_CORE] * 2 + [sysfs.SMALL_CORE] * 2
    assert branchline("script", "-f", "-i", results.data("spe_thread")).stderr == ""


@pytest.mark.parametrize("name, reason", [("bts", "kernel addresses"), ("spe", "physical counter")])
def test_some_traces_of_user_space_need_more_permission(results, name, reason):
    text = results.output(f"{name}_unprivileged", 1)
    assert reason in text and "sysctl kernel.perf_event_paranoid=1" in text


def test_bts_is_recorded_by_thread(results):
    (trace, places), _ = opened_events(results.output("bts"))
    assert places == [(True, -1, False)]
    assert f"PMU Type {trace['type']}\n" in header_dump(results.data("bts"))


def test_doctor_tries_each_mode(results):
    report = results.output("doctor")
    assert re.findall(r"(\S+) +ok: 2000 of 2000 direct calls, 1000 of 1000 indirect", report) == [
        "full", "per-thread", "snapshot", "trigger", "samples"]
    assert report.endswith("\nThis machine can trace, with Intel Processor Trace.\n")


def test_doctor_notices_hardware_that_writes_nothing(results):
    report = results.output("doctor_without_trace", 1)
    assert report.count("FAILED: 0 of 2000 direct calls") >= 4 and "$ branchline record -N -o " in report


def test_doctor_names_the_setting_that_keeps_a_user_out(results):
    report = results.output("doctor_unprivileged", 1)
    assert "kernel.perf_event_paranoid is 3\n    fix: run 'sysctl kernel.perf_event_paranoid=2'" in report
    assert "This machine cannot trace" in report and "FAILED" not in report


def test_list(results):
    assert re.search(r"intel_pt//u +Intel Processor Trace: available\n +terms: branch cyc",
                     results.output("list"))
    assert "present, but permission denied" in results.output("list_unprivileged")


def test_default_rings_shrink_to_fit(results):
    assert "rings were shrunk to 256 KiB and 256 KiB of trace" in results.output("unprivileged")
    assert attrs(results.output("unprivileged"))[-2]["aux_watermark"] == str(64 << 10)


def test_refusals_name_the_limit(results):
    for limit in ("perf_event_mlock_kb", "64 KiB more (RLIMIT_MEMLOCK)", "perf_event_paranoid"):
        assert limit in results.output("too_large", 1)
    assert "sysctl kernel.perf_event_paranoid=2" in results.output("paranoid", 1)
    assert "sysctl kernel.perf_event_paranoid=0" in results.output("whole_machine", 1)


def test_an_unprivileged_user_samples_user_space(results):
    results.output("user_only")
    assert perf("evlist", "-f", "-i", results.data("user_only")).stdout == "cpu-clock:u\n"


def in_chacha(text):
    """Elsewhere a timer can strike where the two tools choose different aliases."""
    return [line if " chacha" in line else line.split()[:1] for line in text.splitlines()]


def test_kcore_has_the_kernels_code(results):
    assert "kcore_dir" in results.output("kcore")
    arguments = ["script", "-i", results.data("kcore"), "-F", "ip,sym,symoff,dso,insn"]
    ours = branchline(*arguments)
    assert (in_chacha(ours.stdout), ours.stderr) == (in_chacha(perf(*arguments).stdout), "")
    assert re.search(r"chacha\w*\+\w+ \(\[kernel.kallsyms\]\) insn: \w\w", ours.stdout)
    assert "--kcore needs root" in results.output("kcore_unprivileged", 1)


def test_kernel_trace_uses_the_running_kernel(results):
    results.output("running_kernel")
    ours = (results.folder / "branchline.code").read_text()
    assert in_chacha(ours) == in_chacha((results.folder / "perf.code").read_text())
    assert re.search(r"chacha\w* insn: \w\w", ours)


def test_jit_stamps_are_tied_to_the_kernels_clock(results):
    results.output("jit")
    result = branchline("script", "-i", results.data("jit"), "-F", "ip,sym")
    assert "reused" not in result.stderr
    names = re.findall(r" (first|second\w*)$", result.stdout, re.MULTILINE)
    assert [name for name, _ in itertools.groupby(names)] == ["first", "second", "second_again"]
