"""Compares reports whose ties may be in any order."""

import difflib
import re

from .run import branchline, perf

TIP = re.compile(r"#\n# \(.*\)\n#\n\Z")
ROW = re.compile(r" {1,5}\d+\.\d\d%")
GRAPH_LINES = re.compile(r"^[ |]+")


def canonical(report):
    """The report's lines, with the rows of each run of equal percentages sorted. The lines of a
    row's graph are sorted too, and lose the bars, which depend on the order of ties."""
    blocks = []
    for line in TIP.sub("", report).split("\n"):
        if ROW.match(line) or line.startswith("#") or not blocks:
            blocks.append([line])
        elif line:
            blocks[-1].append(GRAPH_LINES.sub(lambda bars: " " * len(bars[0]), line))
    run, previous, keyed = 0, None, []
    for head, *graph in blocks:
        figure = ROW.match(head) and ROW.match(head)[0]
        run += not figure or figure != previous
        previous = figure
        keyed.append((run, head, sorted(graph)))
    return [line for _, head, graph in sorted(keyed) for line in (head, *graph)]


def difference(ours, theirs):
    lines = difflib.unified_diff(canonical(theirs), canonical(ours), "perf", "ours", n=1, lineterm="")
    return "\n".join(list(lines)[:40])


def same_report(*arguments, **options):
    """Checks that both tools give one report, and returns it."""
    ours = branchline("report", "--stdio", *arguments, **options).stdout
    theirs = perf("report", "--stdio", "-f", *arguments, **options).stdout
    assert not (lines := difference(ours, theirs)), lines
    assert ours.count("\n") == TIP.sub("", theirs).count("\n")
    return ours
