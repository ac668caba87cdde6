"""How much of an instrumented profile a sample profile has.

llvm-profdata compares only profiles of one kind. So LLVM applies each to the same unoptimised IR,
and the weights that it gives to the edges of each branch and switch are compared.
"""

import re
from pathlib import Path

Weights = dict[tuple[str, str, int], int]  # by function, block and successor


def edge_weights(ir: Path) -> Weights:
    text = ir.read_text()
    nodes = {number: [int(weight) % 2**32 for weight in re.findall(r"i32 (-?\d+)", weights)]
             for number, weights in re.findall(r'^!(\d+) = !\{!"branch_weights"(.*)', text, re.MULTILINE)}
    found: Weights = {}
    function = block = ""
    for line in text.splitlines():
        if line.startswith("define "):
            # A library's inline function is not instrumented.
            function = "" if "available_externally" in line else line.partition("@")[2].partition("(")[0]
        elif label := re.match(r"([\w.]+):", line):
            block = label[1]
        elif function and (node := re.match(r"  (?:br i1|\]).*!prof !(\d+)", line)) and node[1] in nodes:
            found |= {(function, block, index): weight for index, weight in enumerate(nodes[node[1]])}
    return found


def overlap(one: Weights, other: Weights) -> float:
    """From 0 to 1: the sum, over all edges, of the smaller of an edge's two shares."""
    total, other_total = sum(one.values()), sum(other.values())
    return sum(min(weight / total, other[edge] / other_total) for edge, weight in one.items() if edge in other)
