"""Each kind of packet, on a few instructions. Unless a test says otherwise, perf agrees."""

import ctypes
import re

import pytest

from support import pt
from support.pt import (BAD, FLOW, OVERFLOW, PSB, PSBEND, START, TRACE_STOP, assemble, cbr, cyc,
                        decode, disable, enable, flow, fup, mode, mtc, psb, recording,
                        same_as_perf, start, tip, tma, tnt, tsc, tsx)
from support.run import branchline, perf

PROGRAM = """
main:  nop
test:  jz skip
call:  call leaf
back:  jmp skip
       nop
skip:  call *%rax
after: nop
mid:   nop
sys:   syscall
end:   hlt
leaf:  nop
ret:   ret
loop:  nop
again: jnz loop
done:  ret
spin:  jmp spin2
spin2: nop
spin3: jmp spin
"""

VIEWS = [["--itrace=bxwpe", "-F", "+flags,+addr"], ["--itrace=i1ibe", "-F", "+flags,+insn"],
         ["--itrace=i16tbe", "-F", "+ipc"], ["--itrace=qibe", "-F", "+flags"], ["-D"]]


@pytest.fixture
def c():
    return assemble(PROGRAM)


@pytest.fixture
def check(tmp_path, c):
    """Compares several views of a trace with perf's, and returns its flow in short."""

    def compare(*buffers, code=c, views=VIEWS, **settings):
        path = recording(tmp_path, code, *buffers, **settings)
        for view in views:
            same_as_perf(path, *view)
        return flow(same_as_perf(path, *FLOW), code)

    return compare


@pytest.fixture
def ours(tmp_path, c):
    """The flow of a trace on which we differ from perf on purpose."""

    def differing(*buffers, code=c, **settings):
        path = recording(tmp_path, code, *buffers, **settings)
        output = decode(path, *FLOW)
        assert output != perf("script", "-i", path, "--ns", *FLOW).stdout
        return flow(output, code)

    return differing


def times(path):
    lines = same_as_perf(path, "--itrace=b", "-F", "time").split()
    return [int(line.rstrip(":").replace(".", "")) - pt.nanoseconds(START) for line in lines]


def test_every_kind_of_branch(check, c):
    assert check(start(c.main) + tnt("NT") + tip(c.leaf, 2) + tnt("T") + disable()) == [
        "tr strt 0 main", "call call leaf", "return ret back", "jmp back skip", "call skip leaf",
        "return ret after", "tr end syscall sys 0"]


def test_returns_without_compression(check, c):
    trace = start(c.call) + tip(c.back) + tip(c.leaf) + tnt("T")
    assert check(trace, config=pt.DEFAULT_CONFIG | pt.NORETCOMP)[2:] == [
        "return ret back", "jmp back skip", "call skip leaf", "error 6 ret"]


def test_deferred_tip(check, c):
    assert check(start(c.main) + tnt("TT") + tip(c.leaf) + disable())[1:4] == [
        "jcc test skip", "call skip leaf", "return ret after"]


def test_long_tnt(check, c):
    assert check(start(c.loop) + tnt("T" * 46 + "N") + disable()) == [
        "tr strt 0 loop", *["jcc again loop"] * 46, "tr end return done 0"]


@pytest.mark.parametrize("size", [2, 4, 6, 8])
def test_address_compression(check, c, size):
    assert check(start(c.skip) + tip(c.leaf, size))[1] == "call skip leaf"


def test_call_of_the_next_instruction_is_not_pushed(check):
    c = assemble("main: call f; back: syscall; f: call next; next: pop %rax; ret: ret")
    assert check(start(c.main) + tnt("T") + disable(), code=c)[3] == "return ret back"


def test_returns_deeper_than_the_hardware_stack(check):
    c = assemble("main: call f; back: syscall; f: jz ret; call: call f; ret: ret")
    descent = tnt("N" * 35) * 2 + tnt("T")
    ascent = tnt("T" * 32) * 2 + tip(c.ret) * 6 + tip(c.back)
    assert check(start(c.main) + descent + ascent + disable(), code=c)[-2:] == [
        "return ret back", "tr end syscall back 0"]


def test_32_bit_code(check):
    c = assemble("main: inc %eax; call: call f; back: int $0x80; f: dec %eax; ret: ret", bits=32)
    assert check(start(c.main, bits=32) + tnt("T") + disable(), code=c) == [
        "tr strt 0 main", "call call f", "return ret back", "tr end int back 0"]


def test_mode_comes_from_the_trace_not_the_binary(ours):
    # As 64-bit code, these bytes are one long move.
    c = assemble("main: ljmp *(%rax); .code32; old: dec %eax; mov $1, %eax; far: lret; .skip 9, 0x90")
    assert ours(start(c.main) + mode(32) + tip(c.old) + disable(), code=c)[1:] == [
        "jmp main old", "tr end return far 0"]


def test_far_calls_stay_off_the_return_stack(ours):
    c = assemble("main: call f; back: syscall; f: lcall *(%rax); g: nop; ret: ret")
    assert ours(start(c.main) + tip(c.g) + tnt("T") + disable(), code=c)[3] == "return ret back"


def test_interrupt(check, c):
    trace = start(c.after) + fup(c.mid) + tip(c.ret) + tip(c.mid) + fup(c.sys) + disable()
    assert check(trace)[1:] == ["hw int mid ret", "return ret mid", "tr end async sys 0"]


def test_psb_in_the_midst_of_a_block_empties_the_return_stack(check, c):
    assert check(start(c.call) + psb(c.ret, START + 100) + tnt("T"))[1:] == [
        "call call leaf", "error 6 ret"]


def test_compressed_address_in_a_psb_is_against_zero(tmp_path):
    """perf expands it against the address from before the PSB."""
    c = assemble("main: jmp low; .skip 8; low: nop; again: jnz low")
    high = 1 << 32
    data = pt.empty_recording(c)
    data.mmap2(str(assemble("jmp .-0x1000").path), high, 0x1000, 0x1000, pid=pt.PID)
    data.mmap2(str(c.path), high - 0x1000, 0x1000, 0x1000, pid=pt.PID)
    trace = start(high) + PSB + tsc(START + 9) + fup(high - 0x1000, 4) + PSBEND + tnt("T")
    data.auxtrace(trace, reference=START, tid=pt.PID)
    lines = flow(decode(data.write(tmp_path / "perf.data"), *FLOW), c)
    assert lines[1:] == ["jmp 100000000 fffff000", "jmp fffff000 fffff00a", "jcc fffff00b fffff00a"]


def test_transactions(check, c):
    trace = (start(c.after) + tsx("begin") + fup(c.after) + tsx("commit") + fup(c.mid) +
             tsx("begin") + fup(c.mid) + tsx("abort") + fup(c.sys) + tip(c.loop) +
             tsx("begin") + fup(c.loop) + tnt("TN") + disable())
    assert check(trace)[1:] == ["tx abrt sys loop", "jcc (x) again loop", "tr end return (x) done 0"]


def test_ptwrite(tmp_path, check, c):
    trace = (start(c.after) + pt.ptwrite(0x1234, 4) + pt.ptwrite(0x6F6C6C6568, ip=True) +
             fup(c.mid) + disable())
    check(trace)
    lines = same_as_perf(recording(tmp_path, c, trace), "--itrace=w", "-F", "synth,ip")
    assert lines.split() == ["IP:", "0", "payload:", "0x1234", f"{c.after:x}",
                             "IP:", "1", "payload:", "0x6f6c6c6568", "hello", f"{c.mid:x}"]


def test_emulated_ptwrite(tmp_path):
    c = assemble('main: jmp 1f; .ascii "\\17\\13perf,ptwrite  "; 1: .rept 64; jc .+2; .endr; syscall')
    bits = f"{0xFEEDC0DE:064b}".replace("1", "T").replace("0", "N")
    path = recording(tmp_path, c, start(c.main) + tnt(bits[:40]) + tnt(bits[40:]) + disable() +
                     enable(c.main) + tnt("TN") + OVERFLOW)
    output = same_as_perf(path, "--itrace=bwe", "-F", "+flags")
    assert "payload: 0xfeedc0de " in output and "code 11" in output


def test_power_events(tmp_path, check, c):
    trace = (start(c.after) + pt.mwait(0x20, 1) + pt.power_entry(2, 1) + pt.stopped(ip=True) +
             fup(c.mid) + tsc(START + 5000) + tma(50) + cbr(30) + pt.power_exit(1, 2, 1) +
             pt.stopped() + disable())
    check(trace)
    output = same_as_perf(recording(tmp_path, c, trace), "--itrace=p", "-F", "event")
    assert output.replace(":", "").split() == "psb cbr mwait pwre exstop cbr pwrx exstop".split()


def seconds(ticks):
    return f"1.{pt.nanoseconds(START + ticks) - 10**9:09}"


@pytest.mark.parametrize("letters", ["p", "pcrw", "pbx", "pi1i", "pi5i", "pqi"])
def test_frequency_that_was_put_off(tmp_path, c, letters):
    """It comes with the first thing that is not skipped, even if that has no sample of its own."""
    stages = [lambda ticks, packets=packets: tsc(ticks) + tma(0) + packets for packets in [
        tnt("TT"), pt.ptwrite(5), pt.mwait(0x20, 1), tsx("begin") + fup(c.loop), tnt("T"),
        tsx("commit") + fup(c.again), tnt("T")]]
    stages += [lambda ticks: psb(c.loop, ticks), lambda ticks: psb(c.loop, ticks, ratio=25),
               lambda ticks: tsc(ticks) + tma(0) + tnt("TN") + disable(),
               lambda ticks: psb(None, ticks, ratio=25) + enable(c.loop)]
    trace = b"".join(stage(START + 100 * number) for number, stage in enumerate(stages, 1))
    path = recording(tmp_path, c, start(c.loop) + trace)
    for number in range(1, len(stages) + 1):
        assert "cbr" in same_as_perf(path, f"--itrace={letters}", "--time", f"{seconds(100 * number)},")
        same_as_perf(path, f"--itrace={letters}s{4 + number}")


def test_frequency_that_changed_back_between_two_ranges(tmp_path, c):
    trace = start(c.loop) + b"".join(tsc(START + 100 * number) + tma(0) + cbr(ratio) + tnt("T")
                                     for number, ratio in enumerate([20, 30, 20, 20], 1))
    ranges = f"{seconds(0)},{seconds(150)} {seconds(350)},{seconds(450)}"
    output = same_as_perf(recording(tmp_path, c, trace), "--itrace=pb", "--time", ranges, "-F", "event")
    assert output.replace(":", " ").split() == "psb cbr branches u branches u branches u".split()


@pytest.mark.parametrize("letters", ["p", "pc"])
def test_frequency_that_changed_many_chunks_before_a_range(tmp_path, c, letters):
    """The second range opens between two sync points. Given both ranges, perf shows nothing of it."""
    trace = start(c.loop) + b"".join(
        psb(c.loop, START + 100 * number, ratio=20 if number < 10 else 30) + tnt("T")
        + tsc(START + 100 * number + 50) + tma(0) + tnt("TT") for number in range(1, 100))
    path = recording(tmp_path, c, trace)
    ranges = [f"{seconds(0)},{seconds(150)}", f"{seconds(9025)},{seconds(9500)}"]
    expected = "".join(same_as_perf(path, f"--itrace={letters}", "--time", times) for times in ranges)
    assert re.findall(r"cbr: +(\d+) freq", expected) == ["20", "30"]
    assert decode(path, f"--itrace={letters}", "--time", " ".join(ranges), "--chunk-size", 200) == expected


def test_power_entry_without_mwait_keeps_its_state(tmp_path, c):
    """perf prints zeros."""
    path = recording(tmp_path, c, start(c.after) + pt.power_entry(6, 2, hardware=True))
    assert "hw: 1 cstate: 6 sub-cstate: 2" in decode(path, "--itrace=p")


def test_sleep_while_tracing_is_off(ours, c):
    """perf takes the next interrupt's FUP for the sleep's."""
    sleep = pt.mwait(7, 1) + pt.power_entry(1, 0) + pt.stopped() + pt.power_exit(1, 0, 1)
    assert ours(start(c.mid) + disable() + sleep + enable(c.after) + fup(c.mid) + disable())[2:] == [
        "tr strt 0 after", "tr end async mid 0"]


def test_overflow(check, c):
    trace = start(c.loop) + tnt("T") + OVERFLOW + fup(c.mid) + disable() + OVERFLOW + enable(c.ret)
    assert check(trace)[2:] == ["error 7 loop", "tr strt 0 mid", "tr end syscall sys 0",
                                "error 7 sys", "tr strt 0 ret"]


def test_error_flags(tmp_path, c):
    data = pt.empty_recording(c)
    data.aux(0, 8, flags=1, pid=pt.PID, time=pt.nanoseconds(START + 50))
    data.auxtrace(start(c.loop) + OVERFLOW + BAD, reference=START, tid=pt.PID)
    path = data.write(tmp_path / "perf.data")
    for letters, codes in {"e": "738", "e-o": "38", "e-l": "73", "e-o-l": "3", "b": ""}.items():
        output = same_as_perf(path, f"--itrace={letters}", "-F", "tid")
        assert "".join(part[0] for part in output.split(" code ")[1:]) == codes


def test_recovery_from_a_mismatch_at_the_next_address(check, c, tmp_path):
    trace = start(c.main) + tip(c.leaf) + tnt("TT") + tip(c.mid, 2) + disable()
    assert check(trace, views=[[*view, "-F", "-period"] for view in VIEWS])[1:] == [
        "error 6 test", "tr strt 0 mid", "tr end syscall sys 0"]
    # perf adds the branch that the trace contradicts to the next sample's period.
    periods = ["script", "-i", tmp_path / "perf.data", "--itrace=i1i", "-F", "period"]
    assert (branchline(*periods).stdout.split(), perf(*periods).stdout.split()) == (list("111"), list("121"))


def test_recovery_from_unmapped_code_needs_a_whole_address(check, c):
    trace = start(c.done) + tip(0x5000) + tnt("T") + tip(c.loop, 4) + tip(c.mid) + disable()
    assert check(trace)[1:4] == ["return done 5000", "error 5 0x5000", "tr strt 0 mid"]


def test_bad_packet_costs_one_byte(check, c):
    assert check(start(c.loop) + tnt("T") + BAD + tnt("T"))[1:] == [
        "jcc again loop", "error 3 loop", "jcc again loop"]


def test_bad_packet_before_a_deferred_tip(check, c):
    assert check(start(c.skip) + tnt("T") + BAD + tip(c.loop), views=[])[1:] == [
        "error 3 skip", "call skip loop", "jcc again loop"]


def test_overflow_inside_a_psb(ours, c):
    """perf reports a mismatch at address 0."""
    assert ours(start(c.loop) + PSB + fup(c.loop) + OVERFLOW + fup(c.mid))[1:] == [
        "error 7 loop", "tr strt 0 mid"]


def test_packet_cut_by_the_end_of_a_buffer(check, c):
    first = start(c.done)
    assert "error 3 done" in check(first + bytes(-(len(first) + 1) % 8) + b"\x6d", psb(c.done))


def test_endless_loop(check, c):
    assert check(start(c.spin) + tnt("T") + tip(c.mid), views=[])[-2:] == [
        "error 10 spin2", "tr strt 0 mid"]


def test_bytes_before_the_first_psb_are_skipped(check, c):
    assert check(tnt("TN") + BAD + tip(c.leaf) + psb(c.loop) + tnt("T")) == ["jcc again loop"]


def test_psb_without_its_end(tmp_path, c):
    """perf crashes."""
    path = recording(tmp_path, c, PSB + tsc(START) + enable(c.loop) + tnt("T"))
    assert flow(decode(path, *FLOW), c) == ["tr strt 0 loop", "jcc again loop"]


def test_trace_stop(check, c):
    assert check(start(c.mid) + disable() + TRACE_STOP + enable(c.mid))[2] == "tr strt 0 mid"


def test_pebs_items_are_not_branch_bits(check, c):
    block = b"\x02\x63\x84" + b"\x0c" + bytes([6] * 4) + b"\x02\x33"
    assert check(start(c.loop) + block + tnt("T")) == ["tr strt 0 loop", "jcc again loop"]


def test_guest_code_is_not_walked(check):
    c = assemble("main: vmresume; exit: nop; ret: ret")
    trace = (start(c.main) + pt.pip(guest=True) + tip(0x7000) + fup(0x7000) + pt.pip() +
             tip(c.exit) + disable())
    assert check(trace, code=c, views=[])[1:] == [
        "vmentry main 0", "bcyh 0 exit", "tr end return ret 0"]


# Time


def test_direct_branches_keep_the_time_from_before_their_packet(tmp_path, c):
    path = recording(tmp_path, c, start(c.call) + mtc(1) + tnt("T") + mtc(3) + tip(c.leaf))
    assert times(path) == [0, 0, 50, 50, 150]


def test_return_from_the_kernel_is_estimated(tmp_path, c):
    path = recording(tmp_path, c, start(c.loop) + tnt("T" * 40 + "N") + disable() + enable(c.loop))
    assert times(path)[-2:] == [0, 83]


@pytest.mark.parametrize("period, crystal, ratio", [(0, 0xFE, (100, 1)), (3, 0x7FD, (284, 3)),
                                                    (9, 0xFF00, (7, 2)), (12, 0xF123, (5, 1))])
def test_mtc_wraps_and_borrows_its_top_bits(tmp_path, c, period, crystal, ratio):
    first = (0x30000 + crystal >> period) + 1
    steps = b"".join(mtc(first + n) + tnt("T") for n in (0, 1, 1, 200, 300))
    path = recording(tmp_path, c, start(c.loop, crystal=crystal) + steps, mtc_period=period,
                     crystal_ratio=ratio)
    assert len(set(times(path))) == 6


def test_cycles_are_scaled_by_frequency_then_by_measurement(tmp_path, c):
    taken = tnt("T")
    trace = (start(c.loop, ratio=10) + cyc(20) + taken + cyc(30) + mtc(1) + cyc(10) + taken +
             cyc(90) + mtc(2) + cyc(5000) + taken + cbr(40) + cyc(400) + taken)
    path = recording(tmp_path, c, trace, config=pt.DEFAULT_CONFIG | pt.CYC)
    assert times(path) == [0, 20, 55, 5100, 5200]
    same_as_perf(path, "--itrace=i1ib", "-F", "+ipc")
    same_as_perf(path, "--itrace=bA", "-F", "+ipc")


def test_tsc_that_slips_or_wraps(tmp_path, c):
    top = 2**56 - 1000
    trace = start(c.loop, ticks=top) + tsc(top - 100) + tnt("T") + tsc(1000) + tnt("T")
    first, slipped, wrapped = times(recording(tmp_path, c, trace, reference=2**56 + 5000))
    assert (slipped - first, wrapped - first) == (0, 1000)


def test_nothing_comes_before_the_first_time(check, c):
    trace = PSB + PSBEND + enable(c.loop) + BAD + psb(c.loop) + tnt("TN") + disable()
    assert check(trace, views=[]) == ["jcc again loop", "tr end return done 0"]


def test_trace_without_time(check, c):
    trace = PSB + PSBEND + enable(c.loop) + tnt("TN") + disable()
    assert len(check(trace, config=1 | pt.BRANCH)) == 3


# Errata

BROADWELL, SKYLAKE, XEON, APOLLO_LAKE = (f"GenuineIntel,6,{n},3" for n in (61, 94, 85, 92))


def test_bdm70_fup_in_a_psb_while_disabled(check, c):
    trace = start(c.mid) + disable() + psb(c.loop, START + 9) + enable(c.loop) + tnt("T")
    assert check(trace)[2:] == ["tr strt 0 loop", "jcc again loop"]


def test_bdm64_wrong_target_before_an_abort(ours, c):
    trace = (start(c.skip) + tsx("begin") + fup(c.skip) + tip(0x5000) + tsx("abort") + fup(c.leaf) +
             tip(c.loop))
    assert ours(trace, cpuid=BROADWELL)[1:] == ["call (x) skip leaf", "tx abrt leaf loop"]


def test_skd007_overflow_inside_a_cyc(ours, c):
    trace = start(c.loop) + tnt("T") + cyc(40)[:1] + OVERFLOW + fup(c.mid) + disable() + bytes(16)
    assert ours(trace, cpuid=SKYLAKE)[2:] == ["error 7 loop", "tr strt 0 mid", "tr end syscall sys 0"]


def test_skd010_no_fup_after_overflow(ours, c):
    assert ours(start(c.loop) + OVERFLOW + tnt("TT") + tip(c.mid, 2) + disable(), cpuid=SKYLAKE)[1:] == [
        "error 7 loop", "tr strt 0 mid", "tr end syscall sys 0"]
    assert ours(start(c.loop) + OVERFLOW + psb(c.mid, START + 9) + disable(), cpuid=SKYLAKE)[1:] == [
        "error 7 loop", "tr strt 0 mid", "tr end syscall sys 0"]


def test_skd022_fup_at_a_vm_entry(ours):
    c = assemble("main: nop; entry: vmlaunch")
    assert ours(start(c.main) + fup(c.entry) + disable(), code=c)[1:] == ["tr end vmentry entry 0"]


def test_skl014_call_out_of_a_filter_without_its_target(check, c):
    filters = f"filter 0x1000/{c.leaf - c.main:#x}@{c.path}"
    assert check(start(c.call) + disable() + enable(c.back), filters=filters)[1:] == [
        "tr end call call leaf", "tr strt 0 back"]


def test_conditional_branch_out_of_a_filter(check, c):
    filters = f"tracestop {c.skip - 0x400000:#x} / 2 @{c.path}"
    assert check(start(c.main) + disable(c.skip), filters=filters, views=[])[1] == "tr end jcc skip skip"


def test_skl168_cyc_and_mtc_dropped_before_a_psb(tmp_path, c):
    trace = (start(c.loop) + cyc(9) + mtc(1) + cyc(20) + tnt("T") + psb(c.loop, START + 250, crystal=2) +
             cyc(30) + mtc(3) + tnt("T"))
    assert times(recording(tmp_path, c, trace, config=pt.DEFAULT_CONFIG | pt.CYC)) == [0, 60, 175]


def test_skz84_corrupt_tma(ours, c):
    corrupt = b"\x02\x73\x01\x01\x01\x01\x00" + tnt("TTT")
    assert ours(start(c.loop) + corrupt + tnt("N") + disable(), cpuid=XEON)[1:] == [
        "tr end return done 0"]


@pytest.mark.parametrize("stray", [disable(), fup(pt.BASE)], ids=["apl11", "apl12"])
def test_stray_packet_after_an_overflow_while_disabled(ours, c, stray):
    assert ours(start(c.loop) + OVERFLOW + stray + enable(c.mid), cpuid=APOLLO_LAKE)[1:] == [
        "error 7 loop", "tr strt 0 mid"]


def test_interrupt_that_names_the_instruction_after_an_indirect_branch(check, c):
    trace = start(c.skip) + fup(c.after) + tip(c.loop)
    assert check(trace, cpuid=APOLLO_LAKE, views=[])[1:] == ["hw int skip loop"]


# Buffers and threads


def lap(c, number):
    return psb(c.loop, START + 1000 * number) + tnt("T" * (number + 1))


@pytest.mark.parametrize("config", [pt.DEFAULT_CONFIG, 1 | pt.BRANCH], ids=["tsc", "no tsc"])
def test_snapshots_that_overlap(check, c, config):
    ring = b"".join(lap(c, number) + bytes(-len(lap(c, number)) % 8) for number in range(5))
    size = len(ring) // 5
    snapshots = [ring[:2 * size], ring[size - (5 if config & pt.TSC else 8):4 * size], ring[3 * size:]]
    if config & pt.TSC:
        snapshots.insert(2, ring[2 * size:4 * size])  # adds nothing
    lines = check(*snapshots, snapshot=True, config=config, views=VIEWS[:2])
    assert lines == ["jcc again loop"] * (1 + 2 + 3 + 4 + 5)


def test_padding_does_not_hide_an_overlap_without_tsc(ours, c):
    """perf decodes the shared part twice."""
    first = lap(c, 0) + lap(c, 1) + tnt("T")
    assert len(first) % 8 != 0
    lines = ours(first, lap(c, 1) + tnt("T") * 9, snapshot=True, config=1 | pt.BRANCH)
    assert lines == ["jcc again loop"] * (1 + 2 + 9)


def test_a_gap_between_snapshots_empties_the_call_stack(tmp_path, c):
    first = start(c.skip) + tip(c.call) + tnt("T")
    second = psb(c.call, START + 9000) + tnt("T")
    output = same_as_perf(recording(tmp_path, c, first, second, snapshot=True), "--itrace=c", "-F",
                          "callindent")
    assert [len(line) - len(line.lstrip()) for line in output.splitlines()] == [4, 8, 4]


@pytest.mark.parametrize("switches", [2, 3], ids=["per task", "cpu wide"])
def test_threads_follow_switch_records(tmp_path, c, switches):
    data = pt.empty_recording(c, per_cpu=True, switches=switches)
    data.fork(pt.PID, pt.PID, tid=8, ptid=pt.PID, time=pt.nanoseconds(10))
    data.itrace_start(pid=pt.PID, cpu=1, time=pt.nanoseconds(20))
    others = [(pt.PID, 8), (pt.PID, pt.PID)] if switches == 3 else [None, None]
    data.switch(True, others[0], pid=pt.PID, cpu=1, time=pt.nanoseconds(START + 200))
    data.switch(False, others[1], pid=pt.PID, tid=8, cpu=1, time=pt.nanoseconds(START + 400))
    steps = b"".join(mtc(n) + tnt("T") for n in range(1, 6))
    data.auxtrace(start(c.loop) + steps, reference=START, index=0, cpu=1)
    path = data.write(tmp_path / "perf.data")
    same_as_perf(path, "--itrace=i1ib", "--show-switch-events")
    tids = "".join(same_as_perf(path, "--itrace=b", "-F", "tid").split())
    assert tids == ("778888" if switches == 3 else "777788")


def test_code_that_is_mapped_over_other_code(tmp_path, c):
    other = assemble("main: jmp *%rax")
    data = pt.empty_recording(c)
    data.mmap2(str(other.path), pt.BASE, 0x1000, 0x1000, pid=pt.PID, time=pt.nanoseconds(START + 150))
    trace = start(c.main) + tnt("T") + disable() + mtc(2) + enable(c.main) + tip(c.main)
    data.auxtrace(trace, reference=START, tid=pt.PID)
    path = data.write(tmp_path / "perf.data")
    assert flow(same_as_perf(path, *FLOW), c)[-1] == "jmp main main"


def test_a_missing_binary_is_named_once(tmp_path, c):
    data = pt.empty_recording(c)
    data.mmap2("/no/such/library.so", 0x700000, 0x1000, pid=pt.PID)
    data.auxtrace(psb() + (enable(0x700010) + tnt("T") + disable()) * 5, reference=START, tid=pt.PID)
    path = data.write(tmp_path / "perf.data")
    assert same_as_perf(path, "--itrace=be").count("code 5") == 2
    warnings = branchline("script", "-i", path, "--itrace=be").stderr
    assert warnings.count("/no/such/library.so") == 1 and "--symfs" in warnings


def test_big_endian_file(tmp_path, c):
    trace = start(c.call) + mtc(1) + disable() + enable(c.back)
    filters = f"filter 0x1000/{c.leaf - c.main:#x}@{c.path}"
    little = decode(recording(tmp_path, c, trace, filters=filters), "--itrace=be")
    assert decode(recording(tmp_path, c, trace, filters=filters, big_endian=True), "--itrace=be") == little
    assert len(little.splitlines()) == 3


# Bare streams


@pytest.mark.parametrize("image", ["{}", "{}@0x400000", "{}@0x401000", "{}@0x401000,0x1000"])
def test_raw_stream(tmp_path, c, image):
    (tmp_path / "raw").write_bytes(start(c.call) + tnt("T") + disable())
    output = branchline("script", "--raw-pt", tmp_path / "raw", "--image", image.format(c.path), *FLOW)
    assert flow(output.stdout, c) == ["tr strt 0 call", "call call leaf", "return ret back",
                                      "jmp back skip", "tr end call skip 0"]


def test_raw_stream_over_bare_code(tmp_path):
    (tmp_path / "code").write_bytes(b"\x90\x75\xfd\xc3")
    (tmp_path / "raw").write_bytes(start(0x9000) + tnt("TN") + disable())
    output = branchline("script", "--raw-pt", tmp_path / "raw", "--image", f"{tmp_path}/code@0x9000",
                        "--itrace=i1i", "-F", "ip").stdout
    assert output.split() == ["9000", "9001", "9000", "9001", "9003"]


def test_raw_stream_that_is_not_trace(tmp_path):
    (tmp_path / "raw").write_bytes(b"hello")
    assert "no PSB" in branchline("script", "--raw-pt", tmp_path / "raw", status=1).stderr


def libipt_packet_offsets(trace):
    """Where each packet but padding starts, from the first PSB on."""
    libipt = ctypes.CDLL("libipt.so.2")
    libipt.pt_pkt_alloc_decoder.restype = ctypes.c_void_p
    buffer = ctypes.create_string_buffer(trace, len(trace))
    begin = ctypes.addressof(buffer)
    config = (ctypes.c_uint64 * 5)(40, begin, begin + len(trace))
    decoder = ctypes.c_void_p(libipt.pt_pkt_alloc_decoder(config))
    assert libipt.pt_pkt_sync_forward(decoder) >= 0
    offsets, offset, packet = [], ctypes.c_uint64(), ctypes.create_string_buffer(24)
    while libipt.pt_pkt_get_offset(decoder, ctypes.byref(offset)) >= 0:
        if libipt.pt_pkt_next(decoder, packet, ctypes.c_size_t(len(packet))) < 0:
            break
        if trace[offset.value] != 0:
            offsets.append(offset.value)
    libipt.pt_pkt_free_decoder(decoder)
    return offsets


def test_packets_from_hardware_are_where_libipt_finds_them(corpus):
    path = corpus / "intel-pt/keeper-raw.pt"
    expected = libipt_packet_offsets(path.read_bytes())
    lines = branchline("script", "--raw-pt", path, "-D").stdout.splitlines()[1:]
    offsets = [int(line[3:11], 16) for line in lines if not line.endswith((" PAD", "Bad packet!"))]
    assert [offset for offset in offsets if offset >= expected[0]] == expected
    assert len(expected) > 1000
