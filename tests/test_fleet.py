"""`fleet` gives what the single commands give, added up: here, from its cache, and on Dask."""

import importlib
import json
import os
import re
import shutil
import socket
from collections import Counter
from pathlib import Path

import pytest

from support import binaries
from support.emulated import program, record
from support.run import BUILD, ENVIRONMENT, ROOT, SANITIZER, branchline, run
from support.stacks import folded

ROUNDS = [1, 2, 3, 4]
FLAME = ["--flame", "--folded", "--weight", "instructions"]
LATENCY = ["--latency", "median", "--json"]
SKIPPED = 3


def calls(*flags):
    """Static, since the symbols of libc would take most of the time."""
    return program("calls.c", "-static", *flags)


def profile(binary=None, form="autofdo"):
    return ["--binary", binary or calls(), "--format", form]


QUESTIONS = {"profile": profile, "llvm": lambda: profile(form="llvm"), "flame": lambda: FLAME,
             "page": lambda: ["--flame", "--reverse", "-o", "-"], "latency": lambda: ["--latency", "median"]}


@pytest.fixture(scope="module")
def paths(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    return [record(folder / f"{rounds}.data", calls(), rounds).path for rounds in ROUNDS]


@pytest.fixture(scope="module")
def many(tmp_path_factory, paths):
    folder = tmp_path_factory.mktemp("many")
    for number in range(16):
        os.link(paths[number % len(paths)], folder / f"{number}.data")
    return folder


def fleet(*arguments, **options):
    return branchline("fleet", *arguments, **options)


def weights(text):
    return {stack: int(count) for stack, _, count in (line.rpartition(" ") for line in text.splitlines())}


def summed(paths, *options, **more):
    return dict(sum((Counter(folded(path, *options, **more)) for path in paths), Counter()))


def reused(result):
    return int(re.search(r"reused (\d+)", result.stderr)[1])


def skipped(result):
    return dict(re.findall(r"^branchline: skipped (.*?): (.*)", result.stderr, re.MULTILINE))


def builds(*arguments, **options):
    return json.loads(fleet(*arguments, **options).stdout)["builds"]


@pytest.mark.parametrize("form", ["autofdo", "llvm", "bolt", "lcov"])
def test_a_profile_is_that_of_profile(paths, form):
    inputs = [word for path in paths for word in ("-i", path)]
    assert fleet(*paths, *profile(form=form)).stdout == branchline("profile", *inputs, *profile(form=form)).stdout != ""


@pytest.mark.parametrize("weight, options", [("instructions", []), ("time", ["--inline"]), ("wall", ["--reverse"])])
def test_a_flame_graph_is_the_sum_of_each_recordings(paths, weight, options):
    ours = weights(fleet("--flame", "--folded", "--weight", weight, *options, *paths).stdout)
    assert ours == summed(paths, *options, weight=weight) != {}


def test_counts_files_go_in_and_out(paths, tmp_path):
    fleet(*paths[:3], "--format", "counts", "-o", tmp_path / "earlier.counts")
    assert fleet(tmp_path / "earlier.counts", paths[3], *profile()).stdout == fleet(*paths, *profile()).stdout


def test_the_page_says_what_it_shows(paths, tmp_path):
    assert "wrote flame.html" in fleet("--flame", *paths, cwd=tmp_path).stderr
    page = (tmp_path / "flame.html").read_text()
    assert '"scope":"4 recordings"' in page and '"simulated time on CPU"' in page and '"fibonacci"' in page


@pytest.mark.parametrize("function", ["median", "fibonacci", "main"])
def test_the_latency_of_one_recording_is_that_of_latency(paths, function):
    [ours] = builds("--latency", function, "--json", paths[2])
    assert {call.pop("recording") for call in ours["slowest"]} == {str(paths[2])}
    assert ours == {"binary": str(calls()), "build_id": binaries.build_id(calls()).hex(), "recordings": 1,
                    **json.loads(branchline("latency", function, "--json", "-i", paths[2]).stdout)}


def test_latencies_add_up(paths):
    each = {str(path): json.loads(branchline("latency", "median", "--json", "-n", 9, "-i", path).stdout) for path in paths}
    every = sorted(({**call, "recording": path} for path, one in each.items() for call in one["slowest"]),
                   key=lambda call: -call["duration"])
    [ours] = builds(*LATENCY, "-n", 7, *paths)
    assert (ours["calls"], ours["recordings"], ours["slowest"]) == (sum(ROUNDS), len(paths), every[:7])
    assert (ours["min"], ours["max"]) == (every[-1]["duration"], every[0]["duration"])
    assert ours["p50"] == pytest.approx(every[5]["duration"], rel=0.004)
    assert ours["on_cpu"] == sum(one["on_cpu"] for one in each.values())


def test_a_slow_call_comes_with_the_options_that_show_it(paths, tmp_path):
    shutil.copy(paths[0], tmp_path / "it's $(here).data")
    options = re.search(r"Slowest calls\n.*?(-i .*)", fleet("--latency", "median", tmp_path).stdout)[1]
    stacks = weights(run("sh", "-c", f"'{BUILD}/branchline' flame --folded {options}").stdout)
    assert any("median" in stack for stack in stacks) and not any("fibonacci" in stack for stack in stacks)


def test_a_function_that_never_ran(paths):
    assert "the nearest names are: median" in fleet("--latency", "meddian", *paths, status=1).stderr


@pytest.mark.threads
@pytest.mark.parametrize("question", QUESTIONS)
def test_neither_order_nor_jobs_nor_the_cache_matter(many, question, tmp_path):
    names = sorted(many.iterdir())[:7]
    ask = QUESTIONS[question]()
    expected = fleet(*ask, *names, "-j", 1).stdout
    fleet(*ask, *names[2:5], "-j", 8, "--cache", tmp_path)
    result = fleet(*names[:3:-1], *ask, *names[3::-1], "-j", 3, "--cache", tmp_path)
    assert (result.stdout, reused(result)) == (expected, 3)


class TestBuilds:
    @pytest.fixture(scope="class")
    def two(self, tmp_path_factory):
        """Two builds that ran at one path, and the first again at another. Only archives have them now."""
        folder = tmp_path_factory.mktemp("builds")
        for name, binary, place, rounds in [("a", calls(), "calls", 1), ("b", calls("-DOTHER", "-O0"), "calls", 2),
                                            ("c", calls(), "renamed", 4)]:
            shutil.copy(binary, folder / place)
            record(folder / "perf.data", folder / place, rounds)
            branchline("archive", "-o", f"{name}.bla", cwd=folder)
            for used in (place, "perf.data"):
                (folder / used).unlink()
        return folder

    def test_a_profile_skips_the_other(self, two):
        result = fleet(two, *profile(), status=SKIPPED)
        assert list(skipped(result)) == [str(two / "b.bla")] and "another build" in result.stderr
        assert result.stdout == branchline("profile", "-i", two / "a.bla", "-i", two / "c.bla", *profile()).stdout

    def test_all_gives_each_its_own_profile(self, two, tmp_path):
        fleet(two, "--all", "--format", "llvm", "-o", tmp_path / "ours")
        branchline("profile", *(f"-i{path}" for path in two.iterdir()), "--all", "--format", "llvm", "-o", tmp_path / "theirs")
        ours, theirs = ({path.name: path.read_text() for path in (tmp_path / name).iterdir()} for name in ("ours", "theirs"))
        assert ours == theirs and len(ours) == 2

    def test_each_has_its_own_frames(self, two):
        stacks = weights(fleet(two, *FLAME).stdout)
        for binary, names in [(calls(), "ac"), (calls("-DOTHER", "-O0"), "b")]:
            mark = "@" + binaries.build_id(binary).hex()[:8]
            theirs = {stack: weight for stack, weight in summed(two / f"{name}.bla" for name in names).items()
                      if stack.endswith("fibonacci")}
            assert {stack.replace(mark, ""): weight for stack, weight in stacks.items()
                    if stack.endswith("fibonacci" + mark)} == theirs != {}

    def test_each_has_its_own_latency(self, two):
        assert [(one["build_id"], one["recordings"], one["calls"]) for one in builds(two, *LATENCY)] == [
            (binaries.build_id(calls()).hex(), 2, 5), (binaries.build_id(calls("-DOTHER", "-O0")).hex(), 1, 2)]

    def test_two_in_one_recording(self, tmp_path):
        record(tmp_path / "perf.data", "sh", "-c", f"{calls()} 3; {calls('-DOTHER', '-O0')} 2")
        assert [one["calls"] for one in builds(tmp_path, *LATENCY)] == [3, 2]

    def test_without_build_ids_the_contents_decide(self, tmp_path):
        for name, level in [("a", "-O1"), ("b", "-O1"), ("c", "-O0")]:
            shutil.copy(calls("-Wl,--build-id=none", level), tmp_path / name)
            record(tmp_path / f"{name}.data", tmp_path / name, 1)
        assert [(one["build_id"], one["recordings"]) for one in builds(tmp_path, *LATENCY)] == [(None, 2), (None, 1)]

    def test_an_archive_brings_the_lines_of_a_stripped_binary(self, tmp_path):
        binaries.split(calls(), tmp_path / "calls", tmp_path / "calls.debug")
        run("objcopy", "--add-gnu-debuglink=calls.debug", "calls", cwd=tmp_path)
        record(tmp_path / "perf.data", tmp_path / "calls", 1)
        branchline("archive", cwd=tmp_path)
        (tmp_path / "calls.debug").unlink()
        ask = profile(tmp_path / "calls", "llvm")
        ours = fleet(tmp_path / "perf.data.bla", *ask).stdout
        assert "fibonacci:" in ours == branchline("profile", "-i", tmp_path / "perf.data.bla", *ask).stdout


def test_times_are_not_added_to_instructions(paths, tmp_path):
    untimed = record(tmp_path / "untimed.data", calls(), 1, terms="tsc=0,mtc=0", options=["--per-thread"]).path
    for ask in (["--flame", "--folded"], LATENCY):
        result = fleet(*ask, untimed, *paths[:2], status=SKIPPED)
        assert result.stdout == fleet(*ask, *paths[:2]).stdout and "has no times" in skipped(result)[str(untimed)]
    assert weights(fleet(*FLAME, untimed, paths[0]).stdout) == summed([untimed, paths[0]])


def test_folders_and_patterns(paths, tmp_path):
    for path, name in zip(paths, ["a/perf.data", "a/deeper/unusual name", "b/[1].data", "a/.hidden/perf.data"]):
        binaries.put(tmp_path / name, path.read_bytes())
    binaries.put(tmp_path / "a/notes.txt", b"not a recording")
    (tmp_path / "a/deeper/loop").symlink_to("..")
    expected = summed(paths[:3])
    for names in (["."], ["a", "b/[1].data"], ["?"], ["*/*.data", "a/deeper/u*"]):
        assert weights(fleet(*FLAME, *names, cwd=tmp_path).stdout) == expected
    (tmp_path / "b/latest.data").symlink_to("../a/perf.data")
    result = fleet(*FLAME, "--", "a", "b", cwd=tmp_path)
    assert weights(result.stdout) == expected and "each counts once" in result.stderr


def test_a_recording_and_its_archive_count_once(paths, tmp_path):
    shutil.copy(paths[0], tmp_path / "perf.data.old")
    branchline("archive", "-i", shutil.copy(paths[1], tmp_path / "perf.data"))
    os.utime(tmp_path / "perf.data")  # as a copy would
    result = fleet(*FLAME, tmp_path)
    assert weights(result.stdout) == summed(paths[1:2]) and "each counts once" in result.stderr
    assert "is the input" in fleet(*FLAME, tmp_path, "-o", tmp_path / "perf.data", status=2).stderr
    whole = (tmp_path / "perf.data.bla").read_bytes()
    (tmp_path / "perf.data.bla").write_bytes(whole[:len(whole) // 2] + bytes(64) + whole[len(whole) // 2 + 64:])
    assert weights(fleet(*FLAME, tmp_path, status=SKIPPED).stdout) == summed(paths[1:2])
    (tmp_path / "perf.data.bla").write_bytes(whole)
    shutil.copy(paths[2], tmp_path / "perf.data")
    result = fleet(*FLAME, tmp_path)
    assert weights(result.stdout) == summed(paths[1:3]) and "so both count" in result.stderr


def test_calls_in_a_stripped_copy_are_not_left_out_in_silence(paths, tmp_path):
    run("strip", calls(), "-o", tmp_path / "bare")
    bare = record(tmp_path / "bare.data", tmp_path / "bare", 1, options=["-N"]).path
    other = record(tmp_path / "other.data", "/bin/true").path
    environment = {**ENVIRONMENT, "HOME": str(tmp_path)}
    result = fleet(*LATENCY, paths[0], bare, other, status=SKIPPED, env=environment)
    assert list(skipped(result)) == [str(bare)] and "stripped copy" in skipped(result)[str(bare)]
    assert result.stdout == fleet(*LATENCY, paths[0]).stdout and "added up 2 recordings" in result.stderr
    both = record(tmp_path / "both.data", "sh", "-c", f"{tmp_path}/bare 1; {calls()} 1", options=["-N"]).path
    assert "some calls may be missing" in fleet(*LATENCY, both, env=environment).stderr


def test_symbols_from_a_pipe_would_serve_only_one_recording(paths, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    assert "is a pipe" in fleet(*FLAME, *paths, "--kallsyms", tmp_path / "pipe", status=2).stderr


def test_a_folder_may_be_one_recording(paths, tmp_path):
    binaries.put(tmp_path / "host/data", paths[0].read_bytes())
    (tmp_path / "host/kcore_dir").mkdir()
    assert builds(*LATENCY, tmp_path)[0]["slowest"][0]["recording"] == str(tmp_path / "host")


@pytest.mark.parametrize("question", ["profile", "flame", "latency"])
def test_bad_recordings_are_listed_and_skipped(paths, tmp_path, question):
    binaries.put(tmp_path / "in/empty.data", b"")
    binaries.put(tmp_path / "in/cut", paths[0].read_bytes()[:50])
    binaries.put(tmp_path / "in/\x1b[2J.data", b"no recording at all")
    (tmp_path / "nothing").mkdir()
    os.mkfifo(tmp_path / "pipe")
    ask = QUESTIONS[question]()
    bad = ["in", "gone.data", "nothing", "no*match", "pipe"]
    result = fleet(*ask, *bad, *paths[:2], cwd=tmp_path, status=SKIPPED)
    assert set(skipped(result)) == {"in/empty.data", "in/cut", r"in/\x1b[2J.data", *bad[1:]}
    assert result.stdout == fleet(*ask, *paths[:2]).stdout
    (tmp_path / "out").write_text("earlier")
    assert "no recording could be used" in fleet(*ask, *bad, "-o", "out", cwd=tmp_path, status=1).stderr
    assert (tmp_path / "out").read_text() == "earlier"


@pytest.mark.skipif(bool(SANITIZER), reason="its library must be loaded first")
def test_a_recording_that_kills_its_decoder_costs_no_other(many, tmp_path):
    (tmp_path / "killer.c").write_text(r"""
        #define _GNU_SOURCE
        #include <signal.h>
        #include <string.h>
        #include <sys/syscall.h>
        #include <unistd.h>
        int open(const char* path, int flags, int mode) {
          if (strstr(path, "/11.data")) raise(SIGKILL);
          return syscall(SYS_openat, -100, path, flags, mode);
        }""")
    run("gcc", "-shared", "-fPIC", "killer.c", "-o", "killer.so", cwd=tmp_path)
    result = fleet(*FLAME, many, "-j", 1, env={**ENVIRONMENT, "LD_PRELOAD": str(tmp_path / "killer.so")}, status=SKIPPED)
    assert skipped(result) == {str(many / "11.data"): "its decoder ended with signal 9 (Killed)"}
    assert result.stdout == fleet(*FLAME, *(path for path in many.iterdir() if path.name != "11.data")).stdout


@pytest.mark.parametrize("words, message", [
    ("--flame", "name some recordings"), ("x", "ask for one of"), ("x --flame --format bolt", "ask for one of"),
    ("x --flame --latency f", "exclude each other"), ("x --latency f --folded", "--folded goes with --flame"),
    ("x --flame --json", "--json goes with --latency"), ("x --flame -o a.svg", "would not hold"),
    ("x --flame --scheduler=", "empty"), ("x --format bolt", "--binary"), ("x --flame --time soon", "soon")])
def test_wrong_usage(words, message, tmp_path):
    assert message in fleet(*words.split(), cwd=tmp_path, status=2).stderr and not list(tmp_path.iterdir())


def test_no_input_is_overwritten(tmp_path):
    binary = shutil.copy(calls(), tmp_path)
    recording = record(tmp_path / "perf.data", binary, 1).path
    before = recording.read_bytes()
    for output in (recording, binary, binary):  # the last from the cache
        assert "is the input" in fleet(*FLAME, tmp_path, "-o", output, "--cache", tmp_path / ".c", status=2).stderr
    assert (recording.read_bytes(), Path(binary).read_bytes()) == (before, calls().read_bytes())


class TestCache:
    @pytest.fixture
    def ask(self, tmp_path):
        """Checks the answer, and returns the number of results that were reused."""
        def ask(*arguments, program=BUILD / "branchline", status=0):
            options = {"env": {**ENVIRONMENT, "XDG_CACHE_HOME": str(tmp_path / "cache")}, "cwd": tmp_path, "status": status}
            result = run(program, "fleet", *arguments, **options)
            fresh = fleet(*arguments, "--no-cache", **options)
            assert (result.stdout, result.stderr.splitlines()[:-1]) == (fresh.stdout, fresh.stderr.splitlines()[:-1])
            assert reused(fresh) == 0
            return reused(result)
        return ask

    def test_only_new_and_changed_recordings_are_decoded(self, ask, paths, tmp_path):
        for name in "ab":
            shutil.copy(paths[0], tmp_path / f"{name}.data")
        assert [ask(*FLAME, "*.data"), ask(*FLAME, "*.data", "--reverse", "-j", 1)] == [0, 2]
        shutil.copy(paths[1], tmp_path / "c.data")
        assert ask(*FLAME, "*.data") == 2
        before = (tmp_path / "a.data").stat()
        (tmp_path / "a.data").write_bytes(paths[0].read_bytes().replace(b"calls\0", b"CALLS\0", 1))
        os.utime(tmp_path / "a.data", ns=(before.st_atime_ns, before.st_mtime_ns))
        assert ask(*FLAME, "*.data") == 2

    def test_options_count(self, ask, paths):
        questions = [FLAME, [*FLAME, "--inline"], [*FLAME, "--time", "0%-50%"], FLAME[:2], LATENCY, [*LATENCY, "-n", 1],
                     ["--latency", "main"], profile(), profile(form="llvm")]
        assert [ask(*question, paths[1]) for question in questions] == [0] * len(questions)
        assert ask(*profile(form="bolt"), paths[1]) == 1

    def test_binaries_and_debug_files_count(self, ask, paths, tmp_path):
        binaries.split(calls(), tmp_path / "calls", tmp_path / "aside")
        record(tmp_path / "perf.data", tmp_path / "calls", 1)
        question = [*FLAME, "perf.data", paths[0]]
        assert [ask(*question), ask(*question)] == [0, 2]
        binaries.put(tmp_path / ".debug/calls", (tmp_path / "aside").read_bytes())
        assert [ask(*question), ask(*question)] == [1, 2]
        (tmp_path / "calls").rename(tmp_path / "aside")
        assert [ask(*question, status=SKIPPED), ask(*question, status=SKIPPED)] == [1, 2]
        (tmp_path / "aside").rename(tmp_path / "calls")
        assert ask(*question) == 1

    def test_the_binary_of_a_profile_counts(self, ask, paths, tmp_path):
        other = record(tmp_path / "other.data", calls("-DOTHER", "-O0"), 1).path
        for binary in (calls(), calls("-DOTHER", "-O0")):
            shutil.copy(binary, tmp_path / "binary")
            assert ask(*profile("binary"), paths[0], other, status=SKIPPED) == 0

    def test_the_program_counts(self, ask, paths):
        assert [ask(*FLAME, paths[0]), ask(*FLAME, paths[0], program=BUILD / "branchline-toy")] == [0, 0]

    def test_it_is_private_and_survives_damage(self, ask, paths, tmp_path):
        ask(*FLAME, *paths[:2])
        kept = list((tmp_path / "cache").rglob("*"))
        files = [path for path in kept if path.is_file()]
        assert len(files) == 2 and all(path.stat().st_mode & 0o077 == 0 for path in kept)
        files[0].write_bytes(files[0].read_bytes()[:-5])
        assert ask(*FLAME, *paths[:2]) == 1

    def test_it_is_bounded(self, ask, paths, tmp_path):
        ask(*FLAME, paths[0])
        [entry] = (tmp_path / "cache").rglob("*.index")
        entry.unlink()
        for number in range(600):
            (entry.parent / f"{number:016x}.index").touch()
        ask(*FLAME, paths[0])
        assert entry.exists() and len(list(entry.parent.iterdir())) == 512

    def test_one_that_cannot_be_written_costs_a_warning(self, paths):
        result = fleet(*FLAME, paths[0], "--cache", "/dev/null/cache")
        assert "could not be kept" in result.stderr and weights(result.stdout) == folded(paths[0])


# For every Python of the cluster, and the client. Whichever worker starts the task with that number is killed.
WATCH = """
import itertools, os, sys

def watch(event, arguments):
    if event in ("socket.bind", "socket.connect") and arguments[1][0] != "127.0.0.1":
        open(os.environ["NOTES"] + "/outside", "a").write(f"{event} {arguments[1]}\\n")
        raise OSError("only loopback is allowed")
    if event == "subprocess.Popen" and "--fleet-task" in arguments[1]:
        for number in itertools.count():
            try:
                os.mkdir(f"{os.environ['NOTES']}/task-{number}")
                break
            except FileExistsError:
                pass
        if os.path.exists(f"{os.environ['NOTES']}/kill-{number}"):
            os.kill(os.getpid(), 9)

sys.addaudithook(watch)
"""


@pytest.mark.skipif(bool(SANITIZER), reason="the time goes to Dask")
class TestDask:
    PYTHON = os.environ.get("BRANCHLINE_DASK_PYTHON", "/usr/bin/python3")

    @pytest.fixture
    def environment(self, tmp_path):
        (tmp_path / "sitecustomize.py").write_text(WATCH)
        yield {**ENVIRONMENT, "PYTHONPATH": str(tmp_path), "NOTES": str(tmp_path), "TMPDIR": str(tmp_path),
               "BRANCHLINE_PYTHON": self.PYTHON}
        assert [path.read_text() for path in tmp_path.glob("outside")] == []

    def test_a_mistyped_address_ends_at_once(self, paths, environment):
        result = fleet(*FLAME, paths[0], "--scheduler", "tcp://127.0.0.1:abc", env=environment, status=1, timeout=50)
        assert "Traceback" not in result.stderr

    def test_two_workers_give_this_machines_bytes_even_if_one_is_killed(self, many, environment, tmp_path, monkeypatch):
        monkeypatch.syspath_prepend(ROOT / "bench")
        bad = binaries.put(tmp_path / "bad.data", b"bad")

        def tasks():
            return len(list(tmp_path.glob("task-*")))

        def check(question):
            arguments, options = [*QUESTIONS[question](), many.name, bad], {"cwd": many.parent, "status": SKIPPED}
            here = fleet(*arguments, **options)
            there = fleet(*arguments, "--scheduler", cluster.address, env=environment, **options)
            assert (there.stdout, there.stderr) == (here.stdout, here.stderr)

        with importlib.import_module("cluster").running(self.PYTHON, 2, environment) as cluster:
            check("llvm")
            usual = tasks()
            assert usual > 4  # so there is a tree
            check("latency")
            (tmp_path / f"kill-{tasks() + usual // 2}").touch()
            check("page")
            assert sorted(worker.poll() or 0 for worker in cluster.workers) == [-9, 0]
            assert 3 * usual < tasks() < 4 * usual

    def test_a_scheduler_that_does_not_answer(self, paths, environment):
        with socket.socket() as deaf:
            deaf.bind(("127.0.0.1", 0))
            address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
            result = fleet(*FLAME, paths[0], "--scheduler", address, status=1,
                           env={**environment, "DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "100ms"})
        assert f"connect to {address}" in result.stderr and "Traceback" not in result.stderr


def test_without_a_scheduler_it_needs_no_python(paths):
    bare = {**ENVIRONMENT, "PATH": "/nonexistent"}
    assert weights(fleet(*FLAME, paths[0], env=bare).stdout) == folded(paths[0])
    assert "module distributed" in fleet(*FLAME, paths[0], "--scheduler", "tcp://127.0.0.1:1", env=bare, status=1).stderr


def test_a_worker_with_another_build_refuses_the_task():
    assert "another build of branchline" in branchline("--fleet-task", input=b"\x03abc", status=1).stderr
