"""`record --emulate`: perf and libipt must decode exactly what the plugin counted."""

import collections
import os
import pty
import re
import shutil
import signal
import subprocess

import pytest

from support.emulated import (libipt_instructions, perf_instructions, program, record,
                              recorded_instructions)
from support.host import repeated_if_stalled
from support.run import BUILD, ENVIRONMENT, branchline, perf, run

PER_THREAD = ["--per-thread"]
both_layouts = pytest.mark.parametrize("options", [[], PER_THREAD], ids=["per-cpu", "per-thread"])


@pytest.fixture
def data(tmp_path):
    return tmp_path / "perf.data"


def assert_counts_agree(recording):
    assert libipt_instructions(recording.path) == recording.instructions
    assert perf_instructions(recording.path) == recording.instructions


def samples(path, itrace, fields):
    output = perf("script", "-i", path, "--ns", f"--itrace={itrace}", "-F", fields).stdout
    return [line.split() for line in output.splitlines()]


def listed_packets(path):
    """The offset, first byte, name and text of each."""
    dump = perf("script", "-i", path, "-D", "--itrace=e").stdout
    found = re.findall(r"^\.  (\w{8}):  (\w\w)(?: [0-9a-f]{2})* +([A-Z][\w.]+)(.*)", dump, re.MULTILINE)
    return [(int(offset, 16), int(first, 16), name, text) for offset, first, name, text in found]


def packets(path):
    return collections.Counter(name for _, _, name, _ in listed_packets(path))


@both_layouts
@pytest.mark.parametrize("terms", ["", "cyc", "noretcomp", "psb_period=0", "mtc=0", "mtc_period=9",
                                   "cyc,cyc_thresh=5,mtc_period=0,psb_period=0", "defer_tips",
                                   "long_tnt", "defer_tips,long_tnt,cyc,cyc_thresh=8,psb_period=0"])
@pytest.mark.parametrize("source", ["calls.c", "threads.c"])
def test_plugin_perf_and_libipt_agree(data, source, terms, options):
    recording = record(data, program(source), terms=terms, options=options)
    assert recording.stdout == run(program(source)).stdout
    assert_counts_agree(recording)


def test_without_times(data):
    assert_counts_agree(record(data, program("threads.c"), terms="tsc=0", options=PER_THREAD))


def test_terms_choose_the_packets(data):
    def counted(terms):
        return packets(record(data, program("calls.c", "-static"), 20, terms=terms).path)

    plain, with_cyc = counted(""), counted("cyc")
    assert all(plain[name] for name in ["PSB", "TSC", "TMA", "MTC", "CBR", "TIP.PGE", "TIP.PGD"])
    assert plain["CYC"] == counted("mtc=0")["MTC"] == 0
    assert 0 < counted("cyc,cyc_thresh=8")["CYC"] < with_cyc["CYC"] / 2
    assert counted("noretcomp")["TIP"] > 1.5 * plain["TIP"]
    assert counted("psb_period=0")["PSB"] > 4 * plain["PSB"]
    assert counted("mtc_period=0")["MTC"] > 6 * plain["MTC"]


def test_long_tnt_and_deferred_tips_fill_the_packets(data):
    def bits(terms):
        recording = record(data, program("calls.c", "-static"), 20, terms=terms)
        header = perf("report", "-i", data, "--header-only").stdout
        assert "config = 0x300e601" in header
        branches = branchline("script", "-i", data, "--itrace=be", "-F", "ip,addr").stdout
        assert branches == perf("script", "-i", data, "--itrace=be", "-F", "ip,addr").stdout
        assert libipt_instructions(data) == recording.instructions
        return [len(text.split()[0]) for _, _, name, text in listed_packets(data) if name == "TNT"]

    plain, deferred, long = bits(""), bits("defer_tips"), bits("long_tnt")
    assert sum(plain) == pytest.approx(sum(deferred), rel=0.01) == pytest.approx(sum(long), rel=0.01)
    assert (max(plain), max(deferred), max(long)) == (6, 6, 47)
    assert len(deferred) - deferred.count(6) < (len(plain) - plain.count(6)) / 2


def test_pad_bytes_lie_where_skylake_puts_them(data):
    """The places in a word of 8 bytes at which packets start in Skylake's recordings."""
    record(data, program("calls.c"), 20, terms="psb_period=0")
    places = collections.defaultdict(set)
    for offset, first, name, _ in listed_packets(data):
        has_address = name == "FUP" or name.startswith("TIP")
        places[f"{2 * (first >> 5)}-byte address" if has_address else name].add(offset % 8)
    expected = {"TNT": set(range(8)), "MTC": set(range(7)), "2-byte address": set(range(6)),
                "4-byte address": set(range(4)), "6-byte address": {7}, "MODE.Exec": {5}, "TSC": {6},
                "TMA": {6}, "CBR": {0}, "PSB": {0}}
    assert {name: places[name] for name in expected} == expected


def test_a_program_counted_in_its_source(data):
    recording = record(data, program("counted.S"), status=128 + signal.SIGILL, cwd=data.parent)
    assert recording.instructions == 2036
    assert "ended by signal 4" in recording.stderr
    assert_counts_agree(recording)
    ends = [line[1] for line in samples(data, "b", "ip,sym,symoff,addr") if line[-2] == "0"]
    assert ends[-2:] == ["faulting+0x0", "on_fault+0x0"]


@both_layouts
def test_signals_lose_and_invent_no_call(data, options):
    recording = record(data, program("signals.c"), terms="psb_period=0", options=options)
    assert_counts_agree(recording)
    returns = collections.Counter(line[2] for line in samples(data, "r", "flags,ip,sym")
                                  if line[0] == "return")
    assert f"{returns['step']} {returns['on_alarm']}\n" == recording.stdout


@both_layouts
def test_libraries_that_take_each_others_place(data, options):
    libraries = [program("library.c", "-shared", "-fPIC", *flags) for flags in ([], ["-DRECURSIVE"])]
    recording = record(data, program("loader.c"), *libraries, *libraries, options=options)
    assert recording.stdout.split() == ["6", "5050", "6", "5050"]
    assert perf_instructions(data) == recording.instructions


@both_layouts
def test_children_are_traced(data, options):
    recording = record(data, "sh", "-c", f"{program('calls.c')} 1 | cat; exec true", options=options)
    assert recording.stdout == run(program("calls.c"), 1).stdout
    assert perf_instructions(data) == recording.instructions
    assert {line[0] for line in samples(data, "c", "comm")} == {"sh", "calls", "cat", "true"}


def test_an_untraced_child_is_reported(data, tmp_path):
    privileged = tmp_path / "privileged"
    shutil.copy(program("calls.c"), privileged)
    privileged.chmod(0o4700)
    recording = record(data, "sh", "-c", f"{privileged}; echo done")
    assert "'sh' executed a program that was not traced" in recording.stderr
    assert recording.stdout.endswith("done\n")
    assert perf_instructions(data) == recording.instructions


def test_threads_keep_their_identity_on_shared_cpus(data):
    record(data, program("threads.c"), 3000, options=["-C", "2,5-6"])
    calls = samples(data, "c", "comm,tid,cpu,time,addr,sym")
    work = collections.Counter((line[0], line[1]) for line in calls if line[-1] == "collatz_steps")
    assert [(comm, count) for (comm, _), count in work.items()] == [("worker", 3000)] * 6
    assert {line[2] for line in calls} == {"[002]", "[005]", "[006]"}
    times = [line[3] for line in calls]
    assert times == sorted(times)


@repeated_if_stalled
def test_time_is_plausible_and_repeatable(data):
    def timeline():
        recording = record(data, program("calls.c", "-static"), 2500)
        return recording.instructions, samples(data, "i10000i", "cpu,time,ip")

    instructions, steps = timeline()
    assert timeline() == (instructions, steps)
    seconds = float(steps[-1][1][:-1]) - float(steps[0][1][:-1])
    assert 1 < instructions / (seconds * 3e9) < 3
    assert len({cpu for cpu, _, _ in steps}) > 1


@both_layouts
def test_pipe_format_over_many_rounds(data, options):
    command = [program("threads.c"), "8000"]
    with data.open("wb") as pipe:
        result = subprocess.run([BUILD / "branchline", "record", "-o", "-", *options, *command],
                                stdout=pipe, stderr=subprocess.PIPE, text=True, check=True,
                                env=ENVIRONMENT)
    assert run(*command).stdout in result.stderr
    assert libipt_instructions(data) == recorded_instructions(result.stderr)
    # perf 6.1 loses its place if it can seek in pipe format, so it gets a true pipe.
    decoded = perf("script", "-i", "-", "--itrace=ce", "-F", "addr,sym", input=data.read_bytes())
    assert "trace error" not in decoded.stdout and "out of order" not in decoded.stderr
    assert decoded.stdout.count("collatz_steps") == 6 * 8000


def test_header(data):
    record(data, program("calls.c"), terms="cyc")
    header = perf("report", "-i", data, "--header-only").stdout
    assert "name = intel_pt/cyc/u" in header and "config = 0x300e603" in header
    assert "times are simulated" in header
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", program("calls.c")).stdout)[1]
    assert f"{build_id} {program('calls.c')}" in perf("buildid-list", "-i", data).stdout


def test_streams_status_and_environment_pass_through(data):
    script = 'read word; echo "$word $0 $LD_BIND_NOW $QEMU_STRACE"; echo oops >&2; exit 7'
    recording = record(data, "sh", "-c", script, input=b"hello\n", status=7,
                       env={**ENVIRONMENT, "LD_BIND_NOW": "1", "QEMU_STRACE": "2"})
    assert recording.stdout == "hello sh 1 2\n"
    assert recording.stderr.startswith("oops\nbranchline: recorded")


def test_a_script_found_in_path(data, tmp_path):
    script = tmp_path / "odd,name"
    script.write_text('#!/bin/sh -e\necho "$0 $1"\nfalse\necho unreached\n')
    script.chmod(0o700)
    recording = record(data, script.name, "a b", status=1,
                       env={**ENVIRONMENT, "PATH": f"{tmp_path}:{os.environ['PATH']}"})
    assert recording.stdout == f"{script} a b\n"
    assert samples(data, "c", "comm")[0] == [script.name]


def test_the_trace_survives_sigkill(data):
    assert_counts_agree(record(data, "sh", "-c", "kill -KILL $$", status=128 + signal.SIGKILL))


@pytest.mark.parametrize("send, number", [(os.killpg, signal.SIGINT), (os.kill, signal.SIGTERM)])
def test_stopping_keeps_the_recording(data, send, number):
    with subprocess.Popen([BUILD / "branchline", "record", "-o", data, "cat"], text=True,
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
                          start_new_session=True,
                          preexec_fn=lambda: signal.signal(number, signal.SIG_DFL),
                          env=ENVIRONMENT) as recorder:
        print("running", file=recorder.stdin, flush=True)
        assert recorder.stdout.readline() == "running\n"
        send(recorder.pid, number)
        assert recorder.wait(60) == 128 + number
        assert perf_instructions(data) == recorded_instructions(recorder.stderr.read())


def test_default_says_that_it_emulates_and_keeps_the_old_file(data):
    data.write_text("earlier")
    result = branchline("record", "true", cwd=data.parent)
    assert re.search("emulating.*; times are simulated", result.stderr)
    assert data.with_suffix(".data.old").read_text() == "earlier"
    assert data.stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("arguments, status, message", [
    ([], 2, "no program"),
    (["--emulate", "-e", "cycles", "true"], 2, "cannot emulate 'cycles'"),
    (["-e", "intel_pt/ptw/u", "true"], 2, "unknown term 'ptw'"),
    (["-e", "intel_pt/psb_period=16/u", "true"], 2, "from 0 to 15"),
    (["-e", "intel_pt//k", "true"], 2, "only user space"),
    (["-e", "intel_pt/tsc=0/u", "true"], 2, "needs --per-thread"),
    (["-C", "3-1", "true"], 2, "not a number from 3"),
    (["-C", "1", "--per-thread", "true"], 2, "exclude each other"),
    (["no-such-program"], 1, "not found in PATH"),
    (["./perf.data"], 2, "name another file with -o"),
    (["-o", "other.data", "./perf.data"], 1, "neither an x86-64 or AArch64 program nor a #! script"),
    (["./"], 1, "not a regular file"),
    (["-o", "missing/perf.data", "true"], 1, "cannot create missing/perf.data"),
])
def test_refusals_leave_the_old_file_alone(data, arguments, status, message):
    data.write_text("earlier")
    data.chmod(0o700)
    assert message in branchline("record", *arguments, status=status, cwd=data.parent).stderr
    assert data.read_text() == "earlier"


def test_top_does_not_take_a_programs_failure_for_the_recorders():
    assert "'soon' is not a time" in branchline("top", "--time", "soon", "--emulate", "false", status=2).stderr
    assert branchline("top", "--emulate", "missing", status=1).stderr == (
        "branchline: cannot run missing: not found in PATH\n")


@pytest.mark.parametrize("command", ["record -o - true", "archive -o -", "inject --itrace", "timeline -o -",
                                     "profile --binary app --format pprof"])
def test_only_text_goes_to_a_terminal(command, tmp_path):
    terminal, its_end = pty.openpty()
    result = subprocess.run([BUILD / "branchline", *command.split()], stdout=its_end, stderr=subprocess.PIPE,
                            text=True, cwd=tmp_path, env=ENVIRONMENT)
    os.close(its_end)
    os.close(terminal)
    assert result.returncode == 2 and "would go to the terminal" in result.stderr
