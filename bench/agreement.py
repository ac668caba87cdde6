"""Compares our output with perf's, allowing only for what docs/differences.md lists."""

import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

# What comes before a stub's name, and the binary after it.
STUB = re.compile(rb"(.*?(?:\b[0-9a-f]{4,} |\t *))(?:.*@plt|\.i?plt\S*?)(?:\+0x\w+)?( \(.*\))? *")
REPORT_ROW = re.compile(r"^ *[\d.]+% +(\d+) +(\S+) +(\S+) +\[.\] (.*?) *$", re.MULTILINE)


@functools.lru_cache(1 << 16)
def places_agree(ours: bytes, theirs: bytes) -> bool:
    """perf misnames PLT stubs, and pads the end of a line by the names before it."""
    if ours.rstrip(b" ") == theirs.rstrip(b" "):
        return True
    stub = STUB.fullmatch(ours)
    return stub is not None and theirs.startswith(stub[1]) and theirs.rstrip(b" ").endswith(stub[2] or b"")


def lines_agree(ours: bytes, theirs: bytes) -> bool:
    start = ours.find(b": ") + 1  # leaves out the time, so that the rest repeats
    our_places, their_places = ours[start:].split(b"=>"), theirs[start:].split(b"=>")
    return (ours[:start] == theirs[:start] and len(our_places) == len(their_places)
            and all(map(places_agree, our_places, their_places)))


def lines_in(pieces: Iterable[bytes], by_cpu: bool) -> Iterator[dict[bytes, list[bytes]]]:
    rest = b""
    for piece in pieces:
        *lines, rest = (rest + piece).split(b"\n")
        queues = defaultdict(list, {} if by_cpu else {b"": lines})
        for line in lines if by_cpu else ():
            start = line.find(b"[")
            queues[line[start:start + len("[000]")]].append(line)
        yield queues
    if rest:
        yield {b"unfinished": [rest]}


def first_difference(ours: Iterable[bytes], theirs: Iterable[bytes], by_cpu: bool) -> str | None:
    """Reads gigabytes of `script`'s text as they come. `by_cpu` leaves out the order between CPUs."""
    sources = lines_in(ours, by_cpu), lines_in(theirs, by_cpu)
    waiting = defaultdict[bytes, tuple[list[bytes], list[bytes]]](lambda: ([], []))
    counts = [0, 0]
    while True:
        side = int(counts[1] < counts[0])
        queues = next(sources[side], None)
        if queues is None:
            side = 1 - side
            queues = next(sources[side], None) if counts[0] == counts[1] else None
        if queues is None:
            return "some lines have no counterpart" if any(map(any, waiting.values())) else None
        for cpu, lines in queues.items():
            counts[side] += len(lines)
            waiting[cpu][side].extend(lines)
            our_lines, their_lines = waiting[cpu]
            for our_line, their_line in zip(our_lines, their_lines):
                if our_line != their_line and not lines_agree(our_line, their_line):
                    return f"ours: {our_line!r}\nperf: {their_line!r}"
            compared = min(len(our_lines), len(their_lines))
            del our_lines[:compared], their_lines[:compared]


def counts_in_report(report: str) -> Counter[tuple[str, str, str]]:
    """By command, binary and name, from `report -n`. Stubs and code without a name are added up."""
    counts = Counter[tuple[str, str, str]]()
    for count, command, binary, name in REPORT_ROW.findall(report):
        # perf 6.1 takes stubs for part of _init.
        is_named = not re.search(r"^0x|^0+$|\+0x|@plt|^\.i?plt|^_init$", name)
        # We join a function's parts, and tell namesakes apart.
        function = re.sub(r"\.cold(\.\d+)?$|[@(].*", "", name)
        counts[command, binary, function if is_named else ""] += int(count)
    return counts
