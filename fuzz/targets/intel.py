"""Intel PT and BTS, through the engine, over real code."""

import shutil
import struct
from typing import Any

from folder import NO_FILE, Folder, reading
from support import pt
from support.perfdata import PerfData, Type
from targets import views

CODE = """
main:  nop
test:  jz skip
call:  call leaf
back:  jmp skip
skip:  call *%rax
after: rep movsb
sys:   syscall
far:   lcall *(%rax)
begin: xbegin loop
       ptwrite %rax
       xend
       vmlaunch
       iretq
leaf:  nop
ret:   ret
loop:  nop
again: jnz loop
       jmp *%rax
spin:  jmp spin
deep:  call deep
bad:   .byte 6
"""


def lap(c: Any, number: int) -> bytes:
    return bytes(pt.psb(c.main, pt.START + 1000 * number, crystal=10 * number) + pt.tnt("NT")
                 + pt.cyc(40) + pt.tip(c.loop, 2) + pt.mtc(10 * number + 1) + pt.tnt("T" * 20 + "N")
                 + pt.tip(c.main, 4))


def rare_packets(c: Any) -> list[bytes]:
    return [pt.tsx("begin") + pt.fup(c.loop), pt.tsx("abort") + pt.fup(c.again) + pt.tip(c.loop),
            pt.ptwrite(5, ip=True) + pt.fup(c.loop), pt.ptwrite(6, 4), pt.cbr(31), pt.pip(True),
            pt.mwait(1, 1), pt.power_entry(1, 2), pt.stopped(True) + pt.fup(c.loop),
            pt.power_exit(1, 2, 1), pt.fup(c.again) + pt.disable() + pt.enable(c.again),
            pt.OVERFLOW + pt.fup(c.loop), pt.mode(32) + pt.fup(c.loop) + pt.tip(c.loop),
            pt.tsc(pt.START + 500) + pt.tma(5, 3), pt.TRACE_STOP]


def per_thread(c: Any, *buffers: bytes, **settings: object) -> Any:
    data = pt.empty_recording(c, **settings)
    for buffer in buffers:
        data.auxtrace(buffer, reference=pt.START * 1000, tid=pt.PID)
    return data


def per_cpu(c: Any, switches: int) -> Any:
    data = pt.empty_recording(c, per_cpu=True, switches=switches, config=pt.DEFAULT_CONFIG | pt.CYC)
    data.fork(pt.PID, pt.PID, tid=8, ptid=pt.PID, time=pt.nanoseconds(10))
    for cpu in 0, 1:
        other = (pt.PID, 8) if switches == 3 else None
        data.itrace_start(pid=pt.PID, cpu=cpu, time=pt.nanoseconds(20))
        data.switch(True, other, pid=pt.PID, cpu=cpu, time=pt.nanoseconds(pt.START + 200))
        data.switch(False, other, pid=pt.PID, tid=8, cpu=cpu, time=pt.nanoseconds(pt.START + 400))
        data.aux(0, 64, cpu, pid=pt.PID, cpu=cpu, time=pt.nanoseconds(pt.START + 900))
        data.auxtrace(lap(c, cpu) + lap(c, 2), reference=pt.START, index=cpu, cpu=cpu)
        data.finished_round()
    data.exit(pt.PID, time=pt.nanoseconds(pt.START + 5000))
    return data


def of_a_window(c: Any) -> Any:
    """With the notes of `archive --time`."""
    data = per_cpu(c, 3)
    start = pt.nanoseconds(pt.START + 100)
    frames = [(c.main, 0), (c.leaf, c.back), (c.loop, c.after)]
    stack = struct.pack("<QIHBBii4BI", c.loop, 202, 62, 1, 1, 0, 0, 0, 0, 0, 1, len(frames))
    stack += b"".join(struct.pack("<QQ24x", *frame) for frame in frames)
    for tag, body, time in (b"stack_at", stack, start), (b"!excerpt", struct.pack("<QQ", start, 2 * start), 0):
        data.record(Type.READ, struct.pack("<ii16x8s8x", pt.PID, pt.PID, tag) + body, time=time)
        data.records.insert(1, data.records.pop())
    return data


def in_samples(c: Any) -> Any:
    data = pt.empty_recording(c)
    event = data.event("cycles", "IP TID TIME IDENTIFIER AUX", aux_sample_size=256)
    data.id_index([(1, 0, -1, pt.PID), (2, 0, -1, pt.PID)])
    for number in 0, 1:
        data.sample(event, ip=c.main, pid=pt.PID, aux=lap(c, number),
                    time=pt.nanoseconds(pt.START + 1000 * number + 900))
    return data


def branch_records(c: Any, snapshots: bool) -> Any:
    data = PerfData()
    data.event("intel_bts//", sample_type="IP TID TIME IDENTIFIER", type=6)
    data.auxtrace_info(2, [6, 0, 1, 0, 1, snapshots])
    data.mmap2("/code", pt.BASE, 0x10000, 0x1000, pid=pt.PID, time=2)
    branches = [(0, c.main), (c.call, c.leaf), (c.ret, c.back), (c.sys, 2**64 - 4096),
                (c.again, c.loop)]
    trace = b"".join(struct.pack("<3Q", *branch, 0x10) for branch in branches)
    for number in 0, 1:
        data.auxtrace(trace, number * len(trace), reference=100 + number, tid=pt.PID)
        data.aux(number * len(trace), len(trace), number, pid=pt.PID, time=90 + number)
    data.exit(pt.PID, time=1000)
    return data


def fill(folder: Folder) -> None:
    c = pt.assemble(CODE)
    shutil.copy(c.path, folder.path)
    folder.compile("program")
    laps = [lap(c, number) for number in range(3)]
    rare = pt.start(c.loop) + pt.tnt("T").join(rare_packets(c))
    built = [per_thread(c, rare, b"".join(laps), cpuid="GenuineIntel,6,92"),
             per_thread(c, laps[0] + laps[1], laps[1] + laps[2], snapshot=True),
             per_thread(c, *laps, config=1 | pt.BRANCH, filters="filter 0x1000/0x20@/code"),
             per_cpu(c, 2), per_cpu(c, 3), in_samples(c), branch_records(c, False),
             branch_records(c, True), of_a_window(c)]
    pipes = [folder.relocated(data.as_pipe(), c.path) for data in built]
    pipes += [folder.record("program", "intel_pt/cyc/u", "--per-thread"),
              folder.record("program", "intel_pt/noretcomp/u", "-C", "0")]
    folder.subject("perf.data", reading("-i perf.data", *views.TRACE),
                   [*pipes, folder.relocated(built[3].as_file(), c.path)])
    folder.subject(NO_FILE, reading("-i {pipe}", "script --itrace=be"), pipes[:4])
    folder.subject("trace.pt", reading("--raw-pt trace.pt --image code", *views.TRACE[:2]), [rare])
    folder.write("laps.pt", b"".join(laps))
    folder.subject("text", reading(f"--raw-pt laps.pt --image text@{pt.BASE}", views.TRACE[1],
                                   "script --insn-trace=disasm", "report"),
                   [folder.read("code")[0x1000:0x1040]])
    labels = [c.main, c.skip, c.far, c.begin, c.ret, c.spin, c.deep, c.bad]
    folder.suggest([pt.PSB, pt.PSBEND, pt.OVERFLOW, pt.disable(), pt.psb(), *rare_packets(c),
                    *(packet(label) for label in labels
                      for packet in (pt.tip, pt.fup, pt.enable, pt.disable))])
