#include "input/jit_code.h"

#include <algorithm>
#include <filesystem>
#include <ranges>

#include "base/fields.h"
#include "base/text.h"
#include "files/jit_files.h"

namespace branchline::input {
namespace {

using perfdata::ClockReading;
using perfdata::RecordType;

constexpr uint64_t kLastStamp = ~uint64_t{0};
constexpr uint64_t kLatestTime = uint64_t{1} << 60;  // 36 years; it still converts to ticks

std::optional<ClockReading> read_clock_reading(const perfdata::Record& record) {
  const Bytes body = record.body().rest();
  if (body.size() < sizeof(ClockReading)) return std::nullopt;
  return load<ClockReading>(body.data());
}

bool reuses_addresses(std::vector<history::Mapping> functions) {
  std::ranges::sort(functions, {}, &history::Mapping::start);
  return std::ranges::adjacent_find(functions, [](const auto& one, const auto& next) {
           return one.end > next.start;
         }) != functions.end();
}

// The header, and the records from `start` on. A live dump would otherwise be held once for each
// time that it grew.
std::shared_ptr<const Contents> sequel(Bytes dump, size_t header_size, size_t start) {
  std::vector<uint8_t> bytes(dump.begin(), dump.begin() + header_size);
  bytes.insert(bytes.end(), dump.begin() + start, dump.end());
  return Contents::copy(bytes);
}

}  // namespace

JitCode::JitCode(const perfdata::Recording& recording, const files::ImageOptions& search,
                 history::History& history, Survey::Instant& now,
                 std::vector<Survey::Instant>& changes)
    : recording_(recording),
      search_(search),
      history_(history),
      now_(now),
      changes_(changes),
      clock_(recording) {}

std::shared_ptr<const Contents> JitCode::find(const std::string& path, int32_t pid) const {
  return search_.provider.get({archive::role::kJitDump, path, ""}, [&] {
    const std::filesystem::path beside = std::filesystem::path(recording_.name()).parent_path() /
                                         std::filesystem::path(path).filename();
    auto found = Contents::open_stored(search_.symfs + path);
    if (found == nullptr) found = Contents::open_stored(beside);
    if (found != nullptr || !search_.symfs.empty()) return found;
    return Contents::open_stored(fmt::format("/proc/{}/root{}", pid, path));  // in a container
  });
}

void JitCode::read(int32_t pid, Dump& dump) {
  const bool may_grow = recording_.inflow() != nullptr;
  const auto warn = [&](std::string_view problem) {
    if (!may_grow) recording_.warn(printable(fmt::format("{}: {}", dump.path, problem)));
  };
  std::shared_ptr<const Contents> contents = find(dump.path, pid);
  if (contents != nullptr && search_.symfs.empty() && contents->path() == dump.path) {
    if (const std::string_view objection =
            files::JitFiles(recording_, recording_.name()).objection(dump.path, pid);
        !objection.empty()) {
      return warn(fmt::format(
          "{}, and is not used; if it is a copy of the right one, give --symfs /", objection));
    }
  }
  if (contents == nullptr) {
    return warn("this JIT dump was not found; put it beside the recording, or give --symfs DIR");
  }
  const bool is_first = dump.bytes_read == 0;
  const size_t skipped = is_first ? 0 : dump.bytes_read - dump.header.header_size;
  if (!is_first) {
    if (contents->bytes().size() <= dump.bytes_read) return;
    contents = sequel(contents->bytes(), dump.header.header_size, dump.bytes_read);
  }
  perfdata::JitDump parsed = perfdata::read_jitdump(contents->bytes());
  if (!parsed.problem.empty()) warn(parsed.problem + ", so JIT code from there on is missing");
  if (parsed.functions.empty()) return;
  dump.bytes_read = skipped + parsed.intact_size;
  contents_.push_back(contents);

  // Threads that compile at once may write out of order.
  auto functions = std::exchange(parsed.functions, {});
  std::ranges::stable_sort(functions, {}, &perfdata::JitDump::Function::stamp);
  if (is_first) dump.header = parsed;
  const history::File& file = history_.add_jit_dump(dump.path, contents->bytes(), parsed.machine);
  std::vector<history::Mapping> mappings;
  for (const perfdata::JitDump::Function& function : functions) {
    if (function.size == 0) continue;
    mappings.push_back(
        {function.address, function.address + function.size, function.offset, &file});
    dump.loads.push_back({function.stamp, mappings.back()});
  }
  // A compiler may log a function after it has begun to run, and its clock may be only guessed.
  // Neither matters where nothing else ever was.
  history_.anticipate_functions(pid, mappings);
  if (!is_simulated_ && !clock_.is_known(dump.header) && reuses_addresses(std::move(mappings))) {
    recording_.warn(printable(dump.path) +
                    ": addresses are reused, and the recording does not tell exactly when; record "
                    "with -k mono, or trace with branchline record");
  }
}

std::optional<uint64_t> JitCode::next_time(const Dump& dump) const {
  if (is_simulated_ || dump.loaded == dump.loads.size()) return std::nullopt;
  const uint64_t stamp = dump.loads[dump.loaded].stamp;
  return std::clamp<uint64_t>(clock_.time_of(stamp, dump.header, dump.mapped), 1, kLatestTime);
}

void JitCode::schedule() {
  due_.clear();
  for (auto& entry : dumps_) {
    if (const auto time = next_time(entry.second)) due_.emplace(*time, &entry);
  }
}

void JitCode::load_stamped(int32_t pid, Dump& dump, uint64_t last_stamp) {
  std::vector<history::Mapping> mappings;
  while (dump.loaded < dump.loads.size() && dump.loads[dump.loaded].stamp <= last_stamp) {
    mappings.push_back(dump.loads[dump.loaded++].mapping);
  }
  if (mappings.empty() || !history_.load_functions(pid, mappings, now_.moment + 1)) return;
  changes_.push_back(now_);
  ++now_.moment;
}

void JitCode::load_until(uint64_t time) {
  while (!due_.empty() && due_.begin()->first <= time) {
    const auto [due, entry] = *due_.begin();
    due_.erase(due_.begin());
    auto& [pid, dump] = *entry;
    now_.time = std::max(now_.time, due);
    load_stamped(pid, dump, dump.loads[dump.loaded].stamp);
    if (const auto next = next_time(dump)) due_.emplace(*next, entry);
  }
}

void JitCode::take_reading(const ClockReading& reading) {
  if (reading.kind == ClockReading::Kind::kPair) {
    clock_.add_pair(reading.monotonic, reading.time);
    schedule();
  } else if (reading.kind == ClockReading::Kind::kCheckpoint) {
    is_simulated_ = true;
    const auto [first, last] = dumps_.equal_range(reading.pid);
    for (auto& [pid, dump] : std::ranges::subrange(first, last)) {
      load_stamped(pid, dump, dump.header.counts_ticks ? reading.ticks : reading.monotonic);
    }
  }
}

void JitCode::end_process(int32_t pid) {
  const bool is_timeless = now_.time == 0 && !is_simulated_;
  const auto [first, last] = dumps_.equal_range(pid);
  for (auto& [owner, dump] : std::ranges::subrange(first, last)) {
    // Such trace is decoded when its thread exits, with the last code at each address.
    if (is_timeless) load_stamped(owner, dump, kLastStamp);
    const auto mappings = dump.loads | std::views::transform(&Load::mapping);
    if (is_timeless && reuses_addresses({mappings.begin(), mappings.end()})) {
      recording_.warn(printable(dump.path) +
                      ": addresses are reused, and without times only the last function at each "
                      "can be decoded; record with timestamps");
    }
    if (dump.loaded == 0 && !dump.loads.empty() &&
        (is_simulated_ || clock_.is_known(dump.header))) {
      recording_.warn(printable(dump.path) +
                      ": all its code is from after the process ended, so a later run with the "
                      "same pid may have replaced it");
    }
  }
  if (is_timeless && first != last) schedule();
}

void JitCode::before(const perfdata::Record& record, const perfdata::Sample& sample) {
  if (sample.time != perfdata::Sample::kNoTime) {
    load_until(sample.time);
    now_.time = std::max(now_.time, sample.time);
  }
  if (record.type == RecordType::kRead) {
    if (const auto reading = read_clock_reading(record)) take_reading(*reading);
  } else if (record.type == RecordType::kTimeConv) {
    clock_.set_conversion(perfdata::read_time_conv(record));
  } else if (record.type == RecordType::kExit && !dumps_.empty()) {
    const perfdata::Task task = perfdata::read_task(record);
    if (task.pid == task.tid) end_process(task.pid);
  }
}

void JitCode::after(const perfdata::Record& record) {
  if (record.type == RecordType::kComm && !dumps_.empty()) {
    const perfdata::Comm comm = perfdata::read_comm(record);
    if (comm.exec && dumps_.erase(comm.pid) != 0) schedule();
  }
  if (record.type != RecordType::kMmap && record.type != RecordType::kMmap2) return;
  const perfdata::Mmap mmap = perfdata::read_mmap(record);
  if (record.mode() != perfdata::CpuMode::kUser || !perfdata::names_jitdump(mmap.path)) return;
  const auto [first, last] = dumps_.equal_range(mmap.pid);
  if (std::any_of(first, last, [&](auto& known) { return known.second.path == mmap.path; })) return;
  auto& entry = *dumps_.emplace(mmap.pid, Dump{std::string(mmap.path), now_.time});
  read(mmap.pid, entry.second);
  if (const auto time = next_time(entry.second)) due_.emplace(*time, &entry);
}

void JitCode::read_more() {
  for (auto& [pid, dump] : dumps_) read(pid, dump);
  schedule();
}

void JitCode::finish() { load_until(kLatestTime); }

}  // namespace branchline::input
