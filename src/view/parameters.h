#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "view/server.h"

namespace branchline::view {

// Each throws Error if a parameter is not of its kind.
class Parameters {
 public:
  explicit Parameters(Request request) : request_(std::move(request)) {}

  const std::string& path() const { return request_.path; }
  std::optional<std::string> find_text(std::string_view name) const;
  std::string text(std::string_view name) const;
  // Within 62 bits, so that two can be added. Those below 0 count as none.
  std::optional<uint64_t> find_number(std::string_view name) const;
  uint64_t number(std::string_view name) const;
  bool flag(std::string_view name) const { return find_number(name).value_or(0) != 0; }

  // Equal for requests that ask the same.
  std::string key() const;

 private:
  Request request_;
};

}  // namespace branchline::view
