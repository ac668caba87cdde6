"""Makes a long Intel PT recording of a short one, by playing it again and again, later each time.

The packets and records keep the mix that hardware gave them. The code is met again and again, which
flatters the caches of perf and branchline alike.
"""

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

FIRST_TOOL_RECORD, FINISHED_ROUND, AUXTRACE_INFO, AUXTRACE = 64, 68, 70, 71
INDEX_FEATURE = 18
TIME, IDS_AFTER_TIME = 1 << 2, 1 << 6 | 1 << 7 | 1 << 9 | 1 << 16  # bits of sample_type


def with_address(compressions: tuple[int, ...], size: int) -> bytes:
    headers = [compression << 5 | opcode for compression in compressions for opcode in (1, 13, 17, 29)]
    return b"[%s].{%d}" % (re.escape(bytes(headers)), size)


# The packets that have a payload, in which a TSC's header might stand.
PACKET = re.compile(b"|".join([
    rb"(\x19.{7})", rb"[\x59\x99].", rb"\x02(?:[\x03\x22]..|[\x12\x92].{4}|[\x73\xa2\xc8].{5})",
    rb"\x02(?:[\x43\xa3].{6}|[\x32\xb2\xc2].{8}|\xc3.{9}|.)",
    b"[%s][%s]*." % (re.escape(bytes(range(7, 256, 8))), re.escape(bytes(range(1, 256, 2)))),
    with_address((1,), 2), with_address((2,), 4), with_address((3, 4), 6), with_address((6,), 8),
]), re.DOTALL)


@dataclass(frozen=True)
class Record:
    kind: int
    body: bytes  # with its header
    trace: bytes


def word(data: bytes, at: int) -> int:
    return int.from_bytes(data[at:at + 8], "little")


def records_in(data: bytes) -> Iterator[Record]:
    at = 0
    while at < len(data):
        kind, _, size = struct.unpack_from("<IHH", data, at)
        end = at + size + (word(data, at + 8) if kind == AUXTRACE else 0)
        yield Record(kind, data[at:at + size], data[at + size:end])
        at = end


class Rerun:
    """The records of a later run, and what to add to their bytes to make them one run later."""

    def __init__(self, records: list[Record], time_from_end: int) -> None:
        def time_of(record: Record) -> int:
            is_tools = record.kind >= FIRST_TOOL_RECORD
            return 0 if is_tools else word(record.body, len(record.body) - time_from_end)

        # Whole multiples of both clocks' units keep them in step.
        info = next(record.body for record in records if record.kind == AUXTRACE_INFO)
        shift, multiplier = word(info, 24), word(info, 32)
        times = [time for record in records if (time := time_of(record))]
        units = (max(times) - min(times)) // multiplier + 1
        ticks = units << shift
        ring_sizes = {record.body[32:36]: word(record.body, 16) + len(record.trace)
                      for record in records if record.kind == AUXTRACE}

        self.records = [one for one in records if time_of(one) or one.kind in (AUXTRACE, FINISHED_ROUND)]
        steps = bytearray()
        for record in self.records:
            step = bytearray(len(record.body) + len(record.trace))
            if record.kind == AUXTRACE:
                struct.pack_into("<2Q", step, 16, ring_sizes[record.body[32:36]], ticks)
                for packet in PACKET.finditer(record.trace):
                    if packet[1]:
                        at = len(record.body) + packet.start() + 1
                        step[at:at + 7] = ticks.to_bytes(7, "little")
            elif record.kind != FINISHED_ROUND:
                struct.pack_into("<Q", step, len(step) - time_from_end, units * multiplier)
            steps += step
        self.size = len(steps)
        # No field overflows, so one addition of very long numbers moves them all.
        self.step = int.from_bytes(steps, "little")
        self.first = int.from_bytes(b"".join(one.body + one.trace for one in self.records), "little")

    def played(self, later_by: int) -> bytes:
        return (self.first + later_by * self.step).to_bytes(self.size, "little")


def index_entries(records: list[Record], offset: int) -> Iterator[bytes]:
    for record in records:
        if record.kind == AUXTRACE:
            yield struct.pack("<2Q", offset, len(record.body))
        offset += len(record.body) + len(record.trace)


def repeat(source: Path, target: Path, runs: int) -> None:
    """`source` is a little-endian perf.data without samples or compression."""
    whole = source.read_bytes()
    attrs, start, size = word(whole, 24), word(whole, 40), word(whole, 48)
    records = list(records_in(whole[start:start + size]))
    rerun = Rerun(records, 8 * (word(whole, attrs + 24) & (TIME | IDS_AFTER_TIME)).bit_count())

    entries = list(index_entries(records, start))
    with target.open("wb") as file:
        file.write(whole[:48] + struct.pack("<Q", size + (runs - 1) * rerun.size) + whole[56:start + size])
        for run in range(1, runs):
            entries += index_entries(rerun.records, file.tell())
            file.write(rerun.played(run))

        features = [bit for bit in range(256) if whole[72 + bit // 8] >> bit % 8 & 1]
        places = struct.iter_unpack("<2Q", whole[start + size:][:16 * len(features)])
        sections = [struct.pack("<Q", len(entries)) + b"".join(entries) if feature == INDEX_FEATURE
                    else whole[offset:offset + length] for feature, (offset, length) in zip(features, places)]
        offset = file.tell() + 16 * len(sections)
        for section in sections:
            file.write(struct.pack("<2Q", offset, len(section)))
            offset += len(section)
        file.writelines(sections)
