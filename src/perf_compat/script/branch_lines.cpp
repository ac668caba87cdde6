#include "perf_compat/script/branch_lines.h"

#include <array>

#include "base/wide_copy.h"

namespace branchline::perf_compat::script {
namespace {

using samples::Branch;
using samples::Sample;

constexpr size_t kLookAhead = 8;      // lines
constexpr size_t kWriteAhead = 2048;  // bytes
constexpr size_t kCacheLine = 64;

class Lines {
 public:
  Lines(LineStart& start, const Layout& layout, Sample& sample, std::span<const Branch> branches)
      : start_(start), layout_(layout), sample_(sample), branches_(branches) {}

  void look_up(LineBody& body) {
    TextCache& cache = body.cache();
    cache.make_room(branches_.size());
    const uint64_t version = sample_.thread->memory.version;
    const size_t event = sample_.event->index;
    const auto key_of = [version, event](const Branch& branch) {
      return TextCache::Key{branch.from, branch.to, version, nullptr,
                            TextCache::kind(event, branch.mode, branch.flags)};
    };
    for (const Branch& branch : branches_) cache.expect(key_of(branch));
    TextCache::Text* text = texts_.data();
    for (const Branch& branch : branches_) {
      const TextCache::Entry* entry = &cache.find(key_of(branch));
      if (entry->key.kind == 0) [[unlikely]] {
        branch.describe(sample_);
        entry = &body.remember(key_of(branch), sample_, layout_);
      }
      *text++ = entry->text;
    }
    std::fill_n(text, kLookAhead, TextCache::Text{});
    characters_ = cache.characters();
  }

  template <bool kIndents>
  [[gnu::always_inline]] void write(Page& page) {
    const char* const characters = characters_;
    const bool has_stack = sample_.has_call_stack;
    const TextCache::Text* text = texts_.data();
    std::string_view start;
    LineStart::Times times;
    Page::Room room = page.room(0);
    for (const Branch& branch : branches_) {
      const char* const coming = characters + text[kLookAhead].offset;
      for (size_t i = 0; i < (kIndents ? 2 : 4); ++i) __builtin_prefetch(coming + i * kCacheLine);
      if (!times.contain(branch.time)) {
        sample_.time = branch.time;
        start = start_.of_sample(sample_, layout_);
        times = start_.times();
      }
      const auto [offset, lead, callee, size] = *text++;
      const char* const body = characters + offset;
      const size_t indent =
          kIndents && callee != 0 ? indentation(branch.call_depth, branch.flags, has_stack) : 0;
      const size_t width = kIndents ? page.width_for(Column::kCallee, indent + callee) : 0;
      if (const size_t most = start.size() + size + width + wide::kOverrun; room.size() < most) {
        page.commit(room.next);
        room = page.room(most);
      }
      for (size_t i = 0; i < 4; ++i)
        __builtin_prefetch(room.next + kWriteAhead + i * kCacheLine, 1);

      char* at = wide::copy<kIndents ? 2 : 3>(room.next, start.data(), start.size());
      if constexpr (kIndents) {
        at = wide::copy<2>(at, body, lead);
        wide::fill(at, ' ', width);
        char* const padding = wide::copy<2>(at + indent, body + lead, callee);
        wide::fill(padding, ' ', 2 * wide::kBlock);  // over what the copy overran
        page.note_padding(Column::kCallee, indent + callee, padding);
        room.next = wide::copy<1>(at + width, body + lead + callee, size - lead - callee);
      } else {
        room.next = wide::copy<6>(at, body, size);
      }
    }
    page.commit(room.next);
  }

 private:
  LineStart& start_;
  const Layout& layout_;
  Sample& sample_;
  std::span<const Branch> branches_;
  std::array<TextCache::Text, Branch::kMostAtOnce + kLookAhead> texts_;
  const char* characters_ = nullptr;
};

[[gnu::always_inline]] inline void write(Lines& lines, Page& page, bool indents) {
  indents ? lines.write<true>(page) : lines.write<false>(page);
}

#ifdef __x86_64__
[[gnu::target("avx2")]] void write_with_avx2(Lines& lines, Page& page, bool indents) {
  write(lines, page, indents);
}
#endif

}  // namespace

bool has_plain_branch_lines(const Settings& settings, const Layout& layout) {
  return layout.is_branch && !layout.fields.empty() && !layout.shows_callchain &&
         !layout.fields.has_any(kInstructionFields) && !settings.dump &&
         settings.graph_functions.empty() && settings.time_base == Settings::TimeBase::kClock;
}

void append_branch_lines(Page& page, LineStart& start, LineBody& body, const Layout& layout,
                         Sample& sample, std::span<const Branch> branches) {
  Lines lines(start, layout, sample, branches);
  lines.look_up(body);
  const bool indents = layout.has(Field::kCallIndent);
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2")) return write_with_avx2(lines, page, indents);
#endif
  write(lines, page, indents);
}

}  // namespace branchline::perf_compat::script
