#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "analysis/calls/walk.h"
#include "code/function_lookup.h"

namespace branchline::output::latency {

// Decides which of the functions that run are meant by the name that the user gave.
class Targets {
 public:
  enum class Match : uint8_t { kNone, kByName, kByIfunc };

  explicit Targets(std::string name) : name_(std::move(name)), lookup_(name_) {}

  Match match(const analysis::calls::Function& function);

  // Trace does not tell what an ifunc's resolver returned. Mostly just one of its choices ran. If
  // not, this walks the trace to see where the ifunc's stubs lead. Call it after a walk; it returns
  // whether match() has changed its mind.
  bool settle_ifuncs(analysis::calls::Walk& walk);

  // Of the functions that ran, nearest first.
  std::vector<std::string> names_near() const;

 private:
  using Functions = std::set<const analysis::calls::Function*>;

  bool has_doubts();
  Functions follow_stubs(analysis::calls::Walk& walk);

  std::string name_;
  code::FunctionLookup lookup_;
  Functions ran_;
  Functions guessed_;
  std::optional<Functions> chosen_;
};

}  // namespace branchline::output::latency
