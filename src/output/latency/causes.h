#pragma once

// An Explanation in words, as text and as JSON.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "output/function_names.h"
#include "output/json.h"
#include "output/wording.h"
#include "query/latency/explanation.h"

namespace branchline::output::latency {

using query::latency::Explanation;

// The sentences that the text and the page share.
class CauseWording {
 public:
  using Cause = query::latency::Cause;
  using Path = query::latency::Path;

  CauseWording(std::string_view function, const Explanation& explanation, Clock clock);

  // Those that are worth a reader's time.
  std::span<const Cause> shown_causes() const;
  // About the others; empty if there are none.
  std::string rest() const;

  std::string headline() const;
  std::string size_of(const Cause& cause) const;
  std::string share_of(const Cause& cause) const;  // the path follows
  // Follows the path, if the time is in no callee.
  static std::string_view remark_on(const Cause& cause);
  // Empty unless the calls were blocked. The wakers' activities follow.
  std::string wakers_of(const Cause& cause) const;
  // The options that select the call, and its marks.
  std::string whereabouts(const query::latency::SlowCall& slow) const;
  // Five for each difference, under kColumns.
  std::vector<std::string> figures_of(const query::latency::Difference& row) const;
  static constexpr std::string_view kColumns[] = {"extra", "slow", "median", "calls", "median"};

  // In full. A long path loses its middle.
  std::vector<std::string_view> names_in(const Path& path, bool below_function) const;
  std::string_view shortened(std::string_view name) const { return names_(name); }

 private:
  std::string_view function_;
  const Explanation& explanation_;
  Clock clock_;
  FunctionNames names_;
};

// "--tid 7 --time 1.5,2.5"
std::string options_for(const query::latency::Call& call, Clock clock);

std::string causes_as_text(std::string_view function, const Explanation& explanation, Clock clock);
void add_call(IndentedJson& json, const query::latency::Call& call, Clock clock);
void add_causes(IndentedJson& json, std::string_view function, const Explanation& explanation,
                Clock clock);

}  // namespace branchline::output::latency
