"""The compilers and tools that read what branchline writes."""

import functools
import tempfile
from pathlib import Path

from support.emulated import record
from support.run import ROOT, run

LLVM = Path("/usr/lib/llvm-19/bin")
PROFILED = ROOT / "tests" / "programs" / "profiled.c"
CLANG_FLAGS = ("-O2", "-g", "-fdebug-info-for-profiling")

_FOLDER = tempfile.TemporaryDirectory(prefix="branchline-profiled-")


@functools.cache
def profiled(compiler, *flags):
    """Builds tests/programs/profiled.c and records it. Returns the binary and the recording."""
    binary = Path(tempfile.mkdtemp(dir=_FOLDER.name)) / "profiled"
    run(compiler, "-Wl,--build-id", *flags, PROFILED, "-o", binary)
    return binary, record(binary.with_suffix(".data"), binary).path


def by_clang(*flags):
    """The same, as both llvm-profgen and BOLT want it."""
    return profiled(LLVM / "clang", *CLANG_FLAGS, "-fuse-ld=lld", "-Wl,--emit-relocs", *flags)
