#pragma once

#include <cstdint>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "perf_compat/report/settings.h"
#include "perf_compat/report/tally.h"
#include "symbols/symbol_table.h"

namespace branchline::perf_compat::report {

// Adds what DWARF says to the places of a report: source lines if a key shows them, and with
// --inline a symbol for each inlined function. All workers share one, so that equal things have one
// address. It is under one lock: cache the answers.
class SourcePlaces {
 public:
  explicit SourcePlaces(const Settings& settings)
      : wants_lines_(settings.has(Key::kSourceLine) || settings.has(Key::kSourceFile)),
        wants_inlined_(settings.inlined) {}

  bool adds_anything() const { return wants_lines_ || wants_inlined_; }
  // Innermost first; the last is `place` itself. `position` is within its image.
  std::vector<FunctionOrAddress> expand(FunctionOrAddress place, uint64_t position);

 private:
  bool wants_lines_;
  bool wants_inlined_;
  std::mutex mutex_;
  std::set<SourceName> lines_;
  std::map<std::pair<const symbols::Image*, std::string>, symbols::SymbolTable::Entry> inlined_;
};

}  // namespace branchline::perf_compat::report
