"""profile from samples of branches: stacks of the last ones, and Arm SPE."""

import re
import shutil
from collections import Counter

import pytest

from support import spe
from support.binaries import build_id
from support.consumers import CLANG_FLAGS, LLVM, PROFILED
from support.emulated import record
from support.perfdata import PerfData
from support.pt import BASE, Code, assemble
from support.run import branchline, perf, run

ANY, ANY_CALL, CALL_STACK = 1 << 3, 1 << 4, 1 << 11
IN_KERNEL = 0xFFFFFFFF81000000
LOOP = """
.type start, @function
start:  nop
head:   call callee
back:   dec %eax
test:   jz out
body:   nop
system: syscall
latch:  jmp head
out:    nop
leave:  jmp *%rax
callee: nop
return: ret
.size start, . - start
"""


def profile(binary, recording, form, *options, **run_options):
    return branchline("profile", "--binary", binary, "-i", recording, "--format", form, *options, **run_options)


def bolt(code, recording, *options):
    """The lines, with labels for addresses."""
    names = {f"{address:x}": name for name, address in vars(code).items() if name.islower() and name[0] != "_" and name != "path"}
    return {" ".join(names.get(word, word) for word in line.split())
            for line in profile(code.path, recording, "bolt", *options).stdout.splitlines()}


def with_stacks(path, code, *stacks, kinds=ANY, **mapping):
    """Each stack is given oldest first. The samples are of threads 7, 8 and so on."""
    data = PerfData()
    data.event("cycles", "IP TID TIME BRANCH_STACK", branch_sample_type=kinds)
    data.mmap2(mapping.pop("name", str(code.path)), BASE, 0x1000, 0x1000, pid=7, time=1, **mapping)
    for number, stack in enumerate(stacks):
        data.sample(branch_stack=stack[::-1], pid=7, tid=7 + number, time=10 + number)
    return data.write(path)


def with_build_id(folder, code):
    run("ld", "--build-id", "-Ttext", hex(BASE), "-e", hex(BASE), code.path.with_suffix(".o"), "-o", folder / "code")
    return Code(folder / "code")


def parse_ranges(text):
    """The ranges and the branches of llvm-profgen's unsymbolized form."""
    sections = Counter(), Counter()
    for first, link, last, count in re.findall(r"^ *(\w+)(->|-)(\w+):(\d+)$", text, re.M):
        sections[link == "->"][int(first, 16), int(last, 16)] = int(count)
    return sections


def by_profgen(folder, binary, recording, *options):
    script = folder / "script"
    script.write_text(perf("script", "-f", "-i", recording, "--show-mmap-events", "-F", "ip,brstack").stdout)
    run(LLVM / "llvm-profgen", "--binary", binary, "--perfscript", script, "--format=text", "-o", folder / "theirs", *options)
    return (folder / "theirs").read_text()


def assert_counts_equal_profgens(folder, binary, recording):
    """llvm-profgen takes the PLT for another file, and our text leaves branches from other files out."""
    ours = parse_ranges(profile(binary, recording, "llvm-profgen", "-j3").stdout)
    theirs = parse_ranges(by_profgen(folder, binary, recording, "--skip-symbolization"))
    base = int(re.search(r"LOAD +\w+ (\w+) .* R E ", run("readelf", "-lW", binary).stdout)[1], 16) & ~0xFFF
    start, size = (int(word, 16) for word in
                   re.search(r" \.plt +\w+ +(\w+) \w+ (\w+)", run("readelf", "-SW", binary).stdout).groups())
    for own, other in zip(ours, theirs):
        own = {edge: count for edge, count in own.items() if not any(0 <= at + base - start < size for at in edge)}
        assert len(own) > 5 and own == {edge: count for edge, count in other.items() if edge[0] < 2**63}


def by_line(text):
    """Each function's entries, and each line's callees or else its largest count. Without line 0."""
    counts, callees, path = Counter(), {}, []
    for line in text.splitlines():
        depth = len(line) - len(line.lstrip())
        if body := re.match(r" +(\d+)(?:\.\d+)?: (\d+)(.*)", line):
            key = *path[:depth], int(body[1])
            if key[-1] < 65000:
                counts[key] = max(counts[key], int(body[2]))
                callees[key] = callees.get(key, set()) | set(body[3].split())
        else:
            path[depth:] = [re.sub(r"(\.\d+)?: |(:\d+)+$", " ", line).strip()]
            if depth == 0:
                counts[path[0],] = int(line.split(":")[2])
    return {key: callees.get(key) or count for key, count in counts.items()}


@pytest.fixture(scope="module")
def sampled(tmp_path_factory):
    """A program, its trace, and the samples that perf makes of that."""
    folder = tmp_path_factory.mktemp("sampled")
    run(LLVM / "clang", *CLANG_FLAGS, "-no-pie", "-Wl,--emit-relocs,--build-id", PROFILED, "-o", folder / "program")
    record(folder / "trace", folder / "program", noise=False)
    perf("inject", "-i", folder / "trace", "--itrace=i97il16", "--strip", "-o", folder / "samples")
    return folder / "program", folder / "trace", folder / "samples"


def test_stacks_made_of_trace_give_llvm_profgens_profile(tmp_path, sampled):
    binary, _, samples = sampled
    assert_counts_equal_profgens(tmp_path, binary, samples)
    ours, theirs = profile(binary, samples, "llvm"), by_profgen(tmp_path, binary, samples)
    assert "warning" not in ours.stderr and "were sampled" in ours.stderr
    assert by_line(ours.stdout) == by_line(theirs)
    # A stack has one more branch than ranges, and llvm-profgen raises a line's count to that of its calls.
    (own, calls), other = (re.search(r": (\d+) common:(\d+)", text).groups() for text in (ours.stdout, theirs))
    assert other == (calls, calls) and 0.9 * int(calls) < int(own) < int(calls)


def test_real_lbr_without_a_build_id_gives_llvm_profgens_profile(tmp_path, external):
    binary, samples = external / "autofdo" / "test.binary", external / "autofdo" / "test.lbr"
    assert_counts_equal_profgens(tmp_path, binary, samples)
    ours = by_line(profile(binary, samples, "llvm").stdout)
    assert len(ours) > 500 and ours == by_line(by_profgen(tmp_path, binary, samples))

    # As if a small change had moved one cold part of the code.
    code = bytearray(binary.read_bytes())
    code[0x4000:0x6000] = b"\x90" + code[0x4000:0x5FFF]
    (tmp_path / binary.name).write_bytes(code)
    assert "wrong binary" in profile(tmp_path / binary.name, samples, "llvm", status=1).stderr


def test_real_lbr_with_a_padded_build_id(tmp_path, external):
    folder = external / "autofdo"
    samples = folder / "propeller_sample_1.perfdata1"
    # llvm-profgen goes by the recorded name.
    binary = shutil.copy(folder / "propeller_sample_1.bin", tmp_path / "propeller_sample_1.bin.gen")
    assert_counts_equal_profgens(tmp_path, binary, samples)
    flags = re.findall(r"/([MP])/", perf("script", "-f", "-i", samples, "-F", "brstack").stdout)
    lines = [line.split() for line in profile(folder / "propeller_sample_1.bin", samples, "bolt").stdout.splitlines()]
    assert 0.9 * flags.count("M") < sum(int(words[4]) for words in lines if words[0] == "B") <= flags.count("M")
    assert "wrong binary" in profile(folder / "propeller_sample.bin", samples, "bolt", status=1).stderr


def test_ranges_lie_between_neighbours_and_bolt_gets_mispredictions(tmp_path):
    c = assemble(LOOP)
    lap = [(c.head, c.callee), (getattr(c, "return"), c.back, {"mispred": 1}), (c.latch, c.head)]
    path = with_stacks(tmp_path / "data", c, lap * 2, [(0x7000, c.start), lap[0], lap[1][:2], (c.test, c.out), (c.leave, 0x7000)])
    assert bolt(c, path, "--tid", "7") == {
        "B head callee 2 0", "B return back 2 2", "B latch head 2 0",
        "F callee return 2", "f back latch 2", "F head head 1"}
    assert bolt(c, path, "--time", "0.000000011,") == {
        "B 0 start 1 0", "B head callee 1 0", "B return back 1 0", "B test out 1 0", "B leave 0 1 0",
        "f start head 1", "F callee return 1", "f back test 1", "F out leave 1"}


def test_perf2bolt_makes_the_same_of_the_samples_as_of_our_lines(tmp_path, sampled):
    binary, _, samples = sampled
    profile(binary, samples, "bolt", "-o", tmp_path / "lines")
    run(LLVM / "perf2bolt", binary, "--pa", "-p", tmp_path / "lines", "-o", tmp_path / "ours")
    run(LLVM / "perf2bolt", binary, "-p", samples, "-o", tmp_path / "theirs")
    ours, theirs = ({line for line in (tmp_path / name).read_text().splitlines() if line.startswith("1 common")}
                    for name in ("ours", "theirs"))
    assert len(ours) > 3 and ours == theirs


def test_an_interrupt_is_no_branch_and_its_instruction_runs_once(tmp_path):
    c = assemble(LOOP)
    path = with_stacks(tmp_path / "data", c, [
        (getattr(c, "return"), c.back), (c.test, IN_KERNEL), (IN_KERNEL + 9, c.test),
        (c.system, IN_KERNEL), (IN_KERNEL + 9, c.latch), (c.latch, c.head), (0, 0), (0, 0)])
    ranges, branches = parse_ranges(profile(c.path, path, "llvm-profgen").stdout)
    assert {(first + BASE, last + BASE) for first, last in ranges} == {(c.back, c.back), (c.test, c.system), (c.latch, c.latch)}
    assert len(branches) == 2


@pytest.mark.parametrize("kind", [12, 13, 15], ids=["irq", "serror", "fault"])
def test_brbe_names_an_exception_by_its_type(tmp_path, kind):
    """As within the kernel, where both ends are on one side."""
    c, exception_return = assemble(LOOP), 11
    path = with_stacks(tmp_path / "data", c, [(getattr(c, "return"), c.back), (c.test, c.out, {"type": kind}),
                                              (c.leave, c.test, {"type": exception_return}), (c.latch, c.head)])
    assert {line for line in bolt(c, path) if line[0] == "B"} == {"B return back 1 0", "B latch head 1 0"}
    ranges, _ = parse_ranges(profile(c.path, path, "llvm-profgen").stdout)
    assert {(first + BASE, last + BASE) for first, last in ranges} == {(c.back, c.back), (c.out, c.leave), (c.test, c.latch)}


def test_amd_records_branches_on_a_wrong_path(tmp_path):
    c, wrong_path, right_path = assemble(LOOP), {"spec": 1}, {"spec": 3}
    path = with_stacks(tmp_path / "data", c, [(getattr(c, "return"), c.back, right_path), (c.test, c.out, wrong_path),
                                              (c.latch, c.head, right_path)])
    assert bolt(c, path) == {"B return back 1 0", "B latch head 1 0", "f back latch 1"}


def test_what_the_code_does_not_allow_is_left_out(tmp_path):
    c = assemble(LOOP)
    lap = [(c.head, c.callee), (getattr(c, "return"), c.back), (c.latch, c.head)]
    # The call and its return went unrecorded, and then a branch from an instruction that is none.
    path = with_stacks(tmp_path / "data", c, lap * 9, [lap[2], lap[2]], [(c.body, c.head)])
    result = profile(c.path, path, "bolt", status=1)
    assert "does not have 1 of the 4 different branches" in result.stderr
    c = with_build_id(tmp_path, c)
    path = with_stacks(path, c, lap * 9, [lap[2], lap[2]], [(c.body, c.head)], build_id=build_id(c.path))
    assert bolt(c, path) == {"B head callee 9 0", "B return back 9 0", "B latch head 11 0",
                                            "F callee return 9", "f back latch 9", "F head head 8"}


def test_samples_without_a_build_id_are_stored_if_their_file_is_there(tmp_path):
    c = assemble(LOOP)
    path = with_stacks(tmp_path / "data", c, [(c.head, c.callee), (getattr(c, "return"), c.back)])
    branchline("profile", "-i", path, "--format", "counts", "-o", tmp_path / "counts")
    assert bolt(c, tmp_path / "counts") == bolt(c, path) != set()


def test_a_stale_binary_is_refused_with_or_without_a_build_id(tmp_path):
    c, other = assemble(LOOP), assemble("nop\n" + LOOP)
    lap = [(c.head, c.callee), (getattr(c, "return"), c.back), (c.latch, c.head)]
    path = with_stacks(tmp_path / "data", c, lap, name="/gone/code")
    assert "B latch head 1 0" in bolt(c, path)
    assert re.search("wrong binary .* does not have 3 of the 3", profile(other.path, path, "bolt", status=1).stderr)
    path = with_stacks(tmp_path / "data", c, lap, build_id=bytes(range(20)))
    assert re.search("wrong binary .* another build", profile(c.path, path, "bolt", status=1).stderr)


def test_samples_are_stored_without_their_binary_and_stay_samples(tmp_path, sampled):
    binary, traced, samples = sampled
    hidden = binary.rename(binary.with_suffix(".hidden"))
    try:
        branchline("profile", "-i", samples, "--format", "counts", "-o", tmp_path / "counts")
    finally:
        hidden.rename(binary)
    assert profile(binary, tmp_path / "counts", "llvm").stdout == profile(binary, samples, "llvm").stdout
    for inputs in [samples], [tmp_path / "counts"], [traced, "-i", tmp_path / "counts"]:
        assert "lcov needs trace" in profile(binary, inputs[0], "lcov", *inputs[1:], status=1).stderr


@pytest.mark.parametrize("kinds", [ANY_CALL, CALL_STACK | ANY])
def test_stacks_of_only_some_branches_are_refused(tmp_path, kinds):
    c = assemble(LOOP)
    path = with_stacks(tmp_path / "data", c, [(c.head, c.callee)] * 2, kinds=kinds)
    assert "record with -b" in profile(c.path, path, "bolt", status=1).stderr


ARM_LOOP = """
head:   nop
first:  cbz x0, join
rare:   nop
join:   nop
call:   bl callee
back:   nop
latch:  b head
callee: nop
done:   ret
"""


def arm_code(folder, source):
    (folder / "code.s").write_text(source)
    run("aarch64-linux-gnu-gcc", "-nostdlib", "-static", f"-Wl,--build-id,-Ttext={BASE:#x},-e{BASE:#x}", "code.s",
        "-o", "code", cwd=folder)
    return Code(folder / "code")


@pytest.fixture(scope="module")
def arm(tmp_path_factory):
    return arm_code(tmp_path_factory.mktemp("spe"), ARM_LOOP)


def with_operations(path, code, records):
    data = spe.recording()
    data.mmap2(str(code.path), BASE, 0x1000, 0x1000, build_id=build_id(code.path), pid=7, time=1)
    data.comm("demo", pid=7, time=1)
    data.auxtrace(b"".join(spe.record(**fields, context=7, time=100 + number) for number, fields in enumerate(records)), cpu=0)
    return data.write(path)


@pytest.mark.parametrize("knows_previous", [False, True])
def test_spe_of_every_branch_gives_exact_counts(tmp_path, arm, knows_previous):
    c = arm

    def branch(pc, target, previous, *events, retired=True):
        bits = sum(spe.EVENTS[name] for name in events) + retired * spe.EVENTS["retired"]
        return {"pc": pc, "operation": "branch", "target": target, "events": bits,
                "previous_target": previous if knows_previous else None}

    def lap(skips):
        return [branch(c.first, c.join, c.head, "mispredicted") if skips else branch(c.first, c.rare, c.head, "not_taken"),
                branch(c.call, c.callee, c.join if skips else c.head), branch(c.done, c.back, c.callee),
                branch(c.latch, c.head, c.back), branch(c.latch, c.head, c.back, retired=False),
                {"pc": c.back, "operation": "load", "events": spe.EVENTS["retired"], "address": c.head}]

    path = with_operations(tmp_path / "data", c, lap(True) * 7 + lap(False) * 3)
    lines = bolt(c, path, "-j2", "--chunk-size=300")
    # BOLT takes `f` to say that the call before the range has returned.
    assert lines == {"B first join 7 7", "B call callee 10 0", "B done back 10 0", "B latch head 10 0",
                     "F head first 7", "F head call 3", "F join call 7", "F callee done 10", "f back latch 10"}
    branchline("profile", "-i", path, "--format", "counts", "-o", tmp_path / "counts")
    assert bolt(c, tmp_path / "counts") == lines


def test_spe_shares_a_range_between_returns_and_other_branches(tmp_path):
    c = arm_code(tmp_path, "head: cbz x0, back\ncall: bl callee\nback: nop\nlatch: b head\ncallee: ret\n")

    def lap(*branches):
        return [{"pc": pc, "operation": "branch", "target": target, "previous_target": previous,
                 "events": spe.EVENTS["retired"]} for previous, pc, target in (*branches, (c.back, c.latch, c.head))]

    records = lap((c.head, c.head, c.back)) * 9 + lap((c.head, c.call, c.callee), (c.callee, c.callee, c.back))
    lines = bolt(c, with_operations(tmp_path / "data", c, records), "-j2", "--chunk-size=300")
    assert {line for line in lines if " back latch " in line} == {"F back latch 9", "f back latch 1"}


def test_spe_needs_branches_and_the_right_binary(tmp_path, arm):
    path = with_operations(tmp_path / "data", arm, [{"pc": arm.head, "events": 2}])
    assert "no samples of branches" in profile(arm.path, path, "bolt", status=1).stderr
    path = with_operations(path, arm, [{"pc": arm.head, "operation": "branch", "target": arm.join, "events": 2}])
    assert "is not the binary that ran" in profile(arm.path, path, "bolt", status=1).stderr
    assert "wrong binary" in profile("/bin/true", path, "bolt", status=1).stderr


def test_llvm_profgen_counts_an_interrupted_instruction_twice(tmp_path):
    c = assemble(LOOP)
    path = with_stacks(tmp_path / "data", c, [(c.latch, c.head), (c.head, IN_KERNEL), (IN_KERNEL, c.head), (c.head, c.callee)])
    head = c.head - BASE
    ranges, _ = parse_ranges(by_profgen(tmp_path, c.path, path, "--skip-symbolization"))
    assert ranges == {(head, head): 2}
    assert parse_ranges(profile(c.path, path, "llvm-profgen").stdout)[0] == {(head, head): 1}


def test_llvm_profgen_counts_a_branch_that_the_binary_does_not_have(tmp_path):
    c = with_build_id(tmp_path, assemble(LOOP))
    path = with_stacks(tmp_path / "data", c, *[[(c.latch, c.head)]] * 9, [(c.body, c.head)], build_id=build_id(c.path))
    _, theirs = parse_ranges(by_profgen(tmp_path, c.path, path, "--skip-symbolization"))
    _, ours = parse_ranges(profile(c.path, path, "llvm-profgen").stdout)
    assert theirs - ours == {(c.body - BASE, c.head - BASE): 1} and len(ours) == 1
