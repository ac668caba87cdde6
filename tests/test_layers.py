"""Dependencies point down, and only formats/ knows the kinds of trace."""

import re

import pytest

from support.run import ROOT

SOURCE = ROOT / "src"
LINKS = {name: links.split() for name, links in
         re.findall(r"^layer\((\w+)([^)]*)\)", (ROOT / "CMakeLists.txt").read_text(), re.MULTILINE)}
TEXTS = {str(path.relative_to(SOURCE)): path.read_text()
         for path in sorted(SOURCE.rglob("*")) if path.suffix in (".h", ".cpp")}
INCLUDES = [(path, header) for path, text in TEXTS.items()
            for header in re.findall(r'^#include "(.*)"', text, re.MULTILINE)]


def layer_of(path):
    return path.split("/")[0]


def reach(layer):
    """The layer, and all that it links, directly or not."""
    return {layer}.union(*(reach(link) for link in LINKS[layer] if link in LINKS))


def test_every_folder_is_a_layer():
    assert {path.name for path in SOURCE.iterdir()} == set(LINKS)


def test_the_docs_list_the_layers_in_order():
    section = (ROOT / "docs/architecture.md").read_text().split("\n## Layers\n")[1].split("\n#")[0]
    assert re.findall(r"^\| `(\w+)/` \|", section, re.MULTILINE) == list(LINKS)


@pytest.mark.parametrize("layer", LINKS)
def test_a_layer_includes_only_itself_and_what_it_links(layer):
    assert reach(layer) <= set(list(LINKS)[:list(LINKS).index(layer) + 1])
    assert [(path, header) for path, header in INCLUDES
            if layer_of(path) == layer and (layer_of(header) not in reach(layer) or ".." in header)] == []


@pytest.mark.parametrize("layer, unknown", [("engine", "formats"), ("query", "perf_compat"), ("output", "perf_compat")])
def test_layers_that_stay_apart(layer, unknown):
    assert unknown not in reach(layer)


def test_only_the_table_and_a_format_itself_include_its_folder():
    assert [(path, header) for path, header in INCLUDES
            if (folder := re.match(r"formats/\w+/", header)) and not path.startswith((folder[0], "formats/table.cpp"))] == []


def test_no_reader_asks_which_hardware_it_is():
    """Recorders have to say which they write."""
    assert [path for path, text in TEXTS.items() if re.search(r"AuxtraceType(::k(?!Unknown)|;)", text)
            and not path.startswith(("formats/", "record/", "emulate/", "perfdata/preamble"))] == []
