"""Small recordings that use every part of the format."""

import random

from support.perfdata import (BRANCH_HW_INDEX, CONTEXT_KERNEL, CONTEXT_USER, KERNEL, USER, Feature,
                              PerfData, ToolType, Type, text)

READ_TIMES, READ_ID, READ_GROUP, READ_LOST = 3, 4, 8, 16
BRANCH_CALL_STACK = 1 << 11


def sideband(**options):
    """Each of the kernel's records, and those of the tool that describe a recording."""
    data = PerfData(**options)
    data.event("cycles", precise_ip=2, exclude_kernel=1, read_format=READ_TIMES | READ_ID)
    data.event("dummy", type=1, config=9)
    data.record(ToolType.TIME_CONV, data.words([31, 5000, 77, 8, 2**56 - 1]) + b"\1\0")
    data.id_index([(1, 0, 0, -1), (2, 1, -1, 7)])
    data.record(ToolType.THREAD_MAP, data.words([2]) + data.pack("Q16sQ16s", 7, b"a", 8, b"b"))
    data.record(ToolType.CPU_MAP, data.pack("6H", 0, 4, 0, 1, 2, 5))
    for kind, value in enumerate([text("Joules"), data.pack("d", 0.25), text("cycles")]):
        data.record(ToolType.EVENT_UPDATE, data.words([kind, 1]) + value)
    for cpus in [data.pack("HHHI", 1, 1, 4, 0b1101), data.pack("HHH4xQ", 1, 1, 8, 1 << 40),
                 data.pack("HBxHH", 2, 0, 3, 6)]:
        data.record(ToolType.EVENT_UPDATE, data.words([3, 1]) + cpus)
    data.record(ToolType.FINISHED_INIT)

    times = iter(range(1000, 10**6, 1000))

    def at():
        return {"pid": 7, "cpu": 2, "time": next(times)}

    data.comm("demo", exec=True, **at())
    data.mmap("/demo/old", 0x1000, 0x1000, **at())
    data.mmap("/demo/data", 0x2000, 0x1000, 0x3000, misc=USER | 1 << 13, **at())
    data.mmap2("/demo/new", 0x400000, 0x1000, 0x2000, inode=(8, 17, 1234, 56), **at())
    data.mmap2("/demo/id", 0x500000, 0x1000, prot=3, flags=1, build_id=bytes(range(16)), **at())
    data.fork(8, 7, time=next(times))
    data.switch(True, preempt=True, event=data.events[1], **at())
    data.switch(False, **at())
    data.switch(True, other=(8, 8), **at())
    data.switch(False, other=(-1, -1), **at())
    data.itrace_start(**at())
    data.aux(0, 0x30, flags=7, **at())
    data.finished_round()
    for kind, body in [
        (Type.LOST, data.words([1, 42])),
        (Type.LOST_SAMPLES, data.words([3])),
        (Type.THROTTLE, data.words([5, 1, 1])),
        (Type.READ, data.pack("ii", 7, 7) + data.words([100, 20, 10, 1])),
        (Type.NAMESPACES, data.pack("ii", 7, 7) + data.words([7, *range(14)])),
        (Type.CGROUP, data.words([9]) + text("/user.slice")),
        (Type.KSYMBOL, data.pack("QIHH", 0xffffffffc0000000, 64, 1, 0) + text("bpf_prog_1")),
        (Type.BPF_EVENT, data.pack("HHI8s", 1, 0, 12, b"tagtagta")),
        (Type.TEXT_POKE, data.pack("QHH", 0xffffffff81000000, 2, 18) + bytes(range(20))),
        (Type.AUX_OUTPUT_HW_ID, data.words([0x10])),
    ]:
        data.record(kind, body, misc=KERNEL if kind == Type.TEXT_POKE else 0, **at())
    data.sample(ip=0x400010, **at())
    data.exit(8, 7, time=next(times))
    return data


def memory_source(rng):
    """A data_src with a few bits in each of its fields."""
    value = rng.getrandbits(43) & rng.getrandbits(43) & rng.getrandbits(43)
    return value | rng.choice([0, 0, 1, 2, 3, 4]) << 43


def rich_samples(**options):
    """Samples with every field."""
    rng = random.Random(1)
    common = "IDENTIFIER IP TID TIME ADDR ID STREAM_ID CPU PERIOD CALLCHAIN RAW BRANCH_STACK " \
             "REGS_USER STACK_USER DATA_SRC TRANSACTION REGS_INTR PHYS_ADDR CGROUP " \
             "DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT"
    registers = {"sample_regs_user": 0x1c3, "sample_regs_intr": 0x3_0001_0001}
    data = PerfData(**options)
    data.event("loads", common, branch_sample_type=8 | BRANCH_HW_INDEX, **registers)
    data.event("calls", common, branch_sample_type=BRANCH_CALL_STACK, **registers)
    data.comm("demo", pid=7, time=1)
    for i in range(60):
        flags = {"mispred": i & 1, "predicted": ~i & 1, "in_tx": i >> 1 & 1, "abort": i >> 2 & 1,
                 "cycles": 1000 * i, "type": i % 16}
        data.sample(
            data.events[i % 10 == 9], misc=1 + i % 3, ip=0x1000 + i, pid=7, tid=7, time=10 + i,
            addr=i << 12, cpu=i % 4, period=100 + i, stream_id=5, raw=bytes(range(i % 9)),
            callchain=[CONTEXT_KERNEL, 2**64 - 2**20, CONTEXT_USER, 0x1000 + i],
            branch_stack=[(0x10 + n, 0x20 + n, flags) for n in range(i % 4)],
            regs_user=[i, 1, 2, 3, 2**63] * (i % 2), regs_intr=[4, 5, 6, 7],
            stack_user=b"stack"[:i % 6], weight_struct=i | 2 * i << 32 | 3 * i << 48,
            data_src=memory_source(rng), transaction=i, phys_addr=i << 20, cgroup=1,
            data_page_size=(1 << i % 32) & ~1, code_page_size=4096)
    return data


def counter_samples(group, **options):
    """Samples that carry the values of their counters."""
    data = PerfData(**options)
    for name in ["cycles", "instructions"]:
        data.event(name, "IDENTIFIER IP TID TIME PERIOD READ",
                   read_format=READ_TIMES | READ_ID | READ_LOST | group * READ_GROUP)
    for i in range(1, 5):
        read = [2, 90, 80, 100 * i, 1, 0, 7 * (i // 2), 2, i] if group else [100 * i, 90, 80, 1, i]
        data.sample(ip=0x1000, pid=7, time=i, read=read)
    return data


def type_table(data, names):
    """BTF with a structure, and then a function for each name."""
    strings = b"\0" + b"".join(name + b"\0" for name in names)
    types = data.pack("6I", 0, 4 << 24 | 1, 4, 0, 1, 0)
    types += b"".join(data.pack("III", strings.index(name), 12 << 24, 1) for name in names)
    header = data.pack("HBB5I", 0xeb9f, 1, 0, 24, 0, len(types), len(types), len(strings))
    return header + types + strings


def bpf_program(data, number, functions, table):
    """A bpf_prog_info whose pointers are offsets into the arrays that follow it."""
    addresses = data.words(0xffffffffc0000000 + 0x100 * i for i in range(functions))
    tags = bytes(range(8 * functions))
    types = b"".join(data.pack("II", 0, 2 + i) for i in range(functions))
    lengths = b"".join(data.pack("I", 50 + i) for i in range(functions))
    info = data.pack("II56x16s24x", 1, number, b"short")
    info += data.pack("IIQQIIQI", functions, functions, 0, 24 * functions, table, 8, 16 * functions,
                      functions)
    info = info.ljust(180, b"\0") + data.pack("IQ", functions, 8 * functions)
    arrays = addresses + tags + types + lengths
    present = 1 << 3 | 1 << 4 | 1 << 5 | 1 << 8
    return data.pack("IIQ", len(info), len(arrays), present) + info + arrays


def rare_features(**options):
    """The features that no public recording has."""
    data = sideband(**options)
    table = type_table(data, [b"first", b"second"])
    programs = [bpf_program(data, *p) for p in [(9, 1, 0), (4, 2, 3), (5, 2, 0), (6, 1, 3)]]
    data.features |= {
        Feature.CMDLINE: data.pack("I", 2) + data.string("perf") + data.string("it's"),
        Feature.CLOCKID: data.words([1]),
        Feature.CLOCK_DATA: data.pack("IIQQ", 1, 4, 1700000000123456789, 5000000007),
        Feature.CPU_PMU_CAPS: data.pack("I", 0),
        Feature.GROUP_DESC: data.pack("I", 1) + data.string("pair") + data.pack("II", 0, 2),
        Feature.BPF_BTF: data.pack("III", 1, 3, len(table)) + table,
        Feature.BPF_PROG_INFO: data.pack("I", len(programs)) + b"".join(programs),
    }
    return data


TRACEPOINT_FORMAT = b"""name: greet
ID: 77
format:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:unsigned char common_flags;\toffset:2;\tsize:1;\tsigned:0;
\tfield:unsigned char common_preempt_count;\toffset:3;\tsize:1;\tsigned:0;
\tfield:int common_pid;\toffset:4;\tsize:4;\tsigned:1;

\tfield:__data_loc char[] who;\toffset:8;\tsize:4;\tsigned:1;
\tfield:int count;\toffset:12;\tsize:4;\tsigned:1;
\tfield:const char * why;\toffset:16;\tsize:8;\tsigned:0;

print fmt: "who=%s count=%d why=%s", __get_str(who), REC->count, REC->why
"""


def tracepoints(place=6 << 16 | 24, why=b'"courtesy"', **options):
    """One sample of a tracepoint that only the tracing data names. `place` locates its string."""
    data = PerfData(**options)

    def sized(layout, contents):
        return data.pack(layout, len(contents)) + contents

    page = b"".join(b"\tfield: %s;\toffset:%d;\tsize:8;\tsigned:0;\n" % (field, 8 * i)
                    for i, field in enumerate([b"u64 timestamp", b"local_t commit", b"char data"]))
    data.features[Feature.TRACING_DATA] = (
        b"\x17\x08\x44tracing0.6\0" + data.pack("BBI", data.big_endian, 8, 4096)
        + b"header_page\0" + sized("Q", page) + b"header_event\0" + sized("Q", b"")
        + data.pack("II", 0, 1) + b"demo\0" + data.pack("I", 1) + sized("Q", TRACEPOINT_FORMAT)
        + sized("I", b"") + sized("I", b"0xffffffff82000000 : %s\n" % why) + sized("Q", b""))
    data.event(None, "IP TID TIME CPU PERIOD RAW", type=2, config=77)
    data.sample(pid=7, time=10, raw=data.pack("HBBiIiQ6s", 77, 0, 0, 7, place, -3,
                                              0xffffffff82000000, b"world"))
    return data
