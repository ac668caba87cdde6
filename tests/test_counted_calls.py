"""latency, flame and profile against generated programs' own counts of their calls.

BRANCHLINE_SEEDS=N tries N programs with each toolchain, in place of one.
"""

import json
import os
import re
from collections import Counter, defaultdict

import pytest

from support.counted_programs import generate
from support.emulated import record, record_arm
from support.run import branchline, run
from support.stacks import folded

TOOLCHAINS = [
    "gcc -O0 -fuse-ld=bfd -no-pie",
    "gcc -O3 -fuse-ld=gold",
    "g++ -O2 -fuse-ld=mold -fcf-protection",
    "g++ -O3 -fuse-ld=bfd",
    "clang-19 -O2 -fuse-ld=lld -fbasic-block-sections=all -funique-basic-block-section-names",
    "clang++-19 -Os -fuse-ld=mold",
    "aarch64-linux-gnu-gcc -O3 -static",
    "aarch64-linux-gnu-g++ -O2 -freorder-blocks-and-partition -static"]


def name_in_source(shown):
    return re.match(r"(?:int )?(?:\w+::)?(\w+)", shown)[1]


@pytest.mark.parametrize("seed", range(int(os.environ.get("BRANCHLINE_SEEDS", 1))))
@pytest.mark.parametrize("toolchain", TOOLCHAINS)
def test_counts_are_the_programs_own(toolchain, seed, tmp_path):
    functions, files = generate(f"{toolchain} {seed}", is_cpp="++" in toolchain)
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    run(*toolchain.split(), "-w", "-Wl,--as-needed", *files, "-o", "app", cwd=tmp_path)
    binary = tmp_path / "app"
    recording = (record_arm if "aarch64" in toolchain else record)(tmp_path / "perf.data", binary)
    counts = list(map(int, recording.stdout.split()))
    by_name = Counter()
    for function, count in zip(functions, counts, strict=True):
        by_name[function.name] += count

    def calls(name):
        result = json.loads(branchline("latency", "--json", "-i", recording.path, name).stdout)
        assert result["incomplete"] == 0
        assert result["calls"] == sum(match["calls"] for match in result["matched"])
        return result["calls"]

    # The C library has static functions too, so the source file is given for those.
    for function in functions:
        if function.is_static:
            assert calls(f"{list(files)[function.unit]}:{function.name}") == counts[function.number]
        elif function.scope or function.kind != "int":
            assert calls(f"{function.prefix}{function.name}(int, {function.kind})") == counts[function.number]
    assert [calls(name) for name in ("scan", "walk")] == [by_name["scan"], by_name["walk"]]

    ticks, owners = Counter(), defaultdict(set)
    for stack, weight in folded(recording.path).items():
        *_, caller, leaf = ["", *stack.split(";")]
        if leaf.startswith("tick_"):
            function = functions[int(leaf.removeprefix("tick_"))]
            assert name_in_source(caller) == function.name
            ticks[function.number] += weight
            owners[caller].add(function.number)
        assert not re.search(r"\.cold|\.__part", stack)
    assert [ticks[function.number] for function in functions] == counts
    assert all(len(numbers) == 1 for numbers in owners.values())

    symbols = re.findall(r"^(\w+) [TtWw] (.*)$", run("llvm-nm-19", "-C", binary).stdout, re.M)
    entries = {int(address, 16): name_in_source(name) for address, name in symbols
               if re.match(r"\w", name) and not re.search(r"\.cold|\.__part", name)}
    entered = Counter()
    text = branchline("profile", "-i", recording.path, "--binary", binary, "--format", "bolt").stdout
    for kind, _, target, count, *_ in (line.split() for line in text.splitlines() if line[:2] == "B "):
        if not target.startswith("X"):
            entered[entries.get(int(target, 16))] += int(count)
    assert {name: entered[name] for name in by_name} == by_name
