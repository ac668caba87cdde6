"""Files about code: ELF with its symbols, PLT, unwind and line tables; a kernel's; a JIT's."""

import gzip
import lzma

from folder import Folder, reading
from support.run import run
from targets import jit, kernel

NAMES = "script --itrace=i5i -F ip,sym,symoff,dso"


def add_programs(folder: Folder) -> None:
    others = [folder.compile("other", "-m32"), folder.compile("other", "-s"),
              folder.compile("other", "-gdwarf-4", "-gz"),
              folder.compile("other", prefix="aarch64-linux-gnu-")]
    folder.compile("program")
    folder.write("perf.data", folder.record("program", "intel_pt//u", "--per-thread"))
    profiles = [f"profile --binary program --format {name}"
                for name in ("autofdo", "gcc", "llvm", "llvm-profgen", "lcov", "pprof")]
    folder.subject("program", [
        *reading("-i perf.data", NAMES, "script --itrace=i20ig -F ip,sym,srcline --inline",
                 "flame --folded", "flame --folded --inline", "last --lines", *profiles),
        "buildid-list -i program"], others)

    run("objcopy", "--only-keep-debug", "program", "split.debug", cwd=folder.path)
    run("objcopy", "--strip-all", "--add-gnu-debuglink=split.debug", "program", "split",
        cwd=folder.path)
    folder.write("split.data", folder.record("split", "intel_pt//u", "--per-thread"))
    debug = folder.read("split.debug")
    folder.write("debug.xz", lzma.compress(debug, preset=0, check=lzma.CHECK_NONE))
    run("objcopy", "--strip-all", "--add-section=.gnu_debugdata=debug.xz", "program", "mini",
        cwd=folder.path)
    run("objcopy", "--compress-debug-sections=zstd", "split.debug", "zstd.debug", cwd=folder.path)
    commands = reading("-i split.data", f"{NAMES},srcline")
    folder.subject("split", commands, [folder.read("mini"), gzip.compress(folder.read("split"))])
    folder.subject("split.debug", commands, [folder.read("zstd.debug"), folder.read("debug.xz")])


def fill(folder: Folder) -> None:
    add_programs(folder)
    kernel.add(folder)
    jit.add(folder)
