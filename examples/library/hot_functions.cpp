// Prints how many instructions each function ran, counted on every core.
//
//   hot_functions perf.data [NAME=VALUE]...

#include <algorithm>
#include <branchline/branchline.hpp>
#include <cstdint>
#include <exception>
#include <iostream>
#include <map>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

namespace {

struct Counter {
  std::unordered_map<const branchline::Symbol*, uint64_t> counts;

  void operator()(const branchline::Range& range) {
    counts[&branchline::resolve(range.thread, range.start)] += range.instructions;
  }
};

void print_profile(branchline::Recording recording) {
  std::map<std::string, uint64_t> totals;
  recording.walk_parallel([] { return Counter(); },
                          [&](Counter& counter) {
                            for (const auto& [symbol, count] : std::exchange(counter.counts, {})) {
                              totals[*symbol->name != '\0' ? symbol->name : "[unknown]"] += count;
                            }
                          });

  std::vector<std::pair<std::string, uint64_t>> rows(totals.begin(), totals.end());
  std::stable_sort(rows.begin(), rows.end(), [](auto& a, auto& b) { return a.second > b.second; });
  for (const auto& [name, count] : rows) std::cout << count << ' ' << name << '\n';
  for (const std::string& warning : recording.warnings()) std::cerr << warning << '\n';
}

}  // namespace

int main(int argc, char** argv) {
  if (argc < 2) {
    std::cerr << "usage: hot_functions FILE [NAME=VALUE]...\n";
    return 2;
  }
  try {
    print_profile(branchline::Recording(argv[1], {argv + 2, argv + argc}));
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
