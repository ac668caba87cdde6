#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "perf_compat/records/tracepoints.h"
#include "perf_compat/samples/sample.h"
#include "perf_compat/script/page.h"
#include "perf_compat/script/settings.h"
#include "perf_compat/script/text_cache.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::script {

class SourceCode;

// What the workers share. It does not change while they run.
struct Shared {
  const Settings& settings;
  symbols::ImageStore& images;
  std::vector<Layout> layouts;  // by Event::index
  const Tracepoints* tracepoints;
  std::string arch;
  size_t max_stack;
  SourceCode* source_code = nullptr;  // which does change, so there is then only one worker
};

constexpr FieldSet kInstructionFields = {Field::kInsn, Field::kInsnLength, Field::kDisassembly};

// The spaces before a callee's name.
inline size_t indentation(uint32_t call_depth, isa::BranchFlags flags, bool has_call_stack) {
  constexpr size_t kIndent = 4;
  // A return has already left the stack, and is shown under its call.
  const bool returned = has_call_stack && (flags & isa::branch::kReturn) != 0;
  return kIndent * (call_depth + (returned ? 1 : 0));
}

// The rest of a sample's line, after LineStart. Each worker has its own.
class LineBody {
 public:
  LineBody(const Shared& shared, unsigned workers)
      : shared_(shared), resolver_(shared.images), cache_(workers) {}

  void append(Page& page, const samples::Sample& sample, const Layout& layout);

  // The place that a call enters or a return leaves; null for other samples.
  const symbols::Location* callee(const samples::Sample& sample, const Layout& layout);
  symbols::Resolver& resolver() { return resolver_; }

  TextCache& cache() { return cache_; }
  // Makes the text of a sample that the cache lacks.
  const TextCache::Entry& remember(const TextCache::Key& key, const samples::Sample& sample,
                                   const Layout& layout);

 private:
  void append_lead(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_callee(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_branch(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_other(Page& page, const samples::Sample& sample, const Layout& layout);

  void append_ip(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_source_line(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_addr(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_callchain(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_branch_stack(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_instruction(std::string& out, const samples::Sample& sample, const Layout& layout);
  void append_place(std::string& out, const symbols::Location& location,
                    const Layout& layout) const;
  void append_dso(std::string& out, const symbols::Location& location) const;

  const Shared& shared_;
  symbols::Resolver resolver_;
  TextCache cache_;
  // A recording has few data sources, and their text is slow to make.
  std::array<std::pair<uint64_t, std::string>, 251> data_sources_;
  Page scratch_;
  std::vector<symbols::Location> frames_;
};

}  // namespace branchline::perf_compat::script
