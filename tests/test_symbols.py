"""Threads, maps and symbols, on recordings built around programs compiled here."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from support.binaries import build_id
from support.names import without_stub_names
from support.perfdata import KERNEL, Feature, PerfData, Type
from support.run import ENVIRONMENT, branchline, perf, run

BASE = 0x10000000
TEXT = 0xFFFFFFFF81000000
FIELDS = ["-F", "comm,pid,tid,ip,sym,symoff,dso"]

SOURCE = r"""
extern "C" int puts(const char*), atoi(const char*);
namespace shapes {
template <class T> struct Box { Box(); T area(T side); };
template <class T> Box<T>::Box() {}
template <class T> T Box<T>::area(T side) { return side * side; }
}
extern "C" {
int real_name() { return atoi("1"); }
int __real_name_with_underscores() __attribute__((alias("real_name")));
int weak_but_much_longer_name() __attribute__((weak, alias("real_name")));
static int local_function() { return puts(""); }
int camlList__map_$2b() { return 2; }
int _ZN4core3fmt5write17h0123456789abcdefE() { return 3; }
}
asm(".text; label: nop; .hidden hidden_label; hidden_label: nop;"
    ".type outer, @function; outer: nop; inner_label: nop; nop; .size outer, 3");
int main() { return shapes::Box<int>().area(real_name()) + local_function(); }
"""


def compile_program(path, *flags):
    path.parent.mkdir(parents=True, exist_ok=True)
    run("g++", "-xc++", "-", "-o", path, "-Wl,--build-id", *flags, input=SOURCE.encode())
    return path


def new_recording():
    data = PerfData()
    data.event("cycles")
    data.comm("demo", pid=7, time=1)
    return data


def sweep(path, size, step=1, data=None, **mapping):
    """A recording with samples all over a mapped file."""
    data = data or new_recording()
    data.mmap2(str(path), BASE, size, pid=7, time=2, **mapping)
    for offset in range(0, size, step):
        data.sample(ip=BASE + offset, pid=7, time=3 + offset)
    return data


@pytest.fixture
def same(tmp_path):
    """Checks that both tools resolve a recording alike, and returns the text."""
    def check(data, *options, **keywords):
        arguments = ["script", "-i", data.write(tmp_path / "perf.data"), *FIELDS, *options]
        ours = branchline(*arguments, **keywords).stdout
        theirs = perf(*arguments, **keywords).stdout
        for our_line, their_line in zip(*without_stub_names(ours.splitlines(), theirs.splitlines()), strict=True):
            # perf lets these labels hide other symbols, and misplaces a JIT function without a size.
            assert (our_line == their_line or re.search(r" (inner_label|__TMC_END__|__bss_start|_edata)\+", their_line)
                    or " _init+" in their_line and " [unknown] " in our_line  # padding after the PLT
                    or " sizeless+0xf" in their_line and " sizeless+0x0 " in our_line), (our_line, their_line)
        return ours
    return check


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return compile_program(tmp_path_factory.mktemp("program") / "demo")


@pytest.mark.parametrize("flags", [
    "-pie", "-no-pie", "-shared -fPIC -s", "-Wl,-z,ibtplt", "-Wl,-Ttext=0x50000",
    "-m32 -shared -fPIC -nostdlib", "-fuse-ld=gold", "-fuse-ld=lld"])
def test_every_byte_of_a_program(flags, tmp_path, same):
    if "-fuse-ld" in flags and not shutil.which("ld." + flags.split("=")[1]):
        pytest.skip(f"the linker for {flags} is not installed")
    path = compile_program(tmp_path / "demo", *flags.split())
    text = same(sweep(path, path.stat().st_size))
    for name in "shapes::Box<int>::area", "real_name", "List.map_+", "core::fmt::write":
        assert f" {name}+0x1 " in text


def test_without_demangling(program, same):
    assert " _ZN6shapes3BoxIiE4areaEi+0x0" in same(sweep(program, 0x2000), "--no-demangle")


@pytest.mark.parametrize("name", ["libc.so.6", "libstdc++.so.6"])
def test_system_library(name, same):
    path = Path(run("g++", f"-print-file-name={name}").stdout.strip()).resolve()
    assert "@plt+" in same(sweep(path, path.stat().st_size, step=101))


@pytest.mark.parametrize("place", [
    "bin/demo.dbg", "bin/.debug/demo.dbg", "bin/.debug/demo", "usr/lib/debug/bin/demo",
    "usr/lib/debug/bin/demo.debug", "usr/lib/debug/.build-id/{}/{}.debug",
    ".debug/.build-id/{}/{}/debug"])
def test_separate_debug_file(place, program, tmp_path, same):
    identifier = build_id(program)
    debug = tmp_path / place.format(identifier[:1].hex(), identifier[1:].hex())
    debug.parent.mkdir(parents=True)
    (tmp_path / "bin").mkdir(exist_ok=True)
    run("objcopy", "--only-keep-debug", program, debug)
    link = [f"--add-gnu-debuglink={debug}"] if debug.suffix == ".dbg" else []
    run("objcopy", "--strip-all", *link, program, tmp_path / "bin/demo")
    data = sweep("/bin/demo", 0x2000, build_id=identifier)
    assert " local_function+0x0" in same(data, "--symfs", tmp_path)


def test_build_id_cache_holds_a_deleted_program(program, tmp_path, same):
    identifier = build_id(program)
    entry = tmp_path / ".debug/.build-id" / identifier[:1].hex() / identifier[1:].hex()
    entry.mkdir(parents=True)
    shutil.copy(program, entry / "elf")
    data = sweep(tmp_path / "gone", 0x2000)
    data.build_id(str(tmp_path / "gone"), identifier)
    assert " main+0x0" in same(data, env={**ENVIRONMENT, "HOME": str(tmp_path)})


def test_short_build_id_padded_by_an_old_recorder(tmp_path, same):
    path = compile_program(tmp_path / "demo", "-Wl,--build-id=md5")
    assert " main+0x0" in same(sweep(path, 0x2000, build_id=build_id(path) + bytes(4)))


def test_another_build_is_not_used_and_is_named_once(program, tmp_path, same):
    assert " main+" not in same(sweep(program, 0x2000, build_id=bytes(range(1, 21))))
    [warning] = branchline("report", "-i", tmp_path / "perf.data").stderr.splitlines()
    assert str(program) in warning and "another build" in warning and "--symfs" in warning


def test_unsuitable_files_give_no_symbols(program, tmp_path):
    os.mkfifo(tmp_path / "fifo")
    (tmp_path / "empty").touch()
    (tmp_path / "text").write_text("no ELF here")
    whole = program.read_bytes()
    (tmp_path / "cut").write_bytes(whole[:len(whole) // 2])
    (tmp_path / "header").write_bytes(whole[:16] + b"\xff" * 200)
    for name in "fifo", "empty", "text", "cut", "header", ".":
        recording = sweep(tmp_path / name, 0x2000, step=64).write(tmp_path / "perf.data")
        lines = branchline("script", "-i", recording, *FIELDS, timeout=20).stdout.splitlines()
        assert len(lines) == 128 and all(" [unknown] (" in line for line in lines)


def test_vdso_of_this_machine(same):
    data = sweep("[vdso]", 0x2000, offset=0x5000)
    data.features[Feature.HOSTNAME] = data.string(os.uname().nodename)
    data.features[Feature.OSRELEASE] = data.string(os.uname().release)
    assert "clock_gettime+0x0 ([vdso])" in same(data)


def test_jit_code_and_other_memory_without_a_file(same):
    # The map's name is fixed by the pid, so borrow one that no JIT can have.
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as holder:
        perf_map = Path(f"/tmp/perf-{holder.pid}.map")
        perf_map.write_text("1000 10 LazyCompile:*run app.js:1\n1010 8 f\n1020 0 sizeless\nnoise\n")
        data = new_recording()
        data.mmap2("//anon", 0x1000, 0x1000, 0x77000, pid=holder.pid, time=2)
        data.mmap2("[heap]", 0x3000, 0x1000, prot=3, pid=holder.pid, time=2)
        for ip in *range(0x1000, 0x1030), 0x3000:
            data.sample(ip=ip, pid=holder.pid, time=3)
        try:
            assert f"LazyCompile:*run app.js:1+0xf ({perf_map})" in same(data)
        finally:
            perf_map.unlink()


def kernel_recording(addresses):
    data = new_recording()
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x3000, TEXT, misc=KERNEL, pid=-1)
    data.mmap("/lib/modules/snd-pcm.ko.xz", TEXT + 0x100000, 0x1000, misc=KERNEL, pid=-1)
    for time, ip in enumerate(addresses, 10):
        data.sample(ip=ip, misc=KERNEL, pid=7, time=time)
    return data


def test_relocated_kallsyms_modules_and_generated_code(tmp_path, same):
    listed, program = TEXT - 0x200000, TEXT + 0x200000
    (tmp_path / "kallsyms").write_text(
        f"{listed:x} T _text\n{listed:x} T startup\n{listed + 0x40:x} t local\n"
        f"{listed + 0x50:x} r constant\n{listed + 0x80:x} T SyS_read\n{listed + 0x80:x} T sys_read\n"
        f"{TEXT + 0x100000:x} t play\t[snd_pcm]\n{TEXT + 0x100020:x} t stop\t[snd_pcm]\n")
    data = kernel_recording([*range(TEXT, TEXT + 0x100, 8), TEXT + 0x100004, TEXT + 0x100024])
    for time, flags in (100, 0), (200, 1):
        body = data.pack("QIHH", program, 0x20, 1, flags) + b"bpf_prog_1\0"
        data.record(Type.KSYMBOL, body, misc=0, time=time)
        data.sample(ip=program + 4, misc=KERNEL, pid=7, time=time + 1)
    text = same(data, "--kallsyms", tmp_path / "kallsyms")
    for expected in "sys_read+0x8 ([kernel.kallsyms])", "stop+0x4 ([snd_pcm])", "bpf_prog_1+0x4":
        assert expected in text
    assert text.endswith("[unknown] ([unknown])\n")


@pytest.mark.parametrize("suffix", ["", ".gz", ".xz", ".zst"])
def test_a_module_is_known_by_its_name_however_it_is_compressed(suffix, tmp_path):
    start = TEXT + 0x100000
    (tmp_path / "kallsyms").write_text(f"{TEXT:x} T _text\n{start:x} t play\t[snd_pcm]\n")
    data = new_recording()
    data.mmap("[kernel.kallsyms]_text", TEXT, 0x3000, TEXT, misc=KERNEL, pid=-1)
    data.mmap(f"/lib/modules/snd-pcm.ko{suffix}", start, 0x1000, misc=KERNEL, pid=-1)
    data.sample(ip=start + 4, misc=KERNEL, pid=7, time=10)
    result = branchline("script", "-i", data.write(tmp_path / "perf.data"), *FIELDS, "--kallsyms", tmp_path / "kallsyms")
    assert result.stdout.endswith(" play+0x4 ([snd_pcm])\n")


@pytest.mark.parametrize("sequence, is_valid", [
    ("ed9fbf", True), ("eda080", False), ("edbfbf", False), ("ee8080", True),  # around the surrogates
    ("f48fbfbf", True), ("f4908080", False),  # around the end of Unicode
    ("c29b", False), ("e08080", False), ("e282", False)])
def test_names_come_out_as_valid_utf_8(sequence, is_valid, tmp_path):
    name = bytes.fromhex(sequence)
    data = new_recording()
    data.sample(ip=1, pid=7, time=2)
    (path := tmp_path / "perf.data").write_bytes(data.as_file().replace(b"demo", name.ljust(4, b"\0")))
    expected = name.decode() if is_valid else "".join(f"\\x{byte:02x}" for byte in name)
    assert branchline("script", "-i", path, "-F", "comm").stdout.split() == [expected]


def test_relocated_vmlinux(tmp_path, same):
    source = ".globl _text; _text: .fill 16; .type schedule, @function; schedule: .fill 16"
    run("gcc", "-xassembler", "-", "-nostdlib", "-static", f"-Wl,-Ttext={TEXT - 0x200000:#x},-e_text",
        "-o", tmp_path / "vmlinux", input=source.encode() + b"\n")
    text = same(kernel_recording(range(TEXT, TEXT + 32)), "--vmlinux", tmp_path / "vmlinux")
    assert " schedule+0x3 " in text


def test_threads_and_maps_over_time(program, same):
    data = new_recording()
    clock = iter(range(10, 10**6))

    def then(record, *arguments, **fields):
        """Adds a record, and samples what each thread sees after it."""
        record(*arguments, time=next(clock), **fields)
        for pid, tid in (7, 7), (7, 8), (9, 9), (9, 10), (11, 11), (0, 0):
            for offset in range(0x1100, 0x1200, 0x20):
                data.sample(ip=BASE + offset, pid=pid, tid=tid, time=next(clock))

    then(data.mmap2, str(program), BASE, 0x4000, pid=7)
    then(data.fork, 7, 7, tid=8)
    then(data.comm, "worker", pid=7, tid=8)
    then(data.fork, 9, 7, ptid=8)
    then(data.mmap2, "/missing/middle", BASE + 0x1140, 0x40, pid=7, tid=8)
    then(data.comm, "successor", exec=True, pid=9)
    then(data.fork, 9, 9, tid=10)
    then(data.mmap2, "/missing/over", BASE + 0x1000, 0x160, pid=9)
    then(data.fork, 11, 7, misc=1 << 13)  # made up by the recorder, so it inherits no maps
    then(data.exit, 9)
    then(data.fork, 9, 11)  # the pid is used again
    text = same(data)
    assert "successor" in text and ":11" in text and "swapper" in text and "/missing/middle" in text
