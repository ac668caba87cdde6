#include "record/file_series.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <ctime>

namespace branchline::record {

std::string FileSeries::next_name() {
  using Hundredths = std::chrono::duration<int64_t, std::centi>;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  last_stamp_ = std::max(last_stamp_ + 1, std::chrono::floor<Hundredths>(now).count());
  for (;; ++last_stamp_) {
    const std::time_t seconds = last_stamp_ / 100;
    std::tm local{};
    char text[32] = {};
    std::strftime(text, sizeof text, "%Y%m%d%H%M%S", localtime_r(&seconds, &local));
    std::string name = fmt::format("{}.{}{:02}", path_, text, last_stamp_ % 100);
    if (access(name.c_str(), F_OK) != 0) return name;
  }
}

void FileSeries::add(std::string name) {
  ++added_;
  if (most_ == 0) return;
  names_.push_back(std::move(name));
  if (names_.size() <= most_) return;
  unlink(names_.front().c_str());
  names_.pop_front();
  ++deleted_;
}

}  // namespace branchline::record
