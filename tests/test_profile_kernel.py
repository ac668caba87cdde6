"""profile: the kernel and its modules count as binaries."""

import lzma
import re

import pytest

from support import counts
from support.binaries import build_id
from support.perfdata import KERNEL, PerfData
from support.pt import START
from support.run import branchline, run
from test_kernel import MODULE, TEXT, Kernel, add_trace, kernel_recording, poke, system_call, with_kcore
from test_profile import parse_autofdo

MODULE_SOURCE = """__attribute__((section(".gnu.linkonce.this_module"))) char __this_module[8];
__attribute__((section(".init.text"))) int start(void) { return 1; }
__attribute__((noinline)) int mix(int n) {
  return n * 3;
}
__attribute__((section(".text.late"))) int play(int n) {
  return mix(n) + 1;
}
"""


@pytest.fixture(scope="module")
def k(tmp_path_factory):
    return Kernel(tmp_path_factory.mktemp("kernel"))


def profile(*options, **run_options):
    return branchline("profile", *options, **run_options)


def sampled(path, *stacks, text=TEXT, ids=(), arch="x86_64"):
    data = PerfData(arch=arch)
    data.event("cycles", "IP TID TIME BRANCH_STACK", branch_sample_type=8)
    data.mmap("[kernel.kallsyms]_text", text, 0x1000, text, misc=KERNEL, pid=-1)
    data.mmap("/lib/modules/snd-pcm.ko", MODULE, 0x10000, misc=KERNEL, pid=-1)
    for name, binary in ids:
        data.build_id(name, build_id(binary), misc=KERNEL)
    for stack in stacks:
        data.sample(branch_stack=stack[::-1], pid=7, time=10, misc=KERNEL)
    return data.write(path)


@pytest.mark.parametrize("options", [[], ["--tid", "7"]])
def test_trace_through_a_kcore_is_counted_for_vmlinux_and_the_module(tmp_path, k, options):
    data = kernel_recording(k)
    data.build_id("[kernel.kallsyms]", build_id(k.path), misc=KERNEL)
    data.build_id("/lib/modules/snd.ko", b"\7" * 20, misc=KERNEL)
    poke(data, START + 5000, k.site, k.bytes[k.site - TEXT:][:5], bytes.fromhex("6666666690"))
    calls = [system_call(k, START + 100 * number, MODULE) for number in range(1, 100)]
    path = with_kcore(tmp_path, k, add_trace(data, *calls))
    lines = profile("-i", path, "--binary", k.path, "--format", "bolt", *options).stdout.splitlines()
    assert {f"B {k.entry:x} {k.work:x} 99 0", f"B {k.work:x} {k.site:x} 99 0", f"B {k.dispatch:x} 0 99 0",
            f"f {k.site:x} {k.dispatch:x} 99"} <= set(lines)
    assert re.search(r"^(07){20} +297 .* /lib/modules/snd.ko$", profile("-i", path, "--list", *options).stdout, re.M)


def test_samples_of_two_boots_add_up_without_the_kernel(tmp_path, k):
    for boot, shift in enumerate((0x200000, 0x1e00000)):
        stack = [(k.entry + shift, k.work + shift), (k.work + shift, k.site + shift), (k.dispatch + shift, MODULE)]
        sampled(tmp_path / f"boot{boot}", stack, text=TEXT + shift, ids=[("[kernel.kallsyms]", k.path)])
    profile("-i", "boot0", "-i", "boot1", "--format", "counts", "-o", "counts", cwd=tmp_path)
    text = profile("-i", tmp_path / "counts", "--binary", k.path, "--format", "bolt").stdout
    assert f"B {k.entry:x} {k.work:x} 2 0\n" in text and f"F {k.site:x} {k.dispatch:x} 2\n" in text
    profile("-i", "counts", "--all", "-k", k.path, "--format", "bolt", "-o", "all", cwd=tmp_path)
    assert (tmp_path / "all" / f"{build_id(k.path).hex()}.branches").read_text() == text


def test_a_kernel_without_a_build_id_is_checked_against_its_samples(tmp_path, k):
    options = ["-i", tmp_path / "data", "--binary", k.path, "--format", "bolt"]
    sampled(tmp_path / "data", [(k.entry, k.work)])
    assert profile(*options).stdout == f"B {k.entry:x} {k.work:x} 1 0\n"
    sampled(tmp_path / "data", [(k.site, k.work)])
    assert "wrong binary" in profile(*options, status=1).stderr


@pytest.mark.parametrize("arch, prefix", [("x86_64", ""), ("aarch64", "aarch64-linux-gnu-")])
def test_a_module_gets_a_profile_by_line(tmp_path, arch, prefix):
    (tmp_path / "snd.c").write_text(MODULE_SOURCE)
    run(f"{prefix}gcc", "-O1", "-g", "-gz", "-fno-pic", "-c", "snd.c", cwd=tmp_path)
    run(f"{prefix}ld", "-r", "--build-id", "snd.o", "-o", "snd-pcm.ko", cwd=tmp_path)
    module = tmp_path / "snd-pcm.ko"
    # The linker lays the sections out one after another, as the kernel does.
    (tmp_path / "layout").write_text(f"SECTIONS {{ .text {MODULE:#x} : {{ *(.text) *(.text.late) }} }}")
    run(f"{prefix}ld", "-T", "layout", "snd.o", "-o", "loaded", cwd=tmp_path)
    listing = run(f"{prefix}objdump", "-d", "-j", ".text", tmp_path / "loaded").stdout
    call, (leaves, returns) = (
        [int(at, 16) for at in re.findall(rf"^(\w+):.*\t{word}\b", listing, re.M)] for word in ("(?:call|bl)", "ret"))
    play = int(re.search(r"^(\w+) <play>", listing, re.M)[1], 16)
    stack = [(TEXT, play), (call[0], MODULE), (leaves, call[0] + (4 if prefix else 5)), (returns, TEXT + 5)]
    path = sampled(tmp_path / "data", *[stack] * 6, ids=[("/lib/modules/snd-pcm.ko", module)], arch=arch)

    text = profile("-i", path, "--binary", module, "--format", "llvm").stdout
    assert re.search(r"^play:\d+:6\n(.*\n)? 1: 6 mix:6\n", text, re.M) and re.search(r"^mix:\d+:6\n", text, re.M)
    (tmp_path / "snd-pcm.ko.xz").write_bytes(lzma.compress(module.read_bytes()))
    without_id = sampled(tmp_path / "bare", *[stack] * 6, arch=arch)
    assert profile("-i", without_id, "--binary", tmp_path / "snd-pcm.ko.xz", "--format", "llvm").stdout == text
    offset = int(re.search(r" \.text +\w+ +\w+ (\w+)", run("readelf", "-SW", module).stdout)[1], 16)
    assert f"\n{offset:x}-{offset + leaves - MODULE:x}:6\n" in profile("-i", path, "--binary", module, "--format", "autofdo").stdout
    assert "is a kernel module" in profile("-i", path, "--binary", module, "--format", "bolt", status=1).stderr


def test_a_real_module_and_real_samples_of_a_kernel(tmp_path, external):
    folder = external / "autofdo"
    assert profile("-i", folder / "perf-kernel.data", "--list").stdout.split() == [
        "d4eba24dde8ec63cbdf519e6b4008c4ecdcf1f49", "1445", "branch-stacks", "[kernel.kallsyms]"]

    # AutoFDO's own input for the module, by the offsets of its file.
    module, text_offset = folder / "test_kernel_module.ko", 0x1C68
    expected = parse_autofdo((folder / "test_kernel_module.textprof").read_text().split("//")[0].strip())
    ranges, branches = ({edge: count for edge, count in edges.items() if min(edge) >= text_offset} for edges in expected)
    lists = {number: sorted((first - text_offset, last - text_offset, count) for (first, last), count in edges.items())
             for number, edges in ((counts.RANGES, ranges), (counts.TAKEN, branches))}
    (tmp_path / "counts").write_bytes(
        counts.counts_file(counts.binary(build_id(module), b"/zram.ko", lists, anchor=b"[module]")))
    result = profile("-i", tmp_path / "counts", "--binary", module, "--format", "autofdo")
    assert len(ranges) > 300 and parse_autofdo(result.stdout) == (ranges, branches)
    assert re.match(r"branchline: (under 0\.1|\d(\.\d)?)% of", result.stderr)
