#include "cli/stack_options.h"

namespace branchline::cli {

StackOptions::StackOptions(Options& options) : decoding_(options, "") {
  options.flag("inline", "add inlined frames from DWARF", detail.inlined);
}

query::calls::Walk& StackOptions::open(Warnings& warnings) {
  return walk_.emplace(session_.emplace(decoding_.session_options(), warnings), detail);
}

void StackOptions::run(const std::function<query::calls::Observer&()>& start) {
  decoding_.conclude(*session_, walk_->run(start));
}

}  // namespace branchline::cli
