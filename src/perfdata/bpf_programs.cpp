#include "perfdata/bpf_programs.h"

#include <algorithm>
#include <cstring>

namespace branchline::perfdata {

std::map<uint32_t, BpfProgram> read_bpf_programs(const Features& features) {
  constexpr uint64_t kCompiledCode = 1;
  std::map<uint32_t, BpfProgram> programs;
  if (!features.has(Feature::kBpfProgInfo)) return programs;
  Fields in = features.sections.at(Feature::kBpfProgInfo).fields;
  for (uint32_t count = in.swapped() ? 0 : in.u32(); count > 0; --count) {
    const uint32_t info_size = in.u32();
    const uint32_t arrays_size = in.u32();
    const uint64_t arrays_present = in.u64();
    bpf_prog_info info{};
    std::memcpy(&info, in.bytes(info_size).data(), std::min<size_t>(info_size, sizeof info));
    programs.emplace(info.id,
                     BpfProgram{info, in.part(arrays_size), (arrays_present & kCompiledCode) != 0});
  }
  return programs;
}

std::vector<BpfFunction> read_bpf_functions(const Features& features) {
  std::vector<BpfFunction> functions;
  for (const auto& [id, program] : read_bpf_programs(features)) {
    const bpf_prog_info& info = program.info;
    // The kernel gives no code to a user who may not see its addresses.
    if (!program.has_code || info.jited_prog_len == 0 || info.nr_jited_ksyms != info.nr_prog_tags ||
        info.nr_jited_ksyms != info.nr_jited_func_lens) {
      continue;
    }
    Fields addresses = program.arrays.at(info.jited_ksyms);
    Fields tags = program.arrays.at(info.prog_tags);
    Fields sizes = program.arrays.at(info.jited_func_lens);
    Fields code = program.arrays.at(info.jited_prog_insns).part(info.jited_prog_len);
    for (uint32_t i = 0; i < info.nr_jited_ksyms; ++i) {
      functions.push_back({addresses.u64(), tags.bytes(BPF_TAG_SIZE), code.bytes(sizes.u32())});
    }
  }
  return functions;
}

}  // namespace branchline::perfdata
