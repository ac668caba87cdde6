#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "formats/pt/packet.h"
#include "trace/batch.h"

namespace branchline::formats::pt {

// A PEBS record that the processor wrote into the trace: blocks of numbered items, as in the Intel
// SDM, volume 3, "Processor Event-Based Sampling Output to Intel PT".
class PebsRecord {
 public:
  // A BBP or a BIP packet.
  void take(const Packet& packet);

  // The events of kind kSampleField, and then the kSample.
  std::vector<trace::Event> events() const;

 private:
  static constexpr size_t kBlocks = 17;
  static constexpr size_t kItems = 32;
  class Fields;

  std::optional<uint64_t> item(size_t block, size_t index) const;
  void add_memory(Fields& fields) const;
  void add_branches(Fields& fields) const;
  void add_registers(Fields& fields) const;

  std::array<uint32_t, kBlocks> present_{};  // a bit for each item
  std::array<std::array<uint64_t, kItems>, kBlocks> values_{};
  size_t block_ = 0;
  bool has_short_registers_ = false;
};

}  // namespace branchline::formats::pt
