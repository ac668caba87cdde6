"""What was lost is said: by `check`, and by every command that gives totals."""

import json
import random
import re
import shutil
import struct

import pytest

from support import etm, pt
from support.emulated import arm_program, program, record, record_arm
from support.perfdata import PerfData, ToolType, Type
from support.run import BUILD, branchline, perf, run
from support.stacks import folded

SPIN = "start: jz start; far: jmp *%rax"
TRUNCATED, PARTIAL, COLLISION = 1, 4, 8
GUEST_KERNEL = 4


def check(path, *options, status=1):
    return json.loads(branchline("check", "--json", "-i", path, *options, status=status).stdout)


def kinds(path, *options):
    return {problem["kind"]: problem["count"] for problem in check(path, *options)["problems"]}


def event_count(path, *options):
    return int(re.search(r"Event count \(approx.\): (\d+)", branchline("report", "-i", path, *options).stdout)[1])


def totalling(folder, binary):
    return [["report"], ["report", "--itrace=i100i"], ["report", "--itrace=b"], ["flame", "--folded"], ["last"],
            ["timeline", "-o", folder / "t.json"], ["latency", "main"], ["top"], ["script", "--itrace=i1000i"],
            ["profile", "--binary", binary, "--format", "bolt"], ["export", "--sqlite", folder / "db", "--itrace=cr"],
            ["inject", "--itrace=i1000i", "-o", folder / "injected"]]


def traces_of(data):
    """The offset and size of each buffer in a file."""
    at, size = struct.unpack_from("<QQ", data, 40)
    end = at + size
    while at < end:
        kind, _, size = struct.unpack_from("<IHH", data, at)
        length = struct.unpack_from("<Q", data, at + 8)[0] if kind == ToolType.AUXTRACE else 0
        if length:
            yield at + size, length
        at += size + length


@pytest.fixture(scope="module", params=["x86-64", "AArch64"])
def damaged(request, tmp_path_factory):
    """A recording with some bytes of its trace changed, and its program."""
    path = tmp_path_factory.mktemp("damaged") / "perf.data"
    is_arm = request.param == "AArch64"
    binary = (arm_program if is_arm else program)("threads.c", "-static")
    (record_arm if is_arm else record)(path, binary, "10")
    data, chance = bytearray(path.read_bytes()), random.Random(1)
    for start, size in traces_of(data):
        for _ in range(size // 100):
            data[start + size // 2 + chance.randrange(size // 2)] = chance.randrange(256)
    path.write_bytes(data)
    return path, binary


def test_every_command_gives_the_same_account(damaged, tmp_path):
    path, binary = damaged
    verdict = check(path)
    amount = f"({verdict['undecoded_bytes']} of {verdict['trace_bytes']} bytes) did not decode"
    accounts = set()
    for command in [*totalling(tmp_path, binary), ["report", "-j3", "--chunk-size=64"]]:
        said = branchline(*command, "-i", path).stderr
        assert amount in said, command
        accounts.add(re.search(r"the trace has \d+ gaps.*", said)[0])
    assert len(accounts) == 1 and verdict["undecoded_bytes"] > 0


def test_the_maps_change_at_the_same_instruction_at_every_depth(tmp_path):
    """Time passes a change of the maps at a branch that is not taken, which only instructions show."""
    code = pt.assemble("start: jz start; second: jz start; third: jmp *%rax")
    data = pt.empty_recording(code)
    data.mmap2("//anon", pt.BASE, 0x10000, pid=pt.PID, time=pt.nanoseconds(pt.START + 500))
    trace = pt.start(code.start) + pt.tnt("T") + pt.tsc(pt.START + 1000) + pt.tnt("NN") + pt.tip(code.start)
    data.auxtrace(trace, reference=pt.START * 1000, tid=pt.PID)
    path = data.write(tmp_path / "perf.data")
    for itrace in ("e", "ce", "be", "i1ie"):
        assert re.findall(r"ip (\w+) code 5", pt.decode(path, f"--itrace={itrace}")) == [hex(code.second)], itrace


def test_totals_agree_after_errors(damaged):
    path, _ = damaged
    periods = branchline("script", "-i", path, "--itrace=i1i", "-F", "period").stdout.split()
    totals = [event_count(path), event_count(path, "--itrace=i1ig"), sum(map(int, periods)),
              sum(folded(path).values()), int(branchline("top", "-i", path).stdout.split()[0])]
    assert totals == [check(path)["instructions"]] * len(totals)


def test_a_sound_recording_gets_no_warning(tmp_path):
    binary = program("threads.c", "-static")
    recording = record(tmp_path / "perf.data", binary, "1")
    for command in totalling(tmp_path, binary):
        assert "warning" not in branchline(*command, "-i", recording.path).stderr, command
    assert check(recording.path, status=0)["instructions_run"] == recording.instructions


def test_the_bytes_that_were_passed_over_are_counted(tmp_path):
    code = pt.assemble(SPIN)
    lost = pt.tnt("TTT") * 100 + pt.tip(code.start)
    trace = pt.start(code.start) + pt.tnt("N") + pt.tip(0x7000) + lost + pt.tnt("TT")
    assert check(pt.recording(tmp_path, code, trace))["undecoded_bytes"] == len(lost)


def test_only_the_gaps_of_the_chosen_threads_count(tmp_path):
    code = pt.assemble(SPIN)
    data = pt.empty_recording(code)
    data.fork(pt.PID, pt.PID, tid=8)
    sound = pt.start(code.start) + pt.tnt("TT")
    data.auxtrace(sound, reference=pt.START * 2, tid=pt.PID)
    data.auxtrace(sound + pt.OVERFLOW, reference=pt.START * 2, index=1, tid=8)
    path = data.write(tmp_path / "perf.data")
    for command in (["report"], ["flame", "--folded"]):
        assert "1 overflow" in branchline(*command, "-i", path, "--tid", 8).stderr
        assert "warning" not in branchline(*command, "-i", path, "--tid", pt.PID).stderr


@pytest.mark.parametrize("flags, kind, words", [(TRUNCATED, "lost_data", "full 1 time"),
                                                (PARTIAL, "partial", "part of 1 trace buffer"),
                                                (COLLISION, "collision", "1 collision")])
def test_flags_of_aux_records(tmp_path, flags, kind, words):
    code = pt.assemble(SPIN)
    data = pt.empty_recording(code)
    data.aux(0, 64, flags=flags, pid=pt.PID)
    data.auxtrace(pt.start(code.start) + pt.tnt("TT"), reference=pt.START * 2, tid=pt.PID)
    arm = etm.Recording(tmp_path, etm.a64(etm.NOP, etm.b_eq(-1)))
    arm.collect(etm.frames((etm.trace_id(0), etm.start(etm.at(0), 7) + etm.atoms("EE"))), flags=flags)
    for path in (data.write(tmp_path / "pt.data"), arm.save()):
        assert kinds(path) == {kind: 1} and check(path)["lost_data"] == 1
        assert words in branchline("report", "-i", path).stderr


def test_losses_among_samples(tmp_path):
    data = PerfData()
    data.event("cycles")
    data.sample(ip=0x1000, pid=7, time=10)
    data.sample(ip=0x1000, pid=7, time=11, misc=GUEST_KERNEL)
    data.record(Type.LOST, data.words([1, 5]), time=20)
    data.record(Type.LOST_SAMPLES, data.words([3]), time=30)
    data.record(Type.LOST_SAMPLES, data.words([99]), misc=1 << 15, time=30)  # by a BPF filter
    data.record(Type.THROTTLE, data.words([40, 1, 1]), time=40)
    path = data.write(tmp_path / "perf.data")
    assert kinds(path) == {"guest": 1, "lost_records": 5, "lost_samples": 3, "throttled": 1}
    assert kinds(path, "--time", "0.000000025,0.000000035") == {"guest": 1, "lost_samples": 3}
    said = branchline("report", "-i", path).stderr
    assert all(words in said for words in ("5 records", "3 samples", "throttled", "guests had 1 sample"))


def test_an_interrupt_in_an_endless_loop(tmp_path):
    code = pt.assemble("before: nop; loop: nop; inside: nop; jmp loop")
    def interrupted_at(address):
        return pt.recording(tmp_path, code, pt.start(code.before) + pt.fup(address) + pt.disable())
    assert kinds(interrupted_at(code.inside)) == {"endless_loop": 1}
    code = pt.assemble("before: nop; near: nop; jmp loop; loop: jmp loop")
    check(interrupted_at(code.near), status=0)


def test_the_turns_of_an_endless_loop_are_missed_aloud(tmp_path):
    recording = record(tmp_path / "perf.data", program("endless.c", "-static"))
    verdict = check(recording.path)
    assert verdict["instructions"] < verdict["instructions_run"] == recording.instructions
    assert verdict["share_decoded"] == pytest.approx(verdict["instructions"] / recording.instructions)
    assert "endless loop" in branchline("report", "-i", recording.path).stderr


def test_what_the_emulator_could_not_trace_is_in_the_recording(tmp_path):
    other = shutil.copy("/bin/true", tmp_path / "privileged")
    other.chmod(0o4755)
    recording = record(tmp_path / "perf.data", "/usr/bin/env", other)
    problem, = check(recording.path)["problems"]
    assert problem["kind"] == "not_recorded" and problem["what"] in recording.stderr
    assert problem["what"] in branchline("report", "-i", recording.path).stderr
    assert perf("script", "-i", recording.path, "--itrace=e").stdout == ""


@pytest.mark.parametrize("build", [program, arm_program])
def test_a_pipe_that_ends_between_two_records(tmp_path, build):
    path = tmp_path / "pipe.data"
    run("sh", "-c", '"$0" record --emulate -o - -- "$1" 1 >"$2"', BUILD / "branchline",
        build("threads.c", "-static"), path)
    check(path, status=0)
    path.write_bytes(path.read_bytes()[:-8])
    assert kinds(path) == {"cut_short": 1}
    assert "did not finish" in branchline("report", "-i", path).stderr


# Guests


def test_a_guest_in_intel_pt(tmp_path):
    """The guest runs at an address where the host has code too."""
    code = pt.assemble("main: vmresume; exit: nop; ret; twin: jz twin")
    guest = (pt.pip(guest=True) + pt.tip(code.twin) + pt.tnt("TTT") * 9
             + pt.psb(code.twin, pt.START + 10, more=pt.pip(guest=True)) + pt.tnt("T"))
    trace = pt.start(code.main) + guest + pt.pip() + pt.tip(code.exit) + pt.disable()
    path = pt.recording(tmp_path, code, trace)
    assert list(kinds(path)) == ["guest"] and event_count(path) == 3
    for letters in ("i1i", "bp", "qi1ibp", "qqi1i"):
        assert "twin" not in pt.decode(path, f"--itrace={letters}", "-F", "ip,sym,addr")
    for command in ("report", "script", "last"):
        assert "a guest's trace" in branchline(command, "-i", path).stderr


def test_a_guest_in_coresight(tmp_path):
    def visit(level):
        return etm.place(etm.at(0), vmid=7, level=level) + etm.atoms("E")
    trace = etm.sync() + etm.TRACE_ON + b"".join(map(visit, [0, 2, 1, 0, 1, 2, 0]))
    data = etm.Recording(tmp_path, etm.a64(etm.NOP, etm.BR), config=etm.VMIDS)
    path = data.collect(etm.frames((etm.trace_id(0), trace))).save()
    assert kinds(path) == {"guest": 3} and event_count(path) == 8
    assert "a guest's trace" in branchline("report", "-i", path).stderr
