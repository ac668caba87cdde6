// Counts the instructions in a perf.data with libipt's block decoder, as a reference for the tests
// and the benchmark. All trace is decoded against one image, so no two files may share an address.

#include <intel-pt.h>

#include <cstdio>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::bench {
namespace {

using perfdata::RecordType;

struct Totals {
  uint64_t instructions = 0;
  uint64_t errors = 0;
};

class Counter {
 public:
  explicit Counter(const perfdata::Recording& recording) {
    pt_config_init(&config_);
    // libipt maps a file anew at each change of section, and forgets its blocks, without this.
    pt_iscache_set_limit(sections_.get(), UINT64_MAX);
    perfdata::FileCursor cursor(recording);
    while (const perfdata::Record* record = cursor.next()) {
      if (record->type == RecordType::kMmap2) add_code(perfdata::read_mmap(*record));
      if (record->type == RecordType::kAuxtraceInfo) {
        set_clocks(perfdata::read_auxtrace_info(*record).words, recording.events()[0].attr.config);
      }
      if (record->type == RecordType::kAuxtrace) {
        std::vector<uint8_t>& trace = traces_[perfdata::read_auxtrace(*record).index];
        trace.insert(trace.end(), record->payload.begin(), record->payload.end());
      }
    }
  }

  Totals count() {
    Totals totals;
    for (auto& [index, trace] : traces_) decode(trace, totals);
    return totals;
  }

 private:
  void add_code(const perfdata::Mmap& map) {
    if (map.data || (map.inode == 0 && map.build_id.empty())) return;
    const std::string path(map.path);
    if (files_.emplace(map.start, path).first->second != path) {
      throw Error("{} and {} are both at {:#x}", files_[map.start], path, map.start);
    }
    const int section =
        pt_iscache_add_file(sections_.get(), path.c_str(), map.file_offset, map.length, map.start);
    if (section < 0 || pt_image_add_cached(image_.get(), sections_.get(), section, nullptr) < 0) {
      throw Error("cannot load {}", path);
    }
  }

  void set_clocks(std::span<const uint64_t> info, uint64_t event_config) {
    enum { kCrystalNumerator = 12, kCrystalDenominator, kNonTurboRatio = 15 };
    constexpr unsigned kMtcPeriodShift = 14;
    if (info.size() <= kNonTurboRatio) return;
    config_.cpuid_0x15_ebx = info[kCrystalNumerator];
    config_.cpuid_0x15_eax = info[kCrystalDenominator];
    config_.nom_freq = info[kNonTurboRatio];
    config_.mtc_freq = event_config >> kMtcPeriodShift & 15;
  }

  void decode(std::vector<uint8_t>& trace, Totals& totals) {
    config_.begin = trace.data();
    config_.end = trace.data() + trace.size();
    const Owned<pt_block_decoder> decoder(pt_blk_alloc_decoder(&config_), pt_blk_free_decoder);
    if (!decoder) throw Error("libipt refuses the configuration");
    pt_blk_set_image(decoder.get(), image_.get());
    for (int status = 0; (status = pt_blk_sync_forward(decoder.get())) != -pte_eos;) {
      while (status >= 0) {
        if ((status & pts_event_pending) != 0) {
          pt_event event;
          status = pt_blk_event(decoder.get(), &event, sizeof event);
          continue;
        }
        pt_block block;
        block.ninsn = 0;
        status = pt_blk_next(decoder.get(), &block, sizeof block);
        totals.instructions += block.ninsn;
      }
      if (status == -pte_eos) return;
      uint64_t offset = 0;
      pt_blk_get_offset(decoder.get(), &offset);
      fmt::print(stderr, "offset {:#x}: {}\n", offset, pt_errstr(pt_errcode(status)));
      ++totals.errors;
    }
  }

  template <typename T>
  using Owned = std::unique_ptr<T, void (*)(T*)>;

  pt_config config_{};
  Owned<pt_image_section_cache> sections_{pt_iscache_alloc(nullptr), pt_iscache_free};
  Owned<pt_image> image_{pt_image_alloc(nullptr), pt_image_free};
  std::map<uint64_t, std::string> files_;
  std::map<uint32_t, std::vector<uint8_t>> traces_;
};

}  // namespace
}  // namespace branchline::bench

int main(int argc, char** argv) {
  using namespace branchline;
  if (argc != 2) {
    std::fputs("usage: libipt_count FILE\n", stderr);
    return 2;
  }
  try {
    Warnings warnings;
    const perfdata::Recording recording(argv[1], warnings);
    const auto [instructions, errors] = bench::Counter(recording).count();
    fmt::print("instructions: {}\nerrors: {}\n", instructions, errors);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "libipt_count: %s\n", error.what());
    return 1;
  }
}
