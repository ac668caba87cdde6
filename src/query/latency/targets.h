#pragma once

#include <functional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "query/calls/ifunc_choices.h"
#include "symbols/function_lookup.h"

namespace branchline::query::latency {

// Decides which of the functions that run are meant by the name that the user gave.
class Targets {
 public:
  enum class Match : uint8_t { kNone, kByName, kByIfunc };

  explicit Targets(std::string name) : name_(std::move(name)), lookup_(name_) {}

  Match match(const calls::Function& function);
  // From now on, only functions that pass the test can be meant.
  void narrow(std::function<bool(const calls::Function&)> test) { test_ = std::move(test); }

  // Call it after a walk. Returns whether match() has changed its mind.
  bool settle_ifuncs(calls::Walk& walk) { return ifuncs_.settle(walk); }

  // The names of the functions that ran, and into which one that is meant was inlined.
  std::vector<std::string> inlined_into() const;
  // The functions that ran without a name, in files whose symbols lack the one that was given. With
  // `inlined`, those without debug information too.
  std::vector<const calls::Function*> maybe_meant(bool inlined) const;
  // Of the functions that ran, nearest first.
  std::vector<std::string> names_near() const;

 private:
  std::string name_;
  symbols::FunctionLookup lookup_;
  calls::IfuncChoices ifuncs_{lookup_};
  std::function<bool(const calls::Function&)> test_;
  std::set<const calls::Function*> ran_;
  std::set<const symbols::Image*> found_in_;
};

// The first few, and how many more there are.
std::string short_list(std::span<const std::string> names);

// `suggests_inline` is for a command that has --inline and was not given it.
Error no_function_ran(std::string_view name, std::span<const std::string> names_near,
                      bool suggests_inline = false);

}  // namespace branchline::query::latency
