"""What `profile` reads besides trace: counts files, samples of branches, and kernel modules."""

import subprocess

from folder import Folder, reading
from support import counts
from support.binaries import build_id
from support.run import branchline, run

MODULE = """__attribute__((section(".gnu.linkonce.this_module"))) char __this_module[8];
__attribute__((noinline)) int mix(int n) { return n * 3; }
int play(int n) { return mix(n) + 1; }
"""
FORMATS = ["bolt", "llvm", "lcov"]


def stored(folder: Folder, *options: str) -> bytes:
    """Without compression or a checksum, so that mutations reach the fields."""
    branchline("profile", *options, "--symfs", ".", "--format", "counts", "-o", "made", cwd=folder.path)
    return bytes(counts.counts_file(subprocess.check_output(["zstd", "-d"], input=folder.read("made")[12:])))


def add_module(folder: Folder) -> None:
    folder.write("snd.c", MODULE)
    run("gcc", "-O1", "-g", "-gz", "-r", "-nostdlib", "-Wl,--build-id", "snd.c", "-o", "snd.ko", cwd=folder.path)
    lists = {counts.RANGES: [(0, 3, 5)], counts.TAKEN: [(3, 9, 5), (4, 0, 5)], counts.LONE_TAKEN: [(4, 0, 1)],
             counts.LONE_NOT_TAKEN: [(3, 3, 1)]}
    folder.write("snd.counts", counts.counts_file(
        counts.binary(build_id(folder.path / "snd.ko"), b"/snd.ko", lists, sources=6, anchor=b"[module]")))
    for subject in "snd.ko", "snd.counts":
        folder.subject(subject, reading("-i snd.counts", "profile --binary snd.ko --format llvm"))


def fill(folder: Folder) -> None:
    folder.compile("program")
    folder.write("trace.data", folder.record("program", "intel_pt//u", "--per-thread"))
    branchline("inject", "-i", "trace.data", "--symfs", ".", "--itrace=i40il8", "--strip", "-o", "samples.data",
               cwd=folder.path)
    profiles = [f"profile --binary program --format {name}" for name in FORMATS]
    folder.subject("samples.data", reading("-i samples.data", *profiles[:2], "profile --list"))

    seeds = [stored(folder, "-i", "samples.data"), stored(folder, "-i", "trace.data", "--with", "contexts,first-calls")]
    folder.subject("kept", [*reading("-i kept", *profiles, "profile --list"),
                            *reading("--weight 3 -i kept -i made", "profile --format counts -o out")],
                   [*seeds, folder.read("made")])
    add_module(folder)
