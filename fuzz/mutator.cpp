// Most of libFuzzer's own mutations move bytes, and so break every offset and length that follows.
// These mostly keep the frame of a file sound, so that the damage reaches the code behind it.

#include <algorithm>
#include <cstring>
#include <functional>
#include <random>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "input.h"
#include "perfdata/format.h"

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t most);

namespace branchline::fuzz {
namespace {

using namespace std::literals;

constexpr std::string_view kPipeHeader = "PERFILE2\x10\0\0\0\0\0\0\0"sv;
constexpr size_t kRecordHeaderSize = 8;
constexpr size_t kSizeOffset = 6;
constexpr size_t kGrowth = 128;

template <typename T>
T get(std::string_view bytes, size_t at) {
  if (at + sizeof(T) > bytes.size()) return 0;
  return load<T>(reinterpret_cast<const uint8_t*>(bytes.data()) + at);
}

template <typename T>
void set(std::string& bytes, size_t at, size_t value) {
  const auto narrow = static_cast<T>(value);
  if (at + sizeof(T) <= bytes.size()) std::memcpy(&bytes[at], &narrow, sizeof(T));
}

struct Record {
  std::string head;     // with its header
  std::string payload;  // the trace or tracing data that follows it

  bool is(perfdata::RecordType type) const {
    return get<uint32_t>(head, 0) == static_cast<uint32_t>(type);
  }
  bool has_payload() const {
    return is(perfdata::RecordType::kAuxtrace) || is(perfdata::RecordType::kTracingData);
  }
};

// As many as are whole.
std::vector<Record> split_records(std::string_view bytes) {
  std::vector<Record> records;
  for (;;) {
    const size_t size = get<uint16_t>(bytes, kSizeOffset);
    if (size < kRecordHeaderSize || size > bytes.size()) return records;
    Record& record = records.emplace_back(std::string(bytes.substr(0, size)));
    if (record.has_payload()) {
      record.payload = bytes.substr(size, get<uint32_t>(record.head, kRecordHeaderSize));
    }
    bytes.remove_prefix(size + record.payload.size());
  }
}

class Mutator {
 public:
  explicit Mutator(unsigned seed) : random_(seed) {}

  void mutate(std::string& input) {
    if (one_in(12)) {
      input[kCommandByte] = static_cast<char>(random_());
      return;
    }
    std::string body = input.substr(kPrefixSize);
    if (body.find('\0') == std::string::npos || one_in(10)) {
      change(body);
    } else if (body.starts_with(kPipeHeader)) {
      change_records(body);
    } else {
      change_in_place(body);
    }
    input.replace(kPrefixSize, std::string::npos, body);
  }

 private:
  size_t below(size_t limit) { return random_() % limit; }
  bool one_in(size_t count) { return below(count) == 0; }

  static void change(std::string& bytes, size_t growth = kGrowth) {
    const size_t size = bytes.size();
    bytes.resize(size + growth);
    bytes.resize(LLVMFuzzerMutate(reinterpret_cast<uint8_t*>(bytes.data()), size, bytes.size()));
  }

  void change_in_place(std::string& bytes, size_t from = 0) {
    if (from >= bytes.size()) return;
    const size_t at = from + below(bytes.size() - from) / 4 * 4;
    if (one_in(4)) return set_extreme(bytes, at);
    std::string window = bytes.substr(at, size_t{8} << below(8));
    change(window, 0);
    bytes.replace(at, window.size(), window);
  }

  // Sums and products of lengths overflow only near the ends of their range.
  void set_extreme(std::string& bytes, size_t at) {
    const auto near = [&](size_t value) { return value + (one_in(2) ? below(3) - 1 : -below(64)); };
    if (one_in(2)) return set<uint32_t>(bytes, at, near(one_in(2) ? 0 : size_t{1} << below(32)));
    set<uint64_t>(bytes, at / 8 * 8, near(one_in(2) ? 0 : size_t{1} << (63 - below(6))));
  }

  void change_records(std::string& bytes) {
    std::vector<Record> records = split_records(std::string_view(bytes).substr(kPipeHeader.size()));
    if (records.empty()) return change(bytes);
    const auto any = [&] { return records.begin() + below(records.size()); };
    const auto chosen = any();
    const auto traced = std::find_if(chosen, records.end(), std::mem_fn(&Record::has_payload));
    if (traced != records.end() && !one_in(3)) {
      change_payload(*traced);
    } else if (one_in(10)) {
      std::iter_swap(chosen, any());
    } else if (one_in(10)) {
      records.insert(any(), Record(*chosen));
    } else if (one_in(10)) {
      records.erase(chosen);
    } else if (one_in(4)) {
      resize_head(*chosen);
    } else {
      change_in_place(chosen->head, one_in(10) ? 0 : kRecordHeaderSize);
    }
    bytes = kPipeHeader;
    for (const Record& record : records) bytes += record.head + record.payload;
  }

  static void change_payload(Record& record) {
    change(record.payload);
    record.payload.resize((record.payload.size() + 7) / 8 * 8);
    set<uint32_t>(record.head, kRecordHeaderSize, record.payload.size());
  }

  static void resize_head(Record& record) {
    std::string body = record.head.substr(kRecordHeaderSize);
    change(body);
    body.resize((body.size() + 7) / 8 * 8);
    record.head.replace(kRecordHeaderSize, std::string::npos, body);
    set<uint16_t>(record.head, kSizeOffset, record.head.size());
  }

  std::minstd_rand random_;
};

}  // namespace
}  // namespace branchline::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t most, unsigned seed) {
  using namespace branchline::fuzz;
  if (size < kPrefixSize) return LLVMFuzzerMutate(data, size, most);
  std::string input(reinterpret_cast<const char*>(data), size);
  Mutator(seed).mutate(input);
  return input.copy(reinterpret_cast<char*>(data), most);
}
