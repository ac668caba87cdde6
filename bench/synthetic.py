"""Recordings of any size in any one dimension, written straight from the formats.

Every turn of a thread runs the same function: some laps of a loop with a call in it.
"""

import struct
from collections import defaultdict
from pathlib import Path

from measure import run

BASE = 0x10000000
PID = 100
PMU = 8
COMM, FORK, MMAP2, AUX, SWITCH, AUXTRACE_INFO, AUXTRACE = 3, 7, 10, 11, 14, 70, 71
USER = 2
LAPS_PER_PACKET = 3

X86 = """
.type work, @function
work: call leaf; jnz work; ret
.size work, . - work
.type leaf, @function
leaf: nop; ret
.size leaf, . - leaf
"""
AARCH64 = struct.pack("<5I", 0x94000003, 0x54ffffe1, 0xd4000001, 0xd503201f, 0xd65f03c0)


def padded(data: bytes) -> bytes:
    return data + bytes(-len(data) % 8)


class Builder:
    """The records that all kinds of trace share. Time is in nanoseconds, and so are ticks."""

    def __init__(self, code: Path, code_offset: int, config: int) -> None:
        self.code, self.code_offset, self.config = code, code_offset, config
        self.records: list[bytes] = []
        self.rings: dict[tuple[int, int], list[bytes]] = defaultdict(list)  # by CPU and tid
        self.time = 1000
        self.instructions = 0
        self.snapshots = False  # if so, each turn has a buffer of its own

    def add(self, kind: int, body: bytes, misc: int = 0) -> None:
        self.records.append(struct.pack("<IHH", kind, misc, 8 + len(body)) + body)

    def add_kernel(self, kind: int, body: bytes, pid: int, tid: int, cpu: int = 0,
                   misc: int = USER) -> None:
        self.time += 10
        self.add(kind, padded(body) + struct.pack("<iiQi4x", pid, tid, self.time, cpu), misc)

    def start(self, pid: int, tid: int) -> None:
        self.add_kernel(FORK, struct.pack("<iiiiQ", pid, PID, tid, PID, self.time), pid, tid, misc=0)
        self.add_kernel(COMM, struct.pack("<ii", pid, tid) + b"w%d\0" % tid, pid, tid)

    def map(self, pid: int, address: int, path: Path) -> None:
        body = struct.pack("<iiQQQ24xII", pid, pid, address, 0x1000, self.code_offset, 5, 2)
        self.add_kernel(MMAP2, body + bytes(path) + b"\0", pid, pid)

    def turn(self, pid: int, tid: int, cpu: int, address: int, packets: int) -> None:
        """With `cpu` -1, the trace goes to the thread's own ring."""
        raise NotImplementedError

    def describe(self) -> bytes:
        raise NotImplementedError

    def add_ring(self, index: int, cpu: int, tid: int, trace: bytes) -> None:
        trace = padded(trace)
        self.add(AUXTRACE, struct.pack("<QQQIii4x", len(trace), 0, self.time, index, tid, cpu))
        self.records.append(trace)

    def write(self, path: Path) -> None:
        for index, ((cpu, tid), pieces) in enumerate(self.rings.items()):
            for trace in pieces if self.snapshots else [b"".join(pieces)]:
                self.add_ring(index, cpu, tid, trace)
        self.add(AUXTRACE_INFO, self.describe())
        fields, sample_id_all, context_switch = 0x87, 1 << 18, 1 << 26  # IP, TID, TIME and CPU
        attr = struct.pack("<IIQQQQQ16x", PMU, 64, self.config, 1, fields, 0,
                           sample_id_all | context_switch)
        data = b"".join([self.records[-1], *self.records[:-1]])
        path.write_bytes(b"PERFILE2" + struct.pack("<6Q48x", 104, 80, 104, 80, 184, len(data))
                         + attr + bytes(16) + data)


class IntelPt(Builder):
    TSC = 1 << 10

    def __init__(self, folder: Path) -> None:
        binary = folder / "x86"
        if not binary.exists():
            (folder / "x86.s").write_text(X86)
            run(["gcc", "-nostdlib", "-static", "-Wl,-e,0", str(folder / "x86.s"), "-o", str(binary)])
        super().__init__(binary, 0x1000, self.TSC)

    def turn(self, pid: int, tid: int, cpu: int, address: int, packets: int) -> None:
        if cpu != -1:
            self.add_kernel(SWITCH, b"", pid, tid, cpu, misc=0)
        self.time += 10
        sync = b"\x02\x82" * 8 + b"\x19" + self.time.to_bytes(7, "little") + b"\x02\x23"
        enable = b"\x99\x01\x71" + address.to_bytes(6, "little")
        three_laps, last_lap, disable = b"\xfe", b"\x0c", b"\x01"
        self.rings[cpu, tid if cpu == -1 else -1].append(
            sync + enable + three_laps * packets + last_lap + disable)
        self.instructions += 4 * (LAPS_PER_PACKET * packets + 1) + 1

    def describe(self) -> bytes:
        per_cpu = all(cpu != -1 for cpu, _ in self.rings)
        return struct.pack("<11Q", 1, PMU, 0, 1, 0, 1, self.TSC, 1 << 11, 2 * per_cpu,
                           self.snapshots, per_cpu)


class CoreSight(Builder):
    """ETE, with a buffer for each CPU."""

    def __init__(self, folder: Path) -> None:
        (folder / "aarch64").write_bytes(AARCH64)
        super().__init__(folder / "aarch64", 0, 1 << 28)

    def turn(self, pid: int, tid: int, cpu: int, address: int, packets: int) -> None:
        self.time += 10
        sync = bytes(11) + b"\x80\x01\x00\x04"
        place = (bytes([0x85, address >> 2 & 127, address >> 9 & 127])
                 + (address >> 16).to_bytes(6, "little") + struct.pack("<BI", 0xb0, tid))
        time = bytes([2, *(self.time >> 7 * i & 127 | 128 for i in range(8)), 0])
        lap = b"\xff"  # the return stack has the target of each return
        self.rings[cpu, -1].append(sync + place + time + lap * LAPS_PER_PACKET * packets)
        self.instructions += 4 * LAPS_PER_PACKET * packets

    def add_ring(self, index: int, cpu: int, tid: int, trace: bytes) -> None:
        unframed = 0x100
        self.add_kernel(AUX, struct.pack("<3Q", 0, len(trace), unframed), PID, PID, cpu)
        super().add_ring(index, cpu, tid, trace)

    def describe(self) -> bytes:
        config = 1 << 6 | 1 << 11 | 1 << 12  # threads, times and the return stack
        words = [3, 1, PMU << 32 | len(self.rings), 0]
        for cpu, _ in self.rings:
            words += [0x5050505050505050, cpu, 9, config, 1, 0x28000ea1, 0x4100f443, 0x1088, 0, 0xcc,
                      0x47705a13, 1]
        return struct.pack(f"<{len(words)}Q", *words)
