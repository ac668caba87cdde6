"""Builds Intel PT recordings packet by packet, over a few lines of assembly.

    code = assemble("start: call f; end: hlt; f: ret")
    trace = psb(code.start) + tnt("T") + fup(code.end) + disable()
    path = recording(tmp_path, code, trace)

The packets are written from the Intel SDM, and share nothing with the recorder's encoder.
"""

import difflib
import functools
import tempfile
from pathlib import Path

from support.perfdata import Feature, PerfData
from support.run import branchline, perf, run

_BINARIES = tempfile.TemporaryDirectory(prefix="branchline-code-")

BASE = 0x401000
PID = 7
START = 1_000_000  # the first TSC. A tick is half a nanosecond
PMU = 8

# Bits of the event's config.
CYC, POWER, MTC, TSC, NORETCOMP, PTW, BRANCH = (1 << n for n in (1, 4, 9, 10, 11, 12, 13))
DEFAULT_CONFIG = 1 | POWER | MTC | TSC | PTW | BRANCH


class Code:
    """A linked program. Its labels are attributes."""

    def __init__(self, path):
        self.path = path
        for line in run("nm", path).stdout.splitlines():
            address, _, name = line.split()
            setattr(self, name, int(address, 16))


@functools.cache
def assemble(text, bits=64):
    folder = Path(tempfile.mkdtemp(dir=_BINARIES.name))
    (folder / "code.s").write_text(f".text\n{text}\n")
    run("as", f"--{bits}", folder / "code.s", "-o", folder / "code.o")
    run("ld", "-m", "elf_x86_64" if bits == 64 else "elf_i386", "-Ttext", hex(BASE), "-e", hex(BASE),
        folder / "code.o", "-o", folder / "code")
    return Code(folder / "code")


def _number(value, size):
    return (value % 2 ** (8 * size)).to_bytes(size, "little")


def _with_address(opcode, address, size):
    if address is None:
        return bytes([opcode])
    return bytes([opcode | {2: 1, 4: 2, 6: 3, 8: 6}[size] << 5]) + _number(address, size)


def tip(address, size=6):
    return _with_address(0x0D, address, size)


def enable(address, size=6):
    return _with_address(0x11, address, size)


def disable(address=None, size=6):
    return _with_address(0x01, address, size)


def fup(address, size=6):
    return _with_address(0x1D, address, size)


def tnt(outcomes):
    """Such as "TTN", oldest first. More than six make a long packet."""
    marked = int("1" + outcomes.replace("T", "1").replace("N", "0"), 2)
    return bytes([marked << 1]) if len(outcomes) <= 6 else b"\x02\xa3" + _number(marked, 6)


def tsc(ticks):
    return b"\x19" + _number(ticks, 7)


def tma(crystal, fast_counter=0):
    return b"\x02\x73" + _number(crystal, 2) + b"\0" + _number(fast_counter, 2)


def mtc(value):
    return b"\x59" + _number(value, 1)


def cyc(cycles):
    packet, rest = [(cycles & 31) << 3 | (cycles > 31) << 2 | 3], cycles >> 5
    while rest:
        packet.append((rest & 127) << 1 | (rest > 127))
        rest >>= 7
    return bytes(packet)


def cbr(ratio):
    return b"\x02\x03" + _number(ratio, 2)


def mode(bits):
    return bytes([0x99, {16: 0, 64: 1, 32: 2}[bits]])


def tsx(state):
    return bytes([0x99, 0x20 | {"commit": 0, "begin": 1, "abort": 2}[state]])


def pip(guest=False):
    return b"\x02\x43" + _number(0x1000 | guest, 6)


def ptwrite(value, size=8, ip=False):
    return bytes([2, 0x12 | (size == 8) << 5 | ip << 7]) + _number(value, size)


def mwait(hints, extensions):
    return b"\x02\xc2" + _number(hints | extensions << 32, 8)


def power_entry(state, sub_state, hardware=False):
    return b"\x02\x22" + _number(state << 12 | sub_state << 8 | hardware << 7, 2)


def power_exit(last, deepest, reason):
    return b"\x02\xa2" + _number(reason << 8 | last << 4 | deepest, 5)


def stopped(ip=False):
    return bytes([2, 0x62 | ip << 7])


PSB = b"\x02\x82" * 8
PSBEND = b"\x02\x23"
OVERFLOW = b"\x02\xf3"
TRACE_STOP = b"\x02\x83"
BAD = b"\x05"


def psb(address=None, ticks=START, bits=64, ratio=20, crystal=0, more=b""):
    """A whole PSB+. With an address, tracing is on."""
    where = b"" if address is None else mode(bits) + fup(address)
    return PSB + tsc(ticks) + tma(crystal) + cbr(ratio) + more + where + PSBEND


def start(address, **status):
    return psb(**status) + mode(status.get("bits", 64)) + enable(address)


def empty_recording(code, config=DEFAULT_CONFIG, mtc_period=0, crystal_ratio=(100, 1), cpuid=None,
                    snapshot=False, per_cpu=False, switches=0, filters="", big_endian=False):
    """The header and sideband for one process that runs `code`."""
    data = PerfData(big_endian=big_endian)
    data.event("intel_pt//u", "IP TID TIME IDENTIFIER" + " CPU" * per_cpu, type=PMU,
               config=config | mtc_period << 14, exclude_kernel=1, exclude_hv=1,
               context_switch=switches > 1)
    if cpuid:
        data.features[Feature.CPUID] = data.string(cpuid)
    words = [PMU, 1, 1, 1_000_000_000, 1, TSC, NORETCOMP, switches, snapshot, per_cpu, MTC,
             15 << 14, *crystal_ratio, CYC, 20, len(filters)]
    if filters:
        text = filters.encode() + bytes(8 - len(filters) % 8)
        order = "big" if big_endian else "little"
        words += [int.from_bytes(text[at:at + 8], order) for at in range(0, len(text), 8)]
    data.auxtrace_info(1, words)
    data.comm("demo", pid=PID)
    data.mmap2(str(code.path), BASE, 0x10000, 0x1000, pid=PID)
    return data


def nanoseconds(ticks):
    return 1_000_000_000 + ticks // 2


def recording(folder, code, *buffers, reference=START * 1000, **settings):
    """A per-thread recording."""
    data = empty_recording(code, **settings)
    for buffer in buffers:
        data.auxtrace(buffer, reference=reference, tid=PID)
    return data.write(folder / "perf.data")


def decode(path, *options):
    return branchline("script", "-i", path, "--ns", *options).stdout


def same_as_perf(path, *options):
    """Our output, once it has been seen to equal perf's."""
    ours = decode(path, *options)
    theirs = perf("script", "-i", path, "--ns", *options).stdout
    assert ours == theirs, "".join(difflib.unified_diff(theirs.splitlines(True), ours.splitlines(True)))
    return ours


def flow(output, code):
    """The lines of `-F ip,addr,flags` in short: "call start f", or "error 6 f"."""
    names = {value: name for name, value in sorted(vars(code).items(), reverse=True)
             if isinstance(value, int) and not name.startswith("_")}
    lines = []
    for words in map(str.split, output.splitlines()):
        if words[0] == "instruction":
            kind, addresses = f"error {words[words.index('code') + 1][:-1]}", [words[words.index("ip") + 1]]
        else:
            kind, addresses = " ".join(words[:-3]), words[-3::2]
        lines.append(" ".join([kind, *(names.get(int(a, 16), a) for a in addresses)]))
    return lines


FLOW = ["--itrace=be", "-F", "ip,addr,flags"]
