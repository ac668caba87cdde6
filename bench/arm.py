"""One threaded program, recorded as CoreSight from AArch64 and as Intel PT from x86."""

import hashlib

from agreement import first_difference
from commands import JOBS, PROFILE, SPARSE, adds_up, ours, perfs, title
from measure import BUILD, Command, best_seconds, number_after, run
from results import Results, figure
from settings import Settings
from workloads import FOLDER, Recording, record_once, written

PROGRAM = """
#include <algorithm>
#include <map>
#include <random>
#include <sstream>
#include <thread>
#include <vector>

static void count_words(int seed, int rounds) {
  std::mt19937 random(seed);
  for (int round = 0; round < rounds; ++round) {
    std::stringstream text;
    for (int i = 0; i < 500; ++i) text << "word" << random() % (1 + random() % 400) << ' ';
    std::map<std::string, int> counts;
    for (std::string word; text >> word;) ++counts[word];
    std::vector<std::pair<int, std::string>> ranks;
    for (const auto& [word, count] : counts) ranks.emplace_back(count, word);
    std::sort(ranks.begin(), ranks.end());
  }
}

int main(int, char** argv) {
  std::vector<std::thread> threads;
  for (int i = 0; i < 6; ++i) threads.emplace_back(count_words, i, std::atoi(argv[1]));
  for (std::thread& thread : threads) thread.join();
}
"""
INSTRUCTIONS_PER_ROUND = 5.9e6  # roughly
INSTRUCTIONS = 220e6
SPARSE_FIELDS = [*SPARSE, "-F", "cpu,tid,ip,sym,dso"]  # perf 6.1 has no times for CoreSight


def record(compiler: str, pmu: str, rounds: int) -> Recording:
    binary = FOLDER / f"words-{pmu}-{hashlib.sha1(PROGRAM.encode()).hexdigest()[:8]}"
    if not binary.exists():
        run([compiler, "-std=c++17", "-O2", "-pthread", written("words.cpp", PROGRAM),
             "-o", str(binary)])
    return record_once(FOLDER / f"{binary.name}-{rounds}.data", ["-e", f"{pmu}//u", "-C", "0-3"],
                       [str(binary), str(rounds)])


def record_coresight(scale: float) -> Recording:
    least = INSTRUCTIONS * scale
    rounds = max(1, round(least / INSTRUCTIONS_PER_ROUND))
    while (recording := record("aarch64-linux-gnu-g++", "cs_etm", rounds)).instructions < least:
        rounds = max(rounds + 1, round(rounds * least / recording.instructions))
    return recording


def measure(settings: Settings, results: Results) -> None:
    recording = record_coresight(settings.scale)
    on_x86 = record("g++", "intel_pt", rounds=int(recording.command[1]))
    perf = run(perfs(SPARSE_FIELDS, recording))
    opencsd = run([str(BUILD / "opencsd_count"), str(recording.path)])
    checks = {"OpenCSD's count": number_after("instructions:", opencsd.stdout) == recording.instructions,
              "count from the same program's Intel PT": adds_up(on_x86, JOBS[-1])}
    for jobs in JOBS:
        samples = run(ours(SPARSE_FIELDS, recording, jobs)).stdout
        checks[f"samples from CoreSight with --jobs {jobs}"] = first_difference(
            [samples.encode()], [perf.stdout.encode()], by_cpu=True) is None
        checks[f"count from CoreSight with --jobs {jobs}"] = adds_up(recording, jobs)
    if not all([results.agree(agreed, what) for what, agreed in checks.items()]):
        return

    def rate(arguments: Command, traced: Recording, jobs: int) -> float:
        return traced.instructions / best_seconds(ours(arguments, traced, jobs), settings.repeats)

    table = results.table("CoreSight", "A threaded program on four emulated CPUs that share one sink: "
                          f"{recording.instructions / 1e6:.0f} M instructions in "
                          f"{recording.size / 1e6:.0f} MB. Rates are in M instructions/s.")
    for arguments, jobs, reference, theirs, target in [
            (SPARSE, 2, "perf", recording.instructions / perf.seconds, 50),
            (SPARSE, 1, "OpenCSD, called directly", recording.instructions / opencsd.seconds, 50),
            (PROFILE, 2, "branchline on the same program's Intel PT", rate(PROFILE, on_x86, 2), 0.5)]:
        name, own = title(arguments), rate(arguments, recording, jobs)
        table.put({"Command": name, "Jobs": str(jobs)},
                  {"Rate": figure(own / 1e6), "Against": reference, "Its rate": figure(theirs / 1e6),
                   "Ratio": results.ratio(own / theirs, target,
                                          f"{name} on CoreSight against {reference}"),
                   "Target": str(target)})
