"""profile: several binaries at once, weights, and the counts file."""

import itertools
import re
import shutil
import subprocess
from types import SimpleNamespace

import pytest

from support import counts
from support.binaries import build_id
from support.consumers import PROFILED, profiled
from support.counts import OUTSIDE, binary, counts_file, field
from support.emulated import record
from support.run import branchline, run

CALLER = """int puts(const char*), in_library(int);
int (*volatile chosen)(int) = in_library;
int main(void) { int sum = 0; for (int i = 0; i < 30; ++i) sum += chosen(i); return puts(sum ? "some" : "none") < 0; }
"""


def profile(*options, **run_options):
    return branchline("profile", *options, **run_options)


def inputs(*paths):
    return [word for path in paths for word in ("-i", path)]


def stored(path, *options):
    profile("--format", "counts", "-o", path, *options)
    return path


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    """A program that calls a library through a pointer, its recording, and the counts of that."""
    folder = tmp_path_factory.mktemp("app")
    (folder / "app.c").write_text(CALLER)
    (folder / "lib.c").write_text("int in_library(int n) { return n % 3 ? n : -n; }\n")
    run("gcc", "-O1", "-g", "-shared", "-fPIC", "lib.c", "-o", "lib.so", cwd=folder)
    run("gcc", "-O1", "-g", "app.c", folder / "lib.so", "-o", "app", cwd=folder)
    data = record(folder / "data", folder / "app").path
    return SimpleNamespace(program=folder / "app", library=folder / "lib.so", data=data,
                           counts=stored(folder / "counts", "-i", data, "--with", "contexts,first-calls"))


@pytest.mark.parametrize("options", [[], ["--comms", "app", "-j3", "--chunk-size=512"]])
def test_each_of_all_binaries_gets_the_profile_that_it_gets_alone(tmp_path, app, options):
    profile("-i", app.data, "--all", "--format", "bolt", "-o", tmp_path / "all", *options)
    rows = [line.split() for line in profile("-i", app.data, "--list").stdout.splitlines()]
    files = {name: path for name, *_, path in rows if path.startswith("/")}
    assert {str(app.program), str(app.library)} < set(files.values()) and len(files) == 4
    for name, path in files.items():
        assert name == build_id(path).hex()
        alone = profile("-i", app.data, "--binary", path, "--format", "bolt", *options).stdout
        assert (tmp_path / "all" / f"{name}.branches").read_text() == alone != ""


def test_named_binaries_stand_in_for_those_that_are_gone(tmp_path, app):
    copies = [shutil.copy(path, tmp_path / f"copy{number}") for number, path in enumerate((app.program, app.library))]
    options = ["-i", app.data, "--format", "llvm", "-o", tmp_path / "out", *(f"--binary={path}" for path in copies)]
    hidden = [(path, path.rename(f"{path}.gone")) for path in (app.program, app.library)]
    try:
        assert "not found" not in profile(*options).stderr
    finally:
        for path, gone in hidden:
            gone.rename(path)
    of_program, of_library = ((tmp_path / "out" / f"{build_id(path).hex()}.prof").read_text() for path in copies)
    assert "in_library:30" in of_program and re.match(r"in_library:\d+:30\n", of_library)


def test_a_named_binary_without_a_profile_stops_all_but_any_other_is_passed_over(tmp_path, app):
    options = ["-i", app.data, "--format", "lcov", "-o", tmp_path / "out"]
    assert "wrong binary" in profile(*options, "--binary", app.program, "--binary", "/bin/true", status=1).stderr
    assert not (tmp_path / "out").exists()
    unknown = tmp_path / "unknown"
    unknown.write_bytes(counts_file(binary(b"\1" * 20, b"/gone", {counts.TAKEN: [(1, 2, 3)]})))
    assert "no profile: /gone with build ID 0101" in profile(*options, "-i", unknown, "--all").stderr
    assert "FNDA:30,in_library" in (tmp_path / "out" / f"{build_id(app.library).hex()}.info").read_text()


@pytest.mark.parametrize("form", ["llvm", "gcc", "bolt", "autofdo", "lcov", "llvm-cs", "order"])
def test_stored_counts_give_the_profile_of_their_trace(app, form):
    of_trace, of_counts = (profile("-i", path, "--binary", app.program, "--format", form)
                           for path in (app.data, app.counts))
    assert (of_counts.stdout, of_counts.stderr) == (of_trace.stdout, of_trace.stderr)


def test_merging_gives_the_same_bytes_in_any_order_and_needs_no_binary(tmp_path, app):
    program = shutil.copy(profiled("gcc", "-O1", "-g")[0], tmp_path / "program")
    recordings = [app.data, record(tmp_path / "first", program, "7").path,
                  record(tmp_path / "second", program.rename(tmp_path / "renamed"), "500").path]
    shutil.copy(tmp_path / "renamed", tmp_path / "program")
    parts = [stored(tmp_path / f"{number}.counts", "-i", path, "--with", "contexts,first-calls", f"-j{number + 1}")
             for number, path in enumerate(recordings)]
    at_once = stored(tmp_path / "all", *inputs(*recordings), "--with", "contexts,first-calls").read_bytes()
    (tmp_path / "program").unlink()
    (tmp_path / "renamed").unlink()
    for first, *rest in itertools.permutations(parts):
        pair = stored(tmp_path / "pair", *inputs(*rest))
        assert stored(tmp_path / "sum", *inputs(first, pair)).read_bytes() == at_once
    text = profile("-i", tmp_path / "sum", "--binary", profiled("gcc", "-O1", "-g")[0], "--format", "lcov").stdout
    assert "FNDA:506,common\n" in text


def test_a_format_tells_what_the_counts_were_stored_without(tmp_path, app):
    flat = stored(tmp_path / "flat", "-i", app.data, "--binary", app.program)
    options = ["-i", flat, "--binary", app.program, "--format", "llvm-cs"]
    assert "stored without --with contexts" in profile(*options, status=1).stderr
    assert "only some of the counts" in profile(*options, "-i", app.counts).stderr


def test_merging_trims_contexts_if_it_is_asked_to(tmp_path, app):
    def contexts(path):
        return profile("-i", path, "--binary", app.program, "--format", "pprof").stdout

    trimmed = stored(tmp_path / "trimmed", "-i", app.counts, "--with", "contexts", "--max-contexts", "0")
    assert trimmed.stat().st_size < app.counts.stat().st_size and contexts(trimmed) != contexts(app.counts)


def test_of_two_copies_of_a_build_the_one_with_lines_serves(tmp_path):
    whole = shutil.copy(profiled("gcc", "-O1", "-g")[0], tmp_path / "whole")
    run("strip", whole, "-o", tmp_path / "bare")
    recordings = [record(tmp_path / f"{name}.data", tmp_path / name, "7").path for name in ("bare", "whole")]
    ask = ["--all", "--format", "lcov", "-o"]
    profile(*inputs(*recordings), *ask, tmp_path / "first")
    profile(*inputs(*recordings[::-1]), *ask, tmp_path / "second")
    branchline("fleet", *recordings, *ask, tmp_path / "third")
    assert len({(tmp_path / name / f"{build_id(whole).hex()}.info").read_text()
                for name in ("first", "second", "third")}) == 1


def test_a_weight_is_for_the_inputs_that_follow_it(tmp_path, app):
    weighted = ["-i", app.data, "--weight", "3", "-i", app.counts, "-i", app.data, "--weight=2", "-i", app.counts]
    assert "in_library:270\n" in profile(*weighted, "--binary", app.program, "--format", "llvm").stdout
    assert (stored(tmp_path / "weighted", *weighted, "--with", "contexts,first-calls").read_bytes()
            == stored(tmp_path / "repeated", *inputs(*[app.counts] * 9)).read_bytes())
    huge = stored(tmp_path / "huge", "--weight=1000000000", "-i", app.counts)
    assert "more than 2^62" in profile("--weight=1000000000", "-i", huge, "--list", status=1).stderr


@pytest.mark.parametrize("flags", [(), ("-Wl,--build-id=none",)])
def test_two_builds_are_never_mixed(tmp_path, flags):
    (old, old_data), (new, new_data) = (profiled("gcc", level, "-g", *flags) for level in ("-O1", "-O2"))
    of_old = stored(tmp_path / "old", "-i", old_data, "--binary", old)
    assert re.search("wrong binary .* another build",
                     profile("-i", of_old, "--binary", new, "--format", "bolt", status=1).stderr)
    both = stored(tmp_path / "both", "-i", of_old, "-i", new_data)
    for program, data in (old, old_data), (new, new_data):
        assert len({profile("-i", path, "--binary", program, "--format", "bolt").stdout for path in (both, data)}) == 1


def test_a_file_that_was_built_again_is_not_taken_for_the_one_that_ran(tmp_path):
    program = shutil.copy(profiled("gcc", "-O1", "-g", "-Wl,--build-id=none")[0], tmp_path / "program")
    kept = stored(tmp_path / "counts", "-i", record(tmp_path / "data", program, "1").path, "--binary", program)
    run("gcc", "-O2", "-Wl,--build-id=none", PROFILED, "-o", program)
    assert "not the build that ran" in profile("-i", kept, "--all", "--format", "bolt", "-o", tmp_path / "out",
                                               status=1).stderr


PINNED_ID = bytes.fromhex("0123456789abcdef")
PINNED_MESSAGE = binary(PINNED_ID, b"/bin/pinned", {
    counts.RANGES: [(0x1000, 0x1003, 5)], counts.RANGES_AFTER_RETURN: [(0x1005, 0x1005, 2)],
    counts.CUT_RANGES: [(0x1000, 0x1001, 1)], counts.TAKEN: [(0x1003, 0x1000, 5), (0x1005, OUTSIDE, 2)],
    counts.MISPREDICTED: [(0x1003, 0x1000, 4)]}, sources=3, lacks=5,
    more=field(7, field(1, 0x1005) + field(2, b"puts") + field(3, 2)) + field(9, b"\x80\x20\x00"))
# Written by the first release. It must open in every later one.
VERSION_1 = bytes.fromhex("""
    424c434f554e54530100000028b52ffd245de902000a5b0a080123456789abcdef220b2f62696e2f70696e6e6564280330053a0b08852012
    047075747318024a03802000820104802006058a01048520000292010480200201a2010f8320050502f4bfffffffffffff0102aa01048320
    05048d9535e3""")


def test_version_1_stays_as_it_is(tmp_path):
    (tmp_path / "code.s").write_text("start: nop; dec %eax; jnz start; jmp *%rax\n")
    run("gcc", "-nostdlib", "-static", f"-Wl,--build-id=0x{PINNED_ID.hex()},-Ttext=0x401000,-e0x401000",
        "code.s", "-o", "pinned", cwd=tmp_path)
    for contents in VERSION_1, counts_file(PINNED_MESSAGE):
        (tmp_path / "kept").write_bytes(contents)
        assert profile("-i", "kept", "--binary", "pinned", "--format", "bolt", cwd=tmp_path).stdout == (
            "B 401003 401000 5 4\nB 401005 0 2 0\nF 401000 401001 1\nF 401000 401003 5\nf 401005 401005 2\n")
        assert profile("-i", tmp_path / "kept", "--list").stdout.split() == [
            PINNED_ID.hex(), "7", "trace,branch-stacks,first-calls", "/bin/pinned"]
        again = stored(tmp_path / "again", "-i", tmp_path / "kept").read_bytes()
        assert again[:12] == VERSION_1[:12]
        assert subprocess.check_output(["zstd", "-d"], input=again[12:]) == PINNED_MESSAGE


def test_a_cut_or_damaged_file_is_refused(tmp_path, app):
    def refusal(contents):
        (tmp_path / "bad").write_bytes(contents)
        (tmp_path / "out").write_text("earlier")
        result = profile("-i", app.counts, "-i", tmp_path / "bad", "--format", "counts", "-o", tmp_path / "out", status=1)
        assert (tmp_path / "out").read_text() == "earlier" and f"{tmp_path / 'bad'}: " in result.stderr
        return result.stderr

    whole = app.counts.read_bytes()
    for size in 3, 10, 12, 14, len(whole) // 2, len(whole) - 1:
        assert "is cut short" in refusal(whole[:size])
    for at in 12, len(whole) // 2, len(whole) - 1:
        assert "is damaged" in refusal(whole[:at] + bytes([whole[at] ^ 16]) + whole[at + 1:])
    assert "more bytes follow" in refusal(whole + whole)
    assert "has version 2" in refusal(counts_file(PINNED_MESSAGE, version=2))
    for message, problem in [
            (PINNED_MESSAGE[:-1], "malformed"), (field(1, 5), "has no length"),
            (binary(PINNED_ID, b"x", {}, more=field(15, 1)), "unknown field"),
            (binary(PINNED_ID, b"x", {}, more=field(8, field(2, 1))), "contexts has the unknown field"),
            (binary(PINNED_ID, b"x", {}, more=field(8, field(1, field(9, 1)))), "context has the unknown field"),
            (binary(PINNED_ID, b"x", {}, more=field(8, field(1, field(7, field(9, 1))))), "call has the unknown field"),
            (binary(PINNED_ID, b"x", {}, sources=0), "no source"),
            (binary(PINNED_ID, b"x", {counts.RANGES: [(9, 1, 1)]}), "impossible"),
            (binary(PINNED_ID, b"x", {counts.TAKEN: [(9, 1, 1), (2, 1, 1)]}), "out of order"),
            (binary(PINNED_ID, b"x", {counts.TAKEN: [(1, 1, 2**63), (2, 1, 2**63)]}), "2^62")]:
        assert problem in refusal(counts_file(message))


def test_a_path_in_the_list_stays_text(tmp_path):
    (tmp_path / "counts").write_bytes(counts_file(binary(PINNED_ID, b"/a\x1b[2J\nb", {})))
    assert profile("-i", tmp_path / "counts", "--list").stdout.endswith("/a\\x1b[2J\\x0ab\n")


@pytest.mark.parametrize("options, words", [
    ("--all --format bolt", "name a folder with -o"),
    ("--all --binary app --format bolt -o out", "exclude each other"),
    ("--list --format bolt", "exclude each other"),
    ("--format bolt", "both needed"),
    ("--list --weight 2", "and none does"),
    ("--list --weight 2 --weight 3 -i data", "between two weights"),
    ("--list --weight 0.5 -i data", "--weight"),
    ("--list --pid 1", "no times, CPUs or threads"),
    ("--binary app --format bolt --with first-calls", "goes with --format counts"),
    ("--format counts -o counts", "is the input"),
])
def test_options_that_do_not_go_together(app, options, words):
    assert words in profile("-i", "counts", *options.split(), cwd=app.data.parent, status=2).stderr
