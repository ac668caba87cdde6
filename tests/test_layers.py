"""Dependencies point down."""

import re

import pytest

from support.run import ROOT

SOURCE = ROOT / "src"
LAYERS = re.findall(r"^layer\((\w+)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)


def includes(folder):
    """Pairs of a file under `folder` and a header of ours that it includes."""
    return [(str(path.relative_to(SOURCE)), header)
            for path in sorted(folder.rglob("*")) if path.suffix in (".h", ".cpp")
            for header in re.findall(r'^#include "(.*)"', path.read_text(), re.MULTILINE)]


def test_every_folder_is_a_layer():
    assert {path.name for path in SOURCE.iterdir()} <= set(LAYERS)


@pytest.mark.parametrize("layer", LAYERS)
def test_a_layer_includes_only_itself_and_those_below(layer):
    allowed = tuple(f"{name}/" for name in LAYERS[:LAYERS.index(layer) + 1])
    assert [pair for pair in includes(SOURCE / layer)
            if not pair[1].startswith(allowed) or ".." in pair[1]] == []


def test_decoders_do_not_know_perf_data():
    """Their tests may need records to make a history."""
    assert [(path, header) for path, header in includes(SOURCE / "decode")
            if header.startswith("perfdata/") and not path.endswith("_test.cpp")] == []


def test_decoders_do_not_know_each_other():
    assert [(path, header) for path, header in includes(SOURCE / "decode")
            if re.match(r"decode/\w+/", header) and header.split("/")[1] != path.split("/")[1]] == []
