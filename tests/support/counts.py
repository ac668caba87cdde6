"""Builds counts files from docs/counts.md alone."""

import struct

OUTSIDE = 2**56 - 1
RANGES, RANGES_AFTER_RETURN, CUT_RANGES, TAKEN, MISPREDICTED, LONE_TAKEN, LONE_NOT_TAKEN = 16, 17, 18, 20, 21, 22, 23


def varint(value):
    return bytes([value]) if value < 128 else bytes([value % 128 + 128]) + varint(value // 128)


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def edges(rows):
    """Each row is (from, to, count)."""
    starts = [0, *(row[0] for row in rows)]
    return b"".join(varint((first - before) % 2**64) + varint((last - first) << 1 ^ (last - first) >> 64) + varint(count)
                    for before, (first, last, count) in zip(starts, rows))


def binary(build_id, path, lists, sources=1, lacks=3, anchor=b"", more=b""):
    return field(1, field(1, build_id) + (field(3, anchor) if anchor else b"") + field(4, path) + field(5, sources)
                 + field(6, lacks) + more + b"".join(field(number, edges(rows)) for number, rows in lists.items()))


def counts_file(message, version=1):
    """The zstd frame has one stored block, and no checksum."""
    return (b"BLCOUNTS" + struct.pack("<I", version) + b"\x28\xb5\x2f\xfd\x00\x48"
            + (len(message) << 3 | 1).to_bytes(3, "little") + message)
