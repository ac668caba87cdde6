#include "formats/pt/flow.h"
#include "formats/pt/sync.h"

namespace branchline::formats::pt {

void Flow::follow_quickly(const Packet& packet) {
  using enum PacketType;
  namespace branch = isa::branch;

  if (setup_.request.quickness > 1 && packet.type != kPsb) {
    return reader_.skip(reader_.rest().size() - from_first_psb(reader_.rest()).size());
  }
  if (packet.type == kTnt) return;
  if (packet.type != kTip && packet.type != kTipDisable) return follow(packet);

  if (packet.type == kTipDisable) state_.enabled = false;
  if (!packet.has_address()) return;
  walker_.go_to(address_in(packet));
  if (packet.type == kTip) return sight(walker_.ip());
  // The source is unknown, so perf shows this as a start and an end at once.
  walker_.mark({.to = walker_.ip(),
                .flags = branch::kBranch | branch::kTraceBegin | branch::kTraceEnd,
                .branch = true});
}

void Flow::sight(uint64_t address) { walker_.mark({.from = address, .known_ip = true}); }

}  // namespace branchline::formats::pt
