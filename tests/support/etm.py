"""Builds CoreSight recordings for tests: Arm code, ETMv4 packets, frames, and the file."""

import struct

from support.perfdata import PerfData, Type

ETM3, ETM4, ETE = (int(digits * 8, 16) for digits in ("30", "40", "50"))
CONTEXT_IDS, VMIDS, TIMESTAMPS, RETURN_STACK = 1 << 6, 1 << 7 | 1 << 15, 1 << 11, 1 << 12
TRUNCATED, OVERWRITE, UNFRAMED = 1, 2, 0x100  # flags of AUX records
CALL, TRAP, DATA_FAULT, IRQ = 2, 3, 12, 14  # exceptions
BASE = 0x400000

# A64 instructions. A distance counts instructions.
NOP, RET, BR, BLR, SVC, ERET, ISB = (0xd503201f, 0xd65f03c0, 0xd61f0000, 0xd63f0000, 0xd4000001,
                                     0xd69f03e0, 0xd5033fdf)


def b(distance):
    return 0x14000000 | distance % 2**26


def bl(distance):
    return 0x94000000 | distance % 2**26


def b_eq(distance):
    return 0x54000000 | distance % 2**19 << 5


def a64(*words):
    return struct.pack(f"<{len(words)}I", *words)


def at(index):
    """The address of an instruction."""
    return BASE + 4 * index


# Packets

SYNC = bytes(11) + b"\x80"
TRACE_ON, MISPREDICT, OVERFLOW, BAD, IGNORE = b"\x04", b"\x30", b"\x00\x05", b"\x08", b"\x70"


def number(value):
    return bytes([value]) if value < 128 else bytes([value & 127 | 128]) + number(value >> 7)


def sync(speculative=0):
    return SYNC + b"\x01\x05\x00" + number(speculative)


def atoms(letters):
    """E for a branch that was taken, N for one that was not."""
    groups = [letters[start:start + 3] for start in range(0, len(letters), 3)]
    return bytes([0xf6, 0xd8, 0xf8][len(group) - 1]
                 | sum((letter == "E") << bit for bit, letter in enumerate(group))
                 for group in groups)


def _address_bytes(value):
    low = [value >> 1 & 127, value >> 8 & 255] if value & 1 else [value >> 2 & 127,
                                                                  value >> 9 & 127]
    return bytes(low) + (value >> 16).to_bytes(6, "little")


def address(value):
    """Bit 0 is set for T32."""
    return bytes([0x9d + (value & 1)]) + _address_bytes(value)


def place(value, tid=None, vmid=None, level=0, wide=True):
    """An address with a context."""
    info = 0x20 | wide << 4 | level | (vmid is not None) << 6 | (tid is not None) << 7
    ids = b"".join(struct.pack("<I", one) for one in (vmid, tid) if one is not None)
    return bytes([0x85 + (value & 1)]) + _address_bytes(value) + bytes([info]) + ids


def start(value, tid=None, **context):
    return sync() + TRACE_ON + place(value, tid, **context)


def timestamp(value):
    return b"\x02" + bytes(value >> 7 * i & 127 | 128 for i in range(8)) + bytes([value >> 56])


def exception(kind, return_address):
    return bytes([6, kind << 1 | 1]) + address(return_address)


def cycles(count):
    return b"\x0e" + number(count)


def commit(count):
    return b"\x2d" + number(count)


def cancel(count):
    return b"\x2e" + number(count)


# Frames

BARRIER = b"\xff\xff\xff\x7f" * 4


def frames(*bursts):
    """Each burst is a trace ID and some of its trace."""
    items = [(source, byte) for source, trace in bursts for byte in trace]
    items += [(0, 0)] * 16
    out, flags, current, index = bytearray(), 0, None, 0
    while index < len(items) - 16 or len(out) % 16:
        (source, byte), pair = items[min(index, len(items) - 2)], len(out) % 16 // 2
        following = items[min(index + 1, len(items) - 1)]
        if source != current:
            current, even, odd, flag = source, source << 1 | 1, byte, 0
            index += pair < 7
        elif pair < 7 and following[0] != source:  # the new ID takes effect a byte late
            current, even, odd, flag = following[0], following[0] << 1 | 1, byte, 1
            index += 1
        else:
            even, odd, flag = byte & ~1, following[1], byte & 1
            index += 1 + (pair < 7)
        flags |= flag << pair
        out += bytes([even, odd if pair < 7 else flags])
        flags *= pair < 7
    return bytes(out)


def trace_id(cpu):
    return 0x10 + 2 * cpu


class Recording(PerfData):
    """Threads 7, 8 and 9 of one process, which has `code` at BASE."""

    def __init__(self, folder, code, config=CONTEXT_IDS, cpus=2, version=1, magic=ETM4, depth=0,
                 virtual_time=True, ids=None, **others):
        super().__init__(arch="aarch64", cpus=cpus, **others)
        self.folder, self.heads, self.now = folder, {}, 1
        (folder / "code").write_bytes(code)
        self.event("cs_etm//", type=9, config=bool(config & TIMESTAMPS) << 28)
        words = [version, 9 << 32 | cpus, 0]
        for cpu in range(cpus):
            registers = [config, ids[cpu] if ids else trace_id(cpu), 0x28000ea1, 0x4100f443, 0x1088,
                         depth, 0xcc, *[0x47705a13] * (magic == ETE), int(virtual_time)]
            words += [magic, cpu, *([len(registers), *registers] if version else registers[:7])]
        self.auxtrace_info(3, words)
        self.comm("demo", pid=7, time=1)
        self.mmap2(str(folder / "code"), BASE, 0x10000, pid=7, time=1)
        for tid in (8, 9):
            self.fork(7, 7, tid=tid, time=1)

    def hardware_id(self, cpu, value):
        self.record(Type.AUX_OUTPUT_HW_ID, self.words([value]), cpu=cpu, pid=7, time=1)

    def collect(self, trace, cpu=0, flags=0, time=None):
        """Adds a buffer, and the AUX record that describes it."""
        trace += IGNORE * (-len(trace) % 8 if flags & UNFRAMED else 0)
        offset = self.heads.get(cpu, 0)
        self.heads[cpu] = offset + len(trace)
        self.now = time or self.now + 1
        self.aux(offset, len(trace), flags, cpu=cpu, pid=7, time=self.now)
        self.auxtrace(trace, offset, reference=self.now, index=cpu, cpu=cpu)
        return self

    def save(self, **options):
        return self.write(self.folder / "perf.data", **options)
