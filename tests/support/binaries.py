"""Small programs with known names and lines, and recordings of samples all over them."""

import re

from support.perfdata import PerfData
from support.run import ENVIRONMENT, branchline, run

BASE = 0x10000000

SOURCE = """\
#include <stdio.h>
static inline __attribute__((always_inline)) int inlined_square(int n) { return n * n; }
static __attribute__((noinline)) int NAME(int n) { return inlined_square(n) + getchar(); }
int exported(int n) { return NAME(n) + 1; }
int main(int count, char** words) { return exported(count) == 7; }
"""


def build(path, *flags, name="hidden"):
    """Compiles a program whose line 3 is the static function `name`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    source = path.parent / "source.c"
    source.write_text(SOURCE)
    run("gcc", "-O1", "-g", "-rdynamic", f"-DNAME={name}", "-Wl,--build-id", source, "-o", path, *flags)
    source.unlink()
    return path


def build_id(path):
    return bytes.fromhex(re.search(r"Build ID: (\w+)", run("readelf", "-n", path).stdout)[1])


def id_path(identifier):
    return f".build-id/{identifier[:1].hex()}/{identifier[1:].hex()}"


def put(path, contents):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(contents)
    return path


def split(program, stripped, debug, *options):
    """Writes a program without symbols or lines, and a debug file that has them."""
    for path in stripped, debug:
        path.parent.mkdir(parents=True, exist_ok=True)
    run("objcopy", "--only-keep-debug", *options, program, debug)
    run("objcopy", "--strip-all", program, stripped)


def samples_in(path, identifier=None, pid=0x7FFFFFF0, start=0x1000):
    """No process can have the default pid."""
    data = PerfData()
    data.event("cycles", sample_type="IP TID TIME CALLCHAIN IDENTIFIER")
    data.comm("demo", pid=pid, time=1)
    data.mmap2(str(path), BASE, 0x2000, build_id=identifier, pid=pid, time=2)
    for ip in range(BASE + start, BASE + 0x1200):
        data.sample(ip=ip, callchain=[ip], pid=pid, time=3)
    return data


def describe(recording, *options, **environment):
    """Each sample's function, source line and inlined frames."""
    return branchline("script", "-i", recording, "--inline", "-F", "ip,sym,symoff,srcline", *options,
                      env={**ENVIRONMENT, **{name: str(value) for name, value in environment.items()}})
