"""Snapshots whose offsets touch are one stream. perf decodes each from its first sync point."""

import pytest

from support import pt
from support.run import branchline, perf

CODE = "loop: nop\nagain: jnz loop\nret"
TURNS = pt.tnt("TTTTTT")
RING = 128 << 10


def branches(tmp_path, pieces, tool=branchline):
    data = pt.empty_recording(pt.assemble(CODE), snapshot=True)
    for offset, trace in pieces:
        data.auxtrace(trace, offset=offset, reference=pt.START * 1000, tid=pt.PID)
    return tool("script", "-i", data.write(tmp_path / "perf.data"), "--itrace=b", "-F", "ip").stdout.count("\n")


@pytest.fixture
def first():
    trace = pt.psb(pt.assemble(CODE).loop) + TURNS * 3
    assert len(trace) % 8 != 0  # so it is padded
    return trace


def test_snapshots_without_a_sync_point_go_on_from_the_one_before(tmp_path, first):
    pieces = [(0, first), (len(first), TURNS * 8), (len(first) + 8, TURNS * 5)]
    assert (branches(tmp_path, pieces), branches(tmp_path, pieces, perf)) == (6 * 16, 6 * 3)


def test_perfs_offsets_go_back_by_the_size_of_the_ring(tmp_path, first):
    assert branches(tmp_path, [(RING - 16, first), (len(first) - 16, TURNS * 8)]) == 6 * 11


@pytest.mark.parametrize("distance", [-1, 8, RING])
def test_a_gap_or_an_overlap_is_no_touch(tmp_path, first, distance):
    assert branches(tmp_path, [(0, first), (len(first) + distance, TURNS * 8)]) == 6 * 3
