// Counts the instructions in a perf.data of ETMv4 trace with OpenCSD, as a reference for the
// benchmark. Code is handed over in memory, which is OpenCSD's fastest way to read it, so no two
// files may share an address.

#include <opencsd/c_api/opencsd_c_api.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <string>

#include "base/error.h"
#include "formats/coresight/description.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::bench {
namespace {

using perfdata::RecordType;

class Counter {
 public:
  Counter()
      : tree_(ocsd_create_dcd_tree(OCSD_TRC_SRC_FRAME_FORMATTED,
                                   OCSD_DFRMTR_FRAME_MEM_ALIGN | OCSD_DFRMTR_RESET_ON_4X_FSYNC)) {}
  Counter(const Counter&) = delete;
  ~Counter() { ocsd_destroy_dcd_tree(tree_); }

  void count(const perfdata::Recording& recording) {
    std::vector<Bytes> buffers;
    perfdata::FileCursor cursor(recording);
    while (const perfdata::Record* record = cursor.next()) {
      if (record->type == RecordType::kAuxtraceInfo)
        add_units(perfdata::read_auxtrace_info(*record));
      if (record->type == RecordType::kMmap2) add_code(perfdata::read_mmap(*record));
      if (record->type == RecordType::kAuxtrace) buffers.push_back(record->payload);
    }
    ocsd_dt_set_gen_elem_outfn(tree_, on_element, this);
    for (const Bytes buffer : buffers) decode(buffer);
    fmt::print("instructions: {}\nerrors: {}\n", instructions_, errors_);
  }

 private:
  void add_units(const perfdata::AuxtraceInfo& record) {
    const formats::coresight::CoreSightInfo info =
        formats::coresight::read_coresight_info(record.words);
    for (const auto& cpu : info.cpus) {
      const auto word = [&](size_t index) { return static_cast<uint32_t>(cpu.parameter(index)); };
      const ocsd_etmv4_cfg config{.reg_idr0 = word(2),
                                  .reg_idr1 = word(3),
                                  .reg_idr2 = word(4),
                                  .reg_idr8 = word(5),
                                  .reg_configr = word(0),
                                  .reg_traceidr = word(1),
                                  .arch_ver = ARCH_AA64,
                                  .core_prof = profile_CortexA};
      uint8_t id = 0;
      if (ocsd_dt_create_decoder(tree_, OCSD_BUILTIN_DCD_ETMV4I, OCSD_CREATE_FLG_FULL_DECODER,
                                 &config, &id) != OCSD_OK) {
        throw Error("OpenCSD refuses the configuration of CPU {}", cpu.number);
      }
    }
  }

  void add_code(const perfdata::Mmap& map) {
    if (map.data || (map.inode == 0 && map.build_id.empty())) return;
    const auto [entry, is_new] = files_.try_emplace(map.start, std::string(map.path));
    if (!is_new) return;
    const Bytes code = entry->second.bytes().subspan(map.file_offset);
    if (ocsd_dt_add_buffer_mem_acc(tree_, map.start, OCSD_MEM_SPACE_ANY, code.data(),
                                   std::min<uint64_t>(map.length, code.size()) & ~3U) != OCSD_OK) {
      throw Error("cannot load {}", map.path);
    }
  }

  void decode(Bytes buffer) {
    while (!buffer.empty()) {
      uint32_t used = 0;
      const auto response =
          ocsd_dt_process_data(tree_, OCSD_OP_DATA, 0, buffer.size(), buffer.data(), &used);
      if (OCSD_DATA_RESP_IS_FATAL(response) || used == 0) throw Error("OpenCSD cannot go on");
      buffer = buffer.subspan(used);
    }
    ocsd_dt_process_data(tree_, OCSD_OP_EOT, 0, 0, nullptr, nullptr);
    ocsd_dt_process_data(tree_, OCSD_OP_RESET, 0, 0, nullptr, nullptr);
  }

  static ocsd_datapath_resp_t on_element(const void* context, ocsd_trc_index_t /*offset*/,
                                         uint8_t /*id*/, const ocsd_generic_trace_elem* element) {
    const auto& self = *static_cast<const Counter*>(context);
    if (element->elem_type == OCSD_GEN_TRC_ELEM_INSTR_RANGE)
      self.instructions_ += element->num_instr_range;
    if (element->elem_type == OCSD_GEN_TRC_ELEM_ADDR_NACC) ++self.errors_;
    return OCSD_RESP_CONT;
  }

  dcd_tree_handle_t tree_;
  std::map<uint64_t, InputFile> files_;
  // OpenCSD hands its callbacks a constant context.
  mutable uint64_t instructions_ = 0;
  mutable uint64_t errors_ = 0;
};

}  // namespace
}  // namespace branchline::bench

int main(int argc, char** argv) {
  using namespace branchline;
  if (argc != 2) {
    std::fputs("usage: opencsd_count FILE\n", stderr);
    return 2;
  }
  try {
    Warnings warnings;
    bench::Counter().count(perfdata::Recording(argv[1], warnings));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "opencsd_count: %s\n", error.what());
    return 1;
  }
}
