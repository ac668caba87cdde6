"""Inlined frames and source lines equal llvm-symbolizer's, however the DWARF was written."""

import json
import re
import shutil
from pathlib import Path

import pytest

from support.consumers import LLVM
from support.emulated import record, record_arm
from support.run import ROOT, branchline, run

SOURCE = ROOT / "tests" / "programs" / "inlining.cpp"
CLANG = f"{LLVM}/clang -fuse-ld=lld"
ARM = "aarch64-linux-gnu-gcc"
DISCARD = "-ffunction-sections -Wl,--gc-sections"
BUILDS = [
    f"gcc {DISCARD}",
    f"gcc -gdwarf-4 -gz -fuse-ld=gold {DISCARD}",
    "gcc -gdwarf-2 -gz=zlib-gnu -flto",
    "gcc -gdwarf64 -flto",
    "gcc -gsplit-dwarf -fdebug-types-section",
    "gcc -gsplit-dwarf -gdwarf-4",
    f"{CLANG} {DISCARD} -fbasic-block-sections=all",
    f"{CLANG} {DISCARD} -gdwarf-4 -flto=thin",
    f"{CLANG} -gsplit-dwarf -fpseudo-probe-for-profiling",  # with discriminators of 32 bits
    f"{ARM} {DISCARD}",
    f"{ARM} -gsplit-dwarf",
]


def built(folder, build):
    """Compiles and records the program. A second unit comes first, so that no table starts at 0."""
    compiler, *flags = build.split()
    (folder / "first.c").write_text("volatile int v; static void put(int x) { if (x) v = x; v = 1; }\n"
                                    "int first(int x) { put(x); put(x + v); return v; }\n")
    run(compiler, "-O2", "-g", "-w", "-fno-exceptions", *flags, "first.c", SOURCE, "-c", cwd=folder)
    run(compiler, "-O2", "-g", *flags, "-Wl,--build-id", "first.o", "inlining.o", "-o", "program", cwd=folder)
    (record_arm if compiler == ARM else record)(folder / "data", folder / "program")
    return folder / "program", folder / "data"


def our_frames(recording, *options):
    """For each file offset that ran and has a line: the lines, and the inlined functions."""
    text = branchline("script", "-i", recording, "--dsos", "program", "--itrace=i1ig1", "--inline",
                      "-F", "ip,sym,srcline", *options).stdout
    frames = {}
    for sample in set(text.split("\n\n")):
        found = re.findall(r"^\t +(\w+) (.*)\n  (inlining\.cpp:\d+)( \(inlined\))?", sample, re.M)
        if found:
            frames[int(found[0][0], 16)] = [(name if inlined else "", line) for _, name, line, inlined in found]
    return frames


def symbolizer_frames(binary, offsets):
    segment = re.search(r"LOAD +(\w+) (\w+) .* R E", run("readelf", "-lW", binary).stdout)
    bias = int(segment[2], 16) - int(segment[1], 16)
    places = json.loads(run(LLVM / "llvm-symbolizer", "--output-style=JSON", "--no-demangle", "-e", binary,
                            *(hex(offset + bias) for offset in offsets)).stdout)
    names = sorted({frame["FunctionName"] for place in places for frame in place["Symbol"][:-1]})
    plain = dict(zip(names, run("c++filt", "-p", *names).stdout.splitlines()))
    return {offset: [(plain[frame["FunctionName"]] if frame is not place["Symbol"][-1] else "",
                      f"{Path(frame['FileName']).name}:{frame['Line']}") for frame in place["Symbol"]]
            for offset, place in zip(offsets, places)}


def depth(frames):
    return max(map(len, frames.values()))


@pytest.mark.parametrize("build", BUILDS, ids=lambda build: build.removeprefix(f"{LLVM}/"))
def test_frames_equal_llvm_symbolizers(tmp_path, build):
    binary, recording = built(tmp_path, build)
    ours = our_frames(recording)
    assert len(ours) > 40 and depth(ours) == 4
    if "zlib-gnu" in build:  # which LLVM no longer reads
        run("objcopy", "--decompress-debug-sections", binary)
    assert ours == symbolizer_frames(binary, list(ours))


@pytest.mark.parametrize("build, packer", [
    (f"{CLANG} -gsplit-dwarf", LLVM / "llvm-dwp"), ("gcc -gsplit-dwarf -gdwarf-4", "dwp")],
    ids=["DWARF 5", "DWARF 4"])
def test_split_units_are_found_in_packages_and_archives(tmp_path, build, packer):
    binary, recording = built(tmp_path, build)
    expected = our_frames(recording)
    branchline("archive", "-i", recording, "-z1", "-o", tmp_path / "objects.archive")
    run(packer, "-e", binary, "-o", tmp_path / "program.dwp", cwd=tmp_path)
    # A file of another build is no better than none.
    shutil.move(tmp_path / "first.dwo", tmp_path / "inlining.dwo")
    assert depth(expected) == 4 and our_frames(recording) == expected

    branchline("archive", "-i", recording, "-z1", "-o", tmp_path / "package.archive")
    (tmp_path / "program.dwp").unlink()
    assert depth(our_frames(recording)) == 1
    for name in ("objects.archive", "package.archive"):
        assert our_frames(tmp_path / name) == expected


@pytest.mark.parametrize("functions, ranges, flags, limit", [(2000, 2000, 0, "address ranges"), (1, 1, 300, "attributes")])
def test_entries_that_cost_far_more_than_their_bytes_are_refused(tmp_path, functions, ranges, flags, limit):
    """All functions share one list of ranges, and a variable has flags that take no bytes."""
    (tmp_path / "costly.s").write_text(f"""
        .globl _start; .type _start, @function
        _start: mov $60, %eax; xor %edi, %edi; syscall
        end: .size _start, . - _start
        .section .debug_abbrev
        .byte 1, 0x11, 1, 0x11, 1, 0x12, 1, 0, 0,  2, 0x2e, 0, 0x55, 0x17, 0, 0,  3, 0x34, 0
        .fill {flags}, 2, 0x193f; .byte 0, 0, 0
        .section .debug_info
        .long 2f - 1f; 1: .short 4; .long 0; .byte 8, 1; .quad _start, end
        .fill {functions}, 5, 2; .byte 3, 0; 2:
        .section .debug_ranges
        .rept {ranges}; .quad 0, 1; .endr; .quad 0, 0
        .section .debug_line; .long 0
    """)
    run("gcc", "-nostdlib", "-static", "costly.s", "-o", "costly", cwd=tmp_path)
    path = record(tmp_path / "perf.data", tmp_path / "costly").path
    assert limit in branchline("flame", "--folded", "--inline", "-i", path, status=1).stderr
