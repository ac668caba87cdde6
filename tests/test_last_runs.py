"""A profile counts the straight code that ran between the last branch and the place where trace broke off."""

import re

import pytest

from support import pt
from support.run import branchline


@pytest.fixture(scope="module")
def code():
    return pt.assemble("main: nop; jz main\n nop\n second: jz main\n after: nop; jz main")


@pytest.mark.parametrize("ending", [b"", pt.BAD, pt.OVERFLOW + pt.psb()], ids=["cut", "bad packet", "overflow"])
def test_intel_pt(tmp_path, code, ending):
    path = pt.recording(tmp_path, code, pt.start(code.main) + pt.tnt("TNN") + ending)
    text = branchline("profile", "--binary", code.path, "-i", path, "--format", "autofdo").stdout
    ranges = [(int(first, 16), int(last, 16)) for first, last in re.findall(r"^(\w+)-(\w+):1$", text, re.M)]
    assert [last - first for first, last in ranges] == [1, code.second - code.main]
