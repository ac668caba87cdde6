// The transfers of a trail: see path_effects.h.

#include <algorithm>
#include <utility>

#include "base/prefetch.h"
#include "query/calls/path_effects.h"

namespace branchline::query::calls {
namespace {

using trace::Step;
using Ending = PathEffect::Ending;
using Kind = Transfer::Kind;
namespace branch = isa::branch;

constexpr ptrdiff_t kPathsAhead = 16;

uint32_t number_of(uint64_t word) { return word; }

Ending ending_of(const Step& last) {
  if (last.block->exit <= isa::Exit::kCall) return Ending::kKnown;
  if ((last.flags & branch::kCall) != 0) return Ending::kCall;
  return (last.flags & branch::kReturn) != 0 ? Ending::kReturn : Ending::kIndirectJump;
}

}  // namespace

std::span<const Step> TransferExtractor::unfold(const uint64_t* word, uint64_t time) {
  unfolded_.clear();
  table_->unfold({word, 2}, time, unfolded_);
  return unfolded_;
}

// Stops at a path that is unusual, or not known yet. Leaves `here_` behind.
template <bool kListsPieces>
[[gnu::flatten, gnu::noinline]] const uint64_t* TransferExtractor::follow_paths(
    const uint64_t* word, const uint64_t* last) {
  const Published<PathEntry>* const entries = entries_;
  const uint64_t* const biases = table_->biases();
  const uint64_t time = nanoseconds();
  std::vector<Transfer>& list = out_->list;
  uint32_t instructions = instructions_;
  // Each path has one more piece than transfers at most.
  Piece* piece = kListsPieces ? out_->pieces.room(last - word).data() : nullptr;
  auto latest = static_cast<uint32_t>(list.size() - 1);
  const auto list_piece = [&](uint32_t code) {
    if constexpr (kListsPieces) *piece++ = {latest, code};
  };
  for (; word != last; ++word) {
    prefetch(&entries[number_of(word[std::min(kPathsAhead, last - word)])]);
    const PathEntry entry = entries[number_of(*word)];
    instructions += entry.plain_instructions();
    if (entry.plain_instructions() != 0) {
      list_piece(number_of(*word));
      continue;
    }

    const PathEffect* const effect = entry.effect();
    if (effect == nullptr || effect->ending == Ending::kUnusual) break;
    const uint64_t bias = biases[*word >> 32];
    const PathEffect* next = nullptr;
    uint64_t to = 0;
    if (effect->ending != Ending::kKnown) {
      next = PathEntry(entries[number_of(word[1])]).effect();
      to = next != nullptr ? biases[word[1] >> 32] + next->start : table_->start_of(word[1]);
      if (effect->ending == Ending::kCall && to == bias + effect->link) break;
    }
    uint32_t code = number_of(*word);
    if (kListsPieces && effect->transfer_count != 0) {
      out_->pieces.commit(piece);
      piece = out_->pieces.room(last - word + effect->transfer_count).data();
    }
    for (const Transfer& known : effect->transfers()) {
      list_piece(std::exchange(code, code + PieceTable::kNextPart));
      Transfer& transfer = list.emplace_back(known);
      ++latest;
      transfer.time = time;
      transfer.to += bias;
      transfer.link += known.is_branch() ? bias : 0;
      transfer.instructions += std::exchange(instructions, 0);
    }
    if (effect->rest != 0) list_piece(code);
    instructions += effect->rest;
    if (effect->ending == Ending::kKnown || to - bias - effect->link < effect->extent_size)
      continue;

    const Kind kind = effect->ending == Ending::kCall     ? Kind::kCall
                      : effect->ending == Ending::kReturn ? Kind::kReturn
                                                          : Kind::kIndirectJump;
    const uint64_t link = kind != Kind::kReturn ? bias + effect->link + effect->jump_end : 0;
    if (next != nullptr && next->function != nullptr) [[likely]] {
      list.push_back({time,
                      to,
                      link,
                      {next->function},
                      instructions,
                      kind,
                      next->at_entry,
                      Away::kNo,
                      next->thunk});
    } else {
      instructions_ = instructions;
      add_arrival(kind, to, link);
    }
    ++latest;
    instructions = 0;
  }
  instructions_ = instructions;
  if constexpr (kListsPieces) out_->pieces.commit(piece);
  return word;
}

[[gnu::noinline]] void TransferExtractor::take_trail(const engine::Run& run, const Step& trail) {
  if (table_ != run.batch->trail_table) {
    table_ = static_cast<const trace::NumberedTrailTable*>(run.batch->trail_table);
    entries_ = paths_->entries_of(*table_);
    takes_paths_ = pieces_ == nullptr || pieces_->adopts(*table_, entries_);
  }
  const uint64_t* word = &run.batch->paths.items()[trail.to];
  const uint64_t* const last = word + trail.last - 1;
  while (word != last) {
    if (takes_paths_ && ticks_ >= trail.time && here_.covers(table_->start_of(*word))) {
      while (true) {
        word =
            pieces_ != nullptr ? follow_paths<true>(word, last) : follow_paths<false>(word, last);
        if (word == last) break;
        if (PathEntry(entries_[number_of(*word)]).effect() != nullptr) break;
        learn_path(run, word);
      }
      here_ = slot_for(table_->start_of(*word)).extent;
      if (word == last) return;
    }
    for (const Step& step : unfold(word++, trail.time)) take_step(run, step);
  }
}

// A kcore has the code of modules too, whose symbols come and go with their maps.
bool TransferExtractor::has_fixed_functions(const Step& step, bool with_target) const {
  const auto is_fixed = [&](uint64_t address) {
    return address < trace_.kernel_start ||
           memory_.find_kernel(address).file == &step.block->image().file();
  };
  return is_fixed(step.address_of(0)) && is_fixed(step.from) && (!with_target || is_fixed(step.to));
}

void TransferExtractor::learn_path(const engine::Run& run, const uint64_t* word) {
  constexpr isa::BranchFlags kUsual =
      branch::kBranch | branch::kConditional | branch::kCallOrReturn;
  unfold(word, 0);
  const uint64_t bias = table_->biases()[*word >> 32];
  const uint64_t start = table_->start_of(*word);
  const Step last = unfolded_.back();
  Ending ending = ending_of(last);
  const bool is_fixed = std::ranges::all_of(unfolded_, [&](const Step& step) {
    return has_fixed_functions(step, step.block->exit <= isa::Exit::kCall);
  });
  const bool is_usual = is_fixed && (last.flags & ~kUsual) == 0;
  // The branch is left out, since its target differs from time to time.
  if (ending != Ending::kKnown) unfolded_.back().kind = Step::Kind::kRange;

  const Target first = slot_for(start);
  here_ = first.extent;
  learnt_.list.clear();
  Transfers* const out = std::exchange(out_, &learnt_);
  const uint32_t before = std::exchange(instructions_, 0);
  for (const Step& step : unfolded_) take_step(run, step);
  const uint32_t rest = std::exchange(instructions_, before);
  out_ = out;
  if (!is_usual || learnt_.list.size() > UINT8_MAX ||
      (ending == Ending::kKnown && !here_.covers(table_->start_of(word[1])))) {
    ending = Ending::kUnusual;
    learnt_.list.clear();
  }

  const uint64_t after = last.from + last.length();
  const bool jumps = ending == Ending::kIndirectJump;
  auto* const effect = new (arena_.allocate(
      sizeof(PathEffect) + learnt_.list.size() * sizeof(Transfer), alignof(PathEffect)))
      PathEffect{.start = start - bias,
                 .function = is_fixed ? first.extent.function : nullptr,
                 .at_entry = first.extent.starts_function && start == first.extent.start,
                 .thunk = first.thunk,
                 .ending = ending,
                 .transfer_count = static_cast<uint8_t>(learnt_.list.size()),
                 .rest = rest,
                 .link = (jumps ? here_.start : after) - bias,
                 .extent_size = jumps ? here_.size : 0,
                 .jump_end = static_cast<uint32_t>(jumps ? after - here_.start : 0)};
  auto* kept = reinterpret_cast<Transfer*>(effect + 1);
  for (Transfer transfer : learnt_.list) {
    transfer.to -= bias;
    transfer.link -= transfer.is_branch() ? bias : 0;
    new (kept++) Transfer(transfer);
  }
  const bool is_plain = ending == Ending::kKnown && learnt_.list.empty();
  entries_[number_of(*word)] = PathEntry(effect, is_plain ? rest : 0);
}

}  // namespace branchline::query::calls
