"""Reads call stacks back from `flame`, `timeline` and `script`."""

import json
import re
from collections import Counter
from dataclasses import dataclass

from support.run import branchline


def folded(path, *options, weight="instructions"):
    """The weight of each stack."""
    output = branchline("flame", "-i", path, "--folded", "--weight", weight, *options).stdout
    return {stack: int(count) for stack, _, count in
            (line.rpartition(" ") for line in output.splitlines())}


def stacks_of(stacks, *names):
    """Those that end in one of the functions, without what lies below `main`."""
    return {re.sub(".*;main;", "main;", stack) for stack in stacks if stack.split(";")[-1] in names}


def call_chains(path, *options):
    """The names in each sample's chain, root first."""
    output = branchline("script", "-i", path, "-F", "ip,sym", *options).stdout
    return [[line.split(maxsplit=1)[1] for line in reversed(sample.splitlines()) if line.strip()]
            for sample in output.split("\n\n") if sample.strip()]


def with_bare_names(weights):
    """Namesakes are told apart only within one result, so parts of a trace may name them otherwise."""
    bare = Counter()
    for stack, weight in weights.items():
        bare[re.sub(r"@[^;]*", "", stack)] += weight
    return bare


@dataclass
class Slice:
    name: str
    parent: "Slice"
    start: int
    end: int = None

    @property
    def stack(self):
        """Root first."""
        names, one = [], self
        while one:
            names.append(one.name)
            one = one.parent
        return names[::-1]


def slices_of(speedscope):
    """All threads' slices, by start. They must nest, and time must not go back."""
    names = [frame["name"] for frame in speedscope["shared"]["frames"]]
    slices = []
    for profile in speedscope["profiles"]:
        running, now = [], 0
        for event in profile["events"]:
            assert now <= event["at"] <= profile["endValue"]
            now, name = event["at"], names[event["frame"]]
            if event["type"] == "O":
                running.append(Slice(name, running[-1] if running else None, now))
                slices.append(running[-1])
            else:
                assert running[-1].name == name
                running.pop().end = now
        assert running == []
    return sorted(slices, key=lambda one: one.start)


def timeline(path, *options):
    result = branchline("timeline", "-i", path, "--format", "speedscope", "-o", "-", *options)
    return slices_of(json.loads(result.stdout))
