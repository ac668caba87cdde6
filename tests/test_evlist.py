"""`evlist` prints what perf's does."""

import os

import pytest

from support.run import branchline, perf

OPTIONS = ["", "-v", "-F", "-g", "--trace-fields", "-F --trace-fields"]


@pytest.fixture(scope="module")
def recording(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("tracepoints need root")
    path = tmp_path_factory.mktemp("evlist") / "perf.data"
    branchline("record", "-o", path, "-e", "{cpu-clock,faults/period=7/}:u,sched:sched_wakeup,mem:0x1000:w", "true")
    return path


@pytest.mark.parametrize("options", OPTIONS)
def test_evlist_equals_perfs(recording, options):
    ours, theirs = (tool("evlist", "-i", recording, *options.split()).stdout for tool in (branchline, perf))
    assert ours == theirs and "sched:sched_wakeup" in ours


def test_a_name_stays_text(tmp_path):
    branchline("record", "-o", tmp_path / "data", "-e", "dummy/name=clear\x1b[2J/u", "true")
    assert branchline("evlist", "-i", tmp_path / "data").stdout == "clear\\x1b[2J\n"
