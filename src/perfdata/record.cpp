#include "perfdata/record.h"

#include <algorithm>
#include <array>

namespace branchline::perfdata {

Record RecordArena::keep(const Record& record) {
  constexpr size_t kBlockWords = size_t{1} << 14;  // twice the largest record
  const size_t words = (record.bytes.size() + 7) / 8;
  if (blocks_.empty() || blocks_.back().size() + words > blocks_.back().capacity()) {
    blocks_.emplace_back().reserve(std::max(kBlockWords, words));
  }
  std::vector<uint64_t>& block = blocks_.back();
  block.resize(block.size() + words);
  auto* copy = reinterpret_cast<uint8_t*>(block.data() + block.size() - words);
  std::copy(record.bytes.begin(), record.bytes.end(), copy);
  Record kept = record;
  kept.mapped = false;
  kept.bytes = {copy, record.bytes.size()};
  return kept;
}

void RecordArena::clear() {
  if (blocks_.empty()) return;
  blocks_.resize(1);
  blocks_.front().clear();
}

std::string_view record_name(RecordType type) {
  // clang-format off
  static constexpr std::array kKernelNames = {
      "MMAP", "LOST", "COMM", "EXIT", "THROTTLE", "UNTHROTTLE", "FORK", "READ", "SAMPLE", "MMAP2",
      "AUX", "ITRACE_START", "LOST_SAMPLES", "SWITCH", "SWITCH_CPU_WIDE", "NAMESPACES", "KSYMBOL",
      "BPF_EVENT", "CGROUP", "TEXT_POKE", "AUX_OUTPUT_HW_ID"};
  static constexpr std::array kToolNames = {
      "ATTR", "EVENT_TYPE", "TRACING_DATA", "BUILD_ID", "FINISHED_ROUND", "ID_INDEX",
      "AUXTRACE_INFO", "AUXTRACE", "AUXTRACE_ERROR", "THREAD_MAP", "CPU_MAP", "STAT_CONFIG", "STAT",
      "STAT_ROUND", "EVENT_UPDATE", "TIME_CONV", "FEATURE", "COMPRESSED", "FINISHED_INIT",
      "COMPRESSED2", "BPF_METADATA"};
  // clang-format on
  if (!is_known(type)) return "UNKNOWN";
  const auto from = [&](RecordType first) {
    return static_cast<size_t>(type) - static_cast<size_t>(first);
  };
  return is_kernel_record(type) ? kKernelNames.at(from(RecordType::kMmap))
                                : kToolNames.at(from(RecordType::kAttr));
}

}  // namespace branchline::perfdata
