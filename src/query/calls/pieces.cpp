#include "query/calls/pieces.h"

#include <array>

#include "query/calls/path_effects.h"

namespace branchline::query::calls {
namespace {

PieceCode::Span span_of(const trace::Step& step) {
  const trace::Block& block = *step.block;
  return {&block.image(), block.offset + block.starts[step.last + 1 - step.count],
          block.offset + block.starts[step.last + 1]};
}

}  // namespace

bool PieceTable::adopts(const trace::NumberedTrailTable& table,
                        const Published<PathEntry>* entries) {
  const std::lock_guard lock(mutex_);
  if (table_ == nullptr) {
    table_ = &table;
    entries_ = entries;
  }
  return table_ == &table;
}

uint32_t PieceTable::code_of(const trace::Step& step) {
  const std::lock_guard lock(mutex_);
  const auto [entry, is_new] = codes_.try_emplace(
      {step.block, uint32_t{step.last} << 16 | step.count}, kFirstStep + steps_.size());
  if (is_new) steps_.push_back(span_of(step));
  return entry->second;
}

PieceCode::Group PieceTable::spell_out_group(uint32_t first_path) const {
  PieceCode::Group group;
  std::vector<PieceCode::Span>& spans = group.spans;
  std::vector<trace::Step> steps;
  for (uint32_t path = first_path; path < first_path + PieceCode::kPathsInGroup; ++path) {
    const PathEffect* const effect = PathEntry(entries_[path]).effect();
    if (effect == nullptr) continue;
    group.first_parts.resize(path - first_path + 1, group.first_spans.size());
    steps.clear();
    table_->unfold(std::array<uint64_t, 2>{path, path}, 0, steps);
    auto step = steps.begin();
    const auto add_part = [&](uint32_t instructions) {
      group.first_spans.push_back(spans.size());
      for (; instructions != 0; instructions -= step++->count) {
        const PieceCode::Span span = span_of(*step);
        if (spans.size() != group.first_spans.back() && spans.back().end == span.start) {
          spans.back().end = span.end;
        } else {
          spans.push_back(span);
        }
      }
    };
    if (effect->ending == PathEffect::Ending::kUnusual) continue;
    for (const Transfer& transfer : effect->transfers()) add_part(transfer.instructions);
    add_part(effect->rest);
  }
  group.first_spans.push_back(spans.size());
  return group;
}

PieceCode PieceTable::spell_out(TaskPool& pool) {
  PieceCode code;
  code.steps_ = std::move(steps_);
  if (table_ != nullptr) code.groups_.resize(kNextPart / PieceCode::kPathsInGroup);
  pool.for_each(code.groups_.size(), [&](size_t index, unsigned) {
    code.groups_[index] = spell_out_group(index * PieceCode::kPathsInGroup);
  });
  return code;
}

std::span<const PieceCode::Span> PieceCode::spans_of(uint32_t code) const {
  if (code >= PieceTable::kFirstStep) return {&steps_[code - PieceTable::kFirstStep], 1};
  const uint32_t path = code % PieceTable::kNextPart;
  const Group& group = groups_[path / kPathsInGroup];
  const uint32_t part = group.first_parts[path % kPathsInGroup] + code / PieceTable::kNextPart;
  return std::span(group.spans).first(group.first_spans[part + 1]).subspan(group.first_spans[part]);
}

}  // namespace branchline::query::calls
