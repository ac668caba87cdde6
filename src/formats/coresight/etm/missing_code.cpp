// Real recordings often lack the kernel or some libraries, so much of their trace leads to no code.
// Each address in it is an error, as it is for Walker::begin_range(), and all else is passed over.

#include <utility>

#include "formats/coresight/etm/hot_loop.h"
#include "symbols/image.h"

namespace branchline::formats::coresight::etm {

void Walker::pass_missing_code(const Packets& packets) {
  // Then nothing is left for an error to end or to change.
  if (!state_.failed || state_.in_guest || !state_.context || state_.now != state_.shown) return;
  const uint8_t* const start = packets.trace.data() + packets.offset;
  const uint8_t* const limit = packets.limit();
  const uint8_t* at = start;
  const uint8_t* counted = start;
  history::Mapping mapping{};
  trace::Event error{.kind = trace::Event::Kind::kError,
                     .error = trace::ErrorCode::kNoInstruction,
                     .payload = state_.now.time};
  while (at < limit) {
    if (*at < kFirstAtomHeader) {
      const uint8_t* next = at + 1;
      if (!read_address(*at, next, packets.compression)) break;
      go_to(packets.compression.addresses[0]);
      at = next;
      continue;
    }
    if (state_.knowledge == WalkState::Address::kKnown) {
      const uint64_t address = state_.address & ~uint64_t{1};
      if (mapping.file == nullptr || address < mapping.start || address >= mapping.end) {
        mapping = view_.find(address);
        error.unreadable = mapping.file ? &setup_.blocks.images().image(*mapping.file) : nullptr;
        if (error.unreadable != nullptr && !error.unreadable->bytes().empty()) break;
      }
      out_.add_skip(at + 1 - std::exchange(counted, at + 1));
      out_.add_event({.from = address, .time = state_.now.time}, error);
      state_.knowledge = WalkState::Address::kUnknown;
      state_.address = 0;
    }
    ++at;
  }
  if (at != counted) out_.add_skip(at - counted);
  packets.offset += at - start;
  out_.batch().tuned_bytes += at - start;
}

}  // namespace branchline::formats::coresight::etm
