"""The limits in docs/limits.md: what is within them works, and the rest is refused at once."""

import random
import re
import subprocess

import pytest

from support import etm, pt
from support.perfdata import Feature, PerfData, ToolType, Type
from support.run import BUILD, ENVIRONMENT, branchline

HUGE = 2**62


def quickly(*arguments, status=0):
    """The result of a command that must need little time and memory."""
    result = subprocess.run(["/usr/bin/time", "-f", "peak %M", BUILD / "branchline", *map(str, arguments)],
                            capture_output=True, text=True, errors="replace", env=ENVIRONMENT, timeout=120)
    assert result.returncode == status, result.stderr
    assert int(result.stderr.split()[-1]) < 1 << 20
    return result


def one_sample(fields="IP TID TIME"):
    data = PerfData()
    data.event("cycles", fields)
    data.sample(ip=1, time=1)
    return data


def zstd_frame(window_log, *blocks):
    return b"\x28\xb5\x2f\xfd\x00" + bytes([window_log - 10 << 3]) + b"".join(blocks)


def test_a_decompression_bomb_is_refused(tmp_path):
    data = one_sample()
    # 128 KiB of one byte, which read as records of an unknown type.
    run_of_bytes = (128 << 10 << 3 | 2).to_bytes(3, "little") + b"\x80"
    data.records += [data.framed(ToolType.COMPRESSED, zstd_frame(17, run_of_bytes * 16000))]
    data.records += [data.framed(ToolType.COMPRESSED, run_of_bytes * 16000)] * 100
    message = quickly("script", "-i", data.write(tmp_path / "perf.data"), status=1).stderr
    assert "expand past the limit of 10000 times" in message


def test_the_window_of_the_highest_compression_level_is_the_largest(tmp_path):
    for window_log, status in [(27, 0), (28, 1)]:
        data = one_sample()
        block = (len(data.records[0]) << 3).to_bytes(3, "little") + data.records[0]
        data.records = [data.framed(ToolType.COMPRESSED, zstd_frame(window_log, block))]
        result = quickly("script", "-i", data.write(tmp_path / "perf.data"), status=status)
        assert "too much memory" in result.stderr if status else "cycles" in result.stdout


def test_compressed_records_do_not_nest(tmp_path):
    data = one_sample()
    data.compress()
    del data.features[Feature.COMPRESSED]
    data.compress()
    assert "damaged contents" in quickly("script", "-i", data.write(tmp_path / "perf.data"), status=1).stderr


@pytest.mark.parametrize("pipe", [False, True])
def test_too_many_events(tmp_path, pipe):
    data = PerfData()
    attr = data.attr(data.event(size=64, ids=[]))
    entry = data.framed(ToolType.ATTR, attr) if pipe else attr + bytes(16)
    for count, status in [(2**16, 0), (2**16 + 1, 1)]:
        header = [16] if pipe else [104, 80, 112, 80 * count, 104, 8, 0, 0, 0, 0, 0, 0]
        (path := tmp_path / "perf.data").write_bytes(
            b"PERFILE2" + data.words(header) + data.framed(ToolType.FINISHED_ROUND, b"") + entry * count)
        result = quickly("buildid-list", "-i", path, status=status)
        assert ("limit of 65536 events" in result.stderr) == bool(status)


def test_too_many_rings(tmp_path):
    data = pt.empty_recording(pt.assemble("nop"))
    for index in range(2**16):
        data.auxtrace(b"", index=index, tid=index)
    quickly("script", "-i", data.write(tmp_path / "perf.data"))
    data.auxtrace(b"", index=2**16)
    assert "limit of 65536 rings" in quickly("script", "-i", data.write(tmp_path / "perf.data"), status=1).stderr


@pytest.mark.parametrize("field", ["CALLCHAIN", "RAW", "BRANCH_STACK", "STACK_USER", "AUX"])
def test_a_count_in_a_sample_is_checked_against_its_record(tmp_path, field):
    data = one_sample("IP " + field)
    data.records = [data.framed(Type.SAMPLE, data.words([1, HUGE + 2**31, 0]))]
    assert "too short" in quickly("script", "-D", "-i", data.write(tmp_path / "perf.data"), status=1).stderr


@pytest.mark.parametrize("kind", [ToolType.ID_INDEX, ToolType.THREAD_MAP, ToolType.STAT_CONFIG, ToolType.AUXTRACE,
                                  ToolType.TRACING_DATA, ToolType.COMPRESSED2], ids=lambda kind: kind.name)
def test_no_length_in_a_record_is_trusted(tmp_path, kind):
    data = one_sample()
    data.record(kind, data.words([HUGE + 2**31, 0, 0, 0, 0]))
    path = data.write(tmp_path / "perf.data")
    status = branchline("script", "-D", "-i", path, status=None).returncode
    assert status in (0, 1) and "bad_alloc" not in quickly("script", "-D", "-i", path, status=status).stderr


def test_no_count_in_a_feature_is_trusted(tmp_path):
    data = one_sample()
    data.events[0].name = None
    data.features = {feature: b"\xff\xff\xff\x7f" * 6 for feature in Feature if feature != Feature.DIR_FORMAT}
    result = quickly("script", "--header", "-I", "-F", "ip", "-i", data.write(tmp_path / "perf.data"))
    assert result.stdout.split()[-1] == "1" and "too short" in result.stderr


@pytest.mark.parametrize("text, message", [
    ("x=y\n" * (2**20 + 1), "larger than 4 MiB"),
    ("[" + "x" * 256 + "]", "limit of 255 bytes"),
    ("[trace]\nmetadata=snapshot.ini\n[device_list]\n" + "".join(f"d={n}\n" for n in range(4097)), "limit is 4096"),
], ids=["size", "section", "devices"])
def test_limits_of_a_snapshot(tmp_path, text, message):
    (tmp_path / "snapshot.ini").write_text(text)
    assert message in quickly("script", "-i", tmp_path, status=1).stderr


# Decoders

VIEWS = [["script", "--itrace=e"], ["script", "--itrace=be"], ["script", "--itrace=i1000ig"],
         ["script", "--itrace=i1ns"], ["report", "--stdio"], ["flame", "-o", "-"]]

CIRCLES = {"jump to itself": "main: jmp main",
           "call of itself": "main: call main",
           "long circle": "main: .rept 40; jmp .+2; .endr; jmp main",
           "circle behind a lead-in": "main: .rept 50; jmp .+2; .endr; 1: call 2f; 2: jmp 1b"}


@pytest.mark.parametrize("text", CIRCLES.values(), ids=CIRCLES)
def test_pt_leaves_a_circle_that_no_packet_ends(tmp_path, text):
    code = pt.assemble(text)
    enders = [pt.tnt("T"), pt.tip(code.main), pt.fup(0x5000) + pt.tip(code.main), pt.disable(), pt.psb(0x5000)]
    path = pt.recording(tmp_path, code, b"".join(pt.start(code.main) + ender for ender in enders))
    assert quickly(*VIEWS[0], "-i", path).stdout.count("Never-ending loop") >= len(enders)
    for view in VIEWS[1:]:
        quickly(*view, "-i", path)


def test_pt_gives_up_after_100000_direct_branches(tmp_path):
    code = pt.assemble("main: .rept 100100; jmp .+2; .endr; jz main")
    data = pt.empty_recording(code)
    data.mmap2(str(code.path), pt.BASE, 0x40000, 0x1000, pid=pt.PID)
    data.auxtrace(pt.start(code.main) + pt.tnt("T"), reference=pt.START, tid=pt.PID)
    stop = re.search(r"ip (\w+) code 10", quickly(*VIEWS[0], "-i", data.write(tmp_path / "perf.data")).stdout)
    assert (int(stop[1], 16) - code.main) // 2 == pytest.approx(100_000, abs=2)


def test_a_leap_in_time_costs_no_more_than_a_step(tmp_path):
    code = pt.assemble("main: nop; jnz main")
    trace = pt.start(code.main) + pt.tnt("T") + pt.tsc(2**54) + pt.cyc(2**60) + pt.tnt("TT")
    assert quickly("script", "--itrace=i1ns", "-i", pt.recording(tmp_path, code, trace)).stdout.count("\n") <= 6
    trace = etm.start(etm.BASE, 7) + b"".join(etm.timestamp(time) + etm.atoms("E") for time in (1, 2**60, 2**63))
    data = etm.Recording(tmp_path, etm.a64(etm.b_eq(0)), etm.CONTEXT_IDS | etm.TIMESTAMPS)
    assert quickly("script", "--itrace=i1ns", "-i", data.collect(trace, flags=etm.UNFRAMED).save()).stdout.count("\n") <= 3


@pytest.mark.parametrize("packets, error", [
    (etm.exception(etm.IRQ, 2**47), "Trace doesn't match"),  # a run up to a far address
    (etm.address(etm.at(1)) + etm.atoms("E"), "Failed to get instruction"),  # code without a branch
    (b"\xac" + etm.number(2**32 - 1), None),  # four billion instructions that were not traced
    (etm.commit(2**32 - 1) + etm.cancel(2**32 - 1), None),
], ids=["exception", "no branch", "count", "speculation"])
def test_etm_needs_trace_for_every_lap(tmp_path, packets, error):
    data = etm.Recording(tmp_path, etm.a64(etm.b(0), *[etm.NOP] * 1000), depth=8)
    trace = etm.start(etm.BASE, 7) + etm.atoms("EEE") + packets + etm.commit(8)
    path = data.collect(trace, flags=etm.UNFRAMED).save()
    output = quickly("script", "--itrace=i1ie", "-i", path).stdout
    assert output.count("\n") < 1100 and (error or "") in output
    for view in VIEWS:
        quickly(*view, "-i", path)


@pytest.mark.parametrize("seed", range(3))
def test_noise_over_code_full_of_circles_ends(tmp_path, seed):
    chance = random.Random(seed)
    code = pt.assemble("main: jz a; call main; a: jmp b; b: call a; ret; jmp *%rax; c: jmp c")
    trace = b"".join(pt.start(code.main + chance.randrange(18)) + chance.randbytes(40) for _ in range(100))
    paths = [pt.recording(tmp_path, code, trace).rename(tmp_path / "pt.data")]
    data = etm.Recording(tmp_path, etm.a64(etm.b_eq(2), etm.bl(-1), etm.b(0), etm.bl(0), etm.RET),
                         etm.CONTEXT_IDS | etm.RETURN_STACK | etm.TIMESTAMPS, magic=etm.ETE, depth=seed * 8)
    trace = b"".join(etm.start(etm.at(chance.randrange(5)), 7) + chance.randbytes(40) for _ in range(100))
    paths.append(data.collect(trace, flags=etm.UNFRAMED).save())
    for path in paths:
        assert "instruction trace error" in quickly(*VIEWS[0], "-i", path).stdout
        for view in VIEWS[1:]:
            quickly(*view, "-i", path)


def test_calls_nest_to_any_depth(tmp_path):
    code = pt.assemble(".type f, @function; f: jz 1f; call f; 1: ret; .size f, . - f")
    depth = 47 * 1000
    path = pt.recording(tmp_path, code, pt.start(code.f) + pt.tnt("N" * 47) * 1000 + pt.tnt("T")
                        + pt.tip(code.f + 7) * depth)
    assert f'"calls": {depth}' in quickly("latency", "f", "--json", "--explain", "-i", path).stdout
    for view in (["flame", "-o", "-"], ["timeline", "-o", "-"], ["last"], ["script", "--itrace=i30000ig1024"]):
        assert quickly(*view, "-i", path).stdout
