#include "perf_compat/build_ids/build_ids.h"

#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "files/binary.h"
#include "history/history.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"
#include "symbols/kernel_symbols.h"

namespace branchline::perf_compat {
namespace {

using perfdata::CpuMode;
using perfdata::RecordType;

// The files of a recording, in the order in which it first names them.
class FileList {
 public:
  struct Entry {
    std::string name;
    std::string id;
    bool hit = false;
  };

  Entry& add(const std::string& name, std::string_view id) {
    const auto [place, is_new] = places_.try_emplace(name, entries_.size());
    if (is_new) entries_.push_back({name});
    Entry& entry = entries_[place->second];
    if (!id.empty()) entry.id = id;
    return entry;
  }

  void add(const perfdata::BuildId& listed) {
    add(listed.path, std::string(listed.id.begin(), listed.id.end()));
  }

  void add_from_records(const perfdata::Recording& recording) {
    history::History history;
    history.add_build_ids(recording.features());
    history::Moment moment = 0;
    for (perfdata::OrderedCursor cursor(recording);
         const perfdata::Record* record = cursor.next();) {
      const perfdata::Sample sample = recording.sample(*record);
      history.apply(*record, sample, ++moment);
      const auto add_mapped = [&](int32_t pid, int32_t tid, uint64_t address) -> Entry* {
        const history::Memory memory = history.thread(pid, tid, moment).memory;
        const history::File* file =
            record->mode() == CpuMode::kKernel ? memory.find_kernel(address).file
            : record->mode() == CpuMode::kUser ? memory.find_user(address).file
                                               : nullptr;
        return file != nullptr ? &add(file->path, file->build_id) : nullptr;
      };
      if (record->type == RecordType::kSample) {
        if (Entry* entry = add_mapped(sample.pid, sample.tid, sample.ip)) entry->hit = true;
      } else if (record->type == RecordType::kMmap || record->type == RecordType::kMmap2) {
        const perfdata::Mmap mmap = perfdata::read_mmap(*record);
        add_mapped(mmap.pid, mmap.tid, mmap.start);
      } else if (record->type == RecordType::kBuildId) {
        Fields fields(record->bytes, "build ID", record->file, record->offset, false);
        add(perfdata::read_build_id(fields));
      }
    }
  }

  const std::vector<Entry>& entries() const { return entries_; }

 private:
  std::vector<Entry> entries_;
  std::unordered_map<std::string, size_t> places_;
};

}  // namespace

std::string list_build_ids(const std::string& path, bool only_hit, Warnings& warnings) {
  if (const auto binary = files::Binary::open(path); binary != nullptr && binary->machine() != 0) {
    if (binary->build_id().empty()) throw Error("{} has no build ID", path);
    return hex_digits(binary->build_id()) + '\n';
  }
  const perfdata::Recording recording(path, warnings);
  const perfdata::Features& features = recording.features();
  // perf does not decode trace for this, and so takes every file for hit.
  if (features.has(perfdata::Feature::kAuxtrace) && !recording.is_pipe()) only_hit = false;
  if (!features.has(perfdata::Feature::kBuildId)) only_hit = true;

  FileList files;
  for (const perfdata::BuildId& listed : features.build_ids) files.add(listed);
  if (only_hit || recording.is_pipe()) files.add_from_records(recording);
  std::string text;
  for (const auto& [name, id, hit] : files.entries()) {
    if (hit || !only_hit) append(text, "{:<40} {}\n", hex_digits(id), printable(name));
  }
  return text;
}

std::string kernel_build_id() {
  const std::string id = symbols::build_id_in_notes(symbols::kKernelNotes);
  if (id.empty()) throw Error("{} gives no build ID", symbols::kKernelNotes);
  return hex_digits(id) + '\n';
}

}  // namespace branchline::perf_compat
