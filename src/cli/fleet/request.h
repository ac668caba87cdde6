#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "cli/decode_options.h"
#include "cli/options.h"
#include "cli/profile_options.h"
#include "query/fleet/latencies.h"
#include "query/stack_tree.h"

namespace branchline::cli::fleet {

// The command line of `fleet`. Each task parses its options again.
class Request {
 public:
  enum class Kind { kProfile, kFlame, kLatency };

  // Throws UsageError.
  explicit Request(Arguments arguments);
  Request(const Request&) = delete;

  // The options, as a task gets them.
  const std::vector<std::string>& words() const { return options_.words(); }
  // Differs if any option does that could change the result for one recording.
  uint64_t question() const;
  query::SessionOptions session_options() const { return decoding_->session_options(); }
  bool has(std::string_view option) const;

  Kind kind = Kind::kProfile;
  std::vector<std::string> names;  // of recordings, folders and patterns
  std::string output;
  std::string scheduler;
  std::string cache;
  bool has_cache = true;
  bool is_verbose = false;
  bool shows_statistics = false;

  std::optional<ProfileOptions> profile;
  bool inlined = false;
  std::optional<query::Weight> weight;
  bool folded = false;
  bool reverses = false;
  query::fleet::LatencyQuery latency;
  bool json = false;

 private:
  void add_options();
  void parse(Arguments arguments);
  void settle();

  Options options_;
  std::optional<DecodeOptions> decoding_;
};

}  // namespace branchline::cli::fleet
