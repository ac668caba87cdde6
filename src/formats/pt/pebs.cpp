#include "formats/pt/pebs.h"

#include <linux/perf_event.h>

#include <utility>

#include "perfdata/sample.h"
#include "trace/sample_field.h"

namespace branchline::formats::pt {
namespace {

using trace::Event;
using enum trace::SampleField;

enum Block : uint8_t { kRegisters = 1, kBasic = 4, kMemory = 5, kBranches = 8, kVectors = 16 };
enum RegisterItem : uint8_t { kRflags, kRip, kRax, kRcx, kRdx, kRbx, kRsp, kRbp, kRsi, kRdi, kR8 };
enum BasicItem : uint8_t { kEventingIp, kApplicableCounters, kTimestamp };
enum MemoryItem : uint8_t { kAccessAddress, kAuxiliaryInfo, kAccessLatency, kTsxInfo };

}  // namespace

class PebsRecord::Fields {
 public:
  void add(trace::SampleField field, std::optional<uint64_t> value, size_t offset = 0) {
    if (!value) return;
    events_.push_back({.kind = Event::Kind::kSampleField,
                       .payload = *value,
                       .to = static_cast<size_t>(field) + offset});
  }
  std::vector<Event> finish() {
    events_.push_back({.kind = Event::Kind::kSample, .payload = events_.size()});
    return std::move(events_);
  }

 private:
  std::vector<Event> events_;
};

void PebsRecord::take(const Packet& packet) {
  if (packet.type == PacketType::kBlockBegin) {
    block_ = packet.detail & 0x1f;
    if (block_ == kRegisters) has_short_registers_ = (packet.detail & 0x80) != 0;
  } else if (block_ < kBlocks) {
    present_[block_] |= uint32_t{1} << packet.detail;
    values_[block_][packet.detail] = packet.payload;
  }
}

std::optional<uint64_t> PebsRecord::item(size_t block, size_t index) const {
  if ((present_[block] >> index & 1) == 0) return std::nullopt;
  return values_[block][index];
}

std::vector<Event> PebsRecord::events() const {
  Fields fields;
  const std::optional<uint64_t> address = item(kBasic, kEventingIp);
  fields.add(kAddress, address ? address : item(kRegisters, kRip));
  fields.add(kCounters, item(kBasic, kApplicableCounters));
  fields.add(kTime, item(kBasic, kTimestamp));
  add_memory(fields);
  add_branches(fields);
  add_registers(fields);
  return fields.finish();
}

void PebsRecord::add_memory(Fields& fields) const {
  fields.add(kDataAddress, item(kMemory, kAccessAddress));
  fields.add(kDataSource, item(kMemory, kAuxiliaryInfo));

  // Newer cores have the access's latency in the upper half, and the instruction's in the lower.
  uint64_t latency = item(kMemory, kAccessLatency).value_or(0);
  if (latency >> 32 != 0) {
    fields.add(kInstructionLatency, latency & UINT16_MAX);
    latency = latency >> 32 & UINT16_MAX;
  }
  // The lower half has the cycles of the aborted transaction, and the upper its flags.
  const std::optional<uint64_t> abort = item(kMemory, kTsxInfo);
  fields.add(kLatency, latency != 0 ? latency : abort.value_or(0) & UINT32_MAX);
  if (!abort) return;
  const uint64_t flags = *abort >> 32 & UINT8_MAX;
  const uint64_t status = item(kRegisters, kRax).value_or(0);
  const bool has_code = (flags & PERF_TXN_TRANSACTION) != 0 && (status & 1) != 0;  // by XABORT
  fields.add(kTransaction,
             flags | (has_code ? (status >> 24 & UINT8_MAX) << PERF_TXN_ABORT_SHIFT : 0));
}

// Three blocks have ten branches each: from, to, and the register MSR_LBR_INFO.
void PebsRecord::add_branches(Fields& fields) const {
  using Entry = perfdata::BranchEntry;
  constexpr int kCyclesShift = 4;
  for (size_t block = kBranches; block < kBranches + 3; ++block) {
    for (size_t first = 0; first + 2 < kItems; first += 3) {
      if ((present_[block] >> first & 7) != 7) continue;
      const uint64_t info = values_[block][first + 2];
      fields.add(kBranchFrom, item(block, first));
      fields.add(kBranchTo, item(block, first + 1));
      fields.add(kBranchFlags, (info >> 63 != 0 ? Entry::kMispredicted : Entry::kPredicted) |
                                   ((info >> 62 & 1) != 0 ? Entry::kInTransaction : 0) |
                                   ((info >> 61 & 1) != 0 ? Entry::kAborted : 0) |
                                   (info & UINT16_MAX) << kCyclesShift);
    }
  }
}

void PebsRecord::add_registers(Fields& fields) const {
  // perf's numbers start with these, then have the segments, r8 to r15, and from 32 on the XMMs.
  constexpr RegisterItem kFirstTen[] = {kRax, kRbx, kRcx, kRdx, kRsi,
                                        kRdi, kRbp, kRsp, kRip, kRflags};
  constexpr size_t kNumberOfR8 = 16;
  constexpr size_t kNumberOfXmm0 = 32;
  if (present_[kRegisters] == 0 && present_[kVectors] == 0) return;
  fields.add(kRegisterAbi,
             has_short_registers_ ? PERF_SAMPLE_REGS_ABI_32 : PERF_SAMPLE_REGS_ABI_64);
  for (size_t number = 0; number < std::size(kFirstTen); ++number) {
    fields.add(kFirstRegister, item(kRegisters, kFirstTen[number]), number);
  }
  for (size_t index = 0; index < 8; ++index) {
    fields.add(kFirstRegister, item(kRegisters, kR8 + index), kNumberOfR8 + index);
  }
  for (size_t index = 0; index < kItems; ++index) {
    fields.add(kFirstRegister, item(kVectors, index), kNumberOfXmm0 + index);
  }
}

}  // namespace branchline::formats::pt
