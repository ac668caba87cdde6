// Reads a folder in Arm's "Debug and Trace Snapshot File Format".

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <set>

#include "base/error.h"
#include "base/ini.h"
#include "base/input_file.h"
#include "base/text.h"
#include "formats/coresight/fragments.h"

namespace branchline::formats::coresight {
namespace {

namespace fs = std::filesystem;
using etm::Unit;

constexpr const char* kIndexName = "snapshot.ini";
constexpr size_t kMostParts = 4096;  // devices, or buffers

// Opening a pipe or a device that a file names could wait for ever.
std::shared_ptr<InputFile> open_part(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) {
    throw Error("{}: the snapshot lacks this file", printable(path.native()));
  }
  return std::make_shared<InputFile>(path);
}

// A snapshot from Windows has backslashes in its paths.
fs::path part_named(const fs::path& folder, std::string name) {
  std::error_code ignored;
  if (!fs::exists(folder / name, ignored)) std::replace(name.begin(), name.end(), '\\', '/');
  return folder / name;
}

Ini read_ini(const fs::path& path) {
  const auto input = open_part(path);
  const Bytes bytes = input->bytes();
  return {printable(path.native()), as_text(bytes)};
}

void limit_count(const Ini& list, size_t count, std::string_view what) {
  if (count <= kMostParts) return;
  throw Error("{}: lists {} {}, and the limit is {}", list.name(), count, what, kMostParts);
}

// The .ini file of each device, once.
std::vector<fs::path> device_files(const fs::path& folder, const Ini& index) {
  std::vector<fs::path> files;
  std::set<std::string_view> seen;
  for (const Ini::Entry& entry : index.entries()) {
    if (entry.section != "device_list" || !seen.insert(entry.value).second) continue;
    files.push_back(part_named(folder, entry.value));
  }
  limit_count(index, files.size(), "devices");
  return files;
}

// Nothing for a source that does not trace instructions.
std::optional<Unit> read_unit(const Ini& device) {
  const std::string type = lower_case(device.text("device", "type"));
  const auto value = [&](std::string_view name, std::optional<uint64_t> otherwise = {}) {
    return static_cast<uint32_t>(device.number("regs", name, otherwise));
  };
  const auto id = [&](std::string_view name) { return static_cast<uint8_t>(value(name) & 0x7f); };
  if (type.starts_with("etm4") || type.starts_with("ete")) {
    return Unit{.kind = type.starts_with("ete") ? Unit::Kind::kEte : Unit::Kind::kEtm4,
                .trace_id = id("TRCTRACEIDR"),
                .config = value("TRCCONFIGR"),
                .idr0 = value("TRCIDR0"),
                .idr1 = value("TRCIDR1", 0x4100f403),
                .idr2 = value("TRCIDR2"),
                .idr8 = value("TRCIDR8", 0),
                .architecture = value("TRCDEVARCH", 0x47705a13)};
  }
  if (!type.starts_with("etm3") && !type.starts_with("ptm") && !type.starts_with("pft")) return {};
  return Unit{.kind = type.starts_with('p') ? Unit::Kind::kPtm : Unit::Kind::kEtm3,
              .trace_id = id("ETMTRACEIDR"),
              .config = value("ETMCR"),
              .idr0 = value("ETMIDR"),
              .idr1 = value("ETMCCER")};
}

class SnapshotReader {
 public:
  SnapshotReader(const fs::path& folder, history::History& history, Warnings& warnings)
      : folder_(folder),
        history_(history),
        warnings_(warnings),
        index_(read_ini(folder / kIndexName)),
        trace_(read_ini(part_named(folder, index_.text("trace", "metadata")))) {}

  // `chosen` is the file of the only buffer to read, or empty.
  CoreSight read(const std::string& chosen) {
    out_.name = printable(folder_.native());
    out_.event.name = "cs_etm//";
    out_.event.attr.type = PERF_TYPE_MAX;
    out_.event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU;
    out_.event.attr.exclude_guest = 1;
    out_.kernel_start = UINT64_MAX;  // all code is in the cores' own maps
    for (const fs::path& file : device_files(folder_, index_)) add_device(read_ini(file));
    const std::vector<std::string> buffers = listed_buffers();
    connect_sources(buffers);
    for (const std::string& section : buffers) {
      if (chosen.empty() || chosen == trace_.text(section, "file")) add_buffer(section);
    }
    if (out_.sinks.empty()) {
      if (!loose_ends_.empty()) throw Error("{}: {}", trace_.name(), loose_ends_.front());
      throw Error("{}: lists no buffer {}with instruction trace{}", trace_.name(),
                  chosen.empty() ? "" : chosen + ' ',
                  passed_over_.empty() ? "" : "; " + passed_over_.begin()->second);
    }
    for (const std::string& problem : loose_ends_) {
      warnings_.add(fmt::format("{}: {}; that trace is skipped", trace_.name(), problem));
    }
    out_.release = [inputs = inputs_](Bytes bytes) {
      for (const auto& input : inputs) input->release(bytes);
    };
    return std::move(out_);
  }

 private:
  void add_device(const Ini& device) {
    const std::string& name = device.text("device", "name");
    const std::string* kind = device.find("device", "class");
    const std::string lower = kind != nullptr ? lower_case(*kind) : "";
    if (lower == "core") return add_core(device, name);
    if (lower != "trace_source") {
      passed_over_.emplace(name, fmt::format("'{}' has the class '{}'", name, lower));
    } else if (!sources_.emplace(name, read_unit(device)).first->second) {
      passed_over_.emplace(
          name, fmt::format("'{}' has the type '{}'", name, device.text("device", "type")));
    }
  }

  void add_core(const Ini& device, const std::string& name) {
    std::vector<history::History::PlacedFile> dumps;
    for (const Ini::Entry& entry : device.entries()) {
      const std::string& section = entry.section;
      if (!section.starts_with("dump") || !entry.has_key("file")) continue;
      const fs::path path = fs::absolute(part_named(folder_, entry.value)).lexically_normal();
      std::error_code failure;
      const uint64_t size = fs::file_size(path, failure);
      const uint64_t offset = device.number(section, "offset", 0);
      if (failure)
        warnings_.add(printable(path.native()) + ": the snapshot lacks this memory dump");
      if (failure || offset >= size) continue;
      const uint64_t length = device.number(section, "length", 0);
      dumps.push_back({path, device.number(section, "address"),
                       length != 0 ? std::min(length, size - offset) : size - offset, offset});
    }
    // Of two dumps at one address the first counts, while of two maps the last does.
    std::reverse(dumps.begin(), dumps.end());
    const auto cpu = static_cast<int32_t>(cores_.size());
    if (!cores_.emplace(name, cpu).second) return;
    history_.add_process(cpu + 1, name, dumps);
    out_.thread_changes[cpu].push_back({.thread = {cpu + 1, cpu + 1}});
  }

  // The sections' order decides which session comes first, as in OpenCSD's tools.
  std::vector<std::string> listed_buffers() {
    std::set<std::string> listed;
    for (const std::string_view name : split(trace_.text("trace_buffers", "buffers"), ',')) {
      listed.insert(lower_case(name));
    }
    limit_count(trace_, listed.size(), "buffers");
    std::vector<std::string> sections;
    for (const Ini::Entry& entry : trace_.entries()) {
      if (entry.has_key("file") && listed.erase(entry.section) != 0) {
        sections.push_back(entry.section);
      }
    }
    for (const std::string& name : listed) {
      loose_ends_.push_back(fmt::format("the buffer '{}' has no section with a file", name));
    }
    return sections;
  }

  // Follows the names from each core to its trace source, and on to a buffer.
  void connect_sources(const std::vector<std::string>& buffers) {
    const bool has_one_sink = buffers.size() == 1 && !lists_sources();
    std::multimap<std::string, std::string> sections;  // by the buffer's name
    for (const std::string& section : buffers) {
      sections.emplace(has_one_sink ? "" : trace_.text(section, "name"), section);
    }
    std::set<std::string_view> connected;
    for (const auto& [section, core, name] : trace_.entries()) {
      if (section != "core_trace_sources") continue;
      const auto source = sources_.find(name);
      const std::string* sink = trace_.find("source_buffers", name);
      // Debuggers list every core of a chip, and save only those that were traced.
      const bool is_traced = has_one_sink || sink != nullptr;
      if (source == sources_.end()) {
        if (is_traced) note_unknown("core_trace_sources", "trace source", name, sources_);
      } else if (!source->second || !connected.insert(name).second) {
        continue;
      } else if (!cores_.contains(core)) {
        if (is_traced) note_unknown("core_trace_sources", "core", core, cores_);
      } else if (!is_traced) {
        loose_ends_.push_back(fmt::format("[source_buffers] gives no buffer for '{}'", name));
      } else {
        auto [buffer, end] = sections.equal_range(has_one_sink ? "" : *sink);
        if (buffer == end) note_unknown("source_buffers", "buffer", *sink, sections);
        for (; buffer != end; ++buffer) {
          writers_[buffer->second].emplace_back(cores_[core], *source->second);
        }
      }
    }
    for (const auto& [name, unit] : sources_) {
      if (!unit || connected.contains(name) || trace_.find("source_buffers", name) == nullptr) {
        continue;
      }
      loose_ends_.push_back(fmt::format("[core_trace_sources] gives no core for '{}'", name));
    }
  }

  template <typename Map>
  void note_unknown(std::string_view section, std::string_view kind, const std::string& name,
                    const Map& known) {
    if (const auto other = passed_over_.find(name); other != passed_over_.end()) {
      loose_ends_.push_back(fmt::format("[{}] needs a {}, but {}", section, kind, other->second));
      return;
    }
    constexpr size_t kMostNamed = 8;
    std::string names;
    size_t count = 0;
    for (auto one = known.begin(); one != known.end() && count <= kMostNamed; ++one, ++count) {
      append(names, "{}{}", count == 0 ? "" : ", ", count == kMostNamed ? "..." : one->first);
    }
    loose_ends_.push_back(fmt::format("[{}] names the {} '{}', but the snapshot has {}", section,
                                      kind, name, names.empty() ? "none" : "only " + names));
  }

  void add_buffer(const std::string& section) {
    const std::string& file = trace_.text(section, "file");
    const std::vector<std::pair<int32_t, Unit>>& sources = writers_[section];
    if (sources.empty()) return;
    const auto is_traced = [&](const auto& source) {
      return std::find(out_.cpus.begin(), out_.cpus.end(), source.first) != out_.cpus.end();
    };
    if (std::any_of(sources.begin(), sources.end(), is_traced)) {
      warnings_.add(printable((folder_ / file).native()) +
                    " is another session of the same core; give it to -i to decode it");
      return;
    }
    const std::string format = lower_case(trace_.text(section, "format"));
    if (format != "coresight" && format != "source_data") {
      throw Error("{}: buffers in the format '{}' are not supported", trace_.name(),
                  printable(format));
    }
    std::vector<uint32_t>& sink = out_.sinks.emplace_back();
    for (const auto& [cpu, unit] : sources) {
      sink.push_back(out_.units.size());
      out_.units.push_back(unit);
      out_.cpus.push_back(cpu);
    }
    const Bytes bytes = inputs_.emplace_back(open_part(part_named(folder_, file)))->bytes();
    if (bytes.empty()) return;
    out_.fragments.push_back(
        {.bytes = bytes, .sink = out_.sinks.size() - 1, .framed = format == "coresight"});
  }

  bool lists_sources() const {
    return std::any_of(trace_.entries().begin(), trace_.entries().end(),
                       [](const Ini::Entry& entry) { return entry.section == "source_buffers"; });
  }

  const fs::path folder_;
  history::History& history_;
  Warnings& warnings_;
  const Ini index_;
  const Ini trace_;
  std::map<std::string, int32_t> cores_;  // their CPU numbers
  std::map<std::string, std::optional<Unit>> sources_;
  std::map<std::string, std::vector<std::pair<int32_t, Unit>>> writers_;  // by a buffer's section
  std::map<std::string, std::string> passed_over_;  // why a device is of no use
  std::vector<std::string> loose_ends_;             // names that lead nowhere
  std::vector<std::shared_ptr<InputFile>> inputs_;
  CoreSight out_;
};

fs::path folder_of(const fs::path& path) {
  std::error_code ignored;
  if (path.extension() != ".bin" || fs::is_directory(path, ignored)) return path;
  return path.has_parent_path() ? path.parent_path() : ".";
}

}  // namespace

bool is_snapshot(const std::string& path) {
  std::error_code ignored;
  return !path.empty() && fs::exists(folder_of(path) / kIndexName, ignored);
}

std::vector<std::string> snapshot_files(const std::string& path) {
  const fs::path folder = folder_of(path);
  const Ini index = read_ini(folder / kIndexName);
  std::vector<fs::path> lists = device_files(folder, index);
  lists.push_back(part_named(folder, index.text("trace", "metadata")));
  std::vector<std::string> files = {folder / kIndexName};
  for (const fs::path& list : lists) {
    files.push_back(list);
    const Ini ini = read_ini(list);
    for (const Ini::Entry& entry : ini.entries()) {
      if (entry.has_key("file")) files.push_back(part_named(folder, entry.value));
    }
  }
  return files;
}

CoreSight read_snapshot(const std::string& path, history::History& history, Warnings& warnings) {
  const fs::path folder = folder_of(path);
  return SnapshotReader(folder, history, warnings)
      .read(folder == path ? "" : fs::path(path).filename());
}

}  // namespace branchline::formats::coresight
