"""profile: the compiler and the coverage report get what ran, however the program was built."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.consumers import LLVM
from support import etm
from support.emulated import record, record_arm
from support.run import branchline, run

CLANG = f"{LLVM}/clang -fuse-ld=lld"
PROFILING = f"{CLANG} -fdebug-info-for-profiling"
ARM = "aarch64-linux-gnu-gcc"
# Such as conda-forge's gxx_impl_linux-64, versions 13 to 16: paths of gcc, separated by colons.
OTHER_GCCS = [path for path in os.environ.get("BRANCHLINE_OTHER_GCCS", "").split(":") if path]
GCCS = ["gcc", *(OTHER_GCCS or [pytest.param("", marks=pytest.mark.skip(reason="needs BRANCHLINE_OTHER_GCCS"))])]


def short(compiler):
    return compiler.removeprefix(f"{LLVM}/")


@dataclass
class Program:
    folder: Path
    compiler: list[str]

    def compile(self, *arguments):
        return run(*self.compiler, "-O2", "-g", *arguments, cwd=self.folder)

    def link_and_record(self, *inputs):
        self.compile(*inputs, "-Wl,--build-id", "-o", "app")
        (record_arm if self.compiler[0] == ARM else record)(self.folder / "data", self.folder / "app")
        return self

    def profile(self, form, *options, data="data", **run_options):
        return branchline("profile", "--binary=app", "-i", data, "--format", form, *options,
                          cwd=self.folder, **run_options)

    def coverage(self, source):
        """The counts of a file's functions by name, and of its lines by number."""
        record_text, = [text for text in self.profile("lcov").stdout.split("TN:") if f"/{source}\n" in text]
        return ({name: int(count) for count, name in re.findall(r"^FNDA:(\d+),(.*)", record_text, re.M)},
                {int(line): int(count) for line, count in re.findall(r"^DA:(\d+),(\d+)", record_text, re.M)})

    def gcc_counts(self, source):
        """How often GCC, given the profile, takes each statement to run, by its text. Only their ratios
        mean something, since GCC 16 scales them."""
        self.profile("gcc", "-o", "afdo")
        assert self.compile("-fauto-profile=afdo", "-fdump-ipa-afdo=dump", "-c", source).stderr == ""
        blocks = re.findall(r"<bb \d+> \[count: (\d+)\]:\n((?:  .*\n)*)", (self.folder / "dump").read_text())
        return {statement.strip(): int(count) for count, text in blocks for statement in text.splitlines()}


def written(folder, compiler, sources):
    for name, text in sources.items():
        (folder / name).write_text(text)
    return Program(folder, compiler.split())


def built(folder, compiler, sources, *flags):
    units = [name for name in sources if not name.endswith(".h")]
    return written(folder, compiler, sources).link_and_record(*units, *flags)


def record_of(text, function):
    """A function's entries, and its lines, in LLVM's profile."""
    found = re.search(rf"^{re.escape(function)}:\d+:(\d+)\n((?: .*\n)*)", text, re.M)
    return int(found[1]), found[2]


def ratio(counts, one, other):
    first, second = (next(count for text, count in counts.items() if text.startswith(start)) for start in (one, other))
    return first / second


HOT = """static inline int step(int x) {
  if (x % 3 == 0)
    return x / 3;
  return x + 7;
}
int hot(int n) {
  int sum = 0;
  for (int i = 0; i < n; i++)
    sum ^= step(sum + i);
  return sum;
}
"""
MAIN = "int hot(int);\nint main(int c, char** v) { return hot(1000 * c) == -1; }\n"


@pytest.mark.parametrize("compiler, form", [(PROFILING, "llvm"), (ARM, "gcc")], ids=["clang", "arm"])
def test_split_dwarf_gives_the_same_profile(tmp_path, compiler, form):
    program = built(tmp_path, compiler, {"main.c": MAIN, "hot.c": HOT})
    expected = program.profile(form).stdout
    program.compile("-gsplit-dwarf", "-c", "main.c", "hot.c")
    program.link_and_record("main.o", "hot.o")
    assert "step" in expected and program.profile(form).stdout == expected

    branchline("archive", "-z1", "-i", "data", "-o", "archive", cwd=tmp_path)
    (tmp_path / "main.dwo").unlink()
    assert re.search(r"warning: .*-gsplit-dwarf.*main\.dwo", program.profile(form).stderr)
    (tmp_path / "hot.dwo").unlink()
    assert "-gsplit-dwarf" in program.profile(form, status=1).stderr
    assert program.profile(form, data="archive").stdout == expected


def test_a_debug_file_under_symfs_or_in_an_archive(tmp_path):
    program = built(tmp_path, "gcc", {"main.c": MAIN, "hot.c": HOT})
    expected = [program.profile(form).stdout for form in ("lcov", "gcc", "pprof")]
    build_id = re.search(r"Build ID: (\w+)", run("readelf", "-n", tmp_path / "app").stdout)[1]
    debug = tmp_path / "root/usr/lib/debug/.build-id" / build_id[:2] / f"{build_id[2:]}.debug"
    debug.parent.mkdir(parents=True)
    run("objcopy", "--only-keep-debug", tmp_path / "app", debug)
    run("strip", tmp_path / "app")
    assert "build it with -g" in program.profile("lcov", status=1).stderr
    assert [program.profile(form, "--symfs=root").stdout for form in ("lcov", "gcc", "pprof")] == expected
    branchline("archive", "-z1", "-i", "data", "--symfs=root", "-o", "archive", cwd=tmp_path)
    shutil.rmtree(tmp_path / "root")
    assert [program.profile(form, data="archive").stdout for form in ("lcov", "gcc", "pprof")] == expected


@pytest.mark.parametrize("compiler", ["gcc -fuse-ld=gold", ARM, CLANG], ids=short)
def test_discarded_code_has_no_lines(tmp_path, compiler):
    dead = "volatile int v;\nvoid dead(void) {\n" + "  v = 1;\n" * 1500 + "}\n"
    program = built(tmp_path, compiler, {"main.c": MAIN, "hot.c": HOT + dead}, "-ffunction-sections", "-Wl,--gc-sections")
    functions, lines = program.coverage("hot.c")
    assert functions.keys() == {"hot", "step"} and max(lines) <= HOT.count("\n") and max(lines.values()) > 100


def test_a_discriminator_of_more_than_24_bits(tmp_path):
    program = written(tmp_path, PROFILING, {"main.c": MAIN, "hot.c": HOT})
    expected = program.link_and_record("main.c", "hot.c").profile("llvm").stdout
    program.compile("-S", "hot.c")
    # After a base and a duplication factor that are both 0 comes a number that profiles ignore.
    (tmp_path / "hot.s").write_text(re.sub(r"(\.loc\t\d+ 10 \d+)", rf"\1 discriminator {1 << 31 | 3}",
                                           (tmp_path / "hot.s").read_text()))
    program.compile("-g0", "-c", "hot.s")
    assert program.link_and_record("main.c", "hot.o").profile("llvm").stdout == expected
    assert str(1 << 31 | 3) in run(LLVM / "llvm-dwarfdump", "--debug-line", tmp_path / "app").stdout


def test_flow_sensitive_discriminators_are_left_to_llvm_profgen(tmp_path):
    program = built(tmp_path, PROFILING, {"main.c": MAIN, "hot.c": HOT}, "-mllvm", "-enable-fs-discriminator")
    assert "-enable-fs-discriminator" in program.profile("llvm", status=1).stderr
    assert program.coverage("hot.c")[0]["hot"] == 1


def test_pseudo_probes_are_seen_in_a_stripped_binary(tmp_path):
    program = built(tmp_path, f"{CLANG} -fpseudo-probe-for-profiling", {"main.c": MAIN, "hot.c": HOT}, "-fno-inline")
    run(LLVM / "llvm-objcopy", "--only-keep-debug", "app", "app.debug", cwd=tmp_path)
    run(LLVM / "llvm-objcopy", "--strip-all", "--add-gnu-debuglink=app.debug", "app", cwd=tmp_path)
    assert "-fpseudo-probe-for-profiling" in program.profile("llvm", status=1).stderr
    assert program.coverage("hot.c")[0]["hot"] == 1


@pytest.mark.parametrize("flag", ["-fdebug-info-for-profiling", "-fpseudo-probe-for-profiling"])
def test_coverage_of_a_loop_that_clang_unrolled(tmp_path, flag):
    program = built(tmp_path, CLANG, {"main.c": """volatile int v;
int main(int c, char** a) {
#pragma unroll 4
  for (int i = 0; i < 1000 * c; i++) {
    if (i % 20 == 0)
      v = i;
  }
}
"""}, flag)
    assert program.coverage("main.c")[1][5] == 1000


def test_line_tables_alone_are_refused(tmp_path):
    program = built(tmp_path, CLANG, {"main.c": MAIN, "hot.c": HOT}, "-gline-tables-only")
    assert "add -fdebug-info-for-profiling" in program.profile("llvm", status=1).stderr
    assert program.coverage("hot.c")[0]["hot"] == 1
    program.link_and_record("main.c", "hot.c", "-gline-tables-only", "-fdebug-info-for-profiling")
    assert record_of(program.profile("llvm").stdout, "hot")[0] == 1


def test_the_share_without_a_line_is_said(tmp_path):
    program = written(tmp_path, "gcc", {"main.c": MAIN, "hot.c": HOT})
    program.compile("-g0", "-c", "hot.c")
    program.link_and_record("main.c", "hot.o")
    samples = branchline("script", "-i", tmp_path / "data", "--dsos=app", "--itrace=i1i", "-F", "ip,sym").stdout.split()[1::2]
    share = 100 * (1 - samples.count("main") / len(samples))
    for form in ("gcc", "llvm", "lcov", "pprof", "autofdo", "llvm-profgen", "bolt"):
        assert f"{share:.1f}% of the {len(samples)} instructions" in program.profile(form).stderr


SHARED = """extern volatile int v;
static __attribute__((noinline)) void called(int x) {
  v = x;
}
static inline void inlined(int x) {
  v = -x;
}
"""
ONE = """#include "shared.h"
volatile int v;
void two(int);
int main(int c, char** a) {
#pragma GCC unroll 1
  for (int i = 0; i < 1000 * c; i++) {
    called(i);
    inlined(i);
  }
#pragma GCC unroll 1
  for (int i = 0; i < 200 * c; i++)
    inlined(i);
  two(30 * c);
}
"""
TWO = """#include "shared.h"
void two(int n) {
  for (int i = 0; i < n; i++) {
    called(i);
    inlined(i);
  }
}
"""


@pytest.mark.parametrize("compiler", ["gcc", "gcc -flto", ARM, PROFILING], ids=short)
def test_copies_add_up(tmp_path, compiler):
    program = built(tmp_path, compiler, {"shared.h": SHARED, "one.c": ONE, "two.c": TWO})
    functions, lines = program.coverage("shared.h")
    assert functions == {"called": 1030, "inlined": 1230} and (lines[3], lines[6]) == (1030, 1230)
    entries, body = record_of(program.profile("llvm").stdout, "called")
    assert entries == 1030 and " 1: 1030\n" in body


def test_an_unrolled_inlined_call_is_entered_each_time(tmp_path):
    source = '#include "shared.h"\nvolatile int v;\nint main() {\n#pragma GCC unroll 4\n for (int i = 0; i < 4; i++) inlined(i);\n}\n'
    assert built(tmp_path, "gcc", {"shared.h": SHARED, "main.c": source}).coverage("shared.h")[0] == {"inlined": 4}


SPLIT = """int puts(const char*);
volatile int v;
void check(int x) {
  if (x % 10 != 0)
    return;
  for (int i = 0; i < 3; i++) {
    v = v * 3 + x, v = v / 7 + i, v = v % 11 + x, v = v * 5 + i, v = v / 13, v = v % 17;
    if (v == -1)
      puts("a"), puts("b"), puts("c"), puts("d");
  }
}
void (*volatile pointer)(int) = check;
int main(int c, char** a) {
  for (int i = 0; i < 1000 * c; i++)
    pointer(i);
  check(10 * c);
  check(20 * c);
}
"""


@pytest.mark.parametrize("compiler, part", [("gcc", "check.part.0"), (f"{PROFILING} -fno-inline -fbasic-block-sections=all", "check.__part.1")],
                         ids=["gcc", "clang"])
def test_a_split_part_is_no_entry(tmp_path, compiler, part):
    program = built(tmp_path, compiler, {"main.c": SPLIT})
    assert part in run("nm", tmp_path / "app").stdout
    assert program.coverage("main.c")[0] == {"check": 1002, "main": 1}
    entries, body = record_of(program.profile("llvm").stdout, "check")
    assert entries == (1000 if compiler == "gcc" else 1002) and "check:" not in body


@pytest.mark.parametrize("compiler", [PROFILING, f"{PROFILING} -fno-pic -no-pie", ARM], ids=short)
def test_targets_in_other_files_are_listed(tmp_path, compiler):
    program = written(tmp_path, compiler, {"far.c": "int far(int x) { return x + 1; }\n", "main.c": """int far(int);
__attribute__((noinline)) int near(int x) { return x * 3; }
int (*volatile table[2])(int);
int main(int c, char** v) {
  int sum = 0;
  table[0] = far, table[1] = near;
#pragma GCC unroll 1
  for (int i = 0; i < 1000 * c; i++)
    sum += table[i % 10 == 0](i);
  return sum == 1;
}
"""})
    run("gcc" if compiler != ARM else ARM, "-shared", "-fPIC", "far.c", "-o", "libfar.so", cwd=tmp_path)
    program.link_and_record("main.c", "-L.", "-lfar", f"-Wl,-rpath,{tmp_path}")
    # With a filter, the branches are counted one by one.
    for options in (["-j1"], ["-j3", "--chunk-size=256"], ["--comms=app"]):
        assert ": 1000 far:900 near:100\n" in program.profile("llvm", *options).stdout
    assert " 0: 100\n" in record_of(program.profile("llvm").stdout, "near")[1]


def test_bolt_gets_no_range_in_the_plt(tmp_path):
    program = built(tmp_path, "gcc", {"main.c": "#include <unistd.h>\nint main() { for (int i = 0; i < 100; i++) getpid(); }\n"},
                    "-Wl,--emit-relocs")
    program.profile("bolt", "-o", "ranges")
    result = run(LLVM / "perf2bolt", "app", "--pa", "-p", "ranges", "-o", "fdata", cwd=tmp_path)
    assert "mismatching disassembled function contents: 0 " in result.stdout


BRANCHES = """volatile int v, w;
__attribute__((noinline)) void rare(int i) { v = i; }
__attribute__((noinline)) void often(int i) { w = i; }
__attribute__((noinline)) void hot(int n) {
  for (int i = 0; i < n; i++) {
    BODY
  }
}
int main(int c, char** a) { hot(10000 * c); }
"""


@pytest.mark.parametrize("compiler", [*GCCS, ARM])
def test_a_hoisted_instruction_does_not_make_its_line_frequent(tmp_path, compiler):
    source = BRANCHES.replace("BODY", "if (i % 10 == 0)\n rare(i + 1);\n else\n often(i + 1);")
    program = built(tmp_path, compiler, {"main.c": source})
    assert ratio(program.gcc_counts("main.c"), "often (", "rare (") == pytest.approx(9, rel=0.01)
    assert program.coverage("main.c")[1][7] == 1000


@pytest.mark.parametrize("compiler", GCCS[1:])
def test_newer_gccs_tell_the_blocks_of_a_line_apart(tmp_path, compiler):
    program = built(tmp_path, compiler, {"main.c": BRANCHES.replace("BODY", "i % 100 == 0 ? rare(i) : often(i);")})
    assert ratio(program.gcc_counts("main.c"), "often (", "rare (") == pytest.approx(99, rel=0.01)


@pytest.mark.parametrize("producer, version, discriminators", [("12.2.0", 2, False), ("14.1.0", 2, True), ("16.1.0", 3, True)])
def test_the_format_follows_the_producer(tmp_path, producer, version, discriminators):
    program = written(tmp_path, "gcc", {"main.c": BRANCHES.replace("BODY", "i % 100 == 0 ? rare(i) : often(i);")})
    program.compile("-S", "main.c")
    text = re.sub(r'("GNU C\d+) [\d.]+', rf"\1 {producer}", (tmp_path / "main.s").read_text())
    (tmp_path / "main.s").write_text(text)
    program.link_and_record("main.s").profile("gcc", "-o", "afdo")
    data = (tmp_path / "afdo").read_bytes()
    # The line of both calls, two below the function's, has one record or several.
    lines = set(re.findall(rb"(.\0\x02\0)[\x01\x02]\0\0\0", data, re.S))
    assert data[4] == version and (lines != {b"\0\0\x02\0"}) == discriminators and lines


LOCAL = """volatile int v, w, x, y;
struct Base { virtual void eval(int) const = 0; };
namespace {
struct Hot : Base {
  void eval(int i) const override {
    v = i;
  }
};
struct Cold : Base {
  void eval(int i) const override {
    w = i;
  }
};
}
Hot hot;
Cold cold;
Base* volatile objects[] = {&hot, &cold};
int main(int c, char**) {
  auto lambda = [](int i) __attribute__((noipa)) {
    if (i % 5 == 0)
      x = i;
    else
      y = i;
  };
  for (int i = 0; i < 1000 * c; i++) {
    objects[i % 10 == 0]->eval(i);
    lambda(i);
  }
}
"""


@pytest.mark.parametrize("compiler", GCCS)
def test_gcc_finds_functions_with_internal_linkage(tmp_path, compiler):
    program = built(tmp_path, compiler, {"main.cpp": LOCAL}, "-fno-rtti")
    counts = program.gcc_counts("main.cpp")
    assert ratio(counts, "v =", "w =") == pytest.approx(9, rel=0.01)
    assert ratio(counts, "y =", "x =") == pytest.approx(4, rel=0.01)


@pytest.mark.parametrize("compiler", GCCS)
def test_namesakes_add_up_with_a_warning(tmp_path, compiler):
    unit = """extern volatile int v, w;
static __attribute__((noipa)) void work(int i) {
  if (i % EVERY == 0)
    v = i;
  else
    w = i;
}
void NAME(void) { for (int i = 0; i < 1000; i++) work(i); }
"""
    program = built(tmp_path, compiler, {
        "one.c": unit.replace("EVERY", "10").replace("NAME", "one"), "two.c": unit.replace("EVERY", "2").replace("NAME", "two"),
        "main.c": "volatile int v, w;\nvoid one(void), two(void);\nint main() { one(); two(); }\n"})
    assert re.search("warning: .* share a profile .*work", program.profile("gcc").stderr)
    assert ratio(program.gcc_counts("one.c"), "w =", "v =") == pytest.approx(1400 / 600, rel=0.01)


def test_counts_that_clang_would_clamp_are_scaled(tmp_path):
    # The vector loop's duplication factor makes a short run stand for many iterations.
    program = built(tmp_path, PROFILING, {"main.c": """char bytes[1 << 16];
volatile int v, w;
__attribute__((noinline)) void fill(char* p, int n) {
#pragma clang loop vectorize_width(64) interleave_count(1) unroll(disable)
  for (int i = 0; i < n; i++)
    p[i] += 3;
}
int main(int c, char** a) {
  for (int i = 0; i < 1024; i++)
    fill(bytes, sizeof bytes * c);
}
"""})
    def counts(result):
        return [int(count) for count in re.findall(r"^ +[\d.]+: (\d+)", result.stdout, re.M)]

    once = program.profile("llvm")
    many = program.profile("llvm", *["-i", "data"] * 64)
    divisor = int(re.search(r"divided by (\d+)", many.stderr)[1])
    assert max(counts(once)) == 1 << 26 and "divided" not in once.stderr
    assert counts(many) == [max(65 * count // divisor, min(count, 1)) for count in counts(once)]
    assert max(counts(many)) < 1 << 32


def test_coverage_names_a_source_by_its_own_bytes(tmp_path):
    folder = tmp_path / os.fsdecode(b"caf\xe9")
    folder.mkdir()
    text = built(folder, "gcc", {"main.c": MAIN, "hot.c": HOT}).profile("lcov").stdout
    assert f"SF:{folder / 'hot.c'}\n" in text


def test_the_share_without_a_line_is_said_for_thumb_code(tmp_path):
    (tmp_path / "thumb.c").write_text("__attribute__((noreturn)) void _start(void) "
                                      '{ asm("movs r0, 1; movw r1, 1234; movs r2, 2; bx lr"); __builtin_unreachable(); }')
    run("clang-19", "--target=armv7a-linux-gnueabihf", "-mthumb", "-O1", "-g", "-fomit-frame-pointer", "-nostdlib", "-shared",
        "-fuse-ld=lld", "-Wl,-z,separate-loadable-segments,-z,max-page-size=4096", "thumb.c", "-o", "app", cwd=tmp_path)
    start = etm.BASE + 0x1000 | 1
    trace = etm.start(start, 7, wide=False) + (etm.atoms("E") + etm.address(start)) * 3
    path = etm.Recording(tmp_path, (tmp_path / "app").read_bytes()).collect(etm.frames((etm.trace_id(0), trace))).save()
    result = branchline("profile", "-i", path, "--binary", tmp_path / "code", "--format", "autofdo")
    assert "0% of the 12 instructions" in result.stderr


DUPLICATED = """volatile int v, zero;
__attribute__((noinline)) void odd(int x) { v = x; }
__attribute__((noinline)) void each(int x) { v = x + 1; }
#define BOTH(x) do { each(x); if ((x) & 1) odd(x); each(x); } while (0)
__attribute__((noinline)) void threaded(int x) {
  if (x & 1) odd(x);
  each(x);
  if (x & 1) odd(x);
  ++v; }
__attribute__((noinline)) void expanded(int x) {
  BOTH(x);
  ++v;
}
int main(void) { for (int i = 0; i < 100; ++i) threaded(i + zero), expanded(i + zero); }
"""


@pytest.mark.parametrize("compiler", ["gcc", "clang-19", ARM])
def test_copies_of_a_statement_add_up_but_a_macros_statements_do_not(tmp_path, compiler):
    program = written(tmp_path, compiler, {"main.c": DUPLICATED})
    program.link_and_record("main.c", "-O3")
    assert {"DA:7,100", "DA:11,100"} <= set(program.profile("lcov").stdout.split())
