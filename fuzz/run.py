#!/usr/bin/python3
"""Runs the fuzz targets. BRANCHLINE_BUILD names the build; `make fuzz` makes one."""

import argparse
import importlib
import json
import math
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from dataclasses import asdict, dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

from folder import NO_FILE, Folder
from support.run import BUILD
from support.sanitizers import KNOWN_LEAKS

TARGETS = ["perf_data", "intel", "arm", "code_files", "text", "archive", "counts"]
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=2048", "-max_len=32768"]
ENVIRONMENT = {
    "HOME": "/nonexistent", "PERF_CONFIG": "perfconfig", "SYSFS_PATH": "sys", "TZ": "UTC",
    "PATH": os.environ["PATH"],
    "ASAN_OPTIONS": "quarantine_size_mb=64:malloc_context_size=8:detect_stack_use_after_return=0",
    "LSAN_OPTIONS": KNOWN_LEAKS,
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def prepare(target: str) -> Folder:
    folder = Folder(BUILD / "fuzz" / target / "files")
    importlib.import_module(f"targets.{target}").fill(folder)
    return folder


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


@dataclass
class Tally:
    """What a target has run since its last finding."""

    seconds: float = 0  # of CPU time
    inputs: int = 0
    edges: int = 0

    @staticmethod
    def path(target: str) -> Path:
        return Path(BUILD, "fuzz", target, "tally.json")

    @classmethod
    def load(cls, target: str) -> "Tally":
        return cls(**json.loads(cls.path(target).read_text())) if cls.path(target).exists() else cls()

    def save(self, target: str) -> None:
        self.path(target).write_text(json.dumps(asdict(self)))


def run_fuzzer(folder: Folder, seconds: float, *options: str) -> Tally | None:
    """Ends it after that much CPU time. Prints the report and returns None for a finding."""
    log = folder.path.with_name("log")
    command = [str(BUILD / "fuzzer"), *LIMITS, "-close_fd_mask=2", "-print_final_stats=1",
               f"-artifact_prefix={folder.path.parent}/", *options]
    used, stopped = 0.0, False
    with log.open("w") as output, subprocess.Popen(command, cwd=folder.path, env=ENVIRONMENT,
                                                   stdin=subprocess.DEVNULL, stderr=output) as fuzzer:
        while fuzzer.poll() is None:
            used = cpu_seconds(fuzzer.pid)
            if used >= seconds and not stopped:
                fuzzer.send_signal(signal.SIGUSR1)  # asks libFuzzer to end
                stopped = True
            time.sleep(0.2)
    text = log.read_text(errors="replace")
    if fuzzer.returncode != 0:
        report = re.split(r"(?m)^#[0-9].*", text)[-1]
        print(f"{folder.path.parent.name}: a finding after {used:.0f} s\n{report}", flush=True)
        return None
    return Tally(used, int(re.findall(r"number_of_executed_units: (\d+)", text)[-1]),
                 max(map(int, re.findall(r" cov: (\d+)", text)), default=0))


def try_seeds(target: str) -> bool:
    tally = run_fuzzer(prepare(target), math.inf, "-runs=0", "seeds")
    if tally:
        print(f"{target}: {tally.inputs} seeds are clean", flush=True)
    return tally is not None


def fuzz(target: str, seconds: int, top_up: bool) -> bool:
    total = Tally.load(target) if top_up else Tally()
    if total.seconds < seconds:
        folder = prepare(target)
        corpus = folder.path.with_name("corpus")
        corpus.mkdir(exist_ok=True)
        dictionary = ["-dict=dictionary"] if folder.read("dictionary") else []
        added = run_fuzzer(folder, seconds - total.seconds, "-entropic_scale_per_exec_time=1",
                           *dictionary, str(corpus), "seeds")
        if added is None:
            Tally().save(target)
            return False
        total = Tally(total.seconds + added.seconds, total.inputs + added.inputs, added.edges)
        total.save(target)
    print(f"{target}: clean for {total.seconds:.0f} s of CPU time, {total.inputs} inputs, "
          f"{total.edges} edges", flush=True)
    return True


def unpack(target: str, finding: Path) -> None:
    """Puts an input in its place, and prints the command that reads it."""
    folder, data = prepare(target), finding.read_bytes()
    file, commands = folder.subjects[data[0] % len(folder.subjects)]
    folder.write("input" if file == NO_FILE else file, data[2:])
    value = data[2:].partition(b"\0")[0].decode(errors="surrogateescape")
    words = [word.replace("{}", value) for word in commands[data[1] % len(commands)]]
    line = shlex.join([str(BUILD / "branchline"), *words]).replace("'{pipe}'", "<(cat input)")
    sys.stdout.buffer.write(os.fsencode(f"cd {shlex.quote(str(folder.path))} && {line}\n"))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"of {', '.join(TARGETS)}")
    parser.add_argument("--seconds", type=int, default=600,
                        help="CPU time for each target (default: 600)")
    parser.add_argument("--top-up", action="store_true",
                        help="count the time of earlier runs, back to the last finding")
    parser.add_argument("--seeds", action="store_true", help="only try the seeds")
    parser.add_argument("--unpack", type=Path, metavar="FINDING",
                        help="turn a target's finding into files and a command line")
    options = parser.parse_args()
    if not set(options.targets) <= set(TARGETS) or (options.unpack and len(options.targets) != 1):
        parser.error(f"name {'one' if options.unpack else 'any'} of {', '.join(TARGETS)}")
    if options.unpack:
        unpack(options.targets[0], options.unpack)
        return 0
    clean = [try_seeds(target) if options.seeds else fuzz(target, options.seconds, options.top_up)
             for target in options.targets or TARGETS]
    return int(not all(clean))


if __name__ == "__main__":
    sys.exit(main())
