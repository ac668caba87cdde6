#include "cli/sample_options.h"

#include <strings.h>

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "record/attr.h"

namespace branchline::cli {
namespace {

using record::Settings;

uint64_t parse_branch_filter(std::string_view list) {
  constexpr std::pair<const char*, uint64_t> kWords[] = {
      {"u", PERF_SAMPLE_BRANCH_USER},
      {"k", PERF_SAMPLE_BRANCH_KERNEL},
      {"hv", PERF_SAMPLE_BRANCH_HV},
      {"any", PERF_SAMPLE_BRANCH_ANY},
      {"any_call", PERF_SAMPLE_BRANCH_ANY_CALL},
      {"any_ret", PERF_SAMPLE_BRANCH_ANY_RETURN},
      {"call", PERF_SAMPLE_BRANCH_CALL},
      {"ind_call", PERF_SAMPLE_BRANCH_IND_CALL},
      {"ind_jmp", PERF_SAMPLE_BRANCH_IND_JUMP},
      {"cond", PERF_SAMPLE_BRANCH_COND},
      {"in_tx", PERF_SAMPLE_BRANCH_IN_TX},
      {"no_tx", PERF_SAMPLE_BRANCH_NO_TX},
      {"abort_tx", PERF_SAMPLE_BRANCH_ABORT_TX},
      {"stack", PERF_SAMPLE_BRANCH_CALL_STACK},
      {"no_flags", PERF_SAMPLE_BRANCH_NO_FLAGS},
      {"no_cycles", PERF_SAMPLE_BRANCH_NO_CYCLES},
      {"save_type", PERF_SAMPLE_BRANCH_TYPE_SAVE},
      {"hw_index", PERF_SAMPLE_BRANCH_HW_INDEX},
      {"priv", PERF_SAMPLE_BRANCH_PRIV_SAVE},
      {"counter", record::kBranchCounters}};
  uint64_t filter = 0;
  for (const std::string_view part : split(list, ',')) {
    const std::string word(part);
    const auto* found = std::ranges::find_if(
        kWords, [&](const auto& entry) { return strcasecmp(entry.first, word.c_str()) == 0; });
    if (found == std::end(kWords)) {
      std::string known;
      for (const auto& [name, bit] : kWords) append(known, " {}", name);
      throw UsageError("unknown kind of branch '{}'; there are:{}", word, known);
    }
    filter |= found->second;
  }
  // Levels alone mean any branch there. perf forgets the levels in that case.
  const bool names_no_branch = (filter & ~uint64_t{PERF_SAMPLE_BRANCH_PLM_ALL}) == 0;
  return names_no_branch ? filter | PERF_SAMPLE_BRANCH_ANY : filter;
}

}  // namespace

void add_sample_options(Options& options, Settings& settings) {
  options.flag("g,call-chains", "a call chain in each sample", settings.call_chains);
  options.value("call-graph", "fp|lbr", "the same, by frame pointers or by the last branches",
                [&](auto method) {
                  if (method != "fp" && method != "lbr") {
                    throw UsageError("only fp, for frame pointers, and lbr are supported");
                  }
                  settings.call_chains = true;
                  settings.lbr_call_chains = method == "lbr";
                });
  const auto set_branches = [&settings](std::string_view list) {
    if (std::exchange(settings.branch_filter, parse_branch_filter(list)) != 0) {
      throw UsageError("-b or -j can be given only once");
    }
  };
  options.flag("b,branch-any", "the last taken branches in each sample",
               [set_branches] { set_branches("any"); });
  options.value("j,branch-filter", "KINDS", "only those of some kinds, as in any_call,u",
                set_branches);
  options.flag("d,data", "the data address and its source in each sample", settings.data_addresses);
  options.flag("phys-data", "the physical address too", settings.physical_addresses);
  options.flag("W,weight", "the cost of each sample, such as a load's latency", settings.weights);
  options.flag("sample-identifier", "the event's ID at a fixed place in each record",
               settings.sample_identifier);
  const auto only = [&settings](Settings::Levels levels) {
    return [&settings, levels] {
      const Settings::Levels earlier = std::exchange(settings.levels, levels);
      if (earlier != Settings::Levels::kAsGiven && earlier != levels) {
        throw UsageError("--all-user and --all-kernel exclude each other");
      }
    };
  };
  options.flag("all-user", "record every event in user space only", only(Settings::Levels::kUser));
  options.flag("all-kernel", "or in the kernel only", only(Settings::Levels::kKernel));
}

}  // namespace branchline::cli
