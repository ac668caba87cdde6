#!/usr/bin/python3
"""Runs the fuzz targets. BRANCHLINE_BUILD names the build; `make fuzz` makes one."""

import argparse
import importlib
import os
import re
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "tests"))

from folder import NO_FILE, Folder
from support.run import BUILD

TARGETS = ["perf_data", "intel", "arm", "code_files", "text"]
LIMITS = ["-rss_limit_mb=2048", "-malloc_limit_mb=2048", "-max_len=32768"]
ENVIRONMENT = {
    "HOME": "home", "PERF_CONFIG": "perfconfig", "SYSFS_PATH": "sys", "TZ": "UTC",
    "PATH": os.environ["PATH"],
    "ASAN_OPTIONS": "quarantine_size_mb=64:malloc_context_size=8:detect_stack_use_after_return=0",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def prepare(target: str) -> Folder:
    folder = Folder(BUILD / "fuzz" / target / "files")
    importlib.import_module(f"targets.{target}").fill(folder)
    return folder


def cpu_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def fuzz(target: str, seconds: int) -> bool:
    """Runs until a finding, or for that much CPU time. With 0 it only tries the seeds."""
    folder = prepare(target)
    corpus, log = folder.path.with_name("corpus"), folder.path.with_name("log")
    corpus.mkdir(exist_ok=True)
    command = [str(BUILD / "fuzzer"), *LIMITS, "-close_fd_mask=2", "-print_final_stats=1",
               f"-artifact_prefix={folder.path.parent}/", "-entropic_scale_per_exec_time=1"]
    if folder.read("dictionary"):
        command.append("-dict=dictionary")
    command += [str(corpus), "seeds"] if seconds else ["-runs=0", "seeds"]
    used, stopped = 0.0, False
    with log.open("w") as output, subprocess.Popen(command, cwd=folder.path, env=ENVIRONMENT,
                                                   stdin=subprocess.DEVNULL, stderr=output) as fuzzer:
        while fuzzer.poll() is None:
            used = cpu_seconds(fuzzer.pid)
            if 0 < seconds <= used and not stopped:
                fuzzer.send_signal(signal.SIGUSR1)  # asks libFuzzer to end
                stopped = True
            time.sleep(0.2)
    text = log.read_text(errors="replace")
    if fuzzer.returncode != 0:
        print(f"{target}: a finding after {used:.0f} s\n{re.split(r'(?m)^#[0-9].*', text)[-1]}")
        return False
    runs = re.findall(r"number_of_executed_units: (\d+)", text)[-1]
    edges = (re.findall(r" cov: (\d+)", text) or ["no count of"])[-1]
    print(f"{target}: clean for {used:.0f} s of CPU time, {runs} inputs, {edges} edges", flush=True)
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
                        help="CPU time for each target (default: 600); 0 tries only the seeds")
    parser.add_argument("--unpack", type=Path, metavar="FINDING",
                        help="turn a target's finding into files and a command line")
    options = parser.parse_args()
    if not set(options.targets) <= set(TARGETS) or (options.unpack and len(options.targets) != 1):
        parser.error(f"name {'one' if options.unpack else 'any'} of {', '.join(TARGETS)}")
    if options.unpack:
        unpack(options.targets[0], options.unpack)
        return 0
    return int(not all([fuzz(target, options.seconds) for target in options.targets or TARGETS]))


if __name__ == "__main__":
    sys.exit(main())
