"""Runs commands and measures them."""

import contextlib
import fcntl
import functools
import os
import re
import resource
import subprocess
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = Path(os.environ.get("BRANCHLINE_BUILD", ROOT / "build")).resolve()
BRANCHLINE = str(BUILD / "branchline")

# Keeps the user's ~/.perfconfig and ~/.debug out of the results, and makes runs repeatable.
ENVIRONMENT = {"PATH": os.environ["PATH"], "HOME": "/nonexistent", "PERF_CONFIG": "/dev/null",
               "LC_ALL": "C", "PYTHONHASHSEED": "0"}

Command = list[str]


class Failure(Exception):
    """A command failed, or said something unexpected."""


@dataclass
class Run:
    seconds: float
    cpu_seconds: float  # in user mode and in the kernel
    stdout: str
    stderr: str


def check(command: Command, status: int, stderr: str) -> None:
    if status != 0:
        raise Failure(f"{' '.join(command)} ended with status {status}:\n{stderr}")


def cpu_seconds_of_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def run(command: Command, stdout: int = subprocess.PIPE, stdin: int = subprocess.DEVNULL) -> Run:
    cpu_before = cpu_seconds_of_children()
    start = time.perf_counter()
    result = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE,
                            env=ENVIRONMENT, text=True, errors="replace")
    seconds = time.perf_counter() - start
    check(command, result.returncode, result.stderr)
    return Run(seconds, cpu_seconds_of_children() - cpu_before, result.stdout or "", result.stderr)


def best_seconds(command: Command, repeats: int) -> float:
    """The shortest elapsed time, with output to /dev/null."""
    return min(run(command, stdout=subprocess.DEVNULL).seconds for _ in range(repeats))


def best_in_turns(commands: list[Command], repeats: int) -> list[float]:
    """A shared machine has slow spells, which should not fall on all runs of one command."""
    rounds = [[best_seconds(command, 1) for command in commands] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds)]


def pieces_from(pipe: int) -> Iterator[bytes]:
    pipe_size = 1 << 20
    fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, pipe_size)
    while piece := os.read(pipe, pipe_size):
        yield piece
        if len(piece) < pipe_size // 16:
            time.sleep(0.002)  # a writer that must wake us for each line would run slower


@dataclass
class Stream:
    """Gigabytes of output, as they come."""
    pieces: Iterator[bytes]
    user_seconds: float = 0  # once it has ended


@contextlib.contextmanager
def streaming(command: Command) -> Iterator[Stream]:
    with tempfile.TemporaryFile("w+", errors="replace") as stderr, subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, env=ENVIRONMENT) as process:
        assert process.stdout is not None
        stream = Stream(pieces_from(process.stdout.fileno()))
        yield stream
        for _ in stream.pieces:
            pass
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        check(command, process.returncode, stderr.read())
        stream.user_seconds = usage.ru_utime


def user_seconds(command: Command) -> float:
    """The time in user mode alone, which leaves out the cost of writing to a pipe."""
    with streaming(command) as stream:
        pass
    return stream.user_seconds


def checksum(command: Command) -> int:
    with streaming(command) as stream:
        return functools.reduce(lambda value, piece: zlib.crc32(piece, value), stream.pieces, 0)


def seconds_and_peak(command: Command, stdin: int = subprocess.DEVNULL) -> tuple[float, float]:
    """The peak is of resident memory, in MiB."""
    # A child of ours would report this interpreter's peak if its own were lower.
    result = run(["/usr/bin/time", "--format", "peak: %M", *command], subprocess.DEVNULL, stdin)
    return result.seconds, number_after("peak:", result.stderr) / 1024


def peak_mebibytes(command: Command, stdin: int = subprocess.DEVNULL) -> float:
    return seconds_and_peak(command, stdin)[1]


def number_after(label: str, text: str) -> int:
    """The number that follows `label` at the start of a line."""
    found = re.search(rf"^{re.escape(label)} +(\d+)", text, re.MULTILINE)
    if found is None:
        raise Failure(f"no '{label}' in:\n{text[:1000]}")
    return int(found[1])
