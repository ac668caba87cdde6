#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "history/history.h"
#include "perfdata/record.h"

namespace branchline::symbols {
class ImageStore;
}

namespace branchline::perf_compat::samples {

// perf reports trace that runs into a missing file twice and then keeps quiet; but only once if it
// had tried to open the file before. This tells which files it would have tried: those that a
// sample hit, and those that it searches for a process's word size when the vDSO is mapped.
class OpenedFiles {
 public:
  // After the record has been applied to the history.
  void take(const perfdata::Record& record, const perfdata::Sample& sample,
            const history::History& history, history::Moment moment, uint64_t time);

  // How often perf would report that a file is missing, if it first needed it at `time`.
  int errors_for_missing(const history::File& file, uint64_t time,
                         symbols::ImageStore& images) const {
    return was_opened(file, time, images) ? 1 : 2;
  }

 private:
  // The files are tried in order, until one opens.
  struct Search {
    uint64_t time;
    std::vector<const history::File*> files;
  };

  bool was_opened(const history::File& file, uint64_t time, symbols::ImageStore& images) const;

  std::map<const history::File*, uint64_t> first_samples_;
  std::map<int32_t, std::map<uint64_t, const history::File*>> before_vdso_;  // by pid and address
  std::vector<Search> searches_;
};

}  // namespace branchline::perf_compat::samples
