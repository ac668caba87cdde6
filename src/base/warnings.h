#pragma once

#include <functional>
#include <mutex>
#include <set>
#include <string>

namespace branchline {

// Where the layers below the command line send warnings, since they never print.
// Each distinct text is passed on once. Safe to use from any thread.
class Warnings {
 public:
  using Handler = std::function<void(const std::string&)>;

  explicit Warnings(Handler handler = {}) : handler_(std::move(handler)) {}

  void add(const std::string& text) {
    const std::lock_guard lock(mutex_);
    if (seen_.insert(text).second && handler_) handler_(text);
  }

 private:
  Handler handler_;
  std::mutex mutex_;
  std::set<std::string> seen_;
};

}  // namespace branchline
