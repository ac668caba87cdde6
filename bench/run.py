"""Compares branchline with perf on the same recordings: first the output, then the time.

A time is the best elapsed time of a few runs, with output to /dev/null. Where perf spends minutes,
it runs once, and for text only its time in user mode counts.

With one thread, whole outputs must be equal. With several, each CPU's lines must be. Only the names
of PLT stubs may differ, and how `report` groups a function's parts.
The figures are printed as they come, and at the end as Markdown.
"""

import argparse
import functools
import os
import sys
import time
from collections.abc import Callable

import answers
import arm
import contexts
import cores
import decoder
import indexed
import fleet
import flight
import memory
import mixes
import profile_sources
import quality
import ratios
import recording
import scaling
import small
import tables
from measure import Failure, run
from results import Results
from settings import Settings
from workloads import LONG_WORKLOADS, WORKLOADS


def describe_workloads(settings: Settings, results: Results) -> None:
    table = results.table("Workloads", "Emulated Intel PT on four CPUs with `--noise`. Unless stated, it has "
                                       "timing packets and return compression.")
    for workload in settings.workloads:
        traced = settings.recording(workload)
        table.put({"Name": workload.name},
                  {"What runs": workload.summary, "M instructions": f"{traced.instructions / 1e6:.0f}",
                   "MB": f"{traced.size / 1e6:.1f}", "Threads": str(traced.threads)})


PARTS: dict[str, Callable[[Settings, Results], None]] = {
    "workloads": describe_workloads,
    "mixes": mixes.measure,
    "switches": mixes.measure_memory,
    **{name: functools.partial(ratios.measure, comparison)
       for name, comparison in ratios.COMPARISONS.items()},
    "decoder": decoder.measure,
    "small": small.measure,
    "answers": answers.measure,
    "top": answers.measure_top,
    "index": indexed.measure,
    "tables": tables.measure,
    "fleet": fleet.measure,
    "profile-sources": profile_sources.measure,
    "contexts": contexts.measure,
    "quality-lua": functools.partial(quality.measure, quality.LUA),
    "quality-sqlite": functools.partial(quality.measure, quality.SQLITE),
    "arm": arm.measure,
    "cores": cores.measure,
    "serial": cores.measure_serial_share,
    "jobs": cores.measure_cost,
    "growth": memory.measure_growth,
    "memory": memory.measure,
    "scaling": scaling.measure,
    "recording": recording.measure,
    "triggers": flight.measure_triggers,
    "draining": flight.measure_rates,
}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__,
                                     formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--part", action="append", choices=PARTS, help="default: all")
    parser.add_argument("--workload", action="append", choices=[one.name for one in WORKLOADS],
                        help="default: all")
    parser.add_argument("--scale", type=float, default=1, help="shrinks the recordings, as by 0.1")
    parser.add_argument("--repeats", type=int, default=3, help="runs of each quick command")
    parser.add_argument("--whole-profile", action="store_true",
                        help=f"have perf profile all of {' and '.join(one.name for one in LONG_WORKLOADS)}, "
                             "which takes it several minutes each")
    options = parser.parse_args()
    if options.scale <= 0 or options.repeats < 1:
        parser.error("--scale and --repeats must be positive")
    return options


def main() -> int:
    options = parse_options()
    workloads = [one for one in WORKLOADS if not options.workload or one.name in options.workload]
    settings = Settings(workloads, options.scale, options.repeats, options.whole_profile)
    results = Results()
    print(f"{run(['perf', '--version']).stdout.strip()}, {len(os.sched_getaffinity(0))} cores")
    for name, measure in PARTS.items():
        if options.part and name not in options.part:
            continue
        start = time.monotonic()
        try:
            measure(settings, results)
        except Failure as failure:  # the other parts' figures are still worth having
            results.agree(False, f"the part '{name}' failed: {failure}")
        print(f"The part '{name}' took {time.monotonic() - start:.0f} s.\n")

    for miss in results.misses:
        print(f"Missed: {miss}")
    for disagreement in results.disagreements:
        print(f"Different: {disagreement}")
    if not results.misses and not results.disagreements:
        print("Outputs agree, and every target measured is met.")
    print(f"\n{results.markdown()}")
    return 1 if results.disagreements else 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except Failure as failure:
        sys.exit(f"bench: {failure}")
