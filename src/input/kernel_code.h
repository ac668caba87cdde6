#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/contents.h"
#include "history/kernel_code.h"
#include "perfdata/recording.h"
#include "perfdata/records.h"
#include "symbols/image.h"

namespace branchline::input {

// Gives the history the kernel's code as it ran: a kcore, and the functions of BPF programs. It
// owns their bytes.
class KernelCode {
 public:
  KernelCode(const perfdata::Recording& recording, const files::ImageOptions& search,
             history::History& history)
      : recording_(recording), search_(search), history_(history) {}

  // Before the history takes the record. `is_traced` tells whether hardware traced the kernel.
  void before(const perfdata::Record& record, const std::function<bool()>& is_traced);

 private:
  struct Copy {
    std::shared_ptr<const Contents> kcore;
    std::shared_ptr<const Contents> kallsyms;
  };

  std::string build_id_of(const perfdata::Mmap& kernel) const;
  Copy find_copy(const perfdata::Mmap& kernel, bool is_traced) const;
  void open_core(const perfdata::Mmap& kernel, bool is_traced);
  Bytes compiled_code(const perfdata::Ksymbol& symbol);
  Bytes copied_code(const perfdata::Ksymbol& symbol);

  const perfdata::Recording& recording_;
  const files::ImageOptions& search_;
  history::History& history_;
  bool has_searched_ = false;
  Copy copy_;
  history::KernelCore core_;
  std::vector<files::Segment> segments_;  // of the core, by address
  // Each is read when first needed. Both are by address and name, for BPF the name's first part.
  std::optional<std::map<std::pair<uint64_t, std::string>, Bytes>> bpf_functions_;
  std::optional<std::set<std::pair<uint64_t, std::string_view>>> copied_functions_;
};

}  // namespace branchline::input
