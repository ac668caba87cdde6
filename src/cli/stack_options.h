#pragma once

#include <functional>
#include <optional>

#include "analysis/calls/walk.h"
#include "cli/decode_options.h"

namespace branchline::cli {

// The options and the running of every command that works from true stacks.
class StackOptions {
 public:
  explicit StackOptions(Options& options);

  analysis::calls::Detail detail;

  // Call once the command line has been parsed.
  analysis::calls::Walk& open(Warnings& warnings);
  const std::string& input() const { return session_->options().source.path; }
  analysis::SessionOptions session_options() const { return decoding_.session_options(); }

  // Leaves `observer`, made from `arguments`, having seen the whole trace.
  template <typename Observer, typename... Arguments>
  void run(std::optional<Observer>& observer, Arguments&&... arguments) {
    run([&]() -> analysis::calls::Observer& { return observer.emplace(arguments...); });
  }

 private:
  void run(const std::function<analysis::calls::Observer&()>& start);

  DecodeOptions decoding_;
  std::optional<analysis::Session> session_;
  std::optional<analysis::calls::Walk> walk_;
};

}  // namespace branchline::cli
