#include "cli/stack_options.h"

#include "output/wording.h"

namespace branchline::cli {

StackOptions::StackOptions(Options& options) : decoding_(options, "") {
  options.flag("inline", "add inlined frames from DWARF", detail.inlined);
}

analysis::calls::Walk& StackOptions::open(Warnings& warnings) {
  warnings_ = &warnings;
  return walk_.emplace(session_.emplace(decoding_.session_options(), warnings), detail);
}

void StackOptions::run(const std::function<analysis::calls::Observer&()>& start) {
  decoding_.conclude(walk_->run(start));
  session_->images().warn_about_missing();
  if (walk_->gaps() == 0) return;
  warnings_->add("the trace has " + output::counted(walk_->gaps(), "gap") +
                 "; 'branchline check' tells why");
}

}  // namespace branchline::cli
