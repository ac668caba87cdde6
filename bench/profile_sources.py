"""Compiler profiles from samples of last branches, and of many binaries at once."""

import hashlib
import re

from arm import INSTRUCTIONS_PER_ROUND, PROGRAM
from measure import BRANCHLINE, Command, best_in_turns, best_seconds, run
from results import Results, figure
from settings import Settings
from workloads import CC1PLUS, FOLDER, PROCESSES, record_once, written

PROFGEN = "/usr/lib/llvm-19/bin/llvm-profgen"
INSTRUCTIONS = 220e6
BINARIES = 10


def ours(path: str, *options: str) -> Command:
    return [BRANCHLINE, "profile", "-i", path, "--jobs", "2", *options]


def branches_in(text: str) -> set[str]:
    """Without those from other files."""
    return set(re.findall(r"\b\w{1,8}->\w{1,8}:\d+", text))


def measure_samples(settings: Settings, results: Results) -> None:
    binary = FOLDER / f"words-sampled-{hashlib.sha1(PROGRAM.encode()).hexdigest()[:8]}"
    if not binary.exists():
        # llvm-profgen knows one load address, so the program has a fixed one.
        run(["clang++-19", "-std=c++17", "-O2", "-g", "-fdebug-info-for-profiling", "-no-pie", "-pthread",
             written("words.cpp", PROGRAM), "-o", str(binary)])
    rounds = max(1, round(INSTRUCTIONS * settings.scale / INSTRUCTIONS_PER_ROUND))
    traced = record_once(FOLDER / f"{binary.name}-{rounds}.data", ["-e", "intel_pt//u"], [str(binary), str(rounds)])
    samples, script, theirs = (traced.path.with_suffix(suffix) for suffix in (".lbr", ".script", ".prof"))
    run([BRANCHLINE, "inject", "-i", str(traced.path), "--itrace=i1009il32", "--strip", "-o", str(samples)])

    with script.open("w") as file:
        perf = run(["perf", "script", "-i", str(samples), "--show-mmap-events", "-F", "ip,brstack"], stdout=file.fileno())
    profgen = [PROFGEN, "--binary", str(binary), "--perfscript", str(script), "--format=text", "-o", str(theirs)]
    peers = perf.seconds + best_seconds(profgen, 1)
    run([*profgen, "--skip-symbolization"])
    # We also have the branches of the PLT.
    agreed = set() < branches_in(theirs.read_text()) <= branches_in(
        run(ours(str(samples), "--binary", str(binary), "--format", "llvm-profgen")).stdout)
    own = best_seconds(ours(str(samples), "--binary", str(binary), "--format", "llvm"), settings.repeats)
    megabytes = samples.stat().st_size / 1e6
    for path in samples, script, theirs:
        path.unlink()
    if not results.agree(agreed, "branches of samples, against llvm-profgen's"):
        return
    table = results.table("Profiles from samples", "`profile --format llvm` with two jobs, from samples of the last 32 "
                          "branches, which were made of a threaded C++ program's trace.")
    table.put({"MB": f"{megabytes:.0f}"},
              {"Seconds": figure(own), "`perf script` and llvm-profgen": figure(peers),
               "Ratio": results.ratio(peers / own, 20, "a profile from samples"), "Target": "20"})


def measure_binaries(settings: Settings, results: Results) -> None:
    table = results.table("Profiles of several binaries", "`profile` with two jobs, in seconds: "
                          f"the binary with the most branches, and the {BINARIES} with the most in one pass.")
    for workload in (one for one in (CC1PLUS, PROCESSES) if one in settings.workloads):
        path = str(settings.recording(workload).path)
        rows = [line.split(maxsplit=3) for line in run(ours(path, "--list")).stdout.splitlines()]
        rows = sorted((row for row in rows if row[3].startswith("/")), key=lambda row: -int(row[1]))[:BINARIES]
        folder, alone = FOLDER / "profiles", FOLDER / "profile"
        for form, extension in ("bolt", "branches"), ("autofdo", "txt"):
            commands = [ours(path, "--format", form, "--binary", rows[0][3], "-o", str(alone)),
                        ours(path, "--format", form, *(f"--binary={row[3]}" for row in rows), "-o", str(folder))]
            one, several = best_in_turns(commands, settings.repeats)
            what = f"{form} of {len(rows)} binaries of {workload.name} against one"
            if results.agree(alone.read_text() == (folder / f"{rows[0][0]}.{extension}").read_text(), what):
                table.put({"Workload": workload.name, "Format": f"`{form}`"},
                          {"Binaries": str(len(rows)), "One": figure(one), "All": figure(several),
                           "Ratio": results.judge(figure(several / one), several <= 1.5 * one, f"{what}, target 1.5"),
                           "Target": "at most 1.5"})


def measure(settings: Settings, results: Results) -> None:
    measure_samples(settings, results)
    measure_binaries(settings, results)
