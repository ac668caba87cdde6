"""The index makes questions quicker, and changes no answer."""

import functools
import os
import re
import resource
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.emulated import arm_program, program, record, record_arm
from support.run import BUILD, ENVIRONMENT, branchline
from test_coroutines import go_program
from test_jobs import damaged

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-index-")
FOLDER = Path(_FOLDER.name)

DENSE = ["--chunk-size", 700]  # a checkpoint every few sync points
NO_CHECKPOINTS = ["--chunk-size", 1 << 24, "--jobs", 1]


def pt(source, *arguments, terms="", flags=(), **options):
    return lambda path: record(path, program(source, *flags), *arguments, terms=f"psb_period=0,{terms}".strip(","),
                               **options)


def with_gaps(path):
    path.write_bytes(damaged(traced("threads").read_bytes(), 5))


# How to record each, and a function to measure.
CASES = {
    "threads": (pt("threads.c", 60), "work"),
    "cycles": (pt("threads.c", 20, terms="cyc"), "work"),
    "gaps": (with_gaps, "work"),
    "unusual": (pt("stacks.cpp", flags=["-O2"]), "probe"),
    "coroutines": (pt("coroutines.c", "alike", 300), "request"),
    "moving": (pt("coroutines.c", "moving"), "request"),
    "longjmp": (pt("coroutines.c", "recover", 3), "work"),
    "go": (lambda path: record(path, go_program("x86-64"), terms="psb_period=0",
                               env={**ENVIRONMENT, "GOMAXPROCS": "3"}), "main.probe"),
    "untimed": (pt("calls.c", 12, terms="tsc=0,mtc=0", options=["--per-thread"]), "main"),
    "coresight": (lambda path: record_arm(path, arm_program("threads.c"), 20, cpus="0-3"), "work"),
}


@functools.cache
def traced(case):
    CASES[case][0](FOLDER / f"{case}.data")
    return FOLDER / f"{case}.data"


def ask(cache, *arguments, **options):
    """`cache` is None for a user who has none."""
    return branchline(*arguments, env={**ENVIRONMENT, **({"XDG_CACHE_HOME": str(cache)} if cache else {})}, **options)


def answer(cache, *arguments, **options):
    result = ask(cache, *arguments, **options)
    return result.stdout, result.stderr


def decoded(cache, *arguments):
    return int(re.search(r"trace bytes: (\d+)", ask(cache, *arguments, "--stats").stderr)[1])


def entries(cache):
    return sorted((cache / "branchline").iterdir())


def questions(function, timed):
    yield ["flame", "--folded"]
    yield ["latency", function, "--explain"]
    for window in ["35%-45%", "70%-72%,90%-100%"] if timed else []:
        for command in ["flame --folded", "timeline --format speedscope -o -", "last",
                        "script --ns --itrace=i97igpe -F time,tid,period,event,ip,sym",
                        "report --stdio --itrace=i300nsg"]:
            yield [*command.split(), "--time", window]
    if timed:
        yield ["flame", "--folded", "--time", "60%-80%", "-C", "0,1"]


@pytest.mark.threads
@pytest.mark.parametrize("case", CASES)
def test_answers_are_those_of_a_pass_from_the_start(tmp_path, case):
    path = traced(case)
    ask(tmp_path, "index", "-i", path, *DENSE, "--jobs", 1 + 2 * (list(CASES).index(case) % 2))
    built = entries(tmp_path)[0].stat().st_ino
    for question in questions(CASES[case][1], case != "untimed"):
        assert answer(tmp_path, *question, "-i", path) == answer(None, *question, "-i", path, *NO_CHECKPOINTS), question
    assert [entry.stat().st_ino for entry in entries(tmp_path)] == [built]


@pytest.mark.parametrize("question", ["flame --folded --inline", "last --lines"])
def test_inlined_frames_and_lines(tmp_path, question):
    words = [*question.split(), "--time", "90%-95%", "-i", traced("threads")]
    assert answer(tmp_path, *words, *DENSE) == answer(None, *words, *NO_CHECKPOINTS)


def test_one_that_a_pass_with_inlined_frames_left(tmp_path):
    path = traced("coroutines")
    ask(tmp_path, "last", "--inline", "-i", path, *DENSE)
    question = ["latency", "work", "--json", "-i", path]
    assert len(entries(tmp_path)) == 1 and answer(tmp_path, *question) == answer(None, *question, *NO_CHECKPOINTS)


def test_a_search_that_stops_often_decodes_little_more_than_all(tmp_path):
    whole = decoded(tmp_path, "flame", "--folded", "-i", traced("threads"), *DENSE)
    assert decoded(tmp_path, "latency", "start_thread", "-i", traced("threads")) < 2 * whole


def test_answers_from_real_hardware(tmp_path, external):
    folder = external / "skylake/faa-6567809d"
    source = ["-i", folder / "perf.data", "--symfs", folder / "symfs"]
    ask(tmp_path, "index", *source, *DENSE)
    for question in questions("malloc", True):
        assert answer(tmp_path, *question, *source) == answer(None, *question, *source, *NO_CHECKPOINTS), question


@pytest.fixture(scope="module")
def long_run():
    return record(FOLDER / "long.data", program("calls.c"), 600, terms="psb_period=0").path


@pytest.mark.parametrize("question", [
    "flame --folded --time 80%-81%", "timeline --format speedscope -o - --time 80%-81%", "last --time 80%-81%",
    "script --itrace=i1000ig --time 80%-81%", "report --stdio --itrace=i1000ig --time 80%-81%",
    "latency __libc_early_init"])
def test_the_first_pass_leaves_an_index_that_spares_most_of_the_trace(tmp_path, long_run, question):
    whole = decoded(tmp_path, "flame", "--folded", "-i", long_run, *DENSE)
    assert 0 < decoded(tmp_path, *question.split(), "-i", long_run, *DENSE) < whole / 10


def test_samples_in_a_window_are_those_of_the_whole_trace(tmp_path, long_run):
    def samples(*options):
        return ask(tmp_path, "script", "--itrace=i5000ig", "--ns", "-F", "time,ip,sym", "-i", long_run,
                   *DENSE, *options).stdout

    whole, part = samples(), samples("--time", "60%-70%")
    assert part.count("\n\n") > 5 and part in whole


def test_it_is_small_and_private(tmp_path, long_run):
    ask(tmp_path / "new/folder", "flame", "--folded", "-i", long_run, umask=0)
    entry, = entries(tmp_path / "new/folder")
    assert entry.stat().st_size < long_run.stat().st_size / 50
    assert [path.stat().st_mode & 0o77 for path in (entry, entry.parent)] == [0, 0]


WINDOW = ["flame", "--folded", "--time", "50%-60%", *DENSE, "-i"]


@pytest.mark.parametrize("harm", [
    lambda data: b"", lambda data: data[:20], lambda data: data[:-1], lambda data: data + b"\0",
    lambda data: data[:-40] + bytes([data[-40] ^ 1]) + data[-39:], lambda data: b"\xff" * len(data)])
def test_one_that_is_cut_or_damaged_is_built_again(tmp_path, harm):
    expected = answer(tmp_path, *WINDOW, traced("threads"), "--jobs", 1)
    entry, = entries(tmp_path)
    sound = entry.read_bytes()
    entry.write_bytes(harm(sound))
    assert answer(tmp_path, *WINDOW, traced("threads"), "--jobs", 1) == expected
    assert entry.read_bytes() == sound


def test_a_recording_that_changes_gets_a_new_one(tmp_path):
    path = tmp_path / "perf.data"
    shutil.copy(traced("threads"), path)
    before = answer(tmp_path, *WINDOW, path)
    dates = path.stat()
    path.write_bytes(traced("gaps").read_bytes())
    os.utime(path, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    assert path.stat().st_size == dates.st_size
    assert answer(tmp_path, *WINDOW, path) == answer(None, *WINDOW, path) and len(entries(tmp_path)) == 1
    shutil.copy(traced("unusual"), path)
    assert before != answer(tmp_path, *WINDOW, path) == answer(None, *WINDOW, path)


def test_a_binary_or_its_symbols_may_turn_up_later(tmp_path):
    binary, path = tmp_path / "calls", tmp_path / "perf.data"
    shutil.copy(program("calls.c"), tmp_path / "whole")
    subprocess.run(["objcopy", "--only-keep-debug", "whole", "calls.debug"], cwd=tmp_path, check=True)
    subprocess.run(["objcopy", "--strip-all", "--add-gnu-debuglink=calls.debug", "whole", "calls"], cwd=tmp_path,
                   check=True)
    record(path, binary, 30, terms="psb_period=0")
    hidden = {file: file.rename(file.with_suffix(".hidden" + file.suffix[1:]))
              for file in (binary, tmp_path / "calls.debug")}
    seen = set()
    for file in [None, *hidden]:
        if file:
            hidden[file].rename(file)
        expected = answer(None, *WINDOW, path)
        assert answer(tmp_path, *WINDOW, path) == answer(tmp_path, *WINDOW, path) == expected
        seen.add(expected)
    assert len(seen) == 3 and ";main;" in expected[0]


def test_a_link_from_perfs_cache_to_a_binary_changes_nothing(tmp_path):
    binary, path = tmp_path / "calls", tmp_path / "perf.data"
    shutil.copy(program("calls.c"), binary)
    record(path, binary, 30, terms="psb_period=0")

    def kept():
        answer(tmp_path, *WINDOW, path)
        return entries(tmp_path)[0].stat().st_ino

    first = kept()
    (tmp_path / "link").hardlink_to(binary)
    assert kept() == first
    os.utime(binary, (1, 1))
    assert kept() != first


def full_disk():
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))


@pytest.mark.parametrize("trouble", ["is a file", "is shared", "is full", "cannot be written"])
def test_a_folder_that_is_of_no_use_costs_only_time(tmp_path, trouble):
    cache = Path("/proc") if trouble == "cannot be written" else tmp_path
    if trouble == "is a file":
        (tmp_path / "branchline").touch()
    elif trouble == "is shared":
        (tmp_path / "branchline").mkdir()
        (tmp_path / "branchline").chmod(0o777)
    limits = {"preexec_fn": full_disk} if trouble == "is full" else {}
    assert answer(cache, *WINDOW, traced("threads"), **limits) == answer(None, *WINDOW, traced("threads"))
    assert f"{cache}/branchline" in ask(cache, "index", "-i", traced("threads"), status=1, **limits).stderr
    assert list(tmp_path.glob("*/*")) == []


def test_commands_at_once(tmp_path):
    command = [str(word) for word in (BUILD / "branchline", *WINDOW, traced("threads"))]
    running = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True,
                                env={**ENVIRONMENT, "XDG_CACHE_HOME": str(tmp_path)}) for _ in range(4)]
    assert {process.communicate()[0] for process in running} == {answer(None, *WINDOW, traced("threads"))[0]}
    assert len(entries(tmp_path)) == 1


def test_listing_and_clearing(tmp_path):
    odd = tmp_path / "a\x1b[2Jb.data"
    shutil.copy(traced("unusual"), odd)
    for path in (traced("threads"), odd):
        assert "the index of" in ask(tmp_path, "index", "-i", path).stderr
    (tmp_path / "branchline/notes.txt").touch()
    listing = ask(tmp_path, "index", "--list").stdout
    assert str(traced("threads")) in listing and "b.data" in listing and "\x1b" not in listing
    *sizes, total = (int(line.split()[0]) for line in listing.splitlines())
    assert sum(sizes) == total == sum(entry.stat().st_size for entry in entries(tmp_path))
    ask(tmp_path, "index", "--clear")
    assert [entry.name for entry in entries(tmp_path)] == ["notes.txt"]


def test_the_cache_is_in_the_home_folder_by_default(tmp_path):
    branchline("index", "-i", traced("threads"), env={**ENVIRONMENT, "HOME": str(tmp_path), "XDG_CACHE_HOME": "relative"})
    assert len(entries(tmp_path / ".cache")) == 1
    assert "no cache folder" in ask(None, "index", "-i", traced("threads"), status=1).stderr


def test_a_pipe_gets_none(tmp_path):
    data = traced("threads").read_bytes()
    assert "pipe" in ask(tmp_path, "index", "-i", "-", input=data, status=1).stderr
    assert ask(tmp_path, *WINDOW, "-", input=data).stdout == answer(None, *WINDOW, traced("threads"))[0]
    assert list(tmp_path.iterdir()) == []
