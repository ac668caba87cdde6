"""A function is its code: namesakes stay apart, and a typed name finds what gdb would."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support import pt
from support.emulated import program, record, record_arm
from support.jitdump import JitDump
from support.perfdata import PerfData
from support.run import BUILD, ENVIRONMENT, ROOT, branchline, run
from support.stacks import folded, timeline

ARM = "aarch64-linux-gnu-"
BASE = 0x10000000
NAMESAKES = ROOT / "tests/programs/namesakes.cpp"


def record_with(prefix, folder, *command, **options):
    return (record_arm if prefix else record)(folder / "perf.data", *command, **options).path


def latency(path, name, *options):
    return json.loads(branchline("latency", "--json", "-i", path, *options, name).stdout)


def rows(path, *options):
    """The samples of each function in `report`. No name may come twice."""
    text = branchline("report", "-i", path, "-q", "-n", "-s", "sym", *options).stdout
    found = re.findall(r"% +(\d+) +\[.\] (.*?) *$", text, re.M)
    assert len(dict((name, count) for count, name in found)) == len(found)
    return {name: int(count) for count, name in found}


def own_weights(path, *options):
    weights = {}
    for stack, weight in folded(path, *options).items():
        leaf = stack.rpartition(";")[2]
        weights[leaf] = weights.get(leaf, 0) + weight
    return weights


def names_by_offset(binary, folder, offsets):
    is_arm = re.search("Machine: +(AArch64|ARM)", run("readelf", "-h", binary).stdout)
    data = PerfData(arch="aarch64" if is_arm else "x86_64")
    data.event("cycles")
    data.mmap2(str(binary), BASE, binary.stat().st_size, pid=7, time=1)
    for offset in offsets:
        data.sample(ip=BASE + offset, pid=7, time=2)
    text = branchline("script", "-i", data.write(folder / "samples.data"), "-F", "ip,sym,symoff").stdout
    return [line.split(maxsplit=1)[1] for line in text.splitlines()]


@pytest.fixture(scope="module", params=["", ARM])
def namesakes(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("namesakes")
    compiler = [request.param + "g++", "-O2", "-freorder-blocks-and-partition", "-fno-rtti", "-fPIC"]
    shutil.copy(NAMESAKES, folder / "second.cpp")
    run(*compiler, "-DLIBRARY", "-shared", NAMESAKES, "-o", folder / "libwork.so")
    run(*compiler, "-DSECOND_UNIT", "-c", "second.cpp", cwd=folder)
    run(*compiler, "-static-libstdc++", "-static-libgcc", NAMESAKES, "second.o", folder / "libwork.so",
        "-o", "app", cwd=folder)
    return record_with(request.param, folder, folder / "app")


@pytest.mark.parametrize("name, calls", {
    "work": 10, "work@libwork.so": 3, "work@second.cpp": 5, "namesakes.cpp:work": 5,
    "put": 31, "store::put": 18, "::put": 13, "store::put(int)": 7,
    "put(const store::Key &, unsigned)": 11, "_ZN5store3putEi": 7, "'store::put(int32_t)'": 7,
    "rebuild": 36, "store::Cache::rebuild": 36, "Cache<int,char>::rebuild()": 17,
    "operator<": 23, "Cache::operator<<": 29, "Cache::operator()": 31, "store::hidden": 37,
    "Both::handle": 41, "~Both": 1, "alias": 43, "original": 43,
    "dispatched": 47, "from_table": 59, "labelled": 61}.items())
def test_a_typed_name(namesakes, name, calls):
    result = latency(namesakes, name)
    assert (result["calls"], result["incomplete"]) == (calls, 0)


@pytest.mark.parametrize("name", ["ut", "Cache", "put(char)", "::rebuild", "work@third.cpp"])
def test_a_name_that_fits_nothing(namesakes, name):
    assert "no function" in branchline("latency", "-i", namesakes, name, status=1).stderr


def test_the_answer_lists_what_matched(namesakes):
    matched = latency(namesakes, "work")["matched"]
    assert [(one["function"], one["calls"]) for one in matched] == [
        ("work@second.cpp", 5), ("work@libwork.so", 3), ("work@namesakes.cpp", 2)]
    assert latency(namesakes, matched[2]["location"])["calls"] == 2
    assert re.search(r" 47 .* tuned .*ifunc", branchline("latency", "-i", namesakes, "dispatched").stdout)


def test_every_command_has_the_same_functions(namesakes):
    expected = {"work@second.cpp", "work@libwork.so", "work@namesakes.cpp", "store::put(int)",
                "store::put(store::Key const&, unsigned int)", "put", "labelled"}
    report, flame = rows(namesakes), own_weights(namesakes)
    direct = expected - {"work@libwork.so"}  # in a stack, a stub's instructions are its caller's
    assert {name: report[name] for name in direct} == {name: flame[name] for name in direct}
    assert expected <= report.keys() & flame.keys()
    assert not any(".cold" in name or "_label" in name for name in [*report, *flame])
    assert expected <= {one.name for one in timeline(namesakes)}
    thread, = json.loads(branchline("last", "-i", namesakes, "-n", "99999", "--json").stdout)["threads"]
    assert expected <= {call["function"] for call in thread["last"]}
    assert rows(namesakes, "--itrace=i1ig", "--no-children", "-g", "none") == report
    assert rows(namesakes, "-j", "1") == report


def test_the_symbol_filter_takes_names_alike(namesakes):
    report = rows(namesakes)
    wanted = ["original", "work@second.cpp", "store::put(int)"]
    chosen = rows(namesakes, "-S", "alias,second.cpp:work,store::put(int)")
    assert chosen == {name: report[name] for name in wanted}


def test_the_symbol_filter_keeps_only_what_an_ifunc_chose(namesakes):
    assert rows(namesakes, "-S", "dispatched").keys() == {"tuned", "dispatched"}  # as the resolver is called


@pytest.mark.parametrize("name, callee, calls", [
    ("Cache<int,char>::rebuild", "rebuild", 17), ("alias", "original", 43), ("work@second.cpp", "work", 5),
    ("from_library", "from_library@plt", 1)])
def test_the_graph_takes_names_alike(namesakes, name, callee, calls):
    text = branchline("script", "-i", namesakes, "--itrace=cr", "-F", "flags,callindent",
                      f"--graph-function={name}").stdout
    assert len(re.findall(rf"call .*\b{callee}\b", text)) == calls


@pytest.mark.parametrize("compiler", ["g++", "clang++-19"])
def test_resolvers_and_variants_for_bases_are_no_calls(compiler, tmp_path):
    source = """volatile int sink; struct Base { int x; }; struct Shared : virtual Base { ~Shared() { sink = 1; } };
        __attribute__((target_clones("default", "avx2"))) int scale(int x) { return x * sink; }
        int main() { Shared(); for (int i = 0; i < 9; ++i) sink = scale(i); }"""
    run(compiler, "-xc++", "-", "-static", "-o", tmp_path / "app", input=source.encode())
    path = record_with("", tmp_path, tmp_path / "app")
    assert (latency(path, "scale")["calls"], latency(path, "~Shared")["calls"]) == (9, 1)


def calls_among(tmp_path, caller, callee, name):
    """What `latency` counts when one function calls another."""
    code = pt.assemble(f'''main: call "{caller}"; end: nop
        .type "{caller}", @function; "{caller}": call "{callee}"; ret; .size "{caller}", . - "{caller}"
        .type "{callee}", @function; "{callee}": ret; .size "{callee}", 1''')
    trace = pt.start(code.main) + pt.tnt("TT") + pt.fup(code.end) + pt.disable()
    return latency(pt.recording(tmp_path, code, trace), name)["calls"]


RUST_METHOD = "_ZN46_$LT$app..net..Tcp$u20$as$u20$app..Handler$GT$6handle17h0123456789abcdefE"


@pytest.mark.parametrize("caller, callee, name, calls", [
    ("main.(*S).Val", "main.S.Val", "Val", 1), ("main.(*S).Val", "main.T.Val", "Val", 2),
    ("main.Map[int]", "main.Map[go.shape.int]", "Map", 1),
    ("other", RUST_METHOD, "Tcp::handle", 1), ("other", RUST_METHOD, "Handler::handle", 1)])
def test_names_in_go_and_rust(caller, callee, name, calls, tmp_path):
    assert calls_among(tmp_path, caller, callee, name) == calls


def test_the_c_librarys_own_names(tmp_path):
    source = """#include <stdlib.h>
        #include <string.h>
        char from[99] = "text", to[99];
        int main() { for (int i = 0; i < 500; ++i) { memcpy(to, from, strlen(from)); free(malloc(9)); } }"""
    run("gcc", "-xc", "-", "-fno-builtin", "-fno-plt", "-o", tmp_path / "app", input=source.encode())
    path = record_with("", tmp_path, tmp_path / "app")
    for name in "memcpy", "strlen", "free":
        first = latency(path, name)["matched"][0]
        assert 500 <= first["calls"] < 510 and first["location"].startswith("libc.so")


def test_a_call_that_goes_on_in_gccs_split_part_counts_once(tmp_path):
    source = """volatile int sink; int printf(const char*, ...);
        #define SHOW printf("%d", sink), printf("%d", sink), printf("%d", sink), printf("%d", sink)
        int check(int n) {
          if (n % 4 != 0) return 0;
          SHOW, SHOW;
          return sink;
        }
        int (*volatile indirect)(int) = check;
        int main(int count, char** words) {
          for (int i = 0; i < 40; ++i) sink = indirect(i) + check(i + count) + check(i * count);
        }"""
    run("gcc", "-xc", "-", "-O2", "-g", "-o", tmp_path / "app", input=source.encode())
    assert "check.part.0" in run("nm", tmp_path / "app").stdout
    path = record_with("", tmp_path, tmp_path / "app")
    assert latency(path, "check")["calls"] == 40 + 10 + 10
    assert latency(path, "check", "--inline")["calls"] == 120


def test_two_builds_at_one_path(tmp_path):
    for name, turns in ("one", 1000), ("two", 3000):
        source = f"void work(void) {{ for (volatile int i = 0; i < {turns}; ++i); }} int main() {{ work(); }}"
        run("gcc", "-xc", "-", "-Wl,--build-id", "-o", tmp_path / name, input=source.encode())
    path = record(tmp_path / "perf.data", "sh", "-c", "ln -f one app; ./app; ln -f two app; ./app",
                  cwd=tmp_path, env={**ENVIRONMENT, "HOME": str(tmp_path)}).path
    options = {"env": {**ENVIRONMENT, "HOME": str(tmp_path)}}
    report = branchline("report", "-i", path, "-q", "-n", "-s", "dso,sym", **options).stdout
    found = {name: count for count, name in re.findall(r"(\d+) +app +\[\.\] (work@[0-9a-f]{8})", report)}
    flame = branchline("flame", "-i", path, "--folded", "--weight", "instructions", **options).stdout
    assert len(found) == 2 and found == dict(re.findall(r";(work@\w+) (\d+)", flame))


@pytest.mark.parametrize("prefix", ["", ARM])
def test_stripped_functions_are_those_of_the_unwind_table(prefix, tmp_path):
    binary = program("calls.c", "-static", prefix=prefix)
    run(prefix + "strip", binary, "-o", tmp_path / "app")
    path = record_with(prefix, tmp_path, tmp_path / "app")
    report = rows(path)
    name, count = next(iter(report.items()))
    assert re.fullmatch(r"app\+0x\w+", name) and own_weights(path)[name] >= count
    assert names_by_offset(binary, tmp_path, [int(name[4:], 16)])[0].endswith("+0x0")
    assert sum(count for name, count in report.items() if name.startswith("0x")) < count / 20


CALLER = "int first(void), second(void); int (*taken(void))(void) { return second; } " \
         "static int own(void) { return 1; } static void* pick(void) { return own; } " \
         'static int third(void) __attribute__((ifunc("pick"))); ' \
         "int caller(void) { return first() + second() + third(); }"


@pytest.mark.parametrize("command", [
    "gcc -fuse-ld=bfd", "gcc -fuse-ld=bfd -Wl,-z,ibtplt", "gcc -fuse-ld=bfd -Wl,-z,ibtplt,-z,now",
    "gcc -fuse-ld=gold", "gcc -fuse-ld=mold", "gcc -fuse-ld=mold -Wl,-z,now", "gcc -fuse-ld=lld",
    "gcc -fuse-ld=lld -Wl,-z,force-ibt", "gcc -fuse-ld=lld -Wl,-z,retpolineplt",
    "gcc -fuse-ld=lld -Wl,-z,retpolineplt,-z,now", "gcc -m32", "gcc -m32 -fuse-ld=mold",
    "gcc -static -Wl,-e,caller,--defsym=first=own_first,--defsym=second=own_first",
    f"{ARM}gcc", f"{ARM}gcc -Wl,-z,force-bti,-z,pac-plt", f"{ARM}gcc -fuse-ld=gold",
    "clang-19 --target=aarch64-linux-gnu -fuse-ld=lld -Wl,-z,force-bti",
    "clang-19 --target=aarch64-linux-gnu -fuse-ld=mold",
    "clang-19 --target=armv7a-linux-gnueabihf -fuse-ld=lld", "clang-19 --target=armv7a-linux-gnueabihf -fuse-ld=mold"])
def test_stubs_of_every_linker(command, tmp_path):
    binary, is_static = tmp_path / "stubs", "-static" in command
    run(*command.split(), "-xc", "-", "-nostdlib", "-fPIC", "-w", *([] if is_static else ["-shared"]),
        "-o", binary, input=(CALLER + " void own_first(void) {}").encode())
    code = run("llvm-objdump-19", "-d", "--disassemble-symbols=caller", binary).stdout
    targets = [int(target, 16) for target in re.findall(r"\s(?:call[lq]|bl)\s+0x(\w+) <(?!__x86)", code)]
    segments = [[int(word, 16) for word in line.split()[1:5]]
                for line in run("readelf", "-lW", binary).stdout.splitlines() if " LOAD " in line]
    offsets = [target - address + offset for target in targets
               for offset, address, _, size in segments if 0 <= target - address < size]
    names = names_by_offset(binary, tmp_path, offsets)
    assert names[-1] == "third@plt+0x0"
    assert is_static or names[:-1] == ["first@plt+0x0", "second@plt+0x0"]


@pytest.mark.parametrize("prefix", ["", ARM])
def test_a_call_that_ends_its_function_names_the_caller(prefix, tmp_path):
    source = """void _exit(int); __attribute__((noreturn)) void finish(void) { _exit(0); }
        void caller(void) { finish(); } void next(void) {} int main(void) { caller(); }"""
    run(prefix + "gcc", "-xc", "-", "-static", "-o", tmp_path / "app", input=source.encode())
    path = record_with(prefix, tmp_path, tmp_path / "app")
    text = branchline("script", "-i", path, "--true-stacks", "--itrace=i1ig", "-S", "finish", "-F", "ip,sym").stdout
    assert text.split()[1:6:2] == ["finish", "caller", "main"]


def test_a_label_ends_where_a_stripped_function_starts(tmp_path):
    source = ".globl label; label: ret; .cfi_startproc; nop; nop; ret; .cfi_endproc\n"
    run("gcc", "-xassembler", "-", "-shared", "-nostdlib", "-s", "-o", tmp_path / "lib.so", input=source.encode())
    assert names_by_offset(tmp_path / "lib.so", tmp_path, [0x1000, 0x1002]) == ["label+0x0", "[unknown]"]


@pytest.mark.parametrize("architecture", ["amd64", "arm64"])
def test_a_stripped_go_program_has_its_names(architecture, tmp_path):
    (tmp_path / "main.go").write_text("package main\nfunc main() { println() }\n")
    for name, flag in ("whole", "-w"), ("stripped", "-s"):
        run("go", "build", f"-ldflags={flag}", "-o", name, "main.go", cwd=tmp_path,
            env={**ENVIRONMENT, "GOCACHE": BUILD / "go-cache", "CGO_ENABLED": "0", "GOTOOLCHAIN": "local",
                 "GOARCH": architecture})
    offsets = range(0x1000, 0x50000, 97)
    whole, stripped = (names_by_offset(tmp_path / name, tmp_path, offsets) for name in ("whole", "stripped"))
    pairs = [(one.replace(".abi0", ""), other) for one, other in zip(whole, stripped) if "runtime." in one]
    assert len(pairs) > 2000
    assert [pair for pair in pairs if pair[0].rpartition(".")[2] != pair[1].rpartition(".")[2]] == []


def test_threads_that_switch_in_mid_call_keep_their_own_costs(tmp_path):
    path = record_with("", tmp_path, program("threads.c"))
    result = latency(path, "work")
    below = sum(weight for stack, weight in folded(path).items() if "work" in stack.split(";"))
    assert result["calls"] > 1 and sum(row["instructions"] for row in result["callees"]) == below


@pytest.mark.parametrize("name, count", {
    "run": 3, "app.Job.run": 1, "run(int)": 3, "JS:*run app.js:1:9": 1, "Job::Start": 1, "serve": 1}.items())
def test_jit_tiers_go_by_their_name_in_the_source(name, count, tmp_path):
    names = ["JS:^run app.js:1:9", "JS:*run app.js:1:9", "JS:*runner app.js:5:9", "void app.Job.run(int)",
             "void [app] App.Job::Start(int32)[OptimizedTier1]", "py::serve:/app.py"]
    dump, data = JitDump(pid=7), PerfData()
    data.event("cycles")
    for index, function in enumerate(names):
        dump.load(function, BASE + 16 * index, b"\xc3", stamp=1)
    data.mmap2(str(dump.write(tmp_path)), 0x1000, 0x1000, pid=7, time=1)
    for index in range(len(names)):
        data.sample(ip=BASE + 16 * index, pid=7, time=10)
    text = branchline("script", "-i", data.write(tmp_path / "perf.data"), "-F", "ip,sym", "-S", name).stdout
    assert len(text.splitlines()) == count


def test_a_call_that_one_jit_tier_hands_to_the_next_counts_once(tmp_path):
    code = pt.assemble("main: call *%rax; call *%rax; end: nop")
    dump, data = JitDump(pt.PID), pt.empty_recording(code)
    dump.load("JS:^run app.js:1:9", BASE, bytes.fromhex("90 ffe0"), stamp=1)  # nop; jmp *%rax
    dump.load("JS:*run app.js:1:9", BASE + 16, bytes.fromhex("90 c3"), stamp=1)  # nop; ret
    data.mmap2(str(dump.write(tmp_path)), 0x1000, 0x1000, pid=pt.PID, time=1)
    trace = (pt.start(code.main) + pt.tip(BASE) + pt.tip(BASE + 16) + pt.tnt("T") + pt.tip(BASE + 16)
             + pt.tnt("T") + pt.fup(code.end) + pt.disable())
    data.auxtrace(trace, reference=pt.START * 1000, tid=pt.PID)
    result = latency(data.write(tmp_path / "perf.data"), "run")
    assert [one["calls"] for one in result["matched"]] == [1, 1] and result["calls"] == 2


@pytest.fixture(scope="module", params=["gcc", "clang-19", ARM + "gcc"])
def inlined(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("inlined")
    run(request.param, "-O2", "-g", "-no-pie", ROOT / "tests/programs/inlined.c", "-o", folder / "app")
    return record_with(ARM if ARM in request.param else "", folder, folder / "app", status=139)


@pytest.mark.parametrize("name", ["checksum", "mix"])
def test_one_pass_through_inlined_code_counts_once(inlined, name):
    result = latency(inlined, name, "--inline", "--explain")
    assert (result["calls"], result["entries_seen"], result["incomplete"]) == (100, 100, 0)
    assert sum(row["instructions"] for row in result["callees"]) == own_weights(inlined, "--inline")[name]
    assert f"{name}: 100 entries seen" in branchline("latency", "-i", inlined, "--inline", name).stdout
    assert branchline("last", "-i", inlined, "--inline", "-n", "99999").stdout.count(f" {name}\n") == 100
    assert sum(one.name == name for one in timeline(inlined, "--inline")) == 100


def test_a_function_that_is_only_inlined_is_said_to_be(inlined):
    assert "inlined into handle; give --inline" in branchline("latency", "-i", inlined, "checksum", status=1).stderr


@pytest.mark.parametrize("compiler", ["gcc", "clang-19"])
def test_calls_that_were_inlined_are_said_to_be_missing(compiler, tmp_path):
    source = """volatile int sink; void step(void) { sink += 3; } void (*volatile pointer)(void) = step;
        int main(void) { step(); pointer(); }"""
    run(compiler, "-xc", "-", "-O2", "-g", "-static", "-o", tmp_path / "app", input=source.encode())
    path = record_with("", tmp_path, tmp_path / "app")
    assert [(one["calls"], one["inlined_into"]) for one in (latency(path, "step"), latency(path, "step", "--inline"))
            ] == [(1, ["main"]), (2, [])]
    assert "also inlined into main" in branchline("latency", "-i", path, "step").stdout


def test_a_source_file_chooses_among_global_functions_too(inlined):
    assert latency(inlined, "programs/inlined.c:handle")["calls"] == 100
    assert "no function" in branchline("latency", "-i", inlined, "other.c:handle", status=1).stderr


def test_a_caller_counts_passes_too(inlined):
    callees = latency(inlined, "handle", "--inline")["callees"]
    assert [one["calls"] for one in callees if one["function"] == "checksum"] == [100]


def test_the_final_stack_is_llvm_symbolizers(inlined):
    text = branchline("last", "-i", inlined, "--inline").stdout
    address = re.search(r"Final stack, from (\w+)", text)[1]
    lines = run("llvm-symbolizer-19", "-e", inlined.with_name("app"), address).stdout.split()
    expected = [(name, Path(place).name.rpartition(":")[0]) for name, place in zip(lines[::2], lines[1::2])]
    frames = [(name, Path(place).name) for name, place in re.findall(r"#\d+ +(\w+).* at (.*)", text)]
    assert len(expected) == 2 and frames[:2] == expected and expected[1][0] == "on_packet"
