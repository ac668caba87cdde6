#include "output/pack/needs.h"

#include <algorithm>
#include <array>
#include <map>

#include "perfdata/cursor.h"
#include "perfdata/records.h"

namespace branchline::output::pack {
namespace {

using perfdata::RecordType;

class FileSet {
 public:
  // Which of the two address spaces is meant depends on the command, so take both.
  void add(const history::Memory& memory, uint64_t address, bool is_code) {
    Seen& seen = seen_[(address ^ address >> 12 ^ memory.version) % seen_.size()];
    if (seen == Seen{address, memory.version, is_code}) return;
    seen = {address, memory.version, is_code};
    add(memory.find_user(address).file, is_code);
    add(memory.find_kernel(address).file, is_code);
  }

  void add(const history::File* file, bool is_code) {
    if (file == nullptr) return;
    NeededFile& needed = files_.try_emplace(file->index, NeededFile{file, false}).first->second;
    needed.is_code = needed.is_code || is_code;
  }

  void note_mapping(const history::File* file, bool executable) {
    if (file != nullptr) executable_[file->index] |= executable;
  }

  // A call chain that has gone astray may point into any mapping, which does not make that code.
  std::vector<NeededFile> list() const {
    std::vector<NeededFile> files;
    files.reserve(files_.size());
    for (const auto& [index, needed] : files_) {
      const auto mapped = executable_.find(index);
      const bool is_only_data = mapped != executable_.end() && !mapped->second;
      files.push_back({needed.file, needed.is_code && !is_only_data});
    }
    return files;
  }

 private:
  struct Seen {
    uint64_t address = 0;
    uint64_t version = 0;
    bool is_code = false;

    bool operator==(const Seen&) const = default;
  };

  std::array<Seen, 4093> seen_;
  // By File::index.
  std::map<uint32_t, NeededFile> files_;
  std::map<uint32_t, bool> executable_;  // whether any of its mappings is
};

void add_sample(const perfdata::Sample& sample, const history::Memory& memory, FileSet& files) {
  files.add(memory, sample.ip, true);
  files.add(memory, sample.addr, false);
  for (const uint64_t address : sample.callchain) files.add(memory, address, true);
  for (const perfdata::BranchEntry& branch : sample.branches) {
    files.add(memory, branch.from, true);
    files.add(memory, branch.to, true);
  }
}

}  // namespace

std::vector<NeededFile> needed_files(const input::Source& source, bool all) {
  const perfdata::Recording& recording = *source.recording();
  all = all || source.has_trace() ||
        std::ranges::any_of(recording.events(), [](const perfdata::Event& event) {
          return event.has(PERF_SAMPLE_STACK_USER);
        });
  FileSet files;
  history::Moment moment = 0;
  for (perfdata::OrderedCursor cursor(recording); const perfdata::Record* record = cursor.next();) {
    moment = source.moment_after(moment, *record);
    if (record->type == RecordType::kSample) {
      const perfdata::Sample sample = recording.sample(*record);
      add_sample(sample, source.history().thread(sample.pid, sample.tid, moment).memory, files);
    } else if (record->type == RecordType::kMmap || record->type == RecordType::kMmap2) {
      const perfdata::Mmap map = perfdata::read_mmap(*record);
      const history::Memory memory = source.history().thread(map.pid, map.tid, moment).memory;
      files.note_mapping(memory.find_user(map.start).file, !map.data);
      if (!all) continue;
      // Functions from a jitdump may lie over a part of it.
      files.add(memory, map.start, !map.data);
      if (map.length != 0) files.add(memory, map.start + map.length - 1, !map.data);
    }
  }
  return files.list();
}

}  // namespace branchline::output::pack
