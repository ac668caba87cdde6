"""Lets tests compare with perf 6.1, which misnames PLT stubs and a call that ends its function."""

import functools
import re

from support.emulated import program
from support.run import run

_STUB = re.compile(r"@plt|(?<!\S)\.i?plt\b")
_ANY_STUB = re.compile(r"[^\s/]*@plt(\+0x\w+)?|\.i?plt(\.\w+)?(\+0x\w+)?|\b_init(\+0x\w+)?|\[unknown\]"
                       r"|(?<=[:)])\s+[0-9a-f]{6,}(?=\s+[0-9a-f]{6,} |\s*$)")  # a call trace has a nameless callee's address
# A frame of a call chain that may be the first byte after its function.
_AFTER_A_FUNCTION = re.compile(r"\t +\w+ (\S+\+0x0 |\[unknown\]|[\w.]+$)")


def is_stub(name):
    return bool(_STUB.search(name))


@functools.cache
def program_without_stubs(source, *flags):
    """A static program whose PLT neither tool knows for one."""
    binary = program(source, *flags, "-static")
    renamed = binary.parent / "renamed" / binary.name
    renamed.parent.mkdir()
    run("objcopy", "--rename-section", ".plt=.stubs", binary, renamed)
    return renamed


def without_stub_names(ours, theirs):
    """Both lists of lines. Where perf's name may be wrong, neither has a name any more."""
    ours, theirs = list(ours), list(theirs)
    has_stubs = False
    for number, (our_line, their_line) in enumerate(zip(ours, theirs)):
        if our_line == their_line:
            continue
        if _AFTER_A_FUNCTION.match(their_line):
            ours[number], theirs[number] = our_line.split()[0], their_line.split()[0]
        elif our_line.split() == their_line.split() and has_stubs:  # a stub's name widened a column
            theirs[number] = our_line
        elif is_stub(our_line):
            has_stubs = True
            ours[number], theirs[number] = (" ".join(_ANY_STUB.sub(" STUB", line).split())
                                            for line in (our_line, their_line))
    return ours, theirs
