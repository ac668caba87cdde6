#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "symbols/image.h"

namespace branchline::query {

class Session;

// The functions that the ifuncs of some names chose. Few names are those of ifuncs, so the trace is
// walked only once a choice is asked about, and in a session of its own. Safe to use from any
// thread.
class ChosenFunctions {
 public:
  ChosenFunctions(const Session& session, std::vector<std::string> names)
      : session_(session), names_(std::move(names)) {}

  // Also true if it cannot be told, as from samples or a pipe.
  bool has(const symbols::Image& image, const symbols::Symbol& choice);

 private:
  void walk();

  const Session& session_;
  std::vector<std::string> names_;
  std::once_flag walked_;
  std::optional<std::set<std::pair<uint32_t, uint64_t>>> chosen_;  // by file and start
};

}  // namespace branchline::query
