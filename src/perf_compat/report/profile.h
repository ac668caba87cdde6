#pragma once

#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "perf_compat/report/settings.h"
#include "perf_compat/report/source_places.h"
#include "perf_compat/report/tally.h"
#include "perf_compat/samples/sample.h"
#include "symbols/namesakes.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::report {

// Adds up samples. Each worker fills one, and they are merged at the end. All that depends on
// the order of rows is left to the renderer, so the result does not depend on who got which sample.
class Profile {
 public:
  Profile(const Settings& settings, symbols::ImageStore& images, SourcePlaces& sources);
  ~Profile();

  // A hidden sample counts towards the totals, but gets no row.
  void add(const samples::Sample& sample);
  // The same, at each of the offsets `starts` from its address.
  void add_instructions(samples::Sample& sample, std::span<const uint16_t> starts);
  void merge(Profile&& other);
  // Gives namesakes symbols with distinct names. Nothing can be added after that.
  void tell_apart();

  bool empty() const;
  // In no fixed order. After a merge, equal origins may come more than once.
  using Visit = std::function<void(const Origin&, const FunctionOrAddress&, const Tally&)>;
  void for_each(const Visit& visit) const;
  // What that leaves out.
  std::vector<AddressCounts> addresses() const;

 private:
  struct Part;

  Origin origin_of(const samples::Sample& sample) const;
  bool is_bare_instruction(const samples::Sample& sample) const;
  const FunctionOrAddress* intern(const symbols::Location& location);
  // The same for code, with its source: one place, or more if it was inlined. Innermost first, and
  // good until the next call.
  std::span<const FunctionOrAddress* const> places_at(const symbols::Location& location,
                                                      bool is_return_address = false);
  bool is_hidden(const symbols::Location& location) const;
  bool has_same_callers(const samples::Sample& sample) const;
  const Stack* stack_of(const samples::Sample& sample,
                        std::span<const FunctionOrAddress* const> own);
  const Access* access_of(const samples::Sample& sample);
  void add_branches(const samples::Sample& sample, Origin origin);

  const Settings& settings_;
  bool wants_cpu_;
  bool wants_stacks_;
  bool wants_access_;
  bool looks_at_each_address_;
  symbols::ImageStore& images_;
  SourcePlaces& sources_;
  const FunctionOrAddress* plain_place_ = nullptr;  // for places_at()
  std::optional<symbols::Resolver> resolver_;       // it is large, and an exact profile needs none
  std::vector<std::unique_ptr<Part>> parts_;        // the first is this profile's own
  std::vector<symbols::Namesake> names_;
  std::deque<symbols::Symbol> renamed_;

  // The previous sample. In a trace, most are in the same function with the same callers.
  Origin last_;
  Tally* last_tally_ = nullptr;
  std::vector<uint64_t> last_chain_;  // empty unless it began at its sample's address
  uint64_t last_version_ = 0;
  Stack stack_;
  size_t own_frames_ = 0;  // of `stack_`, which are at the sample's own address
  std::vector<symbols::Location> frames_;
};

}  // namespace branchline::perf_compat::report
