#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "analysis/sample.h"
#include "code/resolver.h"
#include "output/records/tracepoints.h"
#include "output/script/page.h"
#include "output/script/settings.h"
#include "output/script/text_cache.h"

namespace branchline::output::script {

// What the workers share. It does not change while they run.
struct Shared {
  const Settings& settings;
  code::ImageStore& images;
  std::vector<Layout> layouts;  // by Event::index
  const Tracepoints* tracepoints;
  std::string arch;
  size_t max_stack;
};

constexpr FieldSet kInstructionFields = {Field::kInsn, Field::kInsnLength, Field::kDisassembly};

// The spaces before a callee's name.
inline size_t indentation(uint32_t call_depth, code::BranchFlags flags, bool has_call_stack) {
  constexpr size_t kIndent = 4;
  // A return has already left the stack, and is shown under its call.
  const bool returned = has_call_stack && (flags & code::branch::kReturn) != 0;
  return kIndent * (call_depth + (returned ? 1 : 0));
}

// The rest of a sample's line, after LineStart. Each worker has its own.
class LineBody {
 public:
  LineBody(const Shared& shared, unsigned workers)
      : shared_(shared), resolver_(shared.images), cache_(workers) {}

  void append(Page& page, const analysis::Sample& sample, const Layout& layout);

  // The place that a call enters or a return leaves; null for other samples.
  const code::Location* callee(const analysis::Sample& sample, const Layout& layout);
  code::Resolver& resolver() { return resolver_; }

  TextCache& cache() { return cache_; }
  // Makes the text of a sample that the cache lacks.
  const TextCache::Entry& remember(const TextCache::Key& key, const analysis::Sample& sample,
                                   const Layout& layout);

 private:
  void append_lead(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_callee(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_branch(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_other(Page& page, const analysis::Sample& sample, const Layout& layout);

  void append_ip(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_source_line(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_addr(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_callchain(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_branch_stack(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_instruction(std::string& out, const analysis::Sample& sample, const Layout& layout);
  void append_place(std::string& out, const code::Location& location, const Layout& layout) const;
  void append_dso(std::string& out, const code::Location& location) const;

  const Shared& shared_;
  code::Resolver resolver_;
  TextCache cache_;
  // A recording has few data sources, and their text is slow to make.
  std::array<std::pair<uint64_t, std::string>, 251> data_sources_;
  Page scratch_;
  std::vector<code::Location> frames_;
};

}  // namespace branchline::output::script
