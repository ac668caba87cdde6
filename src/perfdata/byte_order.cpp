#include "perfdata/byte_order.h"

#include <algorithm>
#include <string_view>

#include "base/fields.h"
#include "perfdata/records.h"
#include "perfdata/sample_layout.h"

namespace branchline::perfdata {
namespace {

using Writable = std::span<uint8_t>;

Writable writable(Bytes bytes) { return {const_cast<uint8_t*>(bytes.data()), bytes.size()}; }

// Swaps as many fields as fit, and returns the rest. Each digit of `layout` is a field's size,
// and a dot is eight bytes to leave alone.
Writable swap_fields(Writable bytes, std::string_view layout) {
  for (const char digit : layout) {
    const size_t size = digit == '.' ? 8 : digit - '0';
    if (size > bytes.size()) return {};
    if (digit != '.') std::reverse(bytes.begin(), bytes.begin() + size);
    bytes = bytes.subspan(size);
  }
  return bytes;
}

void swap_repeated(Writable bytes, std::string_view layout) {
  while (!bytes.empty()) bytes = swap_fields(bytes, layout);
}

// A big-endian compiler hands out bit fields from the top of the word, a little-endian one from
// the bottom. Bits past the given widths are single flags.
uint64_t mirror_bit_fields(uint64_t word, std::initializer_list<int> widths) {
  uint64_t mirrored = 0;
  const auto* next = widths.begin();
  for (int low = 0; low < 64;) {
    const int width = next != widths.end() ? *next++ : 1;
    mirrored |= (word >> (64 - low - width) & ((uint64_t{1} << width) - 1)) << low;
    low += width;
  }
  return mirrored;
}

// Reads as Fields does, but first swaps what it is about to read.
class SwappingFields {
 public:
  explicit SwappingFields(const Record& record) : fields_(record.body()) {}

  Bytes rest() const { return fields_.rest(); }
  Bytes bytes(uint64_t size) { return fields_.bytes(size); }
  uint32_t u32() { return swapped("4").u32(); }
  int32_t i32() { return swapped("4").i32(); }
  uint64_t u64() { return swapped("8").u64(); }
  [[noreturn]] void fail_short() const { fields_.fail_short(); }

  template <typename T>
  std::span<const T> array(uint64_t count) {
    const auto items = fields_.array<T>(count);
    swap_repeated(writable({reinterpret_cast<const uint8_t*>(items.data()), items.size_bytes()}),
                  "8");
    return items;
  }

 private:
  Fields& swapped(std::string_view layout) {
    swap_fields(writable(rest()), layout);
    return fields_;
  }

  Fields fields_;
};

void swap_sample(const Record& record, const Event& event) {
  SwappingFields in(record);
  Sample sample;
  read_sample(in, event, sample);
  for (const BranchEntry& branch : sample.branches) {
    // Four flags, then cycles, type, speculation, new type and privilege.
    const_cast<uint64_t&>(branch.flags) =
        mirror_bit_fields(branch.flags, {1, 1, 1, 1, 16, 4, 2, 4, 3, 31});
  }
}

void swap_cpus(Writable bytes) {
  enum Encoding { kList, kMask, kRange };
  if (bytes.size() < 6) return;
  const Writable rest = swap_fields(bytes, "2");
  switch (load<uint16_t>(bytes.data())) {
    case kList: swap_repeated(rest, "2"); break;
    case kRange: swap_fields(rest, "1122"); break;
    case kMask: {
      const Writable words = swap_fields(rest, "22");
      const bool narrow = load<uint16_t>(&rest[2]) == 4;
      swap_repeated(narrow ? words : swap_fields(words, "4"), narrow ? "4" : "8");
      break;
    }
    default: break;
  }
}

void swap_event_update(Writable body) {
  const Writable value = swap_fields(body, "88");
  if (value.empty()) return;
  const auto kind = load<EventUpdate::Kind>(body.data());
  if (kind == EventUpdate::Kind::kScale) swap_fields(value, "8");
  if (kind == EventUpdate::Kind::kCpus) swap_cpus(value);
}

void swap_auxtrace_error(Writable body) {
  constexpr size_t kVersionOffset = 20, kMessageSize = 64;
  Writable rest = swap_fields(body, "4444448");
  if (rest.empty() || load<uint32_t>(&body[kVersionOffset]) == 0) return;
  rest = swap_fields(rest, "8");
  if (rest.size() > kMessageSize) swap_fields(rest.subspan(kMessageSize), "44");
}

void swap_attr_record(Writable body) {
  if (body.size() < PERF_ATTR_SIZE_VER0) return;
  const size_t stated = byte_swap(load<uint32_t>(&body[offsetof(perf_event_attr, size)]));
  const size_t size = std::clamp<size_t>(stated, PERF_ATTR_SIZE_VER0, body.size());
  swap_attr(body.first(size));
  swap_repeated(body.subspan(size), "8");
}

// The numbers that a record starts with, and those that then repeat to its end.
struct Layout {
  std::string_view head;
  std::string_view repeated;
};

Layout layout_of(const Record& record) {
  using enum RecordType;
  switch (record.type) {
    case kMmap: return {"44888"};
    case kMmap2:
      if ((record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID) == 0) return {"44888448844"};
      return {"44888...44"};
    case kComm:
    case kItraceStart:
    case kSwitchCpuWide: return {"44"};
    case kExit:
    case kFork: return {"44448"};
    case kRead:
    case kNamespaces:
    case kAuxtraceInfo: return {"44", "8"};
    case kKsymbol: return {"8422"};
    case kBpfEvent: return {"224"};
    case kTextPoke: return {"822"};
    case kCgroup:
    case kEventType:
    case kFeature:
    case kCompressed2: return {"8"};
    case kTracingData:
    case kBuildId: return {"4"};
    case kAuxtrace: return {"8884444"};
    case kThreadMap: return {"8", "8.."};
    case kStat: return {"844888"};
    case kTimeConv: return {"88888"};
    case kCompressed:
    case kBpfMetadata: return {};
    default: return {"", "8"};
  }
}

}  // namespace

void swap_attr(std::span<uint8_t> attr) {
  constexpr size_t kFlagsOffset = offsetof(perf_event_attr, read_format) + 8;
  swap_repeated(swap_fields(attr, "448888844888844842244"), "8");
  // Fifteen flags come before the two bits of precise_ip.
  const uint64_t flags = mirror_bit_fields(load<uint64_t>(&attr[kFlagsOffset]),
                                           {1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 2});
  std::memcpy(&attr[kFlagsOffset], &flags, sizeof flags);
}

void swap_record(const Record& record, const Event* event) {
  Writable body = swap_fields(writable(record.bytes), "422");
  if (event != nullptr && record.type == RecordType::kSample) return swap_sample(record, *event);
  if (event != nullptr && event->attr.sample_id_all) {
    SwappingFields in(record);
    body = writable(in.bytes(in.rest().size() - trailer_size(*event)));
    Sample unused;
    read_trailer(in, *event, unused);
  }
  switch (record.type) {
    case RecordType::kAttr: return swap_attr_record(body);
    case RecordType::kAuxtraceError: return swap_auxtrace_error(body);
    case RecordType::kCpuMap: return swap_cpus(body);
    case RecordType::kEventUpdate: return swap_event_update(body);
    default: break;
  }
  const Layout layout = layout_of(record);
  const Writable rest = swap_fields(body, layout.head);
  if (!layout.repeated.empty()) swap_repeated(rest, layout.repeated);
}

}  // namespace branchline::perfdata
