"""Version 1 of the archive format, from docs/archive.md alone.

Users' archives must open in every later release, so this file does not change with the program.
"""

import struct
import subprocess

HEADER = struct.pack("<II", 0x184D2A5B, 16) + b"branchline\r\n"
TRAILER = struct.Struct("<IIQ8s")


def _zstd(data, *options):
    return subprocess.run(["zstd", "-qc", *options], input=data, stdout=subprocess.PIPE,
                          check=True).stdout


def block(data):
    frame = _zstd(data, "--check", f"--stream-size={len(data)}")
    missing = -(-len(data) // 1024) - len(frame)
    return frame + (struct.pack("<II", 0x184D2A50, missing) + bytes(missing) if missing > 0 else b"")


def index_of(files, members):
    """`files` has (time, [(stored size, size)]), and `members` (role, name, build ID, file)."""
    index = struct.pack("<I", len(files))
    for time, blocks in files:
        index += struct.pack("<qI", time, len(blocks))
        index += b"".join(struct.pack("<II", *sizes) for sizes in blocks)
    index += struct.pack("<I", len(members))
    for role, name, build_id, file in members:
        for string in role.encode(), name.encode(errors="surrogateescape"), build_id:
            index += struct.pack("<I", len(string)) + string
        index += struct.pack("<I", file)
    return index


def assemble(blocks, index, version=1):
    start = HEADER + struct.pack("<I", version) + blocks
    return start + block(index) + TRAILER.pack(0x184D2A5C, 16, len(start), b"the end\n")


def write(members, block_size=1 << 20, time=0, version=1):
    """`members` has (role, name, build ID, contents)."""
    stored, files, numbers = b"", [], {}
    for *_, contents in members:
        if numbers.setdefault(contents, len(files)) == len(files):
            parts = [contents[at:at + block_size] for at in range(0, len(contents), block_size)]
            blocks = [block(part) for part in parts]
            files.append((time, [(len(one), len(part)) for one, part in zip(blocks, parts)]))
            stored += b"".join(blocks)
    return assemble(stored, index_of(files, [(*key, numbers[data]) for *key, data in members]), version)


def read(archive):
    """The members, as write() takes them."""
    assert archive.startswith(HEADER + struct.pack("<I", 1))
    magic, size, index_offset, end = TRAILER.unpack(archive[-TRAILER.size:])
    assert (magic, size, end) == (0x184D2A5C, 16, b"the end\n")
    index = _zstd(archive[index_offset:-TRAILER.size], "-d")

    def take(count):
        nonlocal index
        taken, index = index[:count], index[count:]
        return taken

    def number():
        return int.from_bytes(take(4), "little")

    files, offset = [], len(HEADER) + 4
    for _ in range(number()):
        take(8)
        files.append(b"")
        for _ in range(number()):
            stored_size, size = number(), number()
            data = _zstd(archive[offset:offset + stored_size], "-d")
            assert len(data) == size <= min(16 << 20, 1024 * stored_size)
            files[-1] += data
            offset += stored_size
    members = [(take(number()).decode(), take(number()).decode(errors="surrogateescape"),
                take(number()), files[number()]) for _ in range(number())]
    assert offset == index_offset and index == b""
    return members
