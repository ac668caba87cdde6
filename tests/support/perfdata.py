"""Builds perf.data files for tests, from the format alone.

    data = PerfData()
    data.event("cycles", sample_type="IP TID TIME CPU PERIOD")
    data.comm("demo", pid=7, time=10)
    data.mmap2("/bin/demo", 0x400000, 0x1000, pid=7, time=20)
    data.sample(ip=0x400010, pid=7, time=30, cpu=1)
    data.write(tmp_path / "perf.data")

Every kernel record takes the keywords of its sample_id: `event` (default: the first), `pid`,
`tid` (default: the pid), `time`, `cpu`, `id` and `stream_id`; and `misc`.
"""

import struct
from enum import IntEnum
from pathlib import Path

Type = IntEnum("Type", """MMAP LOST COMM EXIT THROTTLE UNTHROTTLE FORK READ SAMPLE MMAP2 AUX
    ITRACE_START LOST_SAMPLES SWITCH SWITCH_CPU_WIDE NAMESPACES KSYMBOL BPF_EVENT CGROUP TEXT_POKE
    AUX_OUTPUT_HW_ID""")
ToolType = IntEnum("ToolType", """ATTR EVENT_TYPE TRACING_DATA BUILD_ID FINISHED_ROUND ID_INDEX
    AUXTRACE_INFO AUXTRACE AUXTRACE_ERROR THREAD_MAP CPU_MAP STAT_CONFIG STAT STAT_ROUND
    EVENT_UPDATE TIME_CONV FEATURE COMPRESSED FINISHED_INIT COMPRESSED2""", start=64)
Feature = IntEnum("Feature", """TRACING_DATA BUILD_ID HOSTNAME OSRELEASE VERSION ARCH NRCPUS CPUDESC
    CPUID TOTAL_MEM CMDLINE EVENT_DESC CPU_TOPOLOGY NUMA_TOPOLOGY BRANCH_STACK PMU_MAPPINGS
    GROUP_DESC AUXTRACE STAT CACHE SAMPLE_TIME MEM_TOPOLOGY CLOCKID DIR_FORMAT BPF_PROG_INFO BPF_BTF
    COMPRESSED CPU_PMU_CAPS CLOCK_DATA HYBRID_TOPOLOGY PMU_CAPS""")

KERNEL, USER = 1, 2  # in `misc`
CONTEXT_KERNEL, CONTEXT_USER = 2**64 - 128, 2**64 - 512  # in call chains

SAMPLE_FIELDS = """IP TID TIME ADDR READ CALLCHAIN ID CPU PERIOD STREAM_ID RAW BRANCH_STACK
    REGS_USER STACK_USER WEIGHT DATA_SRC IDENTIFIER TRANSACTION REGS_INTR PHYS_ADDR AUX CGROUP
    DATA_PAGE_SIZE CODE_PAGE_SIZE WEIGHT_STRUCT""".split()
SAMPLE_ORDER = """IDENTIFIER IP TID TIME ADDR ID STREAM_ID CPU PERIOD READ CALLCHAIN RAW
    BRANCH_STACK REGS_USER STACK_USER WEIGHT WEIGHT_STRUCT DATA_SRC TRANSACTION REGS_INTR PHYS_ADDR
    CGROUP DATA_PAGE_SIZE CODE_PAGE_SIZE AUX""".split()
TRAILER_ORDER = "TID TIME ID STREAM_ID CPU IDENTIFIER".split()
BRANCH_HW_INDEX = 1 << 17

ATTR_LAYOUT = "IIQQQQQIIQQQQIiQIHHIIQ"
ATTR_FIELDS = """type size config sample_period sample_type read_format flags wakeup_events bp_type
    config1 config2 branch_sample_type sample_regs_user sample_stack_user clockid sample_regs_intr
    aux_watermark sample_max_stack reserved2 aux_sample_size reserved3 sig_data""".split()
ATTR_FLAGS = dict.fromkeys("""disabled inherit pinned exclusive exclude_user exclude_kernel
    exclude_hv exclude_idle mmap comm freq inherit_stat enable_on_exec task watermark precise_ip
    mmap_data sample_id_all exclude_host exclude_guest exclude_callchain_kernel
    exclude_callchain_user mmap2 comm_exec use_clockid context_switch write_backward namespaces
    ksymbol bpf_event aux_output cgroup text_poke build_id""".split(), 1) | {"precise_ip": 2}
BRANCH_FLAGS = {"mispred": 1, "predicted": 1, "in_tx": 1, "abort": 1, "cycles": 16, "type": 4, "spec": 2}


def pad(data, alignment=8):
    return data + bytes(-len(data) % alignment)


def text(value, alignment=8):
    """A string with its terminator and padding."""
    return pad((value if isinstance(value, bytes) else value.encode()) + b"\0", alignment)


class Event:
    def __init__(self, name, ids, sample_type, attr):
        self.name, self.ids, self.fields = name, list(ids), sample_type.split()
        self.attr = {"size": 128, "sample_period": 1, "sample_id_all": 1, **attr,
                     "sample_type": sum(1 << SAMPLE_FIELDS.index(f) for f in self.fields)}
        assert set(attr) <= {*ATTR_FIELDS, *ATTR_FLAGS}


class PerfData:
    def __init__(self, big_endian=False, arch="x86_64", cpus=4):
        self.big_endian = big_endian
        self.events = []
        self.records = []  # the bytes of each
        self.features = {
            Feature.HOSTNAME: self.string("test"),
            Feature.OSRELEASE: self.string("6.1.0"),
            Feature.ARCH: self.string(arch),
            Feature.NRCPUS: self.pack("II", cpus, cpus),
        }

    # Encoding

    def pack(self, layout, *values):
        return struct.pack((">" if self.big_endian else "<") + layout, *values)

    def words(self, values):
        return b"".join(self.pack("Q", value % 2**64) for value in values)

    def string(self, value):
        """A string as features store it."""
        return self.pack("I", len(text(value, 64))) + text(value, 64)

    def bit_fields(self, widths, values):
        word = low = 0
        for name, width in widths.items():
            word |= values.get(name, 0) << (64 - low - width if self.big_endian else low)
            low += width
        return word

    def attr(self, event):
        values = {**event.attr, "flags": self.bit_fields(ATTR_FLAGS, event.attr)}
        packed = self.pack(ATTR_LAYOUT, *(values.get(name, 0) for name in ATTR_FIELDS))
        return packed.ljust(values["size"], b"\0")[:values["size"]]

    def framed(self, kind, body, misc=0):
        return self.pack("IHH", kind, misc, 8 + len(body)) + body

    def field(self, name, event, values):
        """One field of a sample. Unless noted, it is a number under its name in lower case."""
        value = values.get(name.lower())
        match name:
            case "ID" | "IDENTIFIER":
                return self.words([values.get("id", event.ids[0] if event.ids else 0)])
            case "TID":
                pid = values.get("pid", 0)
                return self.pack("ii", pid, values.get("tid", pid))
            case "CPU":
                return self.pack("iI", value or 0, 0)
            case "PERIOD":
                return self.words([1 if value is None else value])
            case "READ":  # words
                return self.words(value)
            case "CALLCHAIN":  # addresses
                return self.words([len(value or []), *(value or [])])
            case "RAW":  # bytes
                padded = pad(bytes(4) + (value or b""))[4:]
                return self.pack("I", len(padded)) + padded
            case "BRANCH_STACK":  # (from, to) or (from, to, {flag: value})
                words = [len(value or [])]
                words += [0] if event.attr.get("branch_sample_type", 0) & BRANCH_HW_INDEX else []
                for source, target, *flags in value or []:
                    words += [source, target, self.bit_fields(BRANCH_FLAGS, dict(*flags))]
                return self.words(words)
            case "REGS_USER" | "REGS_INTR":  # values
                return self.words([2, *value] if value else [0])
            case "STACK_USER":  # bytes
                size = self.words([len(pad(value or b""))])
                return size + pad(value) + self.words([len(value)]) if value else size
            case "AUX":  # bytes
                return self.words([len(pad(value or b""))]) + pad(value or b"")
        return self.words([value or 0])

    # Events and features

    def event(self, name=None, sample_type="IP TID TIME CPU PERIOD IDENTIFIER", ids=None, **attr):
        """Adds an event. Names are recorded only if all events have one."""
        ids = [len(self.events) + 1] if ids is None else ids
        self.events.append(Event(name, ids, sample_type, attr))
        return self.events[-1]

    def build_id(self, path, build_id, misc=USER, pid=-1):
        body = self.pack("i20sB3x", pid, build_id, len(build_id)) + text(path, 64)
        entry = self.framed(ToolType.BUILD_ID, body, misc | 1 << 15)
        self.features[Feature.BUILD_ID] = self.features.get(Feature.BUILD_ID, b"") + entry

    # The kernel's records

    def record(self, kind, body=b"", misc=USER, event=None, **identity):
        """Adds a record of any type. A kernel record gets its sample_id."""
        body = pad(body)
        if kind >= ToolType.ATTR:
            misc = 0
        elif (event := event or self.events[0]).attr["sample_id_all"]:
            body += b"".join(self.field(f, event, identity)
                             for f in TRAILER_ORDER if f in event.fields)
        self.records.append(self.framed(kind, body, misc))

    def sample(self, event=None, misc=USER, **values):
        event = event or self.events[0]
        body = b"".join(self.field(f, event, values) for f in SAMPLE_ORDER if f in event.fields)
        self.records.append(self.framed(Type.SAMPLE, body, misc))

    def _task_record(self, kind, body, **identity):
        self.record(kind, self.field("TID", None, identity) + body, **identity)

    def comm(self, name, exec=False, **identity):
        self._task_record(Type.COMM, text(name), **{"misc": exec << 13, **identity})

    def mmap(self, path, start, length, offset=0, **identity):
        self._task_record(Type.MMAP, self.words([start, length, offset]) + text(path), **identity)

    def mmap2(self, path, start, length, offset=0, prot=5, flags=2, build_id=None,
              inode=(0, 0, 0, 0), misc=USER, **identity):
        body = self.words([start, length, offset])
        if build_id:
            body += self.pack("B3x20s", len(build_id), build_id)
        else:
            body += self.pack("IIQQ", *inode)
        body += self.pack("II", prot, flags) + text(path)
        self._task_record(Type.MMAP2, body, misc=misc | bool(build_id) << 14, **identity)

    def fork(self, pid, ppid, tid=None, ptid=None, time=0, kind=Type.FORK, **identity):
        tid, ptid = pid if tid is None else tid, ppid if ptid is None else ptid
        self.record(kind, self.pack("iiiiQ", pid, ppid, tid, ptid, time),
                    **{"misc": 0, **identity}, pid=pid, tid=tid, time=time)

    def exit(self, pid, ppid=1, **others):
        self.fork(pid, ppid, kind=Type.EXIT, **others)

    def switch(self, out, other=None, preempt=False, **identity):
        """CPU-wide if `other` gives the next or previous (pid, tid)."""
        kind = Type.SWITCH_CPU_WIDE if other else Type.SWITCH
        body = self.pack("ii", *other) if other else b""
        self.record(kind, body, misc=out << 13 | preempt << 14, **identity)

    def itrace_start(self, **identity):
        self._task_record(Type.ITRACE_START, b"", **identity)

    def aux(self, offset, size, flags=0, **identity):
        self.record(Type.AUX, self.words([offset, size, flags]), **identity)

    # The tool's records

    def finished_round(self):
        self.record(ToolType.FINISHED_ROUND)

    def id_index(self, entries):
        """Each entry is (id, index, cpu, tid)."""
        self.record(ToolType.ID_INDEX, self.words([len(entries), *(w for e in entries for w in e)]))

    def time_conv(self, shift, mult, zero):
        self.record(ToolType.TIME_CONV, self.words([shift, mult, zero]))

    def auxtrace_info(self, kind, words):
        self.record(ToolType.AUXTRACE_INFO, self.pack("II", kind, 0) + self.words(words))

    def auxtrace(self, payload, offset=0, reference=0, index=0, tid=-1, cpu=-1):
        self.record(ToolType.AUXTRACE,
                    self.pack("QQQIiiI", len(pad(payload)), offset, reference, index, tid, cpu, 0))
        self.records[-1] += pad(payload)

    def compress(self, start=0, piece=1000, kind=ToolType.COMPRESSED):
        """Wraps records[start:] in compressed records of `piece` bytes, cut without regard to
        where records end. The zstd stream has stored blocks only."""
        plain = b"".join(self.records[start:])
        del self.records[start:]
        for at in range(0, len(plain), piece):
            block = plain[at:at + piece]
            block = (len(block) << 3).to_bytes(3, "little") + block
            if Feature.COMPRESSED not in self.features:
                self.features[Feature.COMPRESSED] = self.pack("5I", 0, 1, 1, 1, 1 << 20)
                block = b"\x28\xb5\x2f\xfd\x00\x48" + block
            if kind == ToolType.COMPRESSED2:
                block = self.words([len(block)]) + pad(block)
            self.records.append(self.framed(kind, block))

    # Containers

    def _all_features(self):
        features = dict(self.features)
        if all(event.name for event in self.events):
            features[Feature.EVENT_DESC] = (
                self.pack("II", len(self.events), self.events[0].attr["size"])
                + b"".join(self.attr(e) + self.pack("I", len(e.ids)) + self.string(e.name)
                           + self.words(e.ids) for e in self.events))
        return features

    def _auxtrace_index(self, offset):
        entries = []
        for record in self.records:
            if record[:4] == self.pack("I", ToolType.AUXTRACE):
                entries += [offset, 48]
            offset += len(record)
        return {Feature.AUXTRACE: self.words([len(entries) // 2, *entries])} if entries else {}

    def as_file(self, index=True):
        ids, attrs = b"", b""
        for event in self.events:
            attrs += self.attr(event) + self.words([104 + len(ids), 8 * len(event.ids)])
            ids += self.words(event.ids)
        data, start = b"".join(self.records), 104 + len(ids) + len(attrs)
        features = self._all_features() | (self._auxtrace_index(start) if index else {})
        table, sections = b"", b""
        for _, section in sorted(features.items()):
            offset = start + len(data) + 16 * len(features) + len(sections)
            table += self.words([offset, len(section)])
            sections += section
        header = self._magic() + self.words(
            [104, len(attrs) // len(self.events), 104 + len(ids), len(attrs), start, len(data),
             0, 0, sum(1 << feature for feature in features), 0, 0, 0])
        return header + ids + attrs + data + table + sections

    def as_pipe(self):
        stream = self._magic() + self.words([16])
        for event in self.events:
            stream += self.framed(ToolType.ATTR, self.attr(event) + self.words(event.ids))
        for feature, section in sorted(self._all_features().items()):
            if feature == Feature.BUILD_ID:
                stream += section
            elif feature == Feature.TRACING_DATA:
                stream += self.framed(ToolType.TRACING_DATA, self.pack("II", len(pad(section)), 0))
                stream += pad(section)
            else:
                stream += self.framed(ToolType.FEATURE, self.words([feature]) + pad(section))
        return stream + b"".join(self.records)

    def _magic(self):
        return b"2ELIFREP" if self.big_endian else b"PERFILE2"

    def write(self, path, pipe=False, index=True):
        Path(path).write_bytes(self.as_pipe() if pipe else self.as_file(index))
        return path

    def write_directory(self, folder, parts):
        """`parts` holds the records of data.0, data.1 and so on."""
        self.features[Feature.DIR_FORMAT] = self.words([1])
        folder.mkdir()
        self.write(folder / "data")
        for number, records in enumerate(parts):
            (folder / f"data.{number}").write_bytes(b"".join(records))
        return folder
