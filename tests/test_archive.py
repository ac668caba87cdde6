"""`archive`, and the commands that read one."""

import os
import random
import re
import shutil
import struct
import subprocess

import pytest

import test_kernel as kernel
from support import archive, pt
from support.binaries import BASE, build, build_id, describe, id_path, samples_in, split
from support.emulated import arm_program, record, record_arm
from support.jitdump import JitDump
from support.perfdata import KERNEL, PerfData
from support.run import BUILD, ENVIRONMENT, SANITIZER, branchline, perf, run
from test_kernel import k  # a fixture

TEXT = 0xFFFFFFFF81000000
NO_PROCESS = 0x7FFFFFF0

COMMANDS = [
    ["script", "--itrace=i1ie", "-F", "+srcline,+insn,+symoff", "-d", "demo"],
    ["script", "--itrace=be", "--header", "--show-mmap-events"],
    ["report", "--stdio", "--itrace=i100ig"], ["check"], ["last"], ["latency", "exported"],
    ["flame", "-o", "-"], ["timeline", "-o", "-"], ["inject", "--itrace=i1000i", "-o", "/dev/null"],
    ["buildid-list"]]


def output_of(command, path, *options, **others):
    """Under one name, since some commands print it."""
    result = branchline(command[0], "-i", "input", *options, *command[1:], cwd=path.parent, **others)
    return result.stdout, result.stderr


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    """An archive whose recording and binaries are gone, and what each command gave before."""
    folder = tmp_path_factory.mktemp("original")
    path = build(folder / "demo", "-static")
    split(path, path, folder / "demo.dbg", "--compress-debug-sections=zlib")
    run("objcopy", f"--add-gnu-debuglink={folder / 'demo.dbg'}", path)
    data = record(folder / "input", path, stdin=subprocess.DEVNULL).path
    os.utime(data, (10**9, 10**9))
    outputs = [output_of(command, data) for command in COMMANDS]
    assert " hidden+0x0" in outputs[0][0] and "source.c:3" in outputs[0][0]
    result = tmp_path_factory.mktemp("packed") / "input"
    assert "warning" not in branchline("archive", "-i", data, "-o", result).stderr
    original = data.read_bytes()
    shutil.rmtree(folder)
    return result, outputs, original


@pytest.fixture(scope="module")
def demo(tmp_path_factory):
    return build(tmp_path_factory.mktemp("demo") / "demo")


@pytest.fixture(scope="module")
def members(demo):
    return [("recording", "perf.data", b"", samples_in("/gone/demo", build_id(demo)).as_file()),
            ("code", "/gone/demo", build_id(demo), demo.read_bytes()),
            ("symbols", "/gone/demo", build_id(demo), demo.read_bytes())]


def saved(tmp_path, contents):
    (tmp_path / "saved.bla").write_bytes(contents)
    return tmp_path / "saved.bla"


def keys_in(path):
    return {(role, name) for role, name, *_ in archive.read(path.read_bytes())}


@pytest.mark.parametrize("number", range(len(COMMANDS)), ids=[command[0] for command in COMMANDS])
def test_every_command_gives_the_same_once_the_binaries_are_deleted(number, packed):
    path, outputs, _ = packed
    assert output_of(COMMANDS[number], path) == outputs[number]


@pytest.mark.threads
def test_any_number_of_jobs_and_a_pipe(packed):
    path, outputs, _ = packed
    assert output_of(COMMANDS[0], path, "-j", "4", "--chunk-size", "512") == outputs[0]
    assert branchline(*COMMANDS[0], "-i", "-", input=path.read_bytes()).stdout == outputs[0][0]


def test_coresight_and_a_profile(tmp_path):
    path = shutil.copy(arm_program("calls.c", "-static"), tmp_path / "calls")
    data = record_arm(tmp_path / "perf.data", path).path
    commands = [["script", "--itrace=be"],
                ["profile", "--format", "autofdo", "--binary", arm_program("calls.c", "-static")]]
    before = [branchline(*command, "-i", data).stdout for command in commands]
    branchline("archive", cwd=tmp_path)
    path.unlink()
    assert " main+" in before[0]
    assert [branchline(*command, "-i", f"{data}.bla").stdout for command in commands] == before


def test_it_is_smaller_than_perfs_bundle_and_the_recording(demo, tmp_path):
    home = {**ENVIRONMENT, "HOME": str(tmp_path)}
    data = record(tmp_path / "perf.data", demo, env=home, stdin=subprocess.DEVNULL).path
    perf("archive", data, env=home)
    branchline("archive", data)
    ours, bundle = (os.path.getsize(f"{data}{suffix}") for suffix in (".bla", ".tar.bz2"))
    assert ours < bundle + data.stat().st_size


def test_kernel_symbols_and_perf_maps(tmp_path):
    (tmp_path / "tmp").mkdir()
    (tmp_path / f"tmp/perf-{NO_PROCESS}.map").write_text("1000 10 compiled_function\n")
    (tmp_path / "kallsyms").write_text(f"{TEXT:x} T _text\n{TEXT + 16:x} T schedule\n{TEXT + 64:x} T _etext\n")
    data = PerfData()
    data.event("cycles")
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x3000, TEXT, misc=KERNEL, pid=-1)
    data.mmap2("//anon", 0x1000, 0x1000, pid=NO_PROCESS, time=2)
    data.sample(ip=0x1004, pid=NO_PROCESS, time=3)
    data.sample(ip=TEXT + 20, misc=KERNEL, pid=NO_PROCESS, time=4)
    branchline("archive", "--symfs", tmp_path, "--kallsyms", tmp_path / "kallsyms",
               data.write(tmp_path / "perf.data"))
    text = describe(tmp_path / "perf.data.bla").stdout
    assert " compiled_function+0x4" in text and " schedule+0x4" in text
    (tmp_path / "kallsyms").write_text(f"{TEXT:x} T _text\n{TEXT + 16:x} T renamed\n{TEXT + 64:x} T _etext\n")
    assert " renamed+0x4" in describe(tmp_path / "perf.data.bla", "--kallsyms", tmp_path / "kallsyms").stdout


def test_jit_code(tmp_path):
    code, address = pt.assemble("nop"), 0x7000000
    dump = JitDump(pt.PID)
    dump.load("first", address, bytes.fromhex("90 ffe0"), stamp=pt.nanoseconds(pt.START + 10))
    dump.load("second", address, bytes.fromhex("9090 ffe0"), stamp=pt.nanoseconds(pt.START + 2000))
    data, path = pt.empty_recording(code), dump.write(tmp_path)
    data.events[0].attr.update(use_clockid=1, clockid=1)  # the dump's clock
    data.mmap2(str(path), 0x6000000, 0x1000, pid=pt.PID, time=1)
    data.mmap2("//anon", address, 0x1000, pid=pt.PID, time=1)
    visits = [pt.tsc(pt.START + ticks) + pt.mode(64) + pt.enable(address) + pt.disable() for ticks in (1000, 3000)]
    data.auxtrace(pt.psb() + b"".join(visits), reference=pt.START * 1000, tid=pt.PID)
    arguments = ["script", "--itrace=i1ie", "-F", "ip,sym,insn", "-i"]
    before = branchline(*arguments, data.write(tmp_path / "perf.data")).stdout
    assert re.findall("first|second|error", before) == ["first"] * 2 + ["second"] * 3
    branchline("archive", cwd=tmp_path)
    assert ("jitdump", str(path)) in keys_in(tmp_path / "perf.data.bla")
    path.unlink()
    assert branchline(*arguments, tmp_path / "perf.data.bla").stdout == before


def test_kernel_code(tmp_path, k):
    data = kernel.add_trace(kernel.kernel_recording(k), kernel.system_call(k, pt.START + 100, kernel.MODULE))
    folder = kernel.with_kcore(tmp_path, k, data)
    arguments = ["script", "--itrace=i1ie", "-F", "ip,sym,insn", "-i"]
    before = branchline(*arguments, folder).stdout
    assert " work " in before and " play " in before and "error" not in before
    branchline("archive", folder)
    assert keys_in(tmp_path / "recording.bla") >= {("kcore", ""), ("kallsyms", "kcore")}
    shutil.rmtree(folder)
    branchline("archive", "--unpack", tmp_path / "out", f"{folder}.bla")
    for path in f"{folder}.bla", tmp_path / "out/perf.data":
        assert branchline(*arguments, path).stdout == before


def test_a_directory(demo, tmp_path):
    data = samples_in(demo, build_id(demo))
    samples, data.records = data.records[2:], data.records[:2]
    folder = data.write_directory(tmp_path / "perf.data", [samples[:100], [], samples[100:]])
    expected = describe(folder)
    branchline("archive", f"{folder}/")
    branchline("archive", "--unpack", tmp_path / "out", f"{folder}.bla")
    for path in f"{folder}.bla", tmp_path / "out/perf.data":
        result = describe(path)
        assert " hidden+0x0" in result.stdout and (result.stdout, result.stderr) == (expected.stdout, "")


def test_only_what_is_needed_is_packed(demo, tmp_path):
    idle, secret = build(tmp_path / "idle", name="idle"), tmp_path / "secret.db"
    secret.write_text("not code")
    data = samples_in(demo, build_id(demo))
    data.mmap2(str(idle), 2 * BASE, 0x2000, pid=NO_PROCESS, time=4)
    data.mmap2(str(secret), 3 * BASE, 0x2000, prot=1, misc=2 | 1 << 13, pid=NO_PROCESS, time=4)
    data.sample(ip=BASE, callchain=[BASE, 3 * BASE + 8], pid=NO_PROCESS, time=5)  # a chain that has gone astray
    path = data.write(tmp_path / "perf.data")
    for options, names in ([], {demo}), (["--all"], {demo, idle}):
        branchline("archive", *options, path)
        assert {name for _, name in keys_in(tmp_path / "perf.data.bla")} == {"perf.data", *map(str, names)}


def test_what_is_missing_is_named_and_can_be_added_later(demo, tmp_path):
    data = samples_in("/gone/demo", build_id(demo)).write(tmp_path / "perf.data")
    assert "left out of the archive: /gone/demo" in branchline("archive", data).stderr
    (tmp_path / "gone").mkdir()
    shutil.copy(demo, tmp_path / "gone")
    branchline("archive", "--symfs", tmp_path, "-o", tmp_path / "whole.bla", f"{data}.bla")
    assert " hidden+0x0" in describe(tmp_path / "whole.bla").stdout


def test_this_machines_file_without_a_build_id_is_not_used(demo, tmp_path):
    path = saved(tmp_path, archive.write([("recording", "perf.data", b"", samples_in(demo).as_file())]))
    result = describe(path)
    assert " hidden+" not in result.stdout and "was not found" in result.stderr


def test_the_input_and_an_earlier_archive_are_safe(demo, tmp_path):
    data = samples_in(demo).write(tmp_path / "perf.data")
    before = data.read_bytes()
    branchline("archive", "-o", data, data, status=2)
    (tmp_path / "junk").write_text("no recording")
    branchline("archive", "-o", data, tmp_path / "junk", status=1)
    assert data.read_bytes() == before and len(list(tmp_path.iterdir())) == 2


def test_under_the_name_perf_it_is_perfs_archive(demo, tmp_path):
    home = {**ENVIRONMENT, "HOME": str(tmp_path)}
    record(tmp_path / "perf.data", demo, env=home, stdin=subprocess.DEVNULL)
    (tmp_path / "perf").symlink_to(BUILD / "branchline")
    (tmp_path / ".debug").joinpath("usr").rename(tmp_path / "unused")  # spares bzip2 the C library
    run(tmp_path / "perf", "archive", cwd=tmp_path, env=home, status=None)
    assert (tmp_path / "perf.data.tar.bz2").exists() and not (tmp_path / "perf.data.bla").exists()


def large_recording(path, megabytes):
    """Sparse, and all but its start is one buffer of trace that nothing describes."""
    data = samples_in("/gone")
    head = data.as_pipe() + data.framed(71, struct.pack("<QQQIiiI", megabytes << 20, 0, 0, 0, -1, 0, 0))
    with open(path, "wb") as file:
        file.write(head)
        for number in range(megabytes):
            file.seek(len(head) + (number << 20))
            file.write(b"%d" % number)
        file.truncate(len(head) + (megabytes << 20))
    return path


def test_many_blocks_that_pack_very_tightly(tmp_path):
    data = large_recording(tmp_path / "perf.data", 18)
    one, three = (branchline("archive", "-j", jobs, "-o", "-", data).stdout for jobs in (1, 3))
    assert one == three
    path = saved(tmp_path, one.encode(errors="surrogateescape"))
    branchline("archive", "--unpack", tmp_path / "out", path)
    assert archive.read(path.read_bytes())[0][3] == data.read_bytes() == (tmp_path / "out/perf.data").read_bytes()


@pytest.mark.skipif(SANITIZER != "", reason="measures memory")
def test_memory_does_not_grow_with_the_recording(tmp_path):
    data = large_recording(tmp_path / "perf.data", 256)
    for arguments in ["archive", "-j2", data], ["script", "-j2", "-i", f"{data}.bla"]:
        result = run("time", "-f", "%M", BUILD / "branchline", *arguments)
        assert int(result.stderr.split()[-1]) < 128 << 10


# The format

def test_version_1_from_an_independent_writer(members, demo, tmp_path):
    expected = describe(samples_in(demo).write(tmp_path / "perf.data")).stdout
    later = ("a later role", "x", b"", b"to be ignored")
    path = saved(tmp_path, archive.write([*members, later], block_size=9001, time=10**9))
    assert "source.c:3" in expected and describe(path).stdout == expected
    assert "Sun Sep  9 01:46:40 2001" in branchline("script", "--header-only", "-i", path).stdout
    branchline("archive", path)
    assert sorted(archive.read((tmp_path / "saved.bla.bla").read_bytes())) == sorted([*members, later])


def test_version_1_keys_of_each_role(tmp_path):
    whole = build(tmp_path / "whole")
    expected = describe(samples_in(whole).write(tmp_path / "perf.data")).stdout
    code, debug, shared = tmp_path / "code", tmp_path / "debug", tmp_path / "shared"
    split(whole, code, debug)
    run("dwz", "-m", shared, "-M", "/gone/shared", debug, shutil.copy(debug, tmp_path / "twin"))
    data = samples_in("/gone/demo")
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x3000, TEXT, misc=KERNEL, pid=-1)
    data.mmap2("//anon", 0x1000, 0x1000, pid=NO_PROCESS, time=4)
    data.sample(ip=0x1004, callchain=[2**64 - 128, TEXT + 4, 2**64 - 512, 0x1004], pid=NO_PROCESS, time=5)
    text = describe(saved(tmp_path, archive.write([
        ("recording", "perf.data", b"", data.as_file()),
        ("code", "/gone/demo", b"", code.read_bytes()),
        ("symbols", "/gone/demo", b"", debug.read_bytes()),
        ("lines", "/gone/demo", b"", debug.read_bytes()),
        ("shared-lines", "/gone/shared", build_id(shared), shared.read_bytes()),
        ("kallsyms", "", b"", f"{TEXT:x} T _text\n{TEXT + 64:x} T _etext\n".encode()),
        ("perf-map", f"/tmp/perf-{NO_PROCESS}.map", b"", b"1000 10 compiled\n")]))).stdout
    assert text.startswith(expected) and " _text+0x4" in text and " compiled+0x4" in text


def test_an_independent_reader_and_zstd_read_ours(packed):
    path, _, original = packed
    found = archive.read(path.read_bytes())
    assert found[0] == ("recording", "perf.data", b"", original)
    assert {role for role, name, *_ in found if name.endswith("/demo")} == {"code", "symbols", "lines"}
    listing = branchline("archive", "--list", path).stdout.splitlines()[1:]
    assert [(int(line.split()[0]), line.split()[2]) for line in listing] == [(len(one[3]), one[0]) for one in found]
    run("zstd", "--test", path)


def test_a_member_of_another_build_is_not_used(members, tmp_path):
    other = build(tmp_path / "other", name="impostor").read_bytes()
    result = describe(saved(tmp_path, archive.write([members[0], *((*one[:3], other) for one in members[1:])])))
    assert "impostor" not in result.stdout and "was not found" in result.stderr


def test_perf_reads_what_is_unpacked(packed, tmp_path):
    path, _, original = packed
    out = tmp_path / "out"
    branchline("archive", "--unpack", out, path)
    assert (out / "perf.data").read_bytes() == original and (out / "perf.data").stat().st_mtime == 10**9
    arguments = ["script", "--itrace=be", "-F", "ip,sym,srcline"]
    text = branchline(*arguments, "-i", path).stdout
    assert " hidden\n" in text and branchline(*arguments, "-i", out / "perf.data", "--symfs", out).stdout == text
    # Without names, since perf misplaces those of a static program's debug file.
    arguments = ["script", "--itrace=be", "-F", "ip,addr"]
    text = branchline(*arguments, "-i", path).stdout
    assert "error" not in text and perf(*arguments, "-i", out / "perf.data", "--symfs", out).stdout == text
    assert "not empty" in branchline("archive", "--unpack", out, path, status=1).stderr


def test_perf_finds_the_names_in_what_is_unpacked(demo, tmp_path):
    split(demo, tmp_path / "code", tmp_path / "debug")
    key = "/gone/demo", build_id(demo)
    path = saved(tmp_path, archive.write([("recording", "perf.data", b"", samples_in(*key).as_file()),
                                          ("code", *key, (tmp_path / "code").read_bytes()),
                                          ("symbols", *key, (tmp_path / "debug").read_bytes())]))
    branchline("archive", "--unpack", tmp_path / "out", path)
    assert " hidden" in perf("script", "-F", "ip,sym", "--symfs", ".", cwd=tmp_path / "out").stdout


def test_names_are_never_paths(members, tmp_path):
    names = ["../escaped", str(tmp_path / "escaped"), "a/../../escaped", "\x1b[2J\nperf.data", "\0", ""]
    keys = [(role, name, identifier) for name in names
            for role, identifier in [("recording", b""), ("code", b""), ("code", b"/../.."), (name, b".")]]
    contents = [(*key, b"%d" % number) for number, key in enumerate(keys)]
    path = saved(tmp_path, archive.write(contents))
    text = branchline("archive", "--unpack", tmp_path / "out", path).stdout
    assert sorted(tmp_path.iterdir()) == [tmp_path / "out", path]
    places = [line.split("\t")[0] for line in text.splitlines()]
    assert all(re.fullmatch(r"perf\.data/data[.\d]*|files/\d+|\.debug/" + id_path(b"/../..") + "/elf", one) for one in places)
    assert [(tmp_path / "out" / place).read_bytes() for place in places] == [one[3] for one in contents]
    assert "\x1b" not in text + branchline("archive", "--list", path).stdout


# Damage

def refusal(path):
    result = branchline("script", "-i", path, "-F", "ip,sym", status=1, timeout=20)
    assert result.stderr.count("\n") == 1 and str(path) in result.stderr
    return result.stderr


def test_a_newer_version(members, tmp_path):
    assert "version 2, which needs a newer branchline" in refusal(saved(tmp_path, archive.write(members, version=2)))


def test_a_copy_made_as_text(members, tmp_path):
    assert "copied as text" in refusal(saved(tmp_path, archive.write(members).replace(b"\r\n", b"\n")))


def test_a_cut_archive_is_refused_and_zstd_still_gives_the_recording(members, tmp_path):
    whole = archive.write(members)
    for size in 18, 24, 47, 48, len(whole) - 1, len(whole) - 1000:
        assert "its end is missing" in refusal(saved(tmp_path, whole[:size]))
    rest = subprocess.run(["zstd", "-dc", tmp_path / "saved.bla"], capture_output=True, check=False)
    assert rest.stdout.startswith(members[0][3])


def test_no_flipped_bit_changes_the_output_unnoticed(members, tmp_path):
    whole = archive.write(members)
    expected = describe(saved(tmp_path, whole)).stdout
    generator, refused = random.Random(7), 0
    for at in [*generator.sample(range(len(whole)), 30), *range(len(whole) - 120, len(whole), 5)]:
        damaged = bytearray(whole)
        damaged[at] ^= 1 << generator.randrange(8)
        result = branchline("script", "-i", saved(tmp_path, damaged), "--inline", "-F", "ip,sym,symoff,srcline",
                            status=None)
        refused += result.returncode != 0
        if result.returncode != 0:
            assert result.returncode == 1 and re.search("is damaged|not a perf.data|version", result.stderr)
        else:
            assert result.stdout == expected
    assert refused > 40


def test_unpacking_saves_what_is_not_damaged(members, tmp_path):
    damaged = bytearray(archive.write(members))
    damaged[-1000] ^= 1
    result = branchline("archive", "--unpack", tmp_path / "out", saved(tmp_path, damaged), status=1)
    assert "code /gone/demo" in result.stderr and "is damaged" in result.stderr
    assert [one.read_bytes() for one in (tmp_path / "out").rglob("*") if one.is_file()] == [members[0][3]]


RECORDING = ("recording", "perf.data", b"", 0)


@pytest.mark.parametrize("index, problem", [
    (lambda n: archive.index_of([(0, [(n, 2**32 - 1)])], [RECORDING]), "over the limit"),
    (lambda n: archive.index_of([(0, [(n, 1024 * n + 1)])], [RECORDING]), "over the limit"),
    (lambda n: archive.index_of([(0, [(n, 101)])], [RECORDING]), "shorter than the index says"),
    (lambda n: archive.index_of([(0, [(n, 99)])], [RECORDING]), "a block is unreadable"),
    (lambda n: archive.index_of([(0, [(n, 100)] * 2)], [RECORDING]), "more blocks than the archive"),
    (lambda n: archive.index_of([(0, [])], [RECORDING]), "fewer blocks than the archive"),
    (lambda n: archive.index_of([(0, [(n, 100)])], []), "has no recording"),
    (lambda n: archive.index_of([(0, [(n, 100)])], [RECORDING] * 2), "twice"),
    (lambda n: archive.index_of([(0, [(n, 100)])], [(*RECORDING[:3], 1)]), "a file that is not there"),
    (lambda n: archive.index_of([(0, [(n, 100)])], [RECORDING])[:-9], "too short"),
    (lambda n: struct.pack("<IqI", 1, 0, 2**32 - 1), "too short"),
    (lambda n: struct.pack("<I", 2**32 - 1), "the limit is 262144"),
    (lambda n: struct.pack("<IqIIII", 1, 0, 1, n, 100, 2**32 - 1), "the limit is 262144"),
    (lambda n: bytes((64 << 20) + 1), "over the limit")])
def test_an_index_that_lies(index, problem, tmp_path):
    block = archive.block(bytes(100))
    assert problem in refusal(saved(tmp_path, archive.assemble(block, index(len(block)))))
