#include "history/history.h"

#include <fmt/core.h>
#include <linux/perf_event.h>

#include <algorithm>
#include <deque>
#include <mutex>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "base/text.h"
#include "history/address_space.h"
#include "history/files.h"
#include "history/kernel_code.h"
#include "history/timeline.h"
#include "perfdata/features.h"
#include "perfdata/records.h"

namespace branchline::history {
namespace {

using perfdata::CpuMode;
using perfdata::RecordType;

using Maps = Timeline<const Layers*>;

Layers latest(const Maps& maps) { return maps.latest() != nullptr ? *maps.latest() : Layers{}; }

// A JIT that never has a page both writable and executable maps a memfd twice.
bool may_hold_jit_code(const File* file) {
  return file == nullptr || file->kind == File::Kind::kJit || file->kind == File::Kind::kMemory ||
         file->path.starts_with("/memfd:");
}

// One thread, from the first record that mentions it until its tid is reused.
struct Life {
  uint32_t generation = 0;  // how often the tid was given out anew before
  std::string_view placeholder;
  Timeline<const std::string*> name;
  const std::string* first_name = nullptr;
};

// Who holds a tid.
struct Holder {
  Life* life = nullptr;
  int32_t pid = -1;
  Maps* maps = nullptr;  // shared by the threads of a process

  bool operator==(const Holder&) const = default;
};

}  // namespace

class History::Tables {
 public:
  Tables() { rename(0, 0, "swapper"); }

  void apply(const perfdata::Record& record, const perfdata::Sample& sample, Moment moment);
  void map(const perfdata::Mmap& mmap);
  void rename(int32_t pid, int32_t tid, std::string_view name);
  Thread thread(int32_t pid, int32_t tid, Moment moment) const;
  bool load_functions(int32_t pid, std::span<const Mapping> functions, Moment moment);
  void anticipate_functions(int32_t pid, std::span<const Mapping> functions);

  Files files;
  std::vector<Moment> between_records;

 private:
  Holder meet(int32_t pid, int32_t tid);
  Holder create(int32_t pid, int32_t tid);
  void set_name(Life& life, const std::string* name) const;
  void fork(const perfdata::Task& task, bool inherits_maps);
  bool update(Maps& maps, const AddressSpace* mapped, const AddressSpace* changed);
  void replace(Maps& maps, const Mapping& mapping, bool keeps_changes = false);
  void map_kernel(const perfdata::Mmap& mmap);
  void patch_kernel(const perfdata::TextPoke& poke);
  void apply_kernel_symbol(const perfdata::Ksymbol& symbol);
  Holder holder_at(int32_t tid, Moment moment, Moment& until) const;
  const std::string* intern(std::string name) const;

  Moment now_ = 0;
  AddressSpaceEditor editor_;
  std::deque<Layers> layers_;
  Maps kernel_;
  std::deque<Maps> processes_;
  std::deque<Life> lives_;
  std::unordered_map<int32_t, Timeline<Holder>> tids_;
  // Readers add to the names only for a thread that no record mentions.
  mutable std::mutex names_mutex_;
  mutable std::unordered_set<std::string> names_;
};

const std::string* History::Tables::intern(std::string name) const {
  const std::lock_guard lock(names_mutex_);
  return &*names_.insert(std::move(name)).first;
}

// The thread that a record speaks of, made on first mention. The first pid given for it stays.
Holder History::Tables::meet(int32_t pid, int32_t tid) {
  Timeline<Holder>& holders = tids_[tid];
  Holder holder = holders.latest();
  if (holder.life == nullptr) return create(pid, tid);
  if (holder.pid == -1 && pid != -1) {
    holder.pid = pid;
    if (pid != tid) holder.maps = meet(pid, pid).maps;
    holders.set(now_, holder);
  }
  return holder;
}

Holder History::Tables::create(int32_t pid, int32_t tid) {
  Maps* maps = pid == tid || pid == -1 ? &processes_.emplace_back() : meet(pid, pid).maps;
  Timeline<Holder>& holders = tids_[tid];
  Life& life = lives_.emplace_back();
  life.placeholder = *intern(fmt::format(":{}", tid));
  if (const Life* previous = holders.latest().life) life.generation = previous->generation + 1;
  holders.set(now_, {&life, pid, maps});
  return holders.latest();
}

void History::Tables::set_name(Life& life, const std::string* name) const {
  life.name.set(now_, name);
  if (life.first_name == nullptr) life.first_name = name;
}

void History::Tables::rename(int32_t pid, int32_t tid, std::string_view name) {
  set_name(*meet(pid, tid).life, intern(printable(name)));
}

void History::Tables::fork(const perfdata::Task& task, bool inherits_maps) {
  Holder parent = meet(task.parent_pid, task.parent_tid);
  // The record that gave the parent's tid to this process was lost.
  if (parent.pid != task.parent_pid) parent = create(task.parent_pid, task.parent_tid);
  const Holder child = create(task.pid, task.tid);
  if (const std::string* name = parent.life->name.latest()) set_name(*child.life, name);
  if (inherits_maps && child.pid != parent.pid && child.maps->latest() == nullptr) {
    child.maps->set(now_, parent.maps->latest());
  }
}

bool History::Tables::update(Maps& maps, const AddressSpace* mapped, const AddressSpace* changed) {
  const Layers old = latest(maps);
  if (mapped == old.mapped && changed == old.changed) return false;
  layers_.push_back({mapped, changed, static_cast<uint32_t>(layers_.size() + 1)});
  maps.set(now_, &layers_.back());
  return true;
}

void History::Tables::replace(Maps& maps, const Mapping& mapping, bool keeps_changes) {
  const Layers old = latest(maps);
  const AddressSpace* mapped = editor_.overlay(old.mapped, mapping);
  if (mapped == old.mapped) return;
  const Mapping hole{mapping.start, mapping.end, 0, nullptr};
  update(maps, mapped, keeps_changes ? old.changed : editor_.overlay(old.changed, hole));
}

// The kernel reports each mprotect() as a new mapping, though the functions in it stay.
void History::Tables::map(const perfdata::Mmap& mmap) {
  const Holder holder = meet(mmap.pid, mmap.tid);
  const Mapping mapping = files.user_mapping(mmap, holder.pid);
  replace(*holder.maps, mapping, may_hold_jit_code(mapping.file));
}

bool History::Tables::load_functions(int32_t pid, std::span<const Mapping> functions,
                                     Moment moment) {
  now_ = moment;
  Maps& maps = *meet(pid, pid).maps;
  const Layers old = latest(maps);
  if (!update(maps, old.mapped, editor_.overlay_all(old.changed, functions))) return false;
  between_records.push_back(moment);
  return true;
}

void History::Tables::anticipate_functions(int32_t pid, std::span<const Mapping> functions) {
  Maps& maps = *meet(pid, pid).maps;
  const Layers old = latest(maps);
  const auto has_room = [&](const Mapping& function) {
    const Mapping gap = AddressSpace::find_or_gap(old.changed, function.start);
    return gap.file == nullptr && gap.end >= function.end &&
           may_hold_jit_code(AddressSpace::find(old.mapped, function.start).file) &&
           may_hold_jit_code(AddressSpace::find(old.mapped, function.end - 1).file);
  };
  std::vector<Mapping> latest_first;
  std::copy_if(functions.rbegin(), functions.rend(), std::back_inserter(latest_first), has_room);
  update(maps, old.mapped, editor_.overlay_all(old.changed, latest_first));
}

// As in perf, a kcore's segments take the place of the kernel's mapping and of its modules'.
void History::Tables::map_kernel(const perfdata::Mmap& mmap) {
  const Mapping mapping = files.kernel_mapping(mmap);
  const File* file = mapping.file;
  if (file == nullptr) return;
  if (file->core != nullptr && mapping.file_offset == mapping.start) {
    for (const KernelCore::Range range : file->core->ranges) {
      replace(kernel_, {range.start, range.end, range.start, file});
    }
    return;
  }
  const File* present = AddressSpace::find(latest(kernel_).mapped, mapping.start).file;
  if (present == nullptr || present->core == nullptr) replace(kernel_, mapping);
}

void History::Tables::patch_kernel(const perfdata::TextPoke& poke) {
  const Layers old = latest(kernel_);
  auto patch = make_patch(old, poke.address, poke.new_bytes);
  if (!patch) return;
  const uint64_t start = patch->start;
  const uint64_t end = std::min(poke.address + poke.new_bytes.size(), start + patch->bytes.size());
  const Mapping mapping{start, end, 0, &files.patch_file(std::move(*patch))};
  update(kernel_, old.mapped, editor_.overlay(old.changed, mapping));
}

void History::Tables::apply_kernel_symbol(const perfdata::Ksymbol& symbol) {
  const Mapping present = AddressSpace::find(latest(kernel_).mapped, symbol.address);
  if ((symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) == 0) {
    if (present.file != nullptr && present.file->core == nullptr) return;
    replace(kernel_, files.kernel_symbol_mapping(symbol));
  } else if (present.file != nullptr && present.file->kind != File::Kind::kKernel) {
    replace(kernel_, {present.start, present.end, 0, nullptr});
  }
}

void History::Tables::apply(const perfdata::Record& record, const perfdata::Sample& sample,
                            Moment moment) {
  // A guest's threads and maps are another machine's.
  if (record.mode() == CpuMode::kGuestKernel || record.mode() == CpuMode::kGuestUser) return;
  now_ = moment;
  switch (record.type) {
    case RecordType::kMmap:
    case RecordType::kMmap2: {
      const perfdata::Mmap mmap = perfdata::read_mmap(record);
      record.mode() == CpuMode::kKernel ? map_kernel(mmap) : map(mmap);
      break;
    }
    case RecordType::kComm: {
      const perfdata::Comm comm = perfdata::read_comm(record);
      rename(comm.pid, comm.tid, comm.name);
      if (comm.exec) {
        Maps& maps = *meet(comm.pid, comm.tid).maps;
        update(maps, latest(maps).mapped, nullptr);
      }
      break;
    }
    case RecordType::kFork:
      // The recorder flags the forks that it makes up for running threads. Their maps follow.
      fork(perfdata::read_task(record), (record.misc & PERF_RECORD_MISC_FORK_EXEC) == 0);
      break;
    case RecordType::kKsymbol: apply_kernel_symbol(perfdata::read_ksymbol(record)); break;
    case RecordType::kTextPoke:
      if (record.mode() == CpuMode::kKernel) patch_kernel(perfdata::read_text_poke(record));
      break;
    // The rest only tell which process a thread belongs to.
    case RecordType::kItraceStart: {
      const perfdata::ItraceStart start = perfdata::read_itrace_start(record);
      meet(start.pid, start.tid);
      break;
    }
    case RecordType::kSwitchCpuWide: {
      const perfdata::Switch change = perfdata::read_switch(record);
      meet(change.other_pid, change.other_tid);
      [[fallthrough]];
    }
    case RecordType::kSwitch:
    case RecordType::kSample: meet(sample.pid, sample.tid); break;
    default: break;
  }
}

Holder History::Tables::holder_at(int32_t tid, Moment moment, Moment& until) const {
  const auto holders = tids_.find(tid);
  return holders != tids_.end() ? holders->second.at(moment, until) : Holder{};
}

Thread History::Tables::thread(int32_t pid, int32_t tid, Moment moment) const {
  Thread thread;
  Moment& until = thread.valid_until;
  Holder holder = holder_at(tid, moment, until);
  // Before its first mention a thread has no name yet, but is the same thread.
  Moment ignored = kNever;
  const Life* life = holder.life != nullptr ? holder.life : holder_at(tid, until, ignored).life;
  if (holder.pid == -1 && pid != -1) {
    holder.pid = pid;
    if (pid != tid) holder.maps = holder_at(pid, moment, until).maps;
  }

  thread.pid = holder.pid;
  thread.tid = tid;
  thread.identity = static_cast<uint32_t>(tid);
  if (life == nullptr) {
    thread.comm = thread.backdated_comm = *intern(fmt::format(":{}", tid));
  } else {
    thread.identity |= uint64_t{life->generation} << 32;
    const std::string* name = life->name.at(moment, until);
    thread.comm = name != nullptr ? *name : life->placeholder;
    thread.backdated_comm =
        name == nullptr && life->first_name != nullptr ? *life->first_name : thread.comm;
  }

  Memory& memory = thread.memory;
  memory.user = holder.maps != nullptr ? holder.maps->at(moment, until) : nullptr;
  memory.kernel = kernel_.at(moment, until);
  const auto serial = [](const Layers* layers) { return layers != nullptr ? layers->serial : 0; };
  memory.version = uint64_t{serial(memory.kernel)} << 32 | serial(memory.user);
  return thread;
}

History::History() : tables_(std::make_unique<Tables>()) {}

History::~History() = default;

void History::add_build_id(std::string_view path, std::string_view build_id, bool kernel) {
  tables_->files.add_build_id(path, build_id, kernel);
}

void History::add_build_ids(const perfdata::Features& features) {
  for (const perfdata::BuildId& entry : features.build_ids) {
    if (entry.mode != CpuMode::kKernel && entry.mode != CpuMode::kUser) continue;
    add_build_id(entry.path, std::string(entry.id.begin(), entry.id.end()),
                 entry.mode == CpuMode::kKernel);
  }
}

void History::apply(const perfdata::Record& record, const perfdata::Sample& sample, Moment moment) {
  tables_->apply(record, sample, moment);
}

void History::use_kernel_core(const KernelCore& core) { tables_->files.use_kernel_core(core); }

void History::add_kernel_function(uint64_t address, Bytes code) {
  tables_->files.add_kernel_function(address, code);
}

const File& History::add_jit_dump(std::string_view path, Bytes contents, uint16_t machine) {
  return tables_->files.jit_dump(path, contents, machine);
}

bool History::load_functions(int32_t pid, std::span<const Mapping> functions, Moment moment) {
  return tables_->load_functions(pid, functions, moment);
}

void History::anticipate_functions(int32_t pid, std::span<const Mapping> functions) {
  tables_->anticipate_functions(pid, functions);
}

Moment History::next_record(Moment after) const {
  const std::vector<Moment>& taken = tables_->between_records;
  auto next = std::upper_bound(taken.begin(), taken.end(), after++);
  for (; next != taken.end() && *next == after; ++next) ++after;
  return after;
}

void History::add_process(int32_t pid, std::string_view comm, std::span<const PlacedFile> files) {
  tables_->rename(pid, pid, comm);
  for (const PlacedFile& file : files) {
    tables_->map({pid, pid, file.start, file.size, file.file_offset, file.path});
  }
}

uint32_t History::file_count() const { return tables_->files.all().size(); }

const File& History::file(uint32_t index) const { return tables_->files.all().at(index); }

Thread History::thread(int32_t pid, int32_t tid, Moment moment) const {
  return tables_->thread(pid, tid, moment);
}

}  // namespace branchline::history
