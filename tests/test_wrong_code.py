"""Code is never taken from a file that cannot be the one that ran."""

import os
import platform
import shutil
import struct
import time
from pathlib import Path

import pytest

from support import pt
from support.emulated import arm_program, program, record, record_arm
from support.jitdump import JitDump
from support.perfdata import Feature, PerfData
from support.run import ENVIRONMENT, branchline, run

NO_ID = ("-static", "-Wl,--build-id=none")
ARCHITECTURES = [pytest.param(program, record, "", id="x86-64"),
                 pytest.param(arm_program, record_arm, "aarch64-linux-gnu-", id="AArch64")]


def report(path, *options, **others):
    return branchline("report", "-i", path, "--sort", "sym", *options, **others)


def rename_function(binary):
    """In place, and so with the same code, size and inode."""
    binary.write_bytes(binary.read_bytes().replace(b"collatz_steps", b"another_thing"))


@pytest.mark.parametrize("build, trace, prefix", ARCHITECTURES)
def test_our_recordings_know_a_file_without_a_build_id(tmp_path, build, trace, prefix):
    original = build("threads.c", *NO_ID)
    binary = Path(shutil.copy(original, tmp_path / "app"))
    path = trace(tmp_path / "perf.data", binary, "1").path
    rename_function(binary)
    os.utime(binary, (0, 0))
    changed = report(path)
    assert "another_thing" not in changed.stdout and "changed since the recording" in changed.stderr
    assert "1 mismatched" in branchline("check", "-i", path, status=1).stdout
    assert "left out" in branchline("archive", "-i", path).stderr

    binary.unlink()
    shutil.copy(original, binary)
    branchline("check", "-i", path)

    # A copy may have been stripped, but must have the code.
    copy = tmp_path / "root" / binary.relative_to("/")
    copy.parent.mkdir(parents=True)
    run(prefix + "strip", original, "-o", copy)
    branchline("check", "-i", path, "--symfs", tmp_path / "root")
    shutil.copy(build("crash.c", *NO_ID), copy)
    assert "changed since" in report(path, "--symfs", tmp_path / "root").stderr


@pytest.mark.parametrize("build, trace, prefix", ARCHITECTURES)
@pytest.mark.parametrize("damage", ["killed", "patched"])
def test_the_cache_has_the_file_that_ran(tmp_path, build, trace, prefix, damage):
    home = {**ENVIRONMENT, "HOME": str(tmp_path)}
    binary = Path(shutil.copy(build("threads.c", "-static"), tmp_path / "app"))
    path = trace(tmp_path / "perf.data", binary, "1", env=home).path
    expected = report(path, "-q", env=home).stdout
    if damage == "killed":  # the header has no features then
        data = bytearray(path.read_bytes())
        data[72:104] = bytes(32)
        path.write_bytes(data[:sum(struct.unpack_from("<QQ", data, 40))])
        shutil.copy(build("crash.c", "-static"), binary)
    else:  # which keeps its build ID
        data = binary.read_bytes()
        binary.write_bytes(data[:0x2000] + bytes(0x8000) + data[0xa000:])
        os.utime(path, (1, 1))
    assert report(path, "-q", env=home).stdout == expected


def sampled(folder, *maps, arch="x86_64", here=True):
    """A sample at the start of each map, which is a path and an inode."""
    data = PerfData(arch=arch)
    if here:
        data.features[Feature.HOSTNAME] = data.string(platform.node())
        data.features[Feature.OSRELEASE] = data.string(platform.release())
    data.event("cycles")
    for pid, (path, inode) in enumerate(maps, 7):
        device = os.stat(folder).st_dev
        data.mmap2(str(path), pt.BASE, 0x1000, 0x1000, pid=pid, time=pid,
                   inode=(os.major(device), os.minor(device), inode, 0))
        data.sample(ip=pt.BASE, pid=pid, time=pid)
    return data.write(folder / "perf.data")


def symbols(path, *options):
    return branchline("script", "-i", path, "-F", "ip,sym", *options).stdout.split()[1::2]


@pytest.fixture
def app(tmp_path):
    return Path(shutil.copy(pt.assemble("work: nop; ret").path, tmp_path / "app"))


def test_a_file_that_was_written_after_perfs_recording(tmp_path, app):
    path = sampled(tmp_path, (app, app.stat().st_ino))
    assert symbols(path) == ["work"]
    os.utime(app, ns=(0, path.stat().st_mtime_ns + 1_000_000))
    assert symbols(path) == ["[unknown]"] and "changed since" in report(path).stderr
    assert symbols(path, "--symfs", "/") == ["work"]


def test_a_file_that_was_replaced(tmp_path, app):
    inode = app.stat().st_ino
    assert symbols(sampled(tmp_path, (app, inode + 1))) == ["[unknown]"]
    path = sampled(tmp_path, (app, inode + 1), (app, inode))
    branchline("archive", "-i", path)
    for source in ([path], [path, "--symfs", "/"], [f"{path}.bla"]):
        assert symbols(*source) == ["[unknown]", "work"]


def test_another_machines_path_is_not_enough(tmp_path, app):
    path = sampled(tmp_path, (app, app.stat().st_ino + 1), here=False)
    assert symbols(path) == ["[unknown]"] and "another system" in report(path).stderr
    assert symbols(path, "--symfs", "/") == ["work"] and report(path, "--symfs", "/").stderr == ""


@pytest.mark.parametrize("build, trace, prefix", ARCHITECTURES)
def test_a_patch_is_seen_though_the_build_id_stays(tmp_path, build, trace, prefix):
    original = build("threads.c", "-static")
    binary = Path(shutil.copy(original, tmp_path / "app"))
    path = trace(tmp_path / "perf.data", binary, "1").path
    data = bytearray(binary.read_bytes())
    data[0x9000] ^= 1
    binary.write_bytes(data)
    os.utime(binary, (0, 0))
    assert "patched since the recording" in report(path).stderr
    assert "1 mismatched" in branchline("check", "-i", path, status=1).stdout

    for restore in (["cp", original, binary], [prefix + "strip", original, "-o", binary]):
        run(*restore)
        assert branchline("check", "-i", path).stderr == ""


def generated(folder, pid, starts=False, ends=False):
    """A sample in code that a perf map may name, from a process that may start or end just now."""
    data, now = PerfData(), time.clock_gettime_ns(time.CLOCK_BOOTTIME)
    data.features[Feature.HOSTNAME] = data.string(platform.node())
    data.event("cycles")
    data.comm("demo", pid=pid, time=now, exec=starts)
    data.mmap2("//anon", 0x1000, 0x1000, 0x1000, pid=pid, time=now + 1)
    data.sample(ip=0x1000, pid=pid, time=now + 2)
    if ends:
        data.exit(pid, time=now + 3)
    return data.write(folder / "perf.data")


@pytest.mark.parametrize("starts, ends, age, problem", [
    (True, True, 0, ""), (True, True, 3600, "an earlier run"), (True, True, -60, "a later run"),
    (False, False, 3600, ""), (True, False, -60, "")])
def test_a_perf_map_of_another_run(tmp_path, starts, ends, age, problem):
    pid = (1 << 30) + os.getpid()  # which no process has
    path = generated(tmp_path, pid, starts, ends)
    perf_map = Path(f"/tmp/perf-{pid}.map")
    try:
        perf_map.write_text("1000 10 compiled\n")
        os.utime(perf_map, ns=(0, path.stat().st_mtime_ns - age * 10**9))
        assert symbols(path) == ["[unknown]" if problem else "compiled"]
        assert problem in report(path).stderr
        assert symbols(path, "--symfs", "/") == ["compiled"]
    finally:
        perf_map.unlink()


def test_a_jit_dump_of_a_later_run(tmp_path):
    dump = JitDump(7)
    dump.load("compiled", 0x7000, b"\xc3", stamp=1)
    dump_path, data = dump.write(tmp_path), PerfData()
    data.features[Feature.HOSTNAME] = data.string(platform.node())
    data.event("cycles")
    data.mmap2(str(dump_path), 0x1000, 0x1000, pid=7, time=1)
    data.sample(ip=0x7000, pid=7, time=2)
    data.exit(7, time=3)
    path = data.write(tmp_path / "perf.data")
    assert symbols(path) == ["compiled"]
    os.utime(dump_path, ns=(0, path.stat().st_mtime_ns + 10**9))
    assert symbols(path) == ["[unknown]"] and "a later run" in report(path).stderr


def test_a_file_for_another_architecture(tmp_path, app):
    path = sampled(tmp_path, (app, 0), arch="aarch64")
    for options in ([], ["--symfs", "/"]):
        assert symbols(path, *options) == ["[unknown]"]
        assert "another architecture" in report(path, *options).stderr


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the trace is Intel PT")
@pytest.mark.parametrize("other", [None, Feature.HOSTNAME, Feature.OSRELEASE])
def test_a_vdso_without_a_build_id_must_be_this_kernels(tmp_path, other):
    data = pt.empty_recording(pt.assemble("ret"))
    data.features[Feature.HOSTNAME] = data.string(platform.node())
    data.features[Feature.OSRELEASE] = data.string(platform.release())
    if other:
        data.features[other] = data.string("elsewhere")
    start = 0x7fff00000000
    data.mmap2("[vdso]", start, 0x2000, pid=pt.PID)
    # An ELF file's first two bytes are a conditional branch.
    data.auxtrace(pt.start(start) + pt.tnt("N"), reference=pt.START * 2, tid=pt.PID)
    result = branchline("script", "-i", data.write(tmp_path / "perf.data"), "--itrace=i1i", "-F", "ip")
    assert (result.stdout.split(), "[vdso] was not found" in result.stderr) == (
        ([], True) if other else ([f"{start:x}"], False))


def test_an_arm_recording_never_gets_an_x86_vdso(tmp_path):
    binary = arm_program("counted_arm.S", "-Wl,--build-id=none")
    path = record_arm(tmp_path / "perf.data", binary, status=None).path
    name = bytes(binary.resolve())
    path.write_bytes(path.read_bytes().replace(name, b"[vdso]".ljust(len(name), b"\0")))
    if platform.machine() != "aarch64":
        assert branchline("script", "-i", path, "--itrace=i1i").stdout == ""
