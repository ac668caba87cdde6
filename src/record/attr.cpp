#include "record/attr.h"

#include <cstddef>
#include <cstring>

#include "base/bytes.h"

namespace branchline::record {
namespace {

constexpr size_t kAuxActionOffset = offsetof(perf_event_attr, aux_sample_size) + sizeof(uint32_t);

}  // namespace

std::array<uint8_t, Attr::kSize> Attr::bytes() const {
  std::array<uint8_t, kSize> whole{};
  std::memcpy(whole.data(), static_cast<const perf_event_attr*>(this), PERF_ATTR_SIZE_VER7);
  std::memcpy(&whole[PERF_ATTR_SIZE_VER7], later_configs.data(), sizeof later_configs);
  return whole;
}

AuxAction aux_action(const perf_event_attr& attr) {
  return load<AuxAction>(reinterpret_cast<const uint8_t*>(&attr) + kAuxActionOffset);
}

void set_aux_action(perf_event_attr& attr, AuxAction action) {
  std::memcpy(reinterpret_cast<uint8_t*>(&attr) + kAuxActionOffset, &action, sizeof action);
}

}  // namespace branchline::record
