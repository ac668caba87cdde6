#include "perf_compat/samples/itrace_fit.h"

#include <utility>

#include "base/error.h"
#include "query/calls/clock.h"

namespace branchline::perf_compat::samples {
namespace {

void fit_to_content(Itrace& itrace, input::TraceSource::Content content, Warnings& warnings) {
  switch (content) {
    using enum input::TraceSource::Content;
    case kFlow: itrace.aux_output = itrace.aux_output || itrace.is_default; return;
    case kBranches:
      if (itrace.skip != 0) ++itrace.skip;  // as perf does with this kind of trace
      if (!std::exchange(itrace.instructions, false)) return;
      itrace.branches = itrace.branches || itrace.is_default;
      if (!itrace.is_default) warnings.add("this trace has only branches, so 'i' gives nothing");
      return;
    case kOperations:
      if (itrace.is_default) {
        itrace = {};
        itrace.add("bfmtaMe-l");
      } else if (itrace.instructions && itrace.unit != Itrace::Unit::kInstructions) {
        itrace.instructions = false;
        warnings.add("this trace is sampled, so the period of 'i' must be in instructions: i1i");
      }
      if (itrace.callchain_size != 0 || itrace.branch_stack_size != 0) {
        warnings.add("this trace is sampled, so 'g' and 'l' give nothing");
      }
      itrace.callchain_size = itrace.branch_stack_size = 0;
      return;
  }
}

}  // namespace

void fit_to_trace(Itrace& itrace, const input::Source& source, Warnings& warnings) {
  if (itrace.quickness != 0 && !source.format()->decodes_quickly) {
    warnings.add("'q' is for Intel PT, so this trace is decoded in full");
  }
  if (itrace.adds_stacks() && (source.trace()->content != input::TraceSource::Content::kFlow ||
                               query::calls::clock_of(source) == query::calls::Clock::kNone)) {
    throw UsageError(
        "--itrace: 'G' and 'L' need instruction trace with times, to place the samples");
  }
  fit_to_content(itrace, source.trace()->content, warnings);
}

}  // namespace branchline::perf_compat::samples
