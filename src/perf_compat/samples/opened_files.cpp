#include "perf_compat/samples/opened_files.h"

#include "perfdata/records.h"
#include "symbols/image.h"

namespace branchline::perf_compat::samples {

void OpenedFiles::take(const perfdata::Record& record, const perfdata::Sample& sample,
                       const history::History& history, history::Moment moment, uint64_t time) {
  using perfdata::RecordType;
  if (record.type == RecordType::kSample) {
    const history::Memory memory = history.thread(sample.pid, sample.tid, moment).memory;
    const bool in_kernel = sample.mode == perfdata::CpuMode::kKernel;
    first_samples_.try_emplace(
        (in_kernel ? memory.find_kernel(sample.ip) : memory.find_user(sample.ip)).file, time);
  } else if (record.type == RecordType::kMmap || record.type == RecordType::kMmap2) {
    const perfdata::Mmap map = perfdata::read_mmap(record);
    const history::File* file =
        history.thread(map.pid, map.tid, moment).memory.find_user(map.start).file;
    if (file == nullptr) return;
    auto& mapped = before_vdso_[map.pid];
    if (file->kind == history::File::Kind::kProgram) mapped[map.start] = file;
    if (file->kind != history::File::Kind::kVdso) return;
    Search& search = searches_.emplace_back(Search{time});
    for (const auto& [address, earlier] : mapped) search.files.push_back(earlier);
    before_vdso_.erase(map.pid);
  } else if (record.type == RecordType::kExit) {
    before_vdso_.erase(perfdata::read_task(record).tid);
  }
}

bool OpenedFiles::was_opened(const history::File& file, uint64_t time,
                             symbols::ImageStore& images) const {
  if (const auto hit = first_samples_.find(&file);
      hit != first_samples_.end() && hit->second <= time) {
    return true;
  }
  for (const Search& search : searches_) {
    if (search.time > time) break;
    for (const history::File* tried : search.files) {
      if (tried == &file) return true;
      if (!images.image(*tried).bytes().empty()) break;
    }
  }
  return false;
}

}  // namespace branchline::perf_compat::samples
