#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "query/code/annotation.h"
#include "query/diff/call_totals.h"
#include "query/diff/counterparts.h"

namespace branchline::query::diff {

struct LineChange {
  // How the line itself differs between two builds, from least to most certain an edit.
  enum class Edit : uint8_t { kNone, kCode, kRemoved, kAdded, kText };

  struct Version {
    std::string file;
    uint32_t number;
    std::optional<std::string> text;  // if the file can be taken for the one that was compiled
  };

  std::string function;
  Edit edit = Edit::kNone;
  Both<std::optional<Version>> versions;
  Both<Figures> figures;  // `calls` is how often it ran
};

struct FunctionVersion {
  const code::FunctionCounts* counts = nullptr;  // null if it did not run
  code::Annotation annotation;
};

// Pairs the lines of a function, which may have moved, and adds those that differ to `changes`.
// It `is_rebuilt` if it ran in both recordings, from binaries that differ.
void compare_lines(const Both<FunctionVersion>& function, bool is_rebuilt,
                   std::vector<LineChange>& changes);

}  // namespace branchline::query::diff
