#include "record/flight/task_log.h"

#include <algorithm>
#include <cstring>
#include <deque>
#include <optional>
#include <ranges>

#include "perfdata/records.h"

namespace branchline::record {
namespace {

using perfdata::RecordType;
using Entry = RecordList::Entry;

// Of replaced records, this many stay in any case: nothing tells when a running thread's trace is.
constexpr size_t kRecentlyReplaced = 1024;
constexpr size_t kParentThreadOffset = 20;  // in a FORK record

// A thread, from its first record until its tid is given out again.
struct Life {
  int32_t tid;
  Life* process;  // the first thread's, which has the maps
  Life* creator = nullptr;
  const Entry* fork = nullptr;
  const Entry* exit = nullptr;
  std::optional<size_t> name;
  std::map<uint64_t, std::pair<uint64_t, size_t>> maps;  // by start: the end, and the record
  bool is_needed = false;
};

// Plays the records, to learn whose each is and when another replaced it.
class Replay {
 public:
  explicit Replay(const RecordList& records) : owners(records.entries().size()), records_(records) {
    for (size_t index = 0; index < owners.size(); ++index) take(index);
  }

  std::deque<Life> lives;     // each comes after its process and its creator
  std::vector<Life*> owners;  // by record; null for those of the kernel or the recorder
  std::vector<std::pair<size_t, uint64_t>> replaced;  // records, with the times of their successors

 private:
  Life& create(int32_t pid, int32_t tid) {
    Life* process = pid != tid ? &meet(pid, pid) : nullptr;
    Life& life = lives.emplace_back(Life{tid, process});
    if (process == nullptr) life.process = &life;
    return *(holders_[tid] = &life);
  }

  Life& meet(int32_t pid, int32_t tid) {
    const auto found = holders_.find(tid);
    return found != holders_.end() ? *found->second : create(pid, tid);
  }

  void replace_maps(Life& process, uint64_t start, uint64_t end, uint64_t time) {
    auto map = process.maps.lower_bound(start);
    while (map != process.maps.end() && map->second.first <= end) {
      replaced.emplace_back(map->second.second, time);
      map = process.maps.erase(map);
    }
  }

  void take_map(size_t index, const perfdata::Mmap& map, uint64_t time) {
    Life& process = *(owners[index] = &meet(map.pid, map.pid));
    const uint64_t end = map.start + map.length;
    replace_maps(process, map.start, end, time);
    // The rest of a longer one that starts here stays in force.
    const auto longer = process.maps.extract(map.start);
    process.maps[map.start] = {end, index};
    if (longer) process.maps.try_emplace(end, longer.mapped());
  }

  void take_name(size_t index, const perfdata::Comm& comm, uint64_t time) {
    Life& life = *(owners[index] = &meet(comm.pid, comm.tid));
    if (const auto old = std::exchange(life.name, index)) replaced.emplace_back(*old, time);
    if (!comm.exec) return;
    replace_maps(*life.process, 0, UINT64_MAX, time);
    life.exit = nullptr;  // another thread may have taken over the first one's tid
  }

  // A later record of the type replaces one with the same subject.
  void take_other(size_t index, const Entry& entry, const perfdata::Record& record) {
    uint64_t subject = record.body().u64();  // an address, or a process and a thread
    if (entry.type == RecordType::kRead) {
      subject = static_cast<uint32_t>(subject);
      if (entry.pid > 0) owners[index] = &meet(entry.pid, entry.pid);
    }
    if (entry.type == RecordType::kAuxOutputHwId) subject = entry.progress;
    const auto [old, is_new] = subjects_.try_emplace({entry.type, subject}, index);
    if (!is_new) replaced.emplace_back(std::exchange(old->second, index), entry.order);
  }

  void take(size_t index) {
    const Entry& entry = records_.entries()[index];
    const perfdata::Record record = records_.record(entry);
    switch (entry.type) {
      case RecordType::kMmap:
      case RecordType::kMmap2: return take_map(index, perfdata::read_mmap(record), entry.order);
      case RecordType::kComm: return take_name(index, perfdata::read_comm(record), entry.order);
      case RecordType::kFork: {
        const perfdata::Task task = perfdata::read_task(record);
        Life& creator = meet(task.parent_pid, task.parent_tid);
        Life& life = *(owners[index] = &create(task.pid, task.tid));
        life.creator = &creator;
        life.fork = &entry;
        return;
      }
      case RecordType::kExit: {
        const perfdata::Task task = perfdata::read_task(record);
        (owners[index] = &meet(task.pid, task.tid))->exit = &entry;
        return;
      }
      default: return take_other(index, entry, record);
    }
  }

  const RecordList& records_;
  std::map<int32_t, Life*> holders_;
  std::map<std::pair<RecordType, uint64_t>, size_t> subjects_;
};

bool is_in_use(const Life& life, const TaskLog::Needs& needs) {
  if (life.exit == nullptr || life.exit->sequence > needs.settled) return true;
  const auto traced = needs.threads.find(life.tid);
  return traced != needs.threads.end() && traced->second <= life.exit->order;
}

// A thread takes only its name from its creator, so one that just handed the name on can go.
void skip_creators(Life& life, RecordList& records, const TaskLog::Needs& needs) {
  const auto can_go = [&](const Life& one) {
    return one.process != &one && one.creator != nullptr && !one.name && !is_in_use(one, needs);
  };
  while (can_go(*life.creator)) life.creator = life.creator->creator;
  std::memcpy(records.bytes_of(*life.fork) + kParentThreadOffset, &life.creator->tid,
              sizeof life.tid);
}

}  // namespace

bool TaskLog::takes(RecordType type) {
  using enum RecordType;
  return type == kMmap || type == kMmap2 || type == kComm || type == kFork || type == kExit ||
         type == kRead || type == kKsymbol || type == kTextPoke || type == kAuxOutputHwId ||
         type == kCgroup;
}

void TaskLog::add(const Entry& entry, const perfdata::Record& record) {
  records_.add(entry, record.bytes);
  if (entry.type == RecordType::kFork) known_.insert(perfdata::read_task(record).tid);
  if (entry.type == RecordType::kComm) known_.insert(perfdata::read_comm(record).tid);
}

void TaskLog::prune(const Needs& needs) {
  std::ranges::sort(records_.entries(), {}, &Entry::key);
  Replay replay(records_);
  // A child has the maps and the name that its creator had when it was made.
  std::vector<std::pair<uint64_t, uint64_t>> spans = needs.spans;
  known_.clear();
  for (Life& life : std::views::reverse(replay.lives)) {
    if (!life.is_needed && !is_in_use(life, needs)) continue;
    life.is_needed = life.process->is_needed = true;
    known_.insert(life.tid);
    if (life.creator == nullptr) continue;
    if (life.process != &life) skip_creators(life, records_, needs);
    life.creator->is_needed = true;
    spans.emplace_back(life.fork->order, life.fork->order);
  }

  std::vector<bool> is_stale(replay.owners.size());
  replay.replaced.resize(replay.replaced.size() -
                         std::min(replay.replaced.size(), kRecentlyReplaced));
  for (const auto& replaced : replay.replaced) {
    const uint64_t from = records_.entries()[replaced.first].order;
    is_stale[replaced.first] = std::ranges::none_of(spans, [&](const auto& span) {
      return from <= span.second && span.first <= replaced.second;
    });
  }
  records_.keep_if([&](size_t index) {
    const Life* owner = replay.owners[index];
    return !is_stale[index] && (owner == nullptr || owner->is_needed);
  });
}

}  // namespace branchline::record
