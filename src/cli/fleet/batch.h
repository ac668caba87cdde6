#pragma once

#include <optional>
#include <span>
#include <string>

#include "cli/fleet/request.h"
#include "query/fleet/result_cache.h"
#include "query/fleet/total.h"

namespace branchline::cli::fleet {

// Answers a request for recordings, one after another, from the cache where it can.
class BatchReader {
 public:
  // Throws Error for what would spoil every recording, such as a missing --binary.
  BatchReader(const Request& request, unsigned jobs);

  // A recording that cannot be read is among the skipped.
  query::fleet::Total read(std::span<const std::string> recordings);

 private:
  struct Result {
    query::fleet::ResultCache::Entry entry;
    std::optional<query::fleet::Total> total;  // unless it is from the cache
  };

  Result result_for(const std::string& recording);
  query::fleet::Total decode(const std::string& recording);
  // These return why the recording adds nothing, if that is so.
  std::string count(const query::SessionOptions& options, Warnings& warnings,
                    query::fleet::Total& total);
  std::string follow_stacks(const query::SessionOptions& options, Warnings& warnings,
                            query::fleet::Total& total) const;

  const Request& request_;
  query::SessionOptions options_;
  output::profile::Binaries binaries_;
  std::optional<query::fleet::ResultCache> cache_;
};

}  // namespace branchline::cli::fleet
