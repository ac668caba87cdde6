"""CoreSight trace that is built packet by packet."""

import random
import re
import struct

import pytest

from support import etm
from support.etm import (BLR, BR, ERET, ISB, NOP, RET, SVC, Recording, a64, address, at, atoms, b,
                         b_eq, bl, exception, frames, place, start, timestamp, trace_id)
from support.run import branchline, perf

LOOP = a64(NOP, NOP, b_eq(-2), NOP, RET)
TIMED = etm.CONTEXT_IDS | etm.TIMESTAMPS


def script(path, itrace, fields, *options, tool=branchline):
    output = tool("script", "-i", path, f"--itrace={itrace}", "-F", fields, *options).stdout
    return [" ".join(line.split()) for line in output.splitlines()]


def flow(path, itrace="be", **options):
    """Branches with their addresses as indexes of instructions, and errors by their text."""
    def index(found):
        return str((int(found[0], 16) - etm.BASE) // 4)
    return [line.split(": ")[-1] if "error" in line else re.sub(r"\b40\w{4}\b", index, line)
            for line in script(path, itrace, "flags,ip,addr", **options)]


def alone(folder, code, trace, **settings):
    return Recording(folder, code, **settings).collect(frames((trace_id(0), trace))).save()


def rounds(count, tid=7):
    """LOOP, with 3 * count instructions."""
    return start(at(0), tid) + atoms("E" * count)


def instructions(path):
    """How many each CPU and thread ran."""
    lines = script(path, "i1i", "tid,cpu")
    return {line: lines.count(line) for line in lines}


def chains(path):
    """Each instruction's thread, and its call chain as indexes."""
    samples = "\n".join(script(path, "i1ig", "tid,ip")).strip().split("\n\n")
    return [[int(tid), *(int(frame.split()[0], 16) // 4 for frame in frames)]
            for tid, *frames in map(str.splitlines, samples)]


def warnings(path):
    return branchline("script", "-i", path, "--itrace=b").stderr


# Frames and trace IDs

@pytest.mark.parametrize("version", [0, 1, 2])
def test_the_trace_id_decides_the_cpu(tmp_path, version):
    first, second = rounds(40), rounds(25, tid=8)
    bursts = [(trace_id(cpu), trace[n:n + 3]) for n in range(0, 99, 3)
              for cpu, trace in enumerate([first, second])]
    path = Recording(tmp_path, LOOP, version=version).collect(frames(*bursts), cpu=1).save()
    assert instructions(path) == {"7 [000]": 120, "8 [001]": 75}


def test_pipes_and_big_endian_files(tmp_path):
    for big_endian, pipe in [(True, False), (False, True)]:
        data = Recording(tmp_path, LOOP, big_endian=big_endian)
        path = data.collect(rounds(2), cpu=1, flags=etm.UNFRAMED).save(pipe=pipe)
        assert instructions(path) == {"7 [001]": 6}


def test_hardware_ids_are_unique_only_within_a_sink(tmp_path):
    data = Recording(tmp_path, LOOP, cpus=3, version=2)
    for cpu, sink, source in [(0, 0xaaaa, 1), (1, 0xbbbb, 1), (2, 0xbbbb, 2)]:
        data.hardware_id(cpu, 1 << 56 | sink << 8 | source)
    data.collect(frames((1, rounds(1))), cpu=0).collect(frames((1, rounds(2)), (2, rounds(3))),
                                                        cpu=2)
    assert instructions(data.save()) == {"7 [000]": 3, "7 [001]": 6, "7 [002]": 9}


def test_framed_and_unframed_trace_share_a_file(tmp_path):
    data = Recording(tmp_path, LOOP, magic=etm.ETE).collect(frames((trace_id(0), rounds(1))))
    data.collect(rounds(2), cpu=1, flags=etm.UNFRAMED)
    assert instructions(data.save()) == {"7 [000]": 3, "7 [001]": 6}


def test_a_barrier_resets_the_decoders(tmp_path):
    trace = frames((0x10, rounds(2))) + etm.BARRIER + frames((0x10, atoms("EEE") + rounds(1)))
    path = Recording(tmp_path, LOOP).collect(trace).save()
    assert flow(path) == ["tr strt 0 => 0", "jcc 2 => 0", "tr end jcc 2 => 0", "tr strt 0 => 0"]
    assert flow(path) == flow(path, tool=perf)


@pytest.mark.parametrize("head", [0x20, 0x5000])
def test_a_wrapped_snapshot_is_read_up_to_its_head(tmp_path, head):
    trace = frames((0x10, atoms("NE" * 30) + rounds(4)))
    data = Recording(tmp_path, LOOP)
    data.aux(head, 0x10000, etm.OVERWRITE, cpu=0, pid=7, time=5)
    data.auxtrace(trace, (head - len(trace)) % 2**64, cpu=0)
    assert instructions(data.save()) == {"7 [000]": 12}


def test_only_what_aux_records_describe_is_decoded(tmp_path):
    trace = frames((0x10, rounds(4)))
    data = Recording(tmp_path, LOOP)
    data.aux(len(trace), len(trace), cpu=0, pid=7, time=5)
    data.auxtrace(trace * 3, cpu=0)
    assert instructions(data.save()) == {"7 [000]": 12}


# Control flow

def test_calls_and_returns_equal_perfs(tmp_path):
    code = a64(bl(4), BLR, ISB, b(-3), NOP, RET)
    trace = start(at(0),
                  7) + atoms("EE") + address(at(1)) + atoms("E") + address(at(4)) + atoms("E")
    path = alone(tmp_path, code, trace + address(at(2)) + atoms("EEE"))
    assert flow(path) == flow(path, tool=perf) == [
        "tr strt 0 => 0", "call 0 => 4", "return 5 => 1", "call 1 => 4", "return 5 => 2",
        "jmp 3 => 0"]


def test_an_indirect_jump_is_not_a_return(tmp_path):
    path = alone(tmp_path, a64(BR, RET), start(at(0), 7) + atoms("E") + address(at(1)) + atoms("E"))
    assert (flow(path)[1], flow(path, tool=perf)[1]) == ("jmp 0 => 1", "return 0 => 1")


def test_the_return_stack_supplies_targets(tmp_path):
    path = alone(tmp_path, a64(bl(2), b(-1), bl(2), RET, RET), start(at(0), 7) + atoms("EEEEEE"),
                 config=etm.CONTEXT_IDS | etm.RETURN_STACK)
    assert flow(path) == flow(path, tool=perf)
    assert flow(path)[3:5] == ["return 4 => 3", "return 3 => 1"]


def test_a32_and_t32_call_each_other(tmp_path):
    code = struct.pack("<II", 0xfa000001, 0xeafffffd)  # blx 0xc; b 0
    code += struct.pack("<I", 0xe12fff1e)  # bx lr
    code += struct.pack("<8H", 0xbf00, 0xf3af, 0x8000, 0xf7ff, 0xeffa, 0xd0f9, 0x4770, 0)
    # 0xc: nop; nop.w; blx 8; beq 0xc; bx lr
    trace = start(at(0), 7, wide=False) + atoms("EEE") + address(etm.BASE + 0x17) + atoms("EEE")
    path = alone(tmp_path, code, trace + address(etm.BASE + 0x17) + atoms("NE") + address(at(1))
                 + atoms("EE"))
    for itrace, fields in [("b", "flags,ip,addr"), ("i1i", "ip,insn")]:
        assert script(path, itrace, fields) == script(path, itrace, fields, tool=perf)
    assert script(path, "i1i", "ip,disasm")[:5] == [
        "400000 blx #0x40000c", "40000c nop", "40000e nop.w", "400012 blx #0x400008",
        "400008 bx lr"]


def test_a64_is_disassembled(tmp_path):
    assert script(alone(tmp_path, LOOP, rounds(1)), "i1i", "ip,disasm") == [
        "400000 nop", "400004 nop", "400008 b.eq #0x400000"]


HANDLED = a64(NOP, b_eq(9), NOP, SVC, NOP, RET, NOP, ERET)


def handled(kind, index):
    """The handler is at 6."""
    return (exception(kind, at(index)) + place(at(6), level=1) + atoms("E") + b"\x07"
            + place(at(index)))


@pytest.mark.parametrize("kind, index, expected", [
    (etm.IRQ, 2, ["hw int 2 => 6", "iret 7 => 2"]),
    (etm.DATA_FAULT, 3, ["int 3 => 6", "iret 7 => 3"]),
    (etm.TRAP, 2, ["int 2 => 6", "iret 7 => 2"]),
    (etm.CALL, 4, ["syscall 3 => 6", "sysret 7 => 4"]),
])
def test_an_exception_leaves_the_instruction_before_it_alone(tmp_path, kind, index, expected):
    path = alone(tmp_path, HANDLED, start(at(0), 7) + atoms("N") + handled(kind, index)
                 + atoms("E"))
    assert flow(path)[1:] == expected
    assert script(path, "i1i", "ip") == script(path, "i1i", "ip", tool=perf)


def test_an_interrupt_keeps_the_branch_before_it(tmp_path):
    path = alone(tmp_path, a64(bl(2)) + HANDLED[4:],
                 start(at(0), 7) + atoms("E") + handled(etm.IRQ, 2) + atoms("E"))
    assert flow(path)[1:] == ["call 0 => 2", "hw int 2 => 6", "iret 7 => 2"]


def test_a_call_just_before_trace_ends_stays_in_the_call_chain(tmp_path):
    trace = start(at(0), 7) + atoms("E") + exception(etm.IRQ, at(2)) + etm.TRACE_ON + place(at(2))
    path = alone(tmp_path, a64(bl(2), NOP, RET), trace + atoms("E"))
    assert flow(path) == flow(path, tool=perf)
    assert flow(path, "c")[0] == "call 0 => 2"
    assert chains(path)[-1] == [7, 2, 1]


def test_cycle_counts_give_ipc(tmp_path):
    path = alone(tmp_path, LOOP, rounds(2) + etm.cycles(12) + atoms("E"), config=0x50)
    assert script(path, "b", "ip,ipc")[-1] == "400008 IPC: 0.50 (6/12)"


# Threads and time

def test_a_kernel_at_el2_names_threads_by_vmid(tmp_path):
    path = alone(tmp_path, LOOP, start(at(0), tid=8, vmid=9) + atoms("E"), config=etm.VMIDS)
    assert instructions(path) == {"9 [000]": 3}


def ticking(times, tid=7):
    return start(at(0), tid) + b"".join(atoms("EE") + timestamp(time) for time in times)


def two_cpus(folder, **settings):
    data = Recording(folder, LOOP, TIMED, **settings)
    data.time_conv(0, 10, 1000)
    return data.collect(frames((0x10, ticking([10, 30, 50])), (0x12, ticking([20, 40], 8))),
                        time=9000).save()


def test_cpus_are_merged_by_time(tmp_path):
    lines = script(two_cpus(tmp_path), "i6i", "cpu,time", "--ns")
    assert lines == [f"[00{n % 2}] 0.000001{n + 1}00:" for n in range(5)]


def test_a_foreign_clock_gives_order_but_no_times_unless_it_is_trusted(tmp_path):
    path = two_cpus(tmp_path, virtual_time=False)
    assert script(path, "i6i", "cpu,time", "--ns") == [f"[00{n % 2}] 0.000009000:"
                                                       for n in range(5)]
    assert script(path, "Ti6i", "time", "--ns")[-1] == "0.000001500:"


def test_periods_in_time(tmp_path):
    path = alone(tmp_path, LOOP, ticking(range(1000, 2000, 10)), config=TIMED)
    assert script(path, "i250ns", "time", "--ns") == [f"0.00000{n}:"
                                                      for n in range(1000, 2000, 250)]


def test_zero_timestamps_fall_back_to_untimed_decoding(tmp_path):
    path = alone(tmp_path, LOOP, ticking([0, 0]), config=TIMED)
    assert instructions(path) == {"7 [000]": 12}
    assert "all timestamps in the trace are zero" in warnings(path)


def test_code_is_looked_up_in_the_maps_of_the_moment(tmp_path):
    data = Recording(tmp_path, LOOP, TIMED)
    (tmp_path / "later").write_bytes(a64(b_eq(0)))
    data.mmap2(str(tmp_path / "later"), etm.BASE, 0x1000, pid=7, time=500)
    data.collect(frames((0x10, ticking([100]) + ticking([900]))), time=1000)
    names = [line.split("/")[-1] for line in script(data.save(), "i1i", "ip,dso")]
    assert names == ["code)"] * 6 + ["later)"] * 2


def test_stacks_follow_a_thread_from_cpu_to_cpu(tmp_path):
    code = a64(bl(4), NOP, bl(2), NOP, b_eq(0))
    one = (start(at(0), 7) + timestamp(10) + atoms("EE") + exception(etm.IRQ, at(4))
           + start(at(2), 8) + timestamp(20) + atoms("EE"))
    other = start(at(4), 7) + timestamp(30) + atoms("E")
    path = Recording(tmp_path, code, TIMED).collect(frames((0x10, one), (0x12, other))).save()
    assert chains(path)[-2:] == [[8, 4, 3], [7, 4, 1]]
    sources = [re.findall(r"0x(\w+)/0x", line) for line in script(path, "i1il", "brstack")]
    assert "400008" in sources[-2] and "400000" not in sources[-2]
    assert "400000" in sources[-1] and "400008" not in sources[-1]


# Bad input

@pytest.mark.parametrize("damage, error", [
    (etm.BAD, "Bad packet"), (etm.OVERFLOW, "Overflow packet"),
    (address(0x900000) + atoms("E"), "Failed to get instruction"),
    (atoms("NEE"), "Trace doesn't match instruction")])
def test_damage_is_an_error_event_and_decoding_goes_on(tmp_path, damage, error):
    lines = flow(alone(tmp_path, LOOP, rounds(1) + damage + rounds(2)))
    assert lines[-3:] == [error, "tr strt 0 => 0", "jcc 2 => 0"]


@pytest.mark.parametrize("trace, message", [
    (frames((0x33, bytes(9))), "9 bytes of trace were skipped: trace ID 0x33 belongs to no CPU"),
    (frames((0x75, bytes(9))), "9 bytes of trace were skipped: malformed frames"),
    (frames((0x10, rounds(1))) + bytes(8), "1 of the trace's frames were skipped"),
    (frames((0x10, atoms("E" * 30))), "10 bytes of trace from CPU 0 were skipped"),
    (bytes(32), "holds no trace from any CPU")])
def test_skipped_trace_is_counted(tmp_path, trace, message):
    assert message in warnings(Recording(tmp_path, LOOP).collect(trace).save())


@pytest.mark.parametrize("settings, hardware_id, message", [
    ({"version": 3}, None, "CoreSight header version 3 is not supported"),
    ({"magic": 0x60}, None, "unknown magic number 0x60"),
    ({"cpus": 0}, None, "lists no CPU"),
    ({"ids": [5, 5]}, None, "CPUs 0 and 1 both have trace ID 0x5"),
    ({}, 1 << 60, "AUX_OUTPUT_HW_ID records of version 1")])
def test_a_bad_description_is_refused(tmp_path, settings, hardware_id, message):
    data = Recording(tmp_path, LOOP, **settings).collect(frames((0x10, rounds(1))))
    if hardware_id:
        data.hardware_id(0, hardware_id)
    assert message in branchline("script", "-i", data.save(), status=1).stderr


def test_the_dump_lists_packets_as_perf_does(tmp_path):
    data = Recording(tmp_path, LOOP, TIMED)
    path = data.collect(frames((0x10, ticking([5, 6])), (0x12, rounds(7)))).save()
    ours, perfs = ([line for line in tool("script", "-D", "-i", path).stdout.splitlines()
                    if line.startswith("\t") or "CoreSight" in line] for tool in (branchline, perf))
    assert ours == perfs and any("I_TIMESTAMP" in line for line in ours)


# Random programs

class Run:
    """A random walk through random code on one CPU, and the trace of it."""

    def __init__(self, chance, program, depth, uses_returns):
        self.chance, self.program = chance, program
        self.depth, self.uses_returns = depth, uses_returns
        self.executed, self.index, self.time, self.tid = [], 0, 100, 7

    def fragment(self, length):
        self.returns, self.open = [], 0
        trace = start(at(self.index), self.tid) + timestamp(self.time)
        trace += b"".join(self.branch() + self.commits() + self.extras() for _ in range(length))
        return trace + (etm.commit(self.open) if self.open else b"")

    def branch(self):
        while True:
            self.executed.append(f"{self.tid} {at(self.index):x}")
            word, target = self.program[self.index]
            self.index += 1
            if word != NOP:
                break
        taken = word != b_eq(target - self.index + 1) or self.chance.random() < 0.5
        trace = atoms("NE"[taken])
        if self.depth and self.chance.random() < 0.2:
            trace = atoms("EN"[taken]) + etm.MISPREDICT
        if word == RET and self.uses_returns and self.returns:
            target = self.returns.pop()
        elif word in (RET, BR, BLR):
            target = self.chance.randrange(len(self.program))
            trace += address(at(target))
        if word == BLR or word >> 26 == bl(0) >> 26:
            self.returns = [*self.returns[-15:], self.index]
        self.index = target if taken else self.index
        return trace

    def commits(self):
        if not self.depth:
            return b""
        self.open = min(self.open + 1, self.depth)
        trace = b""
        if self.open < self.depth - 2 and self.chance.random() < 0.2:
            trace = atoms("EN") + address(at(3)) + etm.cancel(2)
        count = self.chance.choice([0, 0, self.chance.randint(0, self.open)])
        self.open -= count
        return trace + (etm.commit(count) if count else b"")

    def extras(self):
        luck = self.chance.random()
        if luck < 0.1:
            self.time += self.chance.randrange(50)
            return timestamp(self.time)
        if luck > 0.12:
            return b""
        self.returns = []
        if luck < 0.115:
            return etm.sync(self.open) + place(at(self.index), self.tid)
        self.tid = self.chance.choice([7, 8, 9])
        return address(at(self.index)) + etm.TRACE_ON + place(at(self.index), self.tid)


def random_recording(folder, seed, damaged):
    """Also returns what each CPU ran."""
    chance = random.Random(seed)
    program = []
    for index in range(200):
        target = chance.randrange(200)
        choices = [NOP] * 9 + [b_eq(target - index)] * 4 + [b(target - index), bl(target - index)]
        program.append((chance.choice([*choices, RET, BR, BLR]) if index < 199 else BR, target))
    depth, uses_returns = [0, 0, 8, 30][seed % 4], seed % 3 == 0
    data = Recording(folder, a64(*(word for word, _ in program)),
                     TIMED | etm.RETURN_STACK * uses_returns, cpus=3, depth=depth)
    runs = [Run(chance, program, depth, uses_returns) for _ in range(3)]
    for _ in range(2):
        parts = []
        for _ in range(2):
            traces, bursts = [run.fragment(700) for run in runs], []
            while any(traces):
                cpu, size = chance.randrange(3), chance.randint(1, 40)
                bursts.append((trace_id(cpu), traces[cpu][:size]))
                traces[cpu] = traces[cpu][size:]
            parts.append(frames(*bursts))
        buffer = bytearray(etm.BARRIER.join(parts))
        for _ in range(60 * damaged):
            buffer[chance.randrange(len(buffer))] = chance.randrange(256)
        data.collect(bytes(buffer), cpu=chance.randrange(3))
    return data.save(), [run.executed for run in runs]


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_decode_to_what_ran(tmp_path, seed):
    path, executed = random_recording(tmp_path, seed, damaged=False)
    for cpu, expected in enumerate(executed):
        assert script(path, "i1ie", "tid,ip", "-C", cpu) == expected
        assert script(path, "i300i", "tid,ip", "-C", cpu) == expected[299::300]


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.threads
def test_output_is_the_same_for_any_jobs_and_chunk_size(tmp_path, seed):
    path, _ = random_recording(tmp_path, seed, damaged=seed >= 4)
    chance = random.Random(seed)
    for view in ["script --ns --itrace=be -F +flags", "script --ns --call-ret-trace",
                 "script --ns --itrace=i7ieg4l4 -F +brstack", "script --ns --itrace=i257ie",
                 "script --ns --itrace=i200ns", "script --ns --itrace=e", "script --itrace=bZ",
                 "report --stdio -n --itrace=i1i --sort pid,cpu,symbol"]:
        outputs = [branchline(*view.split(), "-i", path, "--jobs", jobs, "--chunk-size",
                              size).stdout
                   for jobs, size in [(1, 1 << 20), (1, chance.randint(1, 50)),
                                      (2, chance.randint(100, 400)), (3,
                                                                      chance.randint(400, 3000))]]
        assert len(set(outputs)) == 1, view
