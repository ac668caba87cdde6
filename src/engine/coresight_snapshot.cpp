// Reads a folder in Arm's "Debug and Trace Snapshot File Format".

#include <algorithm>
#include <filesystem>
#include <memory>

#include "base/error.h"
#include "base/text.h"
#include "engine/coresight.h"
#include "perfdata/input.h"

namespace branchline::engine {
namespace {

namespace fs = std::filesystem;
using decode::etm::Unit;

constexpr const char* kIndexName = "snapshot.ini";
constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";  // from editors on Windows

// Opening a pipe or a device that a file names could wait for ever.
std::shared_ptr<perfdata::Input> open_part(const fs::path& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) {
    throw Error("{}: the snapshot lacks this file", printable(path.native()));
  }
  return std::make_shared<perfdata::Input>(path);
}

class Ini {
 public:
  struct Entry {
    std::string section;
    std::string key;  // without the notes in brackets that a register's has
    std::string value;
  };

  explicit Ini(const fs::path& path) : name_(printable(path.native())) {
    const auto input = open_part(path);
    const Bytes bytes = input->bytes();
    std::string_view whole(reinterpret_cast<const char*>(bytes.data()), bytes.size());
    if (whole.starts_with(kByteOrderMark)) whole.remove_prefix(kByteOrderMark.size());
    std::string section;
    for (std::string_view line : split(whole, '\n')) {
      line = trim(line.substr(0, line.find_first_of(";#\r")));
      if (line.starts_with('[')) {
        section = line.substr(1, line.find(']') - 1);
      } else if (const size_t equals = line.find('='); equals != std::string_view::npos) {
        entries_.push_back({section,
                            std::string(trim(line.substr(0, std::min(equals, line.find('('))))),
                            std::string(trim(line.substr(equals + 1)))});
      }
    }
  }

  const std::string& name() const { return name_; }
  const std::vector<Entry>& entries() const { return entries_; }

  const std::string* find(std::string_view section, std::string_view key) const {
    for (const Entry& entry : entries_) {
      if (entry.section == section && entry.key == key) return &entry.value;
    }
    return nullptr;
  }

  const std::string& text(std::string_view section, std::string_view key) const {
    if (const std::string* value = find(section, key)) return *value;
    throw Error("{}: [{}] lacks {}", name_, printable(section), key);
  }

  uint64_t number(std::string_view section, std::string_view key,
                  std::optional<uint64_t> otherwise = {}) const {
    if (otherwise && find(section, key) == nullptr) return *otherwise;
    if (const auto value = parse_unsigned(text(section, key))) return *value;
    throw Error("{}: {} in [{}] is not a number", name_, key, printable(section));
  }

 private:
  std::string name_;
  std::vector<Entry> entries_;
};

// Nothing for a source that does not trace instructions.
std::optional<Unit> read_unit(const Ini& device) {
  const std::string& type = device.text("device", "type");
  const auto value = [&](std::string_view name, std::optional<uint64_t> otherwise = {}) {
    return static_cast<uint32_t>(device.number("regs", name, otherwise));
  };
  const auto id = [&](std::string_view name) { return static_cast<uint8_t>(value(name) & 0x7f); };
  if (type.starts_with("ETM4") || type.starts_with("ETE")) {
    return Unit{.kind = type.starts_with("ETE") ? Unit::Kind::kEte : Unit::Kind::kEtm4,
                .trace_id = id("TRCTRACEIDR"),
                .config = value("TRCCONFIGR"),
                .idr0 = value("TRCIDR0"),
                .idr1 = value("TRCIDR1", 0x4100f403),
                .idr2 = value("TRCIDR2"),
                .idr8 = value("TRCIDR8", 0),
                .architecture = value("TRCDEVARCH", 0x47705a13)};
  }
  if (!type.starts_with("ETM3") && !type.starts_with("PTM") && !type.starts_with("PFT")) return {};
  return Unit{.kind = type.starts_with('P') ? Unit::Kind::kPtm : Unit::Kind::kEtm3,
              .trace_id = id("ETMTRACEIDR"),
              .config = value("ETMCR"),
              .idr0 = value("ETMIDR"),
              .idr1 = value("ETMCCER")};
}

class Reader {
 public:
  Reader(const fs::path& folder, history::History& history, Warnings& warnings)
      : folder_(folder),
        history_(history),
        warnings_(warnings),
        index_(folder / kIndexName),
        trace_(folder / index_.text("trace", "metadata")) {}

  // `chosen` is the file of the only buffer to read, or empty.
  CoreSight read(const std::string& chosen) {
    out_.name = printable(folder_.native());
    out_.event.name = "cs_etm//";
    out_.event.attr.type = PERF_TYPE_MAX;
    out_.event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_CPU;
    out_.event.attr.exclude_guest = 1;
    out_.kernel_start = UINT64_MAX;  // all code is in the cores' own maps
    for (const Ini::Entry& entry : index_.entries()) {
      if (entry.section == "device_list") add_device(Ini(folder_ / entry.value));
    }
    const std::vector<std::string_view> buffers =
        split(trace_.text("trace_buffers", "buffers"), ',');
    // The sections' order decides which session comes first, as in OpenCSD's tools.
    for (const auto& [section, key, file] : trace_.entries()) {
      const bool listed = std::find(buffers.begin(), buffers.end(), section) != buffers.end();
      if (listed && key == "file" && (chosen.empty() || chosen == file))
        add_buffer(section, buffers.size() == 1);
    }
    if (out_.sinks.empty()) {
      throw Error("{}: lists no buffer {}with instruction trace", trace_.name(),
                  chosen.empty() ? "" : chosen + ' ');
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
    if (kind != nullptr && *kind == "core") return add_core(device, name);
    if (kind == nullptr || *kind != "trace_source") return;
    if (const std::optional<Unit> unit = read_unit(device)) units_.emplace(name, *unit);
  }

  void add_core(const Ini& device, const std::string& name) {
    std::vector<history::History::PlacedFile> dumps;
    for (const auto& [section, key, file] : device.entries()) {
      if (!section.starts_with("dump") || key != "file") continue;
      const fs::path path = fs::absolute(folder_ / file).lexically_normal();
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

  void add_buffer(std::string_view section, bool is_only) {
    const std::string& file = trace_.text(section, "file");
    std::vector<std::pair<int32_t, Unit>> sources;
    for (const auto& [in, core, source] : trace_.entries()) {
      if (in != "core_trace_sources" || !cores_.contains(core) || !units_.contains(source))
        continue;
      const std::string* sink = trace_.find("source_buffers", source);
      const bool lists_none = is_only && !lists_sources();
      if (lists_none || (sink != nullptr && *sink == trace_.text(section, "name"))) {
        sources.emplace_back(cores_[core], units_[source]);
      }
    }
    if (sources.empty()) return;
    const auto is_traced = [&](const auto& source) {
      return std::find(out_.cpus.begin(), out_.cpus.end(), source.first) != out_.cpus.end();
    };
    if (std::any_of(sources.begin(), sources.end(), is_traced)) {
      warnings_.add(printable((folder_ / file).native()) +
                    " is another session of the same core; give it to -i to decode it");
      return;
    }
    const std::string& format = trace_.text(section, "format");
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
    const Bytes bytes = inputs_.emplace_back(open_part(folder_ / file))->bytes();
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
  std::map<std::string, Unit> units_;
  std::vector<std::shared_ptr<perfdata::Input>> inputs_;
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

CoreSight read_snapshot(const std::string& path, history::History& history, Warnings& warnings) {
  const fs::path folder = folder_of(path);
  return Reader(folder, history, warnings).read(folder == path ? "" : fs::path(path).filename());
}

}  // namespace branchline::engine
