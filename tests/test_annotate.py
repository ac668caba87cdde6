"""annotate, branches and diff, against what the program is known to do, and against perf and objdump."""

import collections
import json
import os
import re
import shutil

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.run import ROOT, branchline, perf, run

SOURCE = ROOT / "tests" / "programs" / "branch_patterns.c"
ODD_JOBS = ["--jobs", "3", "--chunk-size", "300"]
Traced = collections.namedtuple("Traced", "path binary instructions prefix")


def answer(*arguments):
    return json.loads(branchline(*arguments, "--json").stdout)


def line_of(mark):
    return next(number for number, text in enumerate(SOURCE.read_text().splitlines(), 1) if f"// {mark}" in text)


def trace(path, binary, prefix):
    made = record_arm(path, binary, terms="cycacc", cpus="0-1") if prefix else record(path, binary, terms="cyc")
    return Traced(path, binary, made.instructions, prefix)


@pytest.fixture(scope="module", params=["", "aarch64-linux-gnu-"], ids=["pt", "coresight"])
def traced(request, tmp_path_factory):
    binary = (arm_program if request.param else program)(SOURCE.name, "-static")
    return trace(tmp_path_factory.mktemp("patterns") / "perf.data", binary, request.param)


@pytest.fixture(scope="module")
def branches(traced):
    return answer("branches", "-i", traced.path)


def only(items, **facts):
    [item] = [item for item in items if facts.items() <= item.items()]
    return item


def build(folder, text, prefix="", name="a.c"):
    folder.mkdir(exist_ok=True)
    (folder / name).write_text(text)
    os.utime(folder / name, (0, 0))
    run(prefix + "gcc", "-O1", "-g", "-static", folder / name, "-o", folder / name[0])
    return trace(folder / f"{name[0]}.data", folder / name[0], prefix)


def test_every_instruction_has_the_count_that_perf_gives(traced):
    result = answer("annotate", "-i", traced.path, "--percent-limit", "0")
    ours = {int(row["address"], 16): row["count"]
            for function in result["functions"] for row in function["code"] if row["count"]}
    assert result["instructions"] == sum(ours.values()) == traced.instructions
    decode = branchline if traced.prefix else perf  # perf 6.1 repeats addresses in CoreSight
    theirs = collections.Counter(decode("script", "-i", traced.path, "--itrace=i1i", "-F", "ip").stdout.split())
    assert sorted(ours.values()) == sorted(theirs.values())
    for row in only(result["functions"], function="search")["code"]:
        assert row["count"] == theirs[row["address"][2:]]


def test_the_listing_is_objdumps_with_what_did_not_run(traced):
    [function] = answer("annotate", "dispatch", "-i", traced.path)["functions"]
    listing = run(traced.prefix + "objdump", "--disassemble=dispatch", "--no-show-raw-insn", traced.binary).stdout
    assert [row["address"][2:] for row in function["code"]] == re.findall(r"^ +([0-9a-f]+):", listing, re.M)
    assert {row["count"] for row in function["code"]} == {0, 2000}
    assert only(function["lines"], line=line_of("indirect"))["text"].strip().startswith("action();")
    assert [row["targets"] for row in function["code"] if "targets" in row] == [
        [{"target": "often", "count": 1500}, {"target": "seldom", "count": 500}]]


def test_text_has_counts_source_and_shares(traced):
    text = branchline("annotate", "-i", traced.path, "-s", "repeat", "--stdio", "-l", "--asm-raw").stdout
    assert re.search(rf"^ +220 +\S+% +\S+% +{line_of('body')} +hit\(\);", text, re.M)
    assert "taken 86.4% (190 of 220)" in text and "<hit>" in text and "Hottest lines" in text
    bare = branchline("annotate", "repeat", "-i", traced.path, "--no-source", "-M", "intel").stdout
    assert "hit();" not in bare and "%e" not in bare and "taken 86.4%" in bare


def test_time_is_shared_among_all_instructions(traced):
    result = answer("annotate", "-i", traced.path, "--percent-limit", "0")
    assert result["unit"] == ("cycles" if traced.prefix else "ns")
    assert sum(function["time"] for function in result["functions"]) == pytest.approx(result["time"], abs=1)
    coin = only(result["functions"], function="coin")
    # The simulated processor runs two instructions in a cycle, at 3 GHz.
    assert coin["time"] / coin["instructions"] == pytest.approx(1 / 2 if traced.prefix else 1 / 6, rel=0.25)


def test_without_cycles_there_are_no_times(tmp_path):
    path = record(tmp_path / "perf.data", program(SOURCE.name, "-static")).path
    result = answer("annotate", "coin", "-i", path)
    assert (result["unit"], result["time"], result["functions"][0]["time"]) == (None, None, None)
    assert "counts no cycles" in branchline("annotate", "coin", "-i", path).stdout


def test_two_windows_add_up_to_the_whole(traced):
    times = branchline("script", "-i", traced.path, "--itrace=i20000i", "--ns", "-F", "time").stdout.split()
    middle = int(times[len(times) // 2].strip(":").replace(".", ""))
    seconds = [f"{time // 10**9}.{time % 10**9:09}" for time in (middle, middle + 1)]
    counts = [answer("annotate", "coin", "-i", traced.path, *window)["functions"][0]["code"][0]["count"]
              for window in (["--time", f",{seconds[0]}"], ["--time", f"{seconds[1]},"])]
    assert all(counts) and sum(counts) == 2000


def test_a_wrong_name_gets_suggestions(traced):
    assert "nearest names are: search" in branchline("annotate", "serch", "-i", traced.path, status=1).stderr


def test_sources_may_have_moved_or_changed_and_must_be_files(tmp_path):
    path = build(tmp_path / "old", "volatile int v; int main(void) {\n\tv = 7; // \x1b[2J\n}\n").path
    source = tmp_path / "old" / "a.c"
    assert "        v = 7; // \\x1b[2J" in branchline("annotate", "main", "-i", path).stdout
    os.utime(source, (4e9, 4e9))
    assert "a.c (changed since the recording)" in branchline("annotate", "main", "-i", path).stdout
    shutil.move(source, tmp_path / "a.c")
    os.mkfifo(source)
    assert "a.c (cannot be read)" in branchline("annotate", "main", "-i", path).stdout
    moved = ["--prefix", tmp_path, "--prefix-strip", len(source.parts) - 2]
    assert "v = 7;" in branchline("annotate", "main", "-i", path, *moved).stdout


def test_random_is_told_from_alternating(branches):
    chance, turns, twentieth, never = (only(branches["branches"], line=line_of(mark), file=str(SOURCE))
                                       for mark in ("chance", "turns", "twentieth", "never"))
    assert [one["pattern"] for one in (chance, turns, twentieth, never)] == [
        "random", "alternating", "regular", "one-way"]
    assert 900 < chance["taken"] < 1100 and 900 < chance["misses"] < 1100
    assert (turns["taken"], turns["not_taken"], turns["changes"]) == (1000, 1000, 1999) and turns["misses"] < 10
    assert branches["branches"][0] == chance


@pytest.mark.parametrize("function, trips", [
    ("repeat", {5: 20, 12: 10}), ("search", {4: 15, 9: 15}), ("descend", {3: 1 + 3 + 9 + 27})])
def test_trip_counts_also_with_a_break_and_with_recursion(branches, function, trips):
    loop = only(branches["loops"], function=function)
    assert {bar["trips"]: bar["entries"] for bar in loop["histogram"]} == trips


def test_indirect_calls(branches):
    call = only(branches["indirect"], function="dispatch")
    assert (call["kind"], call["count"], call["changes"], call["line"]) == ("call", 2000, 999, line_of("indirect"))


def test_each_thread_has_its_own_patterns(tmp_path):
    path = build(tmp_path, """#include <pthread.h>
        #include <unistd.h>
        __attribute__((noipa)) void* laps(void* count) { long n = 0; do usleep(1); while (++n < (long)count); return 0; }
        int main(void) { pthread_t t; pthread_create(&t, 0, laps, (void*)70); laps((void*)50); pthread_join(t, 0); }
        """).path
    [loop] = answer("branches", "laps", "-i", path)["loops"]
    assert loop["histogram"] == [{"trips": 50, "entries": 1}, {"trips": 70, "entries": 1}]


@pytest.mark.parametrize("level", ["-O0", "-O1", "-O2"])
def test_exceptions_spoil_no_trip_count(tmp_path, level):
    (tmp_path / "a.cpp").write_text("""#include <setjmp.h>
        #define APART extern "C" __attribute__((noipa))
        volatile int sink, tries;
        jmp_buf back;
        APART void flaky() { if (++tries % 5 != 0) throw 1; }
        APART void insist() { for (;;) try { flaky(); break; } catch (int) { ++sink; } ++sink; }
        APART void leap(int i) { if (i % 3 == 0) longjmp(back, 1); }
        APART void serve(int n) { for (volatile int i = 0; i < n; i = i + 1) if (setjmp(back) == 0) leap(i); }
        APART void fail() { throw 1; }
        APART void retry(int n) { for (int i = 0; i < n; ++i) try { fail(); } catch (int) { ++sink; } }
        APART void step(int i) { if (i == 2) throw 1; }
        APART void nest(bool is_outer, int n, bool throws) {
          for (int i = 0; i < n; ++i, ++sink) if (is_outer) try { nest(false, 4, i % 2); } catch (int) {} else step(throws ? i : 0);
        }
        int main() { for (int i = 0; i < 3; ++i) retry(10), nest(true, 10, false), insist(), serve(10); }""")
    run("g++", level, "-g", "-static", "a.cpp", "-o", "a", cwd=tmp_path)
    path = record(tmp_path / "data", tmp_path / "a").path
    more = level == "-O0"  # the test is at the top
    for function, trips in [("retry", {10 + more: 3}), ("nest", {4 + more: 15, 10 + more: 3}), ("insist", {5: 3}),
                            ("serve", {10 + more: 3})]:
        bars = [bar for loop in answer("branches", function, "-i", path)["loops"] for bar in loop["histogram"]]
        assert {bar["trips"]: bar["entries"] for bar in bars} == trips


def test_a_loop_at_the_entry_and_a_branch_out_of_a_filter(tmp_path):
    code = pt.assemble("""
        .type main, @function; main: nop; jnz main; jz out; nop; .size main, . - main
        out: ret""")
    steps = pt.start(code.main) + pt.tnt("TTN") + pt.disable(code.out)
    result = answer("branches", "main", "-i", pt.recording(tmp_path, code, steps))
    assert [(one["taken"], one["not_taken"]) for one in result["branches"]] == [(2, 1), (1, 0)]
    assert result["loops"][0]["histogram"] == [{"trips": 3, "entries": 1}]


@pytest.fixture(scope="module")
def rebuilt(traced, tmp_path_factory):
    """One line is changed, and all are moved down by two."""
    text = "// moved\n\n" + SOURCE.read_text().replace("number % 20 == 0", "number % 10 == 0")
    return build(tmp_path_factory.mktemp("rebuilt"), text, traced.prefix, "b.c")


def test_diff_names_the_changed_line(traced, rebuilt):
    result = answer("diff", traced.path, rebuilt.path)
    assert [(edit["edit"], edit["function"], edit["before"]["line"], edit["after"]["line"]) for edit in result["edits"]
            ] == [("edited", "every_twentieth", line_of("twentieth"), line_of("twentieth") + 2)]
    assert (result["before"]["instructions"], result["after"]["instructions"]) == (
        traced.instructions, rebuilt.instructions)
    hit = only(result["functions"], function="hit")
    assert hit["after"]["calls"] - hit["before"]["calls"] == 100
    [path] = [one for one in result["paths"] if one["path"][-2:] == ["every_twentieth", "hit"]]
    assert (path["before"]["calls"], path["after"]["calls"]) == (100, 200)
    line = only(result["lines"], function="hit")
    assert line["after"]["count"] - line["before"]["count"] == 100
    assert re.search(r"edited +every_twentieth +b\.c:\d+ +if \(number % 10", branchline(
        "diff", traced.path, rebuilt.path).stdout)


def test_diff_needs_no_source_to_find_the_line(traced, rebuilt, tmp_path):
    edits = answer("diff", traced.path, rebuilt.path, "--prefix", tmp_path)["edits"]
    assert [(edit["edit"], edit["after"]["line"], edit["after"]["text"]) for edit in edits] == [
        ("code", line_of("twentieth") + 2, None)]


def test_flame_shows_the_change(traced, rebuilt):
    words = ["flame", "--diff", traced.path, "-i", rebuilt.path, "--weight", "instructions"]
    lines = [line.rsplit(" ", 2) for line in branchline(*words, "--folded").stdout.splitlines()]
    assert [sum(int(line[side]) for line in lines) for side in (1, 2)] == [traced.instructions, rebuilt.instructions]
    [(before, after)] = [line[1:] for line in lines if line[0].endswith(";every_twentieth;hit")]
    assert 2 * int(before) == int(after)
    page = json.loads(re.search(r'application/json">(.*)', branchline(*words, "-o", "-").stdout)[1])
    assert page["before"][0] == traced.instructions and 3 * len(page["before"]) == len(page["boxes"])


def test_a_recording_does_not_differ_from_itself(traced):
    assert set(answer("diff", traced.path, traced.path)["changed"].values()) == {0}


@pytest.mark.threads
def test_output_does_not_depend_on_jobs(traced, rebuilt):
    for command in (["annotate", "--percent-limit", "0.5"], ["branches"], ["diff", rebuilt.path]):
        command += ["--json", "-i", traced.path]
        assert branchline(*command, "--jobs", "1").stdout == branchline(*command, *ODD_JOBS).stdout
