"""The benchmark's own means of comparing outputs and of reporting."""

import importlib

import pytest

from support.run import ROOT


@pytest.fixture
def load(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    return importlib.import_module


def test_comparing_by_cpu_overlooks_only_their_order_and_trailing_spaces(load):
    digest = load("measure").hash_by_cpu
    expected = digest([b"7 [000] a\n7 [000] b\n8 [001] c\n"])
    assert digest([b"8 [001] c  \n7 [0", b"00] a\n7 [000] b\n"]) == expected
    for other in (b"7 [000] b\n7 [000] a\n8 [001] c\n", b"7 [000] a\n7 [000]  b\n8 [001] c\n",
                  b"7 [000] a\n8 [001] c\n", b"7 [000] a\n7 [000] b\n8 [001] c\ncut"):
        assert digest([other]) != expected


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
