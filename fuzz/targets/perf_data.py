"""The container: header, features, records, pipes, compression, byte order and tracing data."""

from typing import Any

from folder import NO_FILE, Folder, reading
from support import specimens
from support.perfdata import Feature, ToolType

COMMANDS = [
    "script -D --header -I",
    "script --header-only -I",
    "script --show-task-events --show-mmap-events --show-switch-events --show-namespace-events "
    "--show-cgroup-events --show-lost-events --show-round-events --show-bpf-events "
    "--show-text-poke-events",
    "script -F +brstack,+brstacksym,+iregs,+uregs,+data_src,+weight,+phys_addr,+misc,+addr,"
    "+data_page_size,+ins_lat",
    "script --time 10%-90% --deltatime",
    "report -n --children -g graph",
    "report --mem-mode",
    "report -b",
    "inject --itrace -o out",
    "export --sqlite out",
    "export --table samples",
    "check --json",
]


def with_topology(**options: bool) -> Any:
    data = specimens.rare_features(**options)

    def counted(*items: bytes) -> bytes:
        return bytes(data.pack("I", len(items)) + b"".join(items))

    word = data.string("0-3")
    data.build_id("/demo/new", bytes(range(20)))
    data.build_id("[kernel.kallsyms]", bytes(range(20)), misc=1)
    data.build_id("/lib/modules/snd-pcm.ko", bytes(range(16)), misc=1)
    data.features |= {
        Feature.CPUID: data.string("GenuineIntel,6,94,3"),
        Feature.TOTAL_MEM: data.words([1 << 20]),
        Feature.CPU_TOPOLOGY: counted(word) * 2 + bytes(32) + counted(word) + bytes(16),
        Feature.NUMA_TOPOLOGY: counted(data.pack("IQQ", 0, 100, 50) + word),
        Feature.PMU_MAPPINGS: counted(data.pack("I", 4) + data.string("cpu")),
        Feature.CACHE: data.pack("I", 1) + counted(data.pack("4I", 1, 64, 64, 8) + word * 3),
        Feature.SAMPLE_TIME: data.words([1000, 30000]),
        Feature.MEM_TOPOLOGY: data.words([1, 1 << 27, 1, 0, 8, 8, 0xb7]),
        Feature.HYBRID_TOPOLOGY: counted(word * 2),
        Feature.PMU_CAPS: counted(counted(word * 2) + word),
    }
    return data


def few_samples(**options: bool) -> Any:
    data = specimens.rich_samples(**options)
    data.features[Feature.SAMPLE_TIME] = data.words([10, 20])
    del data.records[1:7], data.records[5:]
    return data


def compressed(kind: int, **options: bool) -> Any:
    data = specimens.sideband(**options)
    data.compress(start=11, piece=300, kind=kind)
    return data


def fill(folder: Folder) -> None:
    recordings = [
        data for big in (False, True) for data in [
            with_topology(big_endian=big), few_samples(big_endian=big),
            specimens.counter_samples(big, big_endian=big), specimens.tracepoints(big_endian=big),
            compressed(ToolType.COMPRESSED2 if big else ToolType.COMPRESSED, big_endian=big)]]
    pipes = [data.as_pipe() for data in recordings]
    folder.subject("perf.data", [*reading("-i perf.data", *COMMANDS), "buildid-list -H",
                                 "evlist -v --trace-fields", "evlist -g", "repair -o out"],
                   pipes + [data.as_file() for data in recordings])
    folder.subject(NO_FILE, reading("-i {pipe}", COMMANDS[0], COMMANDS[2]), pipes)

    data = few_samples()
    data.write_directory(folder.path / "threads", [data.records[1:3], data.records[3:]])
    for part in "data", "data.1":
        folder.subject(f"threads/{part}", reading("-i threads", "script"))
