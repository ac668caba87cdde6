"""perf.data in each of its forms, whole and damaged."""

import hashlib
import os
import random
import subprocess
import threading

import pytest

from support import specimens
from support.perfdata import PerfData, ToolType, Type
from support.run import BUILD, ENVIRONMENT, branchline, perf

SAMPLES = ["script", "-f", "--ns", "-G", "-F", "tid,time,event,ip"]

# perf 6.1 cannot read these. The count, and the digest of the samples, are from the newest perf.
TOO_NEW = {
    "autofdo/hierarchical.x86_64.perf.data": (145, "05fd9341b573"),
    "linux-perf-data/fibo.compressed2.pipe.data": (547, "9bd80685199c"),
    "linux-perf-data/sleep.compressed.data": (8, "bbee91fb5a15"),
    "linux-perf-data/sleep.compressed2.data": (7, "a1bccd0af51b"),
    "linux-perf-data/sleep.compressed2.pipe.data": (7, "bcea6cad8969"),
    "linux-perf-data/sleep.data": (7, "e3457af0b4f8"),
    "linuxtracepoints/perf.data": (539, "e1bd6ecef3e5"),
}


def samples(path, **options):
    return branchline(*SAMPLES, "-i", path, **options)


def addresses(result):
    return [int(line.split()[-1], 16) for line in result.stdout.splitlines()]


def numbered(count, **options):
    """Samples whose addresses count up from 1."""
    data = PerfData(**options)
    data.event("cycles")
    for i in range(1, count + 1):
        data.sample(ip=i, pid=7, time=i)
    return data


def test_public_recordings_give_perfs_samples(corpus):
    paths = sorted((corpus / "containers").glob("*/*"))
    assert len(paths) > len(TOO_NEW)
    for path in paths:
        ours = samples(path).stdout
        if expected := TOO_NEW.get(f"{path.parent.name}/{path.name}"):
            digest = hashlib.sha256(" ".join(ours.split()).encode()).hexdigest()[:12]
            assert (ours.count("\n"), digest) == expected, path
        else:
            assert ours.split() == perf(*SAMPLES, "-i", path).stdout.split(), path


@pytest.mark.parametrize("pipe", [False, True])
def test_standard_input_is_read_whether_or_not_it_can_seek(tmp_path, pipe):
    path = numbered(3000).write(tmp_path / "perf.data", pipe)
    assert addresses(samples("-", input=path.read_bytes())) == list(range(1, 3001))
    with path.open("rb") as file:
        assert addresses(samples("-", stdin=file)) == list(range(1, 3001))


def test_a_fifo_is_read_and_leaves_no_file_behind(tmp_path):
    fifo = tmp_path / "fifo"
    os.mkfifo(fifo)
    threading.Thread(target=numbered(3).write, args=(fifo, True), daemon=True).start()
    assert addresses(samples(fifo, env={**ENVIRONMENT, "TMPDIR": str(tmp_path)})) == [1, 2, 3]
    assert list(tmp_path.iterdir()) == [fifo]


def test_a_directory_merges_its_files(tmp_path):
    data = numbered(30)
    records, data.records = data.records, []
    data.comm("demo", pid=7)
    folder = data.write_directory(tmp_path / "perf.data", [records[0::2], [], records[1::2]])
    assert addresses(samples(folder)) == list(range(1, 31))
    assert branchline("script", "-i", folder).stdout == perf("script", "-i", folder).stdout
    assert "name its directory" in samples(folder / "data").stderr


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("specimen", [specimens.sideband, specimens.rich_samples])
def test_byte_order_makes_no_difference(tmp_path, specimen, pipe):
    def dump(big_endian):
        path = specimen(big_endian=big_endian).write(tmp_path / "perf.data", pipe)
        lines = branchline("script", "-D", "-i", path).stdout.splitlines()
        return [line for line in lines if not line.startswith(".  0")]  # features stay as stored

    assert dump(True) == dump(False)


def test_a_32_bit_big_endian_recorder_orders_its_feature_bits_differently(tmp_path):
    contents = bytearray(numbered(1, big_endian=True, arch="ppc").as_file())
    contents[72:80] = contents[76:80] + contents[72:76]
    (path := tmp_path / "perf.data").write_bytes(contents)
    header = ["script", "--header-only", "-i", path]
    assert "# arch : ppc\n" in branchline(*header).stdout
    assert branchline(*header).stdout == perf(*header).stdout


@pytest.mark.parametrize("size", [64, 72, 96, 112, 136, 200])
@pytest.mark.parametrize("pipe", [False, True])
def test_any_attr_size(tmp_path, size, pipe):
    data = PerfData()
    for config in [1, 4]:
        data.sample(data.event(size=size, config=config, exclude_kernel=1), ip=config, time=config)
    words = samples(data.write(tmp_path / "perf.data", pipe)).stdout.split()
    assert words[2::4] == ["instructions:uh:", "branches:uh:"]


def test_events_without_names_are_named_as_perf_names_them(tmp_path):
    rng = random.Random(1)
    data = PerfData()
    kinds = [(0, c) for c in [*range(11), 8 << 32]] + [(1, c) for c in range(12)] + [(4, 0x1a8)]
    kinds += [(3, cache | op << 8 | result << 16)
              for cache in range(8) for op in range(4) for result in range(3)] + [(5, 0)] * 8
    for time, (kind, config) in enumerate(kinds, 1):
        flags = {f"exclude_{level}": rng.random() < 0.3
                 for level in ["user", "kernel", "hv", "host", "guest"]}
        event = data.event(type=kind, config=config, precise_ip=rng.choice([0, 0, 0, 1, 3]),
                           bp_type=time % 8, config1=0x1000, **flags)
        data.sample(event, time=time)
    path = data.write(tmp_path / "perf.data")
    assert samples(path).stdout == perf(*SAMPLES, "-i", path).stdout


@pytest.mark.parametrize("kind", [ToolType.COMPRESSED, ToolType.COMPRESSED2])
@pytest.mark.parametrize("piece", [5, 100, 60000])
def test_records_may_span_compressed_records(tmp_path, kind, piece):
    data = numbered(6000)
    data.compress(piece=piece, kind=kind)
    for at in range(len(data.records), 0, -3):
        data.records.insert(at, data.framed(ToolType.FINISHED_ROUND, b""))
    result = samples(data.write(tmp_path / "perf.data"))
    assert (addresses(result), result.stderr) == (list(range(1, 6001)), "")


@pytest.mark.parametrize("seed", range(4))
def test_rounds_order_ties_and_stragglers_as_perf_does(tmp_path, seed):
    rng = random.Random(seed)
    data = PerfData(big_endian=seed % 2)
    data.event("cycles", sample_id_all=seed != 2)
    for i in range(2000):
        data.sample(ip=i, time=0 if rng.random() < 0.02 else max(1, i // 4 + rng.randint(-20, 20)))
        while rng.random() < 0.1:
            data.finished_round()
    path = data.write(tmp_path / "perf.data")
    assert addresses(samples(path)) == addresses(perf(*SAMPLES, "-i", path))


def test_memory_does_not_grow_with_the_file(tmp_path):
    data = PerfData()
    data.event("cycles", "IP TID TIME STACK_USER")
    for time in range(1, 101):
        data.sample(ip=1, time=time, stack_user=bytes(16000))
    data.finished_round()
    block, data.records = b"".join(data.records), []
    with (tmp_path / "perf.data").open("wb") as file:
        file.writelines([data.as_pipe(), *[block] * 200])
    # A child's peak starts at its parent's size, so the peak is read from a small parent.
    peak = subprocess.run(
        ["/usr/bin/time", "-f", "%M", BUILD / "branchline", *SAMPLES, "--jobs", "1",
         "-i", tmp_path / "perf.data"],
        stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True).stderr
    (tmp_path / "perf.data").unlink()
    assert int(peak) * 1024 < 200 * len(block) / 3


@pytest.mark.parametrize("kind", [40, 200])
def test_an_unknown_record_type_is_skipped_with_one_warning(tmp_path, kind):
    data = numbered(2)
    data.records[1:1] = [data.framed(kind, bytes(16))] * 3
    result = samples(data.write(tmp_path / "perf.data"))
    assert addresses(result) == [1, 2]
    assert result.stderr.count("\n") == 1 and f"unknown type {kind}" in result.stderr


def test_a_sample_of_no_event_is_skipped(tmp_path):
    data = numbered(1)
    data.event("instructions")
    data.sample(ip=2, time=2, id=99)
    result = samples(data.write(tmp_path / "perf.data"))
    assert addresses(result) == [1] and "belong to no event" in result.stderr


@pytest.mark.parametrize("pipe", [False, True])
@pytest.mark.parametrize("kept", [3, 20])
def test_a_file_cut_short_gives_its_intact_records(tmp_path, pipe, kept):
    data = numbered(5)
    contents = data.as_pipe() if pipe else data.as_file()
    offset = contents.index(data.records[3])
    (path := tmp_path / "perf.data").write_bytes(contents[:offset + kept])
    result = samples(path)
    assert addresses(result) == [1, 2, 3]
    assert result.stderr.count("\n") == 1 and f"{path}: offset {offset:#x}" in result.stderr


def test_a_file_whose_recorder_was_killed_gives_its_records(tmp_path):
    data = numbered(5)
    contents = bytearray(data.as_file())
    contents[48:56] = bytes(8)
    contents[contents.index(data.records[4]):] = bytes(100)
    (path := tmp_path / "perf.data").write_bytes(contents)
    result = samples(path)
    assert addresses(result) == [1, 2, 3, 4]
    assert result.stderr.count("\n") == 1 and "did not finish" in result.stderr


def test_a_file_cut_in_its_features_gives_all_its_records(tmp_path):
    (path := tmp_path / "perf.data").write_bytes(numbered(2).as_file()[:-10])
    result = samples(path)
    assert addresses(result) == [1, 2] and result.stderr.count("\n") == 1


@pytest.mark.parametrize("contents, problem", [
    (b"", "is empty"),
    (b"#!/bin/sh\necho hello\n", "is not a perf.data recording"),
    (numbered(1).as_file()[:50], "too short"),
    (numbered(1).as_file()[:150], "past the end"),
    (numbered(1).as_pipe()[:16], "no events"),
], ids=lambda value: value if isinstance(value, str) else "")
def test_a_bad_header_is_refused(tmp_path, contents, problem):
    (path := tmp_path / "perf.data").write_bytes(contents)
    message = samples(path, status=1).stderr
    assert f"{path}: offset 0x" in message and problem in message


@pytest.mark.parametrize("damage", [
    lambda data: data.pack("IHH", Type.SAMPLE, 0, 0),
    lambda data: data.framed(Type.SAMPLE, bytes(16)),
    lambda data: data.framed(Type.MMAP2, bytes(40)),
    lambda data: data.framed(ToolType.COMPRESSED, b"not zstd"),
    lambda data: data.framed(ToolType.COMPRESSED2, data.words([2**63])),
], ids=["no size", "short sample", "short map", "bad stream", "bad length"])
def test_a_bad_record_is_named_by_its_offset(tmp_path, damage):
    data = numbered(1)
    data.records.append(damage(data))
    path = data.write(tmp_path / "perf.data")
    offset = path.read_bytes().index(data.records[0]) + len(data.records[0])
    assert f"{path}: offset {offset:#x}: " in samples(path, status=1).stderr


@pytest.mark.parametrize("specimen", [specimens.rare_features, specimens.rich_samples])
def test_random_damage_never_crashes(tmp_path, specimen):
    rng = random.Random(1)
    forms = [form(specimen(big_endian=order))
             for order in [False, True] for form in [PerfData.as_file, PerfData.as_pipe]]
    for attempt in range(60):
        contents = bytearray(rng.choice(forms))
        for _ in range(rng.choice([1, 5, 30])):
            contents[rng.randrange(len(contents))] = rng.choice([0, 255, rng.randrange(256)])
        (path := tmp_path / "perf.data").write_bytes(contents)
        result = branchline("script", "--header", "-I", "-D", "-i", path, status=None, timeout=20)
        assert result.returncode in (0, 1), f"attempt {attempt}: {result.stderr}"
