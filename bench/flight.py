"""What each trigger costs, and how fast the rings can be emptied."""

import importlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measure import BRANCHLINE, ENVIRONMENT, ROOT, Command, check, run
from results import Results, figure
from settings import Settings

PLAIN = "--keep 1"
# Each case's options, and the program's further arguments.
TRIGGERS: dict[str, tuple[str, Command]] = {
    "plain snapshot mode": (PLAIN, []),
    "`--trigger`, never reached": (f"{PLAIN} --trigger never", []),
    "`--trigger`, reached in one call of 5,000": (f"{PLAIN} --trigger rare", []),
    "`--trigger-slower`, never slow": (f"{PLAIN} --trigger-slower handle=1s", []),
    "`--trigger-slower`, one slow call in 5,000": (f"{PLAIN} --trigger-slower handle=10us", []),
    "`--trigger-crash`": (f"{PLAIN} --trigger-crash", []),
    "a mark in each call": (PLAIN, ["marked"]),
}
DRAINS = {"perf": "perf record --no-bpf-event --buildid-mmap", "branchline": "branchline record",
          "branchline `--threads`": "branchline record --threads"}


def compiled(source: str, folder: Path) -> Path:
    binary = folder / Path(source).stem
    run(["gcc", "-O2", "-static", "-pthread", f"-I{ROOT}/include", str(ROOT / "bench" / source), "-o", str(binary)])
    return binary


def recorded(arguments: Command, folder: Path) -> tuple[float, float]:
    """What the program prints, and the recorder's own CPU seconds, without its children's."""
    command = [BRANCHLINE, "record", "-q", "-o", str(folder / "perf.data"), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, env=ENVIRONMENT, text=True) as process:
        os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOWAIT)
        fields = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()
        stdout, stderr = process.communicate()
    check(command, process.returncode, stderr)
    return float(stdout), (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def measure_triggers(settings: Settings, results: Results) -> None:
    table = results.table("Triggers", "A call's CPU time is native, under a recorder of `cpu-clock` at 100 Hz; "
                          "`--trigger-slower` needs trace, and does nothing to the program.\n"
                          "The recorder's CPU time is for an emulated run, and so includes making the trace.")
    emulated_calls, native_calls = int(500_000 * settings.scale), int(10_000_000 * settings.scale)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        program = str(compiled("triggered.c", folder))
        for case, (options, more) in TRIGGERS.items():
            emulated = ["--emulate", *options.split(), program, str(emulated_calls), *more]
            native = ["-e", "cpu-clock:u", "-F", "100", *options.split(), program, str(native_calls), *more]
            seconds = min(recorded(emulated, folder)[1] for _ in range(settings.repeats))
            call = "" if "slower" in options else figure(min(recorded(native, folder)[0] for _ in range(settings.repeats)))
            table.put({"Trigger": case}, {"A call, ns": call, "The recorder, ns for a call": figure(seconds * 1e9 / emulated_calls)})


def measure_rates(settings: Settings, results: Results) -> None:
    sys.path.append(str(ROOT / "tests"))
    guest = importlib.import_module("support.guest")
    if not list(guest.KERNELS.glob("vmlinuz-*")):
        print("The rates need the guest's kernel, which 'make test' fetches.")
        return
    table = results.table("Draining", "The highest rate without loss from two CPUs of the stand-in PMU, in a guest under "
                          "QEMU's emulation, so only the ratio means anything.\nWith ≥, the source could go no faster.")
    with tempfile.TemporaryDirectory() as name:
        root = Path(name) / "root"
        guest.install(root, compiled("standin_load.c", Path(name)), "load")
        lines = [f"{tool} -q -e intel_pt//u -m ,1M -o /tmp/data /load >>{number}; rm /tmp/data\n"
                 for number, tool in enumerate(DRAINS.values())]
        out = guest.boot(root, "".join(lines * settings.repeats))
        best = [max((int(rate), lost == "1") for rate, lost in map(str.split, (out / str(number)).read_text().splitlines()))
                for number in range(len(DRAINS))]
    for tool, (rate, has_lost) in zip(DRAINS, best):
        table.put({"Recorder": tool}, {"MB/s": f"{'' if has_lost else '≥ '}{rate}",
                                       "Against perf": results.ratio(rate / max(best[0][0], 1), None, tool)})
