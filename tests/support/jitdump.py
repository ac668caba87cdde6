"""Builds the dump in which a JIT compiler logs its code, from perf's specification of the format.

    dump = JitDump(pid=7)
    index = dump.load("f", 0x10000, code, stamp=100)
    dump.move(index, 0x20000, stamp=200)
    path = dump.write(folder)
"""

import struct


class JitDump:
    def __init__(self, pid, ticks=False, stamp=0, big_endian=False, machine=62, padding=0):
        self.pid, self.order, self.functions = pid, ">" if big_endian else "<", []
        self.records = [self.pack("IIIIIIQQ", 0x4A695444, 1, 40, machine, padding, pid, stamp, ticks)]

    def pack(self, layout, *values):
        return struct.pack(self.order + layout, *values)

    def record(self, kind, body, stamp=0):
        self.records.append(self.pack("IIQ", kind, 16 + len(body), stamp) + body)

    def lines(self, address, rows, stamp=0):
        """Comes before the load. Each row is (offset, file, line)."""
        body = b"".join(self.pack("Qii", address + offset, line, 0) + file.encode() + b"\0"
                        for offset, file, line in rows)
        self.record(2, self.pack("QQ", address, len(rows)) + body, stamp)

    def load(self, name, address, code, stamp):
        index = len(self.functions)
        self.functions.append((address, len(code)))
        self.record(0, self.pack("IIQQQQ", self.pid, self.pid, address, address, len(code), index)
                    + name.encode() + b"\0" + code, stamp)
        return index

    def move(self, index, address, stamp):
        old, size = self.functions[index]
        self.functions[index] = address, size
        self.record(1, self.pack("IIQQQQQ", self.pid, self.pid, address, old, address, size, index),
                    stamp)

    def as_bytes(self):
        return b"".join(self.records)

    def write(self, folder):
        path = folder / f"jit-{self.pid}.dump"
        path.write_bytes(self.as_bytes())
        return path
