"""profile --format propeller and order: clang and lld move code as the files say."""

import functools
import json
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pytest

from support.consumers import LLVM
from support.emulated import record, record_arm
from support.run import ROOT, branchline, perf, run

SKEWED = ROOT / "tests" / "programs" / "skewed.c"
MAP = "-fbasic-block-address-map"
ARM = "--target=aarch64-linux-gnu"
RAN = {"main", "prepare", "work", "leaf", "dispatch", "other_leaf", "report"}

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-layout-")


@dataclass
class Traced:
    binary: Path
    recording: Path
    stdout: str

    def profile(self, form, *options, **run_options):
        return branchline("profile", "--binary", self.binary, "-i", self.recording, "--format", form,
                          *options, **run_options)

    def taken_jumps(self):
        """As perf sees them, in the program's own code."""
        lines = perf("script", "-i", self.recording, "--itrace=b", "-F", "flags,ip,dso").stdout.splitlines()
        return sum(line.split()[0] in ("jcc", "jmp") and str(self.binary) in line for line in lines)


@functools.cache
def traced(*arguments, compiler=LLVM / "clang", cwd=None):
    binary = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "program"
    # Among lld's warnings is a name in the order that it does not find.
    run(compiler, "-O2", "-ffunction-sections", "-no-pie", f"-B{LLVM}", "-fuse-ld=lld",
        "-Wl,--build-id,--fatal-warnings", *arguments, "-o", binary, cwd=cwd)
    recording = (record_arm if ARM in arguments else record)(binary.with_suffix(".data"), binary, noise=False)
    return Traced(binary, recording.path, recording.stdout)


def propelled(before, folder, *arguments, **options):
    """The second build, and the two files."""
    clusters, order = folder / "clusters", folder / "order"
    assert "warning" not in before.profile("propeller", "-o", clusters, "--symbol-order", order).stderr
    after = traced(*arguments, f"-fbasic-block-sections=list={clusters}",
                   f"-Wl,--symbol-ordering-file={order}", **options)
    assert after.stdout == before.stdout
    return after, clusters.read_text(), order.read_text().split()


def blocks_by_function(clusters):
    return {name: [int(block) for block in blocks.split()]
            for name, blocks in re.findall(r"^(?:f |!)(\S+).*\n(?:c |!!)(.*)", clusters, re.M)}


def block_maps(binary):
    """From LLVM's own reader: each function's name and parts. A part is a list of blocks."""
    (file,) = json.loads(run(LLVM / "llvm-readobj", "--bb-addr-map", "--elf-output-style=JSON", binary).stdout)
    return [(entry["Function"]["Name"],
             [[block | {"start": part["Base Address"] + block["Offset"]} for block in part["BB Entries"]]
              for part in entry["Function"]["BB Ranges"]]) for entry in file["BBAddrMap"]]


def hot_blocks(binary):
    return {name: [block["ID"] for block in parts[0]] for name, parts in block_maps(binary)}


def functions_by_address(binary, among=None):
    names = [line.split()[-1] for line in run(LLVM / "llvm-nm", "-n", "--defined-only", binary).stdout.splitlines()]
    return [name for name in names if among is None or name in among]


def blocks_that_ran(program):
    addresses = {int(word, 16) for word in
                 perf("script", "-i", program.recording, "--itrace=i1i", "-F", "ip").stdout.split()}
    ran = {name: {block["ID"] for part in parts for block in part if block["start"] in addresses}
           for name, parts in block_maps(program.binary)}
    return {name: blocks for name, blocks in ran.items() if blocks}


@pytest.mark.parametrize("flags", [(), (ARM,)], ids=["x86-64", "aarch64"])
def test_blocks_and_functions_move_and_fewer_branches_are_taken(tmp_path, flags):
    before = traced(SKEWED, MAP, *flags)
    after, clusters, order = propelled(before, tmp_path, SKEWED, MAP, *flags)
    listed = blocks_by_function(clusters)
    assert clusters.startswith("v1\n") and set(listed) == RAN
    assert {name: set(blocks) for name, blocks in listed.items()} == blocks_that_ran(before)
    # On AArch64, clang adds blocks behind them, to reach the cold part.
    placed = hot_blocks(after.binary)
    assert {name: placed[name][:len(blocks) if flags else None] for name, blocks in listed.items()} == listed
    assert listed["work"] != [block for block in hot_blocks(before.binary)["work"] if block in listed["work"]]

    ours = [name for name in order if name.removesuffix(".cold") in RAN]
    assert functions_by_address(after.binary, {*ours, "never"}) == [*ours, "never"]
    assert {name for name in functions_by_address(after.binary) if name.endswith(".cold")} == set(ours[len(RAN):])
    assert "work.cold" in ours
    assert after.taken_jumps() < 0.7 * before.taken_jumps()

    # Its map now has functions in two parts.
    again = blocks_by_function(after.profile("propeller").stdout)
    assert {name: set(blocks) for name, blocks in again.items()} == blocks_that_ran(before)


def test_link_time_optimisation(tmp_path):
    flags = (SKEWED, "-flto=thin", "-Wl,--lto-basic-block-address-map")
    before = traced(*flags)
    before.profile("propeller", "-o", tmp_path / "clusters", "--symbol-order", tmp_path / "order")
    after = traced(*flags, "-Wl,--no-warn-symbol-ordering",
                   f"-Wl,--lto-basic-block-sections={tmp_path}/clusters,--symbol-ordering-file={tmp_path}/order")
    assert blocks_by_function((tmp_path / "clusters").read_text()).items() <= hot_blocks(after.binary).items()
    ours = [name for name in (tmp_path / "order").read_text().split() if name in (*RAN, "work.cold")]
    assert functions_by_address(after.binary, ours) == ours and "work.cold" in ours


def test_samples_give_a_layout_too(tmp_path):
    before = traced(SKEWED, MAP)
    perf("inject", "-i", before.recording, "--itrace=i997il16", "--strip", "-o", tmp_path / "samples")
    sampled = Traced(before.binary, tmp_path / "samples", before.stdout)
    after, clusters, _ = propelled(sampled, tmp_path, SKEWED, MAP)
    ran = blocks_that_ran(before)
    listed = blocks_by_function(clusters)
    assert {"work", "leaf"} <= set(listed)
    assert all(blocks[0] == 0 and set(blocks) <= ran[name] for name, blocks in listed.items())
    assert after.taken_jumps() < 0.8 * before.taken_jumps()

    order = sampled.profile("order").stdout.split()
    assert order[order.index("work") + 1] == "leaf"
    assert "trace" in sampled.profile("order", "--order-by", "first-call", status=1).stderr


LOOP = "int main() { long i = 0; goto start; start: i = 1; while (i < 200000) ++i; return 0; }"


def test_a_block_that_no_sample_shows_stays_hot_if_it_is_the_only_way_on(tmp_path):
    (tmp_path / "loop.c").write_text(LOOP)
    program = traced(tmp_path / "loop.c", MAP, "-O0")
    perf("inject", "-i", program.recording, "--itrace=i200000il4", "--strip", "-o", tmp_path / "samples")
    listed = blocks_by_function(Traced(program.binary, tmp_path / "samples", "").profile("propeller").stdout)
    # The entry jumps to a block that runs once and leads to the loop. The last block is the return.
    assert sorted(listed["main"]) == hot_blocks(program.binary)["main"][:-1]


THROWING = """
extern "C" int printf(const char*, ...);
struct Guard { int number; ~Guard() { printf("%d\\n", number); } };
#define APART extern "C" __attribute__((noinline))
APART void check(int value) { if (value == 3) throw value; }
APART void catches(int value) {
  Guard guard{value};
  try { check(value); } catch (int) { printf("caught\\n"); }
  check(value + 10);
}
APART void spared(int value) { Guard guard{value}; check(value + 20); }
int main(int count, char**) { for (int i = 0; i < 4 + count; ++i) { catches(i); spared(i); } }
"""


def test_landing_pads_stay_together(tmp_path):
    (tmp_path / "throwing.cpp").write_text(THROWING)
    build = (tmp_path / "throwing.cpp", MAP)
    compiler = LLVM / "clang++"
    after, clusters, _ = propelled(traced(*build, compiler=compiler), tmp_path, *build, compiler=compiler)
    assert "caught" in after.stdout
    pads = {name: [sum(block["IsEHPad"] for block in part) for part in parts]
            for name, parts in block_maps(after.binary)}
    assert pads["catches"][0] > 1 and pads["catches"][1:] == [0]
    assert pads["spared"] == [0, 1]
    assert blocks_by_function(clusters).items() <= hot_blocks(after.binary).items()


NAMESAKE = """
int puts(const char*);
static __attribute__((noinline)) int classify(int value) {
  if (value > 5) { puts("large"); return value / 3; }
  return puts("small") + value;
}
int NAME(int value) { return classify(value) + 1; }
"""


def test_static_functions_of_one_name_each_get_their_own_blocks(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "one.c").write_text(NAMESAKE.replace("NAME", "one"))
    (tmp_path / "sub" / "one.c").write_text(NAMESAKE.replace("NAME", "two"))
    (tmp_path / "main.c").write_text("int one(int), two(int); int main() { one(1); two(9); }")
    build = ("./one.c", "sub/one.c", "main.c", MAP)
    after, clusters, _ = propelled(traced(*build, "-g", cwd=tmp_path), tmp_path, *build, "-g", cwd=tmp_path)
    listed = dict(re.findall(r"^m (.*)\nf classify\nc (.*)", clusters, re.M))
    assert set(listed) == {"one.c", "sub/one.c"} and len(set(listed.values())) == 2
    assert [" ".join(str(block["ID"]) for block in parts[0])
            for name, parts in block_maps(after.binary) if name == "classify"] == [listed["one.c"], listed["sub/one.c"]]

    result = traced(*build, cwd=tmp_path).profile("propeller")
    assert "f one\n" in result.stdout and "classify" not in result.stdout
    assert re.search("left out 2 functions .* such as classify; build with -funique-internal", result.stderr)


ESTIMATES = ("-mllvm", "-pgo-analysis-map=func-entry-count,bb-freq,br-prob")


@pytest.mark.parametrize("version, flags", [
    (14, ("-fbasic-block-sections=labels",)), (16, ("-fbasic-block-sections=labels",)),
    (19, (MAP, *ESTIMATES)), (22, (MAP,)), (22, (MAP, *ESTIMATES, "-mllvm", "-emit-bb-hash"))])
def test_maps_of_each_clang(tmp_path, version, flags):
    compiler = shutil.which(f"clang-{version}")
    if compiler is None:
        pytest.skip(f"clang-{version} is not installed")
    before = traced(SKEWED, *flags, compiler=compiler)
    after, clusters, order = propelled(before, tmp_path, SKEWED, compiler=compiler)
    assert set(blocks_by_function(clusters)) == RAN and "work.cold" in order
    assert after.taken_jumps() < 0.7 * before.taken_jumps()
    assert ".cold" not in perf("script", "-i", after.recording, "--itrace=b", "-F", "ip,sym").stdout


def with_map(program, folder, change):
    def objcopy(*arguments):
        run(LLVM / "llvm-objcopy", *arguments, program.binary, folder / "changed")

    objcopy(f"--dump-section=.llvm_bb_addr_map={folder}/map")
    (folder / "map").write_bytes(change((folder / "map").read_bytes()))
    objcopy(f"--update-section=.llvm_bb_addr_map={folder}/map")
    return Traced(folder / "changed", program.recording, program.stdout)


@pytest.mark.parametrize("change, message", [
    (lambda old: b"\6" + old[1:], "map of version 6; the newest that is known is 5"),
    (lambda old: b"\5\0\2" + old[2:], "map with unknown features, 0x200"),
    (lambda old: old[:-1], "basic block address map is too short"),
    (lambda old: old[:10] + b"\1\0\0\xff\xff\xff\x7f\0", "has a block outside the file"),
    (lambda old: old[:10] + b"\xff" * 11, "more than 64 bits"),
    (lambda old: b"\2\x10" + old[2:11], "has none of the code that ran")])
def test_a_map_that_cannot_be_read_is_refused_and_no_file_changes(tmp_path, change, message):
    program = with_map(traced(SKEWED, MAP), tmp_path, change)
    for name in "clusters", "order":
        (tmp_path / name).write_text("old")
    result = program.profile("propeller", "-o", tmp_path / "clusters", "--symbol-order", tmp_path / "order", status=1)
    assert message in result.stderr
    assert (tmp_path / "clusters").read_text() == (tmp_path / "order").read_text() == "old"


def test_a_binary_without_a_map_is_refused_before_the_trace_is_read(tmp_path):
    (tmp_path / "empty").touch()
    result = Traced(traced(SKEWED, compiler="gcc").binary, tmp_path / "empty", "").profile("propeller", status=1)
    assert "has no basic block address map; build it with clang's " + MAP in result.stderr


def test_a_stripped_binary_is_refused():
    stripped = traced(SKEWED, MAP, "-Wl,--strip-all")
    for form in "propeller", "order":
        assert "before it was stripped" in stripped.profile(form, status=1).stderr


@pytest.mark.parametrize("compiler, flags", [("gcc", ()), (LLVM / "clang", (MAP, ARM))], ids=["gcc", "aarch64"])
def test_lld_puts_functions_in_the_order_of_their_first_calls(tmp_path, compiler, flags):
    before = traced(SKEWED, *flags, compiler=compiler)
    text = before.profile("order", "--order-by", "first-call", "-j1").stdout
    assert text == before.profile("order", "--order-by", "first-call", "-j3", "--chunk-size=256").stdout
    (tmp_path / "order").write_text(text)
    expected = ["_start", "main", "prepare", "work", "leaf", "dispatch", "other_leaf", "report"]
    assert [name for name in text.split() if name in (*expected, "never")] == expected
    after = traced(SKEWED, *flags, f"-Wl,--symbol-ordering-file={tmp_path}/order", compiler=compiler)
    assert functions_by_address(after.binary, {*expected, "never"}) == [*expected, "never"]


def test_first_calls_of_several_runs_and_of_a_part_of_one(tmp_path):
    program = traced(SKEWED, MAP)
    short = Traced(program.binary, record(tmp_path / "short", program.binary, "0").path, "")

    def order(traced_run, *options):
        names = traced_run.profile("order", "--order-by", "first-call", *options).stdout.split()
        return [name for name in names if name in RAN]

    assert order(short) == ["main", "prepare", "work", "report"]
    both = order(program, "-i", short.recording)
    assert both == order(short, "-i", program.recording)
    assert set(both) == RAN and both.index("report") < both.index("other_leaf")

    calls = perf("script", "-i", program.recording, "--itrace=c", "--ns", "-F", "time,addr,sym,ip").stdout
    time = re.findall(r"([\d.]+):.* dispatch$", calls, re.M)[-1]
    assert order(program, "--time", f"0,{time}") == order(program)[:-1]


def test_lld_puts_callees_behind_their_callers(tmp_path):
    text = traced(SKEWED, MAP).profile("order").stdout
    order = text.split()
    assert RAN <= set(order) and not {"never", "printf", "printf@plt", ".plt"} & set(order)
    assert order[order.index("work") + 1] == "leaf"
    assert order[order.index("dispatch") + 1] == "other_leaf"
    assert order.index("leaf") < order.index("dispatch") < order.index("report")
    (tmp_path / "order").write_text(text)
    after = traced(SKEWED, f"-Wl,--symbol-ordering-file={tmp_path}/order")
    assert functions_by_address(after.binary, {*RAN, "never"}) == [*(name for name in order if name in RAN), "never"]


def test_a_wrong_order_is_refused():
    assert "neither calls nor first-call" in traced(SKEWED, MAP).profile("order", "--order-by", "size", status=2).stderr
