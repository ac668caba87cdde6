"""A JIT compiler's dump and map, and the records that place them in time."""

from folder import Folder, reading
from support import pt
from support.jitdump import JitDump
from support.perfdata import Type

HEAP = 0x10000
LOOP = bytes.fromhex("90 75fd c3")
PERF_MAP = f"{HEAP:x} 4 JS:*loop main.js:1\n0x{HEAP + 0x40:x} 10 _ZN3jit4stubEv\n"
VIEW = "script --itrace=i1ibe -F ip,sym,symoff,dso,srcline"


def dump(**options: bool) -> bytes:
    log = JitDump(pt.PID, **options)
    log.lines(HEAP, [(0, "main.js", 1), (1, "main.js", 2)])
    log.move(log.load("first", HEAP, LOOP, pt.START), HEAP + 0x20, pt.START + 50)
    log.load("_ZN3jit6secondEv", HEAP, b"\x90" + LOOP, pt.START + 150)
    return bytes(log.as_bytes())


def recording() -> bytes:
    data = pt.empty_recording(pt.assemble("nop"))
    data.time_conv(1, 1, pt.nanoseconds(0))
    data.mmap2("//anon", HEAP, 0x1000, pid=pt.PID, time=1)
    data.mmap2(f"/jit-{pt.PID}.dump", 0x20000, 0x1000, pid=pt.PID, time=2)
    data.record(Type.READ, data.pack("iiQ8s3Q", pt.PID, pt.PID, 0, b"clckpair", 5, 0, 9), time=3)
    data.auxtrace(pt.psb() + b"".join(
        pt.tsc(pt.START + 100 * number) + pt.mode(64) + pt.enable(HEAP + offset) + pt.tnt("TN")
        + pt.disable() for number, offset in enumerate([0, 0x20, 0, 0x40])),
        reference=pt.START * 1000, tid=pt.PID)
    data.exit(pt.PID, time=pt.nanoseconds(2 * pt.START))
    return bytes(data.as_pipe())


def add(folder: Folder) -> None:
    folder.write("jit.data", recording())
    folder.write(f"jit-{pt.PID}.dump", dump(ticks=True))
    folder.write(f"tmp/perf-{pt.PID}.map", PERF_MAP)
    commands = reading("-i jit.data", VIEW, "flame --folded")
    folder.subject(f"jit-{pt.PID}.dump", commands, [dump(big_endian=True)])
    folder.subject(f"tmp/perf-{pt.PID}.map", commands)
    folder.subject("jit.data", commands)
