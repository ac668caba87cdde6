#include "perf_compat/report/access.h"

#include <linux/perf_event.h>

#include "base/text.h"
#include "perf_compat/records/sample_fields.h"

namespace branchline::perf_compat::report {
namespace {

constexpr size_t kAddressWidth = 22;  // "[.] 0x" and 16 digits

void append_address(std::string& out, uint64_t address, char level) {
  append(out, "[{}] {}{:016x}", level, address != 0 ? "0x" : "", address);
}

}  // namespace

uint64_t access_value(Key key, const Access& access) {
  const perf_mem_data_src source{.val = access.data_source};
  switch (key) {
    case Key::kLocalWeight:
    case Key::kWeight: return access.weight;
    case Key::kLocalLatency:
    case Key::kLatency: return access.latency;
    case Key::kDataSymbol: return access.address;
    case Key::kPhysicalAddress: return access.physical_address;
    // perf goes by these fields alone, though the text shows more.
    case Key::kMemoryLevel: return source.mem_lvl;
    case Key::kSnoop: return source.mem_snoop;
    case Key::kTlb: return source.mem_dtlb;
    case Key::kLocked: return source.mem_lock;
    case Key::kBlocked: return source.mem_blk;
    default: return 0;
  }
}

size_t access_width(Key key, const Access& access) {
  const symbols::Symbol* symbol = access.place->symbol;
  switch (key) {
    case Key::kDataSymbol: return kAddressWidth + (symbol != nullptr ? symbol->name.size() : 0);
    case Key::kPhysicalAddress: return kAddressWidth;
    case Key::kLocalWeight:
    case Key::kWeight:
    case Key::kSnoop: return 12;
    case Key::kMemoryLevel: return 24;
    case Key::kTlb: return 22;
    case Key::kBlocked: return 10;
    default: return 0;
  }
}

void append_access(std::string& out, Key key, const Access& access, uint64_t samples, char level) {
  switch (key) {
    case Key::kLocalWeight:
    case Key::kLocalLatency: return append(out, "{}", access_value(key, access));
    case Key::kWeight:
    case Key::kLatency: return append(out, "{}", access_value(key, access) * samples);
    case Key::kPhysicalAddress: return append_address(out, access.physical_address, level);
    case Key::kDataSymbol:
      if (access.place->symbol == nullptr) return append_address(out, access.address, level);
      append(out, "[{}] {}", level, access.place->symbol->name);
      // With no data source the address is a branch's target, and functions get no offset.
      if (access.data_source != 0) append(out, "+{:#x}", access.symbol_offset);
      return;
    case Key::kMemoryLevel: out += memory_level(access.data_source); return;
    case Key::kSnoop: out += memory_snoop(access.data_source); return;
    case Key::kTlb: out += memory_tlb(access.data_source); return;
    case Key::kLocked: out += memory_lock(access.data_source); return;
    case Key::kBlocked: out += memory_block(access.data_source); return;
    default: return;
  }
}

}  // namespace branchline::perf_compat::report
