"""Runs commands and measures them."""

import fcntl
import hashlib
import os
import re
import subprocess
import tempfile
import time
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


@dataclass(frozen=True)
class Output:
    size: int
    digest: str


@dataclass
class Run:
    seconds: float
    stdout: str
    stderr: str


def check(command: Command, status: int, stderr: str) -> None:
    if status != 0:
        raise Failure(f"{' '.join(command)} ended with status {status}:\n{stderr}")


def run(command: Command, stdout: int = subprocess.PIPE, stdin: int = subprocess.DEVNULL) -> Run:
    start = time.perf_counter()
    result = subprocess.run(command, stdin=stdin, stdout=stdout, stderr=subprocess.PIPE,
                            env=ENVIRONMENT, text=True, errors="replace")
    seconds = time.perf_counter() - start
    check(command, result.returncode, result.stderr)
    return Run(seconds, result.stdout or "", result.stderr)


def best_seconds(command: Command, repeats: int) -> float:
    """The shortest elapsed time, with output to /dev/null."""
    return min(run(command, stdout=subprocess.DEVNULL).seconds for _ in range(repeats))


def hash_output(command: Command) -> tuple[Output, float]:
    """Hashes gigabytes of output as they come. Also returns the command's time in user mode."""
    pipe_size = 1 << 20
    digest = hashlib.sha1()
    size = 0
    with tempfile.TemporaryFile("w+", errors="replace") as stderr, subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr, env=ENVIRONMENT) as process:
        assert process.stdout is not None
        pipe = process.stdout.fileno()
        fcntl.fcntl(pipe, fcntl.F_SETPIPE_SZ, pipe_size)
        while piece := os.read(pipe, pipe_size):
            digest.update(piece)
            size += len(piece)
            if len(piece) < pipe_size // 16:
                time.sleep(0.002)  # a writer that must wake us for each line would run slower
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        stderr.seek(0)
        check(command, process.returncode, stderr.read())
    return Output(size, digest.hexdigest()), usage.ru_utime


def peak_mebibytes(command: Command, stdin: int = subprocess.DEVNULL) -> float:
    # A child of ours would report this interpreter's peak if its own were lower.
    result = run(["/usr/bin/time", "--format", "peak: %M", *command], subprocess.DEVNULL, stdin)
    return number_after("peak:", result.stderr) / 1024


def number_after(label: str, text: str) -> int:
    """The number that follows `label` at the start of a line."""
    found = re.search(rf"^{re.escape(label)} +(\d+)", text, re.MULTILINE)
    if found is None:
        raise Failure(f"no '{label}' in:\n{text[:1000]}")
    return int(found[1])
