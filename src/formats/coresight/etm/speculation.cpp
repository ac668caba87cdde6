#include "formats/coresight/etm/speculation.h"

#include <algorithm>

namespace branchline::formats::coresight::etm {

using Kind = Packet::Kind;

uint64_t Speculation::first_timestamp() const {
  for (const Element& element : elements_) {
    if (element.packet.kind == Kind::kTimestamp) return element.packet.value;
  }
  return 0;
}

void Speculation::add(const Packet& element, uint32_t weight) {
  elements_.push_back({element, weight});
  depth_ += weight;
}

std::optional<Packet> Speculation::take(uint32_t& commits) {
  if (empty() || (elements_.front().weight != 0 && commits == 0)) return std::nullopt;
  auto& [oldest, weight] = elements_.front();
  const uint32_t paid = std::min(weight, commits);
  commits -= paid;
  depth_ -= paid;
  weight -= paid;
  Packet taken = oldest;
  if (oldest.kind == Kind::kAtoms) {
    taken.atoms = {oldest.atoms.bits & ((uint64_t{1} << paid) - 1), paid};
    oldest.atoms.drop(paid);
  }
  if (weight == 0) elements_.pop_front();
  return taken;
}

void Speculation::cancel(uint64_t count) {
  for (size_t i = size(); i-- > 0 && count != 0;) {
    auto& [packet, weight] = elements_[i];
    // Time has passed all the same.
    if (packet.kind == Kind::kTimestamp || packet.kind == Kind::kCycles) continue;
    const uint32_t dropped = std::min<uint64_t>(weight, count);
    count -= dropped;
    depth_ -= dropped;
    weight -= dropped;
    if (weight == 0) {
      elements_.erase(elements_.begin() + static_cast<ptrdiff_t>(i));
    } else if (packet.kind == Kind::kAtoms) {
      packet.atoms = {packet.atoms.bits & ((uint64_t{1} << weight) - 1), weight};
    }
  }
}

void Speculation::mispredict() {
  for (size_t i = size(); i-- > 0;) {
    auto& [packet, weight] = elements_[i];
    if (packet.kind == Kind::kAtoms) packet.atoms.bits ^= uint64_t{1} << (weight - 1);
    if (weight != 0) return;
    if (packet.kind == Kind::kPlace) packet.address.reset();
  }
}

}  // namespace branchline::formats::coresight::etm
