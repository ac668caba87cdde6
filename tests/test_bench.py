"""The benchmark's own means of comparing outputs and of reporting."""

import importlib

import pytest

from support.run import ROOT


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module


def test_comparing_by_cpu_overlooks_only_their_order_and_trailing_spaces(load):
    def agrees(*pieces):
        expected = [b"7 [000] a\n7 [000] b\n", b"8 [001] c\n"]
        difference = load("agreement").first_difference
        both_ways = {difference(pieces, expected, True) is None, difference(expected, pieces, True) is None}
        assert len(both_ways) == 1
        return both_ways.pop()

    assert agrees(b"8 [001] c  \n7 [0", b"00] a\n7 [000] b\n")
    for other in (b"7 [000] b\n7 [000] a\n8 [001] c\n", b"7 [000] a\n7 [000]  b\n8 [001] c\n", b"",
                  b"7 [000] a\n8 [001] c\n", b"7 [000] a\n7 [000] b\n8 [001] c\ncut",
                  b"7 [000] a\n7 [000] b\n8 [002] c\n"):
        assert not agrees(other)
    assert not agrees(b"7 [000] a\n7 [000] b\n8 [001] c\n", b"8 [001] d\n")


@pytest.mark.parametrize("ours, theirs, agree", [
    ("1.5: 4010 f+0x1 (/a) => 4020 free@plt+0x0 (/a)", "1.5: 4010 f+0x1 (/a) => 4020 [unknown] (/a)", True),
    ("1.5: 4010 f+0x1 (/a) => 4020 free@plt+0x0 (/a)", "1.5: 4010 g+0x1 (/a) => 4020 [unknown] (/a)", False),
    ("1.5: 4010 f+0x1 (/a) => 4020 free@plt+0x0 (/a)", "1.5: 4010 f+0x1 (/a) => 4030 [unknown] (/a)", False),
    ("1.5: 4010 f+0x1 (/a) => 4020 free@plt+0x0 (/a)", "1.5: 4010 f+0x1 (/a) => 4020 [unknown] (/b)", False),
    ("1.5: 4010 f+0x1 (/a) => 4020 free@plt+0x0 (/a)", "1.6: 4010 f+0x1 (/a) => 4020 [unknown] (/a)", False),
    ("1.5: (/a)\t    operator new@plt  ", "1.5: (/a)\t    @plt", True),
    ("1.5: (/a)\t    operator new@plt  ", "1.5: (/a)\t@plt", False),
    ("1.5: (/a)\t    free", "1.5: (/a)\t    free@plt", False)])
def test_only_the_names_of_stubs_may_differ(load, ours, theirs, agree):
    assert load("agreement").lines_agree(ours.encode(), theirs.encode()) == agree


def test_a_miss_is_listed_and_bold_in_its_table(load):
    results = load("results").Results()
    table = results.table("Speed", "Against perf.")
    table.put({"Command": "a"}, {"x": results.ratio(1234.4, 1000, "a on x")})
    table.put({"Command": "b"}, {"y": results.ratio(2.5, None, "b on y")})
    table.put({"Command": "a"}, {"y": results.ratio(19.9, 20, "a on y")})
    assert results.misses == ["a on y, target 20: 19.9"]
    assert results.markdown().splitlines() == [
        "## Speed", "", "Against perf.", "", "| Command | x | y |", "|---|---|---|",
        "| a | 1,234 | **19.9** |", "| b |  | 2.50 |"]
