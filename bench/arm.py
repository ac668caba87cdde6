"""One threaded program, recorded as CoreSight from AArch64 and as Intel PT from x86."""

import hashlib
import subprocess

from measure import BRANCHLINE, number_after, run
from workloads import FOLDER, Recording, written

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


def record(compiler: str, pmu: str, rounds: int) -> Recording:
    binary = FOLDER / f"words-{pmu}-{hashlib.sha1(PROGRAM.encode()).hexdigest()[:8]}"
    if not binary.exists():
        run([compiler, "-std=c++17", "-O2", "-pthread", written("words.cpp", PROGRAM),
             "-o", str(binary)])
    command = [str(binary), str(rounds)]
    path = FOLDER / f"{binary.name}-{rounds}.data"
    log = path.with_suffix(".log")
    if not (log.exists() and path.exists()):
        result = run([BRANCHLINE, "record", "--emulate", "-e", f"{pmu}//u", "-C", "0-3",
                      "-o", str(path), "--", *command], stdout=subprocess.DEVNULL)
        log.write_text(result.stderr.splitlines()[-1])
    return Recording(path, command, number_after("branchline: recorded", log.read_text()))


def record_both(least: float) -> tuple[Recording, Recording]:
    rounds = max(1, round(least / INSTRUCTIONS_PER_ROUND))
    while (on_arm := record("aarch64-linux-gnu-g++", "cs_etm", rounds)).instructions < least:
        rounds = max(rounds + 1, round(rounds * least / on_arm.instructions))
    return on_arm, record("g++", "intel_pt", rounds)
