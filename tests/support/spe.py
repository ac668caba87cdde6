"""Builds Arm SPE records and recordings, from the architecture's packet formats."""

import struct

from support.perfdata import Feature, PerfData, ToolType

PMU_TYPE = 8
NEOVERSE_N1 = 0x410FD0C0
EVENTS = {name: 1 << bit for bit, name in enumerate("""exception retired l1d_access l1d_refill
    tlb_access tlb_walk not_taken mispredicted llc_access llc_miss remote""".split())}
OPERATIONS = {"other": b"\x48\x00", "load": b"\x49\x00", "store": b"\x49\x01", "branch": b"\x4a\x01"}


def _code_address(header, address):
    level = 2 if address >> 63 else 0
    return struct.pack("<BQ", header, address % 2**56 | level << 61 | 1 << 63)


def record(pc, operation="load", events=0, latency=1, time=None, context=None, address=None,
           physical=None, target=None, source=None, size=0, previous_target=None):
    """One record, padded to `size`. It closes with a timestamp, or else with an End packet."""
    def packet(layout, header, value):
        return b"" if value is None else struct.pack("<B" + layout, header, value)

    body = (_code_address(0xB0, pc) + packet("I", 0x65, context) + OPERATIONS[operation]
            + packet("H", 0x52, events) + packet("H", 0x99, latency // 2)
            + packet("H", 0x98, latency) + packet("Q", 0xB2, address) + packet("Q", 0xB3, physical)
            + (b"" if target is None else _code_address(0xB1, target)) + packet("B", 0x43, source)
            + (b"" if previous_target is None else _code_address(0xB4, previous_target)))
    end = packet("Q", 0x71, time) or b"\x01"
    return body.ljust(size - len(end), b"\0") + end


def recording(version=1, midrs=(NEOVERSE_N1,) * 4, timed=True, clock=(10, 40960, 5000)):
    """A PerfData that lacks only threads and trace. `clock` holds the words of TIME_CONV."""
    data = PerfData(arch="aarch64", cpus=len(midrs))
    data.features[Feature.CPUID] = data.string(f"{midrs[0]:#018x}")
    fields = "IP TID IDENTIFIER PHYS_ADDR" + (" TIME CPU" if timed else "")
    data.event("arm_spe_0//", sample_type=fields, type=PMU_TYPE)
    data.record(ToolType.TIME_CONV, data.words(clock))
    words = [PMU_TYPE, timed] if version == 1 else [version, 4, PMU_TYPE, len(midrs)]
    for cpu, midr in enumerate(midrs if version > 1 else []):
        words += [0x1010101010101010, cpu, 3, midr, PMU_TYPE, 256]
    data.auxtrace_info(4, words)
    return data
