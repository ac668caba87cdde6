"""Runs tests/programs/flight.c under a flight recorder, and reads what was kept."""

import json
import os

from support.emulated import program
from support.run import ROOT, branchline

INCLUDE = f"-I{ROOT}/include"


def flight(*flags, prefix=""):
    return program("flight.c", INCLUDE, *flags, prefix=prefix)


def plugin(prefix=""):
    return program("flight_plugin.c", INCLUDE, "-shared", "-fPIC", prefix=prefix)


def the_line(source):
    lines = (ROOT / "tests/programs" / source).read_text().splitlines()
    return f"{source}:{1 + next(n for n, line in enumerate(lines) if line.endswith('// the line'))}"


def control(data):
    """The option that the step `wait` needs."""
    for name in ("commands", "acks"):
        os.mkfifo(data.parent / name)
    return f"--control=fifo:{data.parent}/commands,{data.parent}/acks"


def kept(data):
    """Oldest first."""
    return sorted(data.parent.glob(f"{data.name}.[0-9]*"))


def ask(command, path, *options):
    return json.loads(branchline(*command.split(), "--json", "-i", path, *options).stdout)


def numbers(path):
    return [mark["number"] for mark in ask("marks", path)["marks"]]


def trigger_of(path):
    (trigger,) = ask("marks", path)["triggers"]
    return trigger


def marks_during(path, trigger):
    window = ",".join(f"{time // 10**9}.{time % 10**9:09}" for time in (trigger["start"] - 1, trigger["time"] + 1))
    return [mark["number"] for mark in ask("marks", path, "--time", window, "--tid", trigger["tid"])["marks"]]
