#include "formats/coresight/description_text.h"

#include <string_view>

#include "base/text.h"
#include "formats/coresight/description.h"

namespace branchline::formats::coresight {
namespace {

using Info = CoreSightInfo;

// Each is padded as perf pads it.
constexpr std::string_view kEtm3Labels[] = {"ETMCR\t\t\t", "ETMTRACEIDR\t\t", "ETMCCER\t\t\t",
                                            "ETMIDR\t\t\t"};
constexpr std::string_view kEtm4Labels[] = {
    "TRCCONFIGR\t\t", "TRCTRACEIDR\t\t", "TRCIDR0\t\t\t",     "TRCIDR1\t\t\t",
    "TRCIDR2\t\t\t",  "TRCIDR8\t\t\t",   "TRCAUTHSTATUS\t\t", "TRCDEVARCH              "};

}  // namespace

void append_description(std::string& out, std::span<const uint64_t> words, bool /*swapped*/) {
  constexpr size_t kWordsBeforeParameters = 3;
  const auto line = [&](std::string_view label, uint64_t value) {
    append(out, "\t{}       {:x}\n", label, value);
  };
  const Info info = read_coresight_info(words);
  if (!info.problem.empty()) return append(out, "\t{}\n", info.problem);
  line("Header version\t\t", words[0]);
  line("PMU type/num cpus\t", words[1]);
  line("Snapshot\t\t", words[2]);
  for (const Info::Cpu& cpu : info.cpus) {
    line("Magic number\t\t", cpu.magic);
    append(out, "\tCPU\t\t\t       {}\n", static_cast<int64_t>(cpu.number));
    if (info.version != 0) line("NR_TRC_PARAMS\t\t", cpu.parameters.size());
    std::span<const std::string_view> labels = kEtm4Labels;
    if (cpu.magic == Info::kEtm3) labels = kEtm3Labels;
    for (size_t i = 0; i < cpu.parameters.size(); ++i) {
      line(i < labels.size() ? std::string(labels[i])
                             : fmt::format("Unknown parameter [{}]\t", i + kWordsBeforeParameters),
           cpu.parameters[i]);
    }
  }
}

}  // namespace branchline::formats::coresight
