#pragma once

#include <functional>
#include <optional>

#include "cli/decode_options.h"
#include "query/calls/walk.h"

namespace branchline::cli {

// The options and the running of every command that works from true stacks.
class StackOptions {
 public:
  explicit StackOptions(Options& options);

  query::calls::Detail detail;

  // Call once the command line has been parsed.
  query::calls::Walk& open(Warnings& warnings);
  query::Session& session() { return *session_; }
  const std::string& input() const { return session_->options().source.path; }
  query::SessionOptions session_options() const { return decoding_.session_options(); }

  // Leaves `observer`, made from `arguments`, having seen the whole trace.
  template <typename Observer, typename... Arguments>
  void run(std::optional<Observer>& observer, Arguments&&... arguments) {
    run([&]() -> query::calls::Observer& { return observer.emplace(arguments...); });
  }

 private:
  void run(const std::function<query::calls::Observer&()>& start);

  DecodeOptions decoding_;
  std::optional<query::Session> session_;
  std::optional<query::calls::Walk> walk_;
};

}  // namespace branchline::cli
