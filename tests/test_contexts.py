"""profile by calling context, with pseudo-probes, and with cold code, against clang and its tools."""

import functools
import re
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from support import pt
from support.consumers import LLVM
from support.emulated import arm_program, record, record_arm
from support.perfdata import Feature
from support.run import ENVIRONMENT, ROOT, SANITIZER, branchline, perf, run

SOURCE = ROOT / "tests" / "programs" / "contexts.c"
ANCHORS = {"probes": ("-fpseudo-probe-for-profiling",), "lines": ("-fdebug-info-for-profiling",)}
CLANG = (LLVM / "clang", "-O2", "-g", "-ffunction-sections")

both_anchors = pytest.mark.parametrize("anchors", ANCHORS)
mostly_other_tools = pytest.mark.skipif(bool(SANITIZER), reason="the time goes to other tools")

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-contexts-")


def new_path(name):
    return Path(tempfile.mkdtemp(dir=_FOLDER.name)) / name


@functools.cache
def built(anchors, *flags):
    binary = new_path("contexts")
    run(*CLANG, *ANCHORS[anchors], *flags, "-fuse-ld=lld", "-Wl,--build-id", SOURCE, "-o", binary)
    return binary


@functools.cache
def traced(anchors, part="all", *flags, terms=""):
    binary = built(anchors, *flags)
    return binary, record(new_path("data"), binary, part, terms=terms, options=["--per-thread"] * ("tsc=0" in terms)).path


def profile(binary, recording, form, *options, **run_options):
    return branchline("profile", "--binary", binary, "-i", recording, "--format", form, *options,
                      **run_options)


def written(binary, recording, form, *options):
    path = new_path(form)
    assert "warning" not in profile(binary, recording, form, "-o", path, *options).stderr
    return path


def parsed(text):
    """The entries and the lines of each context."""
    return {name: (int(entries), body.splitlines())
            for name, entries, body in re.findall(r"^\[(.*)\]:\d+:(\d+)\n((?: .*\n)*)", text, re.M)}


def entries_of(function, text):
    """By the names of the callers, with the entries of each of their call sites."""
    found = {}
    for name, (entries, _) in parsed(text).items():
        *callers, callee = re.sub(r"_ZL\d+(\w+)[iv]\.__uniq\.\d+|:[\d.]+", r"\1", name).split(" @ ")
        if callee == function:
            found.setdefault(" ".join(callers), []).append(entries)
    return found


def sums_by_function(text):
    sums = Counter()
    for name, (entries, lines) in parsed(text).items():
        function = name.split(" @ ")[-1]
        sums[function, "entries"] += entries
        for place, count in (line.split()[:2] for line in lines if "!" not in line):
            sums[function, place] += int(count)
    return sums


def as_text(path):
    """What LLVM reads from a file, in its own order."""
    return run(LLVM / "llvm-profdata", "merge", "--sample", "--text", path, "-o", "-").stdout


def compiled(anchors, path, *flags):
    """The assembly of each function, and the section that it is in."""
    result = run(*CLANG, *ANCHORS[anchors], f"-fprofile-sample-use={path}", *flags, "-S", SOURCE, "-o", "-")
    assert result.stderr == ""
    pattern = r"\.section\s+(\.text[.a-z]*)\.(\w+),[^\n]*\n(?:[^\n]*\n){1,4}\2:(.*?)\.Lfunc_end"
    return {name: (section, code) for section, name, code in re.findall(pattern, result.stdout, re.S)}


@mostly_other_tools
@both_anchors
@pytest.mark.parametrize("form", ["llvm-cs", "llvm-cs-extbinary"])
def test_clang_inlines_a_call_only_where_it_is_hot(anchors, form):
    def calls_left(form):
        functions = compiled(anchors, written(*traced(anchors), form))
        return [set(re.findall(r"callq\s+(\w+)", functions[name][1]))
                for name in ("hot_caller", "cold_caller")]

    assert calls_left(form) == [set(), {"leaf"}]
    hot, cold = calls_left("llvm")
    assert hot == cold


@both_anchors
def test_contexts_follow_every_kind_of_call(anchors):
    text = profile(*traced(anchors), "llvm-cs").stdout
    assert entries_of("leaf", text) == {"main hot_caller middle": [1000], "main cold_caller middle": [1]}
    assert entries_of("descend", text) == {"main": [1], "main descend": [50]}
    assert entries_of("ping", text) == {"main": [1], "main ping pong": [20]}
    assert entries_of("pong", text) == {"main ping": [1], "main ping pong ping": [20]}
    assert entries_of("wrapper", text) == {"main inlines": [1, 1]}
    # Clang cannot follow a context through qsort.
    assert entries_of("tick", text) == {"main jumps": [1000], "main jumps_by_pointer": [1000],
                                        "main inlines wrapper": [1], "compare": [1]}
    assert any(line.endswith(": 1 atoi:1") for line in parsed(text)["main"][1])


@pytest.mark.parametrize("terms", ["cyc", "noretcomp", "tsc=0,mtc=0"])
def test_the_kind_of_trace_does_not_matter(terms):
    assert (profile(*traced("probes", terms=terms), "llvm-cs").stdout ==
            profile(*traced("probes"), "llvm-cs").stdout)


@both_anchors
def test_coresight(anchors):
    binary = built(anchors, "--target=aarch64-linux-gnu")
    text = profile(binary, record_arm(new_path("data"), binary, "all").path, "llvm-cs").stdout
    assert entries_of("leaf", text) == {"main hot_caller middle": [1000], "main cold_caller middle": [1]}
    assert entries_of("tick", text) == entries_of("tick", profile(*traced(anchors), "llvm-cs").stdout)


def test_probes_of_functions_that_thin_lto_has_renamed(tmp_path):
    (tmp_path / "a.c").write_text("""volatile int sink;
        __attribute__((noinline)) static void hidden(void) { ++sink; }
        void shown(void) { hidden(); ++sink; }""")
    (tmp_path / "b.c").write_text("void shown(void); int main(void) { shown(); shown(); }")
    run(*CLANG, *ANCHORS["probes"], "-flto=thin", "-fuse-ld=lld", "a.c", "b.c", cwd=tmp_path)
    assert ".llvm." in run("nm", tmp_path / "a.out").stdout
    text = profile(tmp_path / "a.out", record(tmp_path / "data", tmp_path / "a.out").path, "llvm-cs").stdout
    assert entries_of("hidden", text) == {"main shown": [1, 1]}


def test_a_call_that_has_lost_its_probe_counts_in_the_base(tmp_path):
    (tmp_path / "a.c").write_text("""volatile int sink;
        void step(int x) { sink += x; sink *= 3; }
        __attribute__((noinline)) void either(int x) { if (sink & 1) step(x); else step(x); ++sink; }
        int main(void) { for (int i = 0; i < 9; ++i) either(i); }""")
    run(*CLANG, *ANCHORS["probes"], "a.c", cwd=tmp_path)
    binary, recording = tmp_path / "a.out", record(tmp_path / "data", tmp_path / "a.out").path
    assert entries_of("step", profile(binary, recording, "llvm-cs").stdout) == {"": [9]}
    assert re.search(r"^step:\d+:9$", profile(binary, recording, "llvm").stdout, re.M)


def as_one_sample(binary, recording):
    """perf's branches within main as a sample with a stack, in the text that llvm-profgen reads."""
    lines = perf("script", "-i", recording, "--itrace=b", "-F", "ip,addr,sym,flags", "--show-mmap-events").stdout
    (mapping,) = re.findall(rf"PERF_RECORD_MMAP2.* r-xp {binary}$", lines, re.M)
    branches = re.findall(r"^ *(?:call|return|jmp|jcc) +(\w+) (\S+) => +(\w+) (\S+)$", lines, re.M)
    inside = [index for index, branch in enumerate(branches) if "main" in branch]
    branches = branches[inside[0] + 1:inside[-1]]
    stack = " ".join(f"0x{source}/0x{target}/P/-/-/0" for source, _, target, _ in reversed(branches))
    return f"{mapping}\n\n\t {branches[-1][2]}\n {stack}\n"


@mostly_other_tools
@both_anchors
def test_contexts_equal_llvm_profgens(tmp_path, anchors):
    binary, recording = traced(anchors, "plain")
    (tmp_path / "sample").write_text(as_one_sample(binary, recording))
    run(LLVM / "llvm-profgen", "--binary", binary, "--perfscript", tmp_path / "sample", "--format=text",
        "--csspgo-preinliner=0", "--gen-cs-nested-profile=0", "--csprof-merge-cold-context=0",
        "-o", tmp_path / "theirs")
    # With lines, llvm-profgen counts the entries of a recursion in one more context, which is empty,
    # and none for a call that was inlined. It counts that call twice if its line has code too.
    text = (tmp_path / "theirs").read_text().replace(": 2 wrapper:1", ": 1 wrapper:1")
    theirs = {name: context for name, context in parsed(text).items() if context[1]}
    ours = parsed(profile(binary, recording, "llvm-cs").stdout)
    assert len(ours) > 15 and ours.keys() == theirs.keys()

    def counted(name, context):
        entries, lines = context
        has_entries = anchors == "probes" or not re.search("descend|p[io]ng|wrapper", name)
        return has_entries and entries, [line for line in lines if not re.search(r": 0$|^ 65\d{3}:", line)]  # or line 0

    for name in ours.keys() - {"main"}:  # the sample lacks its first and last instructions
        assert counted(name, ours[name]) == counted(name, theirs[name]), name


@mostly_other_tools
def test_the_flat_profile_with_probes_equals_llvm_profgens(tmp_path):
    binary, recording = traced("probes", "plain")
    run(LLVM / "llvm-profgen", "--binary", binary, "--format=text", "-o", tmp_path / "theirs",
        "--unsymbolized-profile", written(binary, recording, "llvm-profgen"))
    ours = as_text(written(binary, recording, "llvm"))
    assert "!CFGChecksum" in ours and ours == as_text(tmp_path / "theirs")


def test_a_binary_that_has_lost_its_probes_is_refused(tmp_path):
    binary, recording = traced("probes")
    run("objcopy", "-R", ".pseudo_probe", binary, tmp_path / "without")
    for form in ("llvm", "llvm-cs"):
        assert "lost its section .pseudo_probe" in profile(tmp_path / "without", recording, form, status=1).stderr


def test_trimming_keeps_the_hottest_contexts_and_every_count():
    binary, recording = traced("probes", "many")
    texts = {budget: profile(binary, recording, "llvm-cs", "--max-contexts", budget).stdout
             for budget in (0, 5, 300, 1_000_000)}
    assert len(parsed(texts[1_000_000])) > 2500
    for budget, text in texts.items():
        calls = [name for name, (_, lines) in parsed(text).items() if "@" in name and " !Attributes: 1" not in lines]
        assert min(budget, 2500) // 2 <= len(calls) <= budget
        assert sums_by_function(text) == sums_by_function(texts[0])
    assert entries_of("leaf", texts[0]) == {"": [1001]}
    assert "--max-contexts" in profile(binary, recording, "llvm-cs", "--max-contexts", "-1", status=2).stderr


def test_a_context_that_comes_after_many_cold_ones_is_kept():
    text = profile(*traced("probes", "many"), "llvm-cs", "--max-contexts", 300).stdout
    assert entries_of("leaf", text)["main hot_caller middle"] == [1000]


@pytest.mark.threads
@pytest.mark.parametrize("form", ["llvm-cs-extbinary", "pprof"])
def test_jobs_do_not_matter(form):
    assert len({written(*traced("probes", "many"), form, "--max-contexts", 300, *options).read_bytes()
                for options in (["-j1"], ["-j3", "--chunk-size=4096"])}) == 1


@pytest.mark.parametrize("source, arguments", [
    ("threads.c", []), ("coroutines.c", ["moving"]), ("coroutines.c", ["longjmp"]), ("signals.c", []), ("forks.c", [])])
def test_no_instruction_is_lost_or_counted_twice(tmp_path, source, arguments):
    binary = tmp_path / "program"
    # Inlined, a coroutine would keep the address of the first thread's variables when it moves.
    run(*CLANG, *ANCHORS["probes"], "-Dnoipa=noinline", "-pthread", SOURCE.with_name(source), "-o", binary)
    recording = record(tmp_path / "data", binary, *arguments, options=["-C", "0-1"]).path
    flat = tmp_path / "flat"
    run(LLVM / "llvm-profdata", "merge", "--sample", "--text", "--convert-sample-profile-layout=flat",
        written(binary, recording, "llvm"), "-o", flat)
    expected = sums_by_function(re.sub(r"(?m)^(\S+)(:\d+:\d+)$", r"[\1]\2", flat.read_text()))
    ours = sums_by_function(profile(binary, recording, "llvm-cs").stdout)
    assert +ours and +ours == +expected


def test_recordings_and_stored_counts_add_up(tmp_path):
    binary, first = traced("probes")
    _, second = traced("probes", "plain")
    both = profile(binary, first, "llvm-cs", "-i", second).stdout
    assert entries_of("leaf", both)["main hot_caller middle"] == [2000]
    assert entries_of("tick", both)["main jumps"] == [1000]
    stored = written(binary, first, "counts", "--with", "contexts")
    assert profile(binary, second, "llvm-cs", "-i", stored).stdout == both


@mostly_other_tools
@both_anchors
@pytest.mark.parametrize("form", ["llvm", "llvm-cs"])
def test_llvm_reads_the_same_from_text_and_binary(anchors, form):
    text, binary = (written(*traced(anchors), name) for name in (form, f"{form}-extbinary"))
    assert as_text(binary) == as_text(text) != ""

    def summary(path):
        ir = run(*CLANG, *ANCHORS[anchors], f"-fprofile-sample-use={path}", "-S", "-emit-llvm", SOURCE, "-o", "-").stdout
        return re.findall(r'!\{(!"(?:\w+Count|Num\w+)", i64 \d+|i32 \d+, i64 \d+, i32 \d+)\}', ir)

    assert summary(binary) == summary(text) != []


@mostly_other_tools
@both_anchors
@pytest.mark.parametrize("form", ["llvm", "llvm-cs"])
def test_clang_takes_what_never_ran_for_cold_but_not_what_is_new(anchors, form):
    def sections(form):
        functions = compiled(anchors, written(*traced(anchors), form), "-DLATER")
        return [functions[name][0] for name in ("never", "branch_out", "added_later", "hot_caller")]

    assert sections(f"{form}-extbinary") == [".text.unlikely", ".text.unlikely", ".text", ".text.hot"]
    assert sections(form) == [".text", ".text", ".text", ".text.hot"]


def test_nothing_is_called_cold_unless_the_trace_is_whole(tmp_path):
    binary, recording = traced("lines")

    def cold(recording, *options):
        result = profile(binary, recording, "llvm-extbinary", "-o", tmp_path / "out", *options)
        return b"\0never\0" in (tmp_path / "out").read_bytes(), "lists no functions as cold" in result.stderr

    assert cold(recording) == (True, False)
    assert "\nnever\n" in run(LLVM / "llvm-profdata", "show", "--sample", "--show-prof-sym-list", tmp_path / "out").stdout
    branchline("inject", "--itrace=i100il", "--strip", "-i", recording, "-o", tmp_path / "samples")
    assert cold(tmp_path / "samples") == (False, True)
    assert cold(recording, "--comms", binary.name) == (False, True)
    assert cold(record(tmp_path / "cpus", binary, "all", options=["-C", "0-1"]).path) == (True, False)
    # `perf inject` puts its own command line in place of the recorder's.
    branchline("record", "--emulate", "-qSe", "-o", tmp_path / "snapshot", "--", binary, "all")
    perf("inject", "-b", "-i", tmp_path / "snapshot", "-o", tmp_path / "injected")
    for partial in tmp_path / "snapshot", tmp_path / "injected":
        assert cold(partial) == (False, True)
        assert "code without a count may have run" in profile(binary, partial, "lcov").stderr
    assert "warning" not in profile(binary, recording, "lcov").stderr


@pytest.mark.parametrize("words, forks, is_whole", [
    *((words, False, False) for words in ("-D9 app", "-o x -qD 9 app", "--del=9", "--kcore --max-size 1G", "-C 0", "-t 7",
                                          "-e intel_pt/aux-action=start-paused/ app", "--control fd:3")),
    *((words, False, True) for words in ("-oD app", "--data app", "-e intel_pt//u cc -DNDEBUG", "-q make -C src",
                                         "--mmap-pages=8 app --delay", "--per-thread -- app -D")),
    ("--per-thread app", True, False), ("-qa app", True, True)])
def test_the_recorders_options_tell_of_a_part(tmp_path, words, forks, is_whole):
    code = pt.assemble("start: nop; jz start; jmp *%rax")
    data = pt.empty_recording(code)
    line = ["perf", "record", *words.split()]
    data.features[Feature.CMDLINE] = data.pack("I", len(line)) + b"".join(map(data.string, line))
    if forks:
        data.fork(pt.PID, pt.PID, tid=pt.PID + 1, time=5)
    data.auxtrace(pt.start(code.start) + pt.tnt("TN") + pt.disable(), reference=pt.START * 1000, tid=pt.PID)
    result = profile(code.path, data.write(tmp_path / "data"), "lcov", status=1)
    assert "no line information" in result.stderr
    assert ("may have run" not in result.stderr) == is_whole


def test_a_snapshot_of_coresight_is_a_part(tmp_path):
    binary = arm_program("calls.c", "-static")
    for options, is_whole in ([], True), (["-Se"], False):
        branchline("record", "--emulate", *options, "-o", recording := tmp_path / "data", "--", binary, 1)
        assert ("may have run" not in profile(binary, recording, "lcov").stderr) == is_whole


NAMESAKES = {"one.c": """volatile int v;
__attribute__((noinline)) static void helper(int n) { v = n * 7; }
void one(int n) { helper(n); }
""", "two.c": """extern volatile int v; void one(int);
__attribute__((noinline)) static void helper(int n) { for (int i = 0; i < n; ++i) v += i; }
int main(int count, char** words) { if (count > 1) one(count); for (int i = 0; i < 100; ++i) helper(i + count); }
"""}


@pytest.fixture
def namesakes(tmp_path):
    for name, text in NAMESAKES.items():
        (tmp_path / name).write_text(text)
    return [tmp_path / name for name in NAMESAKES]


def test_a_function_that_lto_has_numbered_keeps_its_name(tmp_path, namesakes):
    run(*CLANG, *ANCHORS["lines"], "-flto", "-fuse-ld=lld", *namesakes, "-o", binary := tmp_path / "app")
    assert re.search(r" helper\.\d+$", run("nm", binary).stdout, re.M)
    recording = record(tmp_path / "data", binary).path
    assert re.search(r"^helper:\d+:100$", profile(binary, recording, "llvm").stdout, re.M)
    assert entries_of("helper", profile(binary, recording, "llvm-cs").stdout) == {"main": [100]}
    run(*CLANG, *ANCHORS["lines"], f"-fprofile-sample-use={written(binary, recording, 'llvm-extbinary')}", "-c",
        namesakes[1], "-o", tmp_path / "two.o")
    assert ".text.hot.helper" in run("objdump", "-t", tmp_path / "two.o").stdout


@pytest.mark.parametrize("form", ["llvm", "llvm-cs"])
def test_namesakes_get_a_warning(tmp_path, namesakes, form):
    run(*CLANG, *ANCHORS["lines"], *namesakes, "-o", binary := tmp_path / "app")
    assert "share a profile" in profile(binary, record(tmp_path / "data", binary, "both").path, form).stderr


@pytest.mark.parametrize("form", ["llvm", "llvm-cs"])
@pytest.mark.parametrize("arguments", [[], ["both"]])
def test_probes_that_hardly_ran_leave_a_profile_by_lines(tmp_path, namesakes, form, arguments):
    run(*CLANG, *ANCHORS["probes"], "-c", namesakes[0], "-o", tmp_path / "one.o")
    run(*CLANG, *ANCHORS["lines"], tmp_path / "one.o", namesakes[1], "-o", binary := tmp_path / "app")
    text = profile(binary, record(tmp_path / "data", binary, *arguments).path, form).stdout
    assert "helper:100" in text and "CFGChecksum" not in text


def with_probes(folder, name, source, *flags):
    (folder / name).write_text(source)
    run(*CLANG, *ANCHORS["probes"], "-fuse-ld=lld", *flags, folder / name, "-o", folder / "app")
    return folder / "app", record(folder / "data", folder / "app").path


def cold_list(binary, recording):
    profile(binary, recording, "llvm-cs-extbinary", "-o", path := new_path("cold"))
    text = run(LLVM / "llvm-profdata", "show", "--sample", "--show-prof-sym-list", path).stdout
    return set(text.partition("Dump profile symbol list")[2].split())


def test_a_function_keeps_its_probes_beside_those_that_no_call_brought_in(tmp_path):
    binary, recording = with_probes(tmp_path, "app.cpp", """#include <coroutine>
        #include <vector>
        thread_local std::vector<int> numbers(5);
        volatile int sink;
        int step(int x) { if (x % 3) sink = x; return x + 1; }
        void never() { sink = 1; }
        struct Generator { struct promise_type {
          Generator get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
          std::suspend_always initial_suspend() { return {}; } std::suspend_always final_suspend() noexcept { return {}; }
          std::suspend_always yield_value(int x) { sink = x; return {}; } void return_void() {} void unhandled_exception() {}
        }; std::coroutine_handle<promise_type> handle; };
        __attribute__((noinline)) Generator count(int n) { for (int i = 0; i < n; ++i) co_yield i; }
        int main() {
          for (int i = 0; i < 3000; ++i) numbers[i % 5] += step(i);
          for (auto [handle] = count(700); !handle.done();) handle.resume();
        }""", "--driver-mode=g++", "-std=c++20")
    sums = sums_by_function(profile(binary, recording, "llvm-cs").stdout)
    assert (sums["main", "entries"], sums["_Z4stepi", "entries"], sums["_ZTW7numbers", "1:"]) == (1, 3000, 3000)
    assert 700 in {count for (name, _), count in sums.items() if name == "_Z5counti"}
    assert cold_list(binary, recording) & {"_Z4stepi", "_Z5neverv"} == {"_Z5neverv"}


TWINS = """volatile int sink;
static int in_first(int x) { return x * x + 3; }
int in_second(int x) { return x * x + 3; }
__attribute__((noinline)) int first(int x) { if (x < 0) sink = x, sink = 1; return in_first(x); }
__attribute__((noinline)) int second(int x) { if (x < 0) sink = x, sink = 1; return in_second(x); }
int never(void) { return sink; }
int main(int count, char** words) { if (count > 5) first(count); for (int i = 0; i < 100; ++i) sink = second(i); }
"""


def test_what_the_linker_folded_is_not_cold(tmp_path):
    binary, recording = with_probes(tmp_path, "app.c", TWINS, "-Wl,--icf=all")
    assert "without --icf" in profile(binary, recording, "llvm-cs").stderr
    profile(binary, recording, "llvm-cs-extbinary", "-o", tmp_path / "out")
    assert b"\0in_second\0" not in (tmp_path / "out").read_bytes()


def test_an_exported_function_is_not_taken_for_two(tmp_path):
    assert "never" in cold_list(*with_probes(tmp_path, "app.c", TWINS, "-rdynamic"))


@pytest.mark.parametrize("flag, problem", [("-g0", "build it with -g"), ("-fbasic-block-sections=all", "were split")])
def test_probes_that_would_mislead_are_refused(tmp_path, flag, problem):
    assert problem in profile(*with_probes(tmp_path, "app.c", TWINS, flag), "llvm-cs", status=1).stderr


def pprof(path, *options):
    return run("go", "tool", "pprof", *options, path, env={**ENVIRONMENT, "HOME": str(path.parent)}).stdout


def stacks_in(path, *options):
    stacks = Counter()
    for trace in pprof(path, "-traces", "-noinlines", *options).split("-----------+")[1:-1]:
        value, *frames = trace.split()[1:]
        stacks[tuple(reversed(frames))] += int(value.removesuffix("ns"))
    return stacks


@mostly_other_tools
@pytest.mark.parametrize("index, weight, unit", [("instructions", "instructions", "count"), ("time", "time", "ns")])
def test_pprof_has_the_stacks_of_flame(index, weight, unit):
    binary, recording = traced("lines")
    stacks = stacks_in(written(binary, recording, "pprof"), f"-sample_index={index}", f"-unit={unit}")
    folded = branchline("flame", "-i", recording, "--weight", weight, "--folded", "-o", "-").stdout
    expected = {tuple(stack.split(";")): int(count) for stack, count in (line.rsplit(" ", 1) for line in folded.splitlines())}

    def in_callers(stacks):
        return {stack[stack.index("main"):]: count for stack, count in stacks.items()
                if {"hot_caller", "cold_caller"} & set(stack) and not stack[-1].startswith("[") and count}

    assert len(in_callers(stacks)) >= 3 and in_callers(stacks) == in_callers(expected)
    assert any(stack[-1] == "compare" and "sorts" in stack and "qsort" in " ".join(stack) for stack in stacks)


@mostly_other_tools
def test_pprof_without_times_or_contexts():
    binary, recording = traced("lines", terms="tsc=0,mtc=0")
    path = written(binary, recording, "pprof")
    assert "nanoseconds" not in pprof(path, "-raw")
    flat = stacks_in(written(binary, recording, "pprof", "--max-contexts", 0))
    assert {len(stack) for stack in flat if "plt" not in stack[-1]} == {1} and flat.total() == stacks_in(path).total()

    def by_leaf(stacks):
        return sum((Counter({stack[-1]: count}) for stack, count in stacks.items()), Counter())

    assert by_leaf(stacks_in(written(binary, written(binary, recording, "counts"), "pprof"))) == by_leaf(flat)


@mostly_other_tools
def test_a_stub_lies_above_the_function_that_called_it(tmp_path):
    binary, recording = with_probes(tmp_path, "app.c", """int getpid(void);
        __attribute__((noinline)) int caller(void) { return getpid() + 1; }
        int main(void) { return caller() == 1; }""", "-Wl,-z,now")
    stacks = stacks_in(written(binary, recording, "pprof"))
    assert [stack[-3:] for stack in stacks if stack[-1] == "getpid@plt"] == [("main", "caller", "getpid@plt")]
