#include "perfdata/recording.h"

#include <dirent.h>
#include <sys/stat.h>

#include <algorithm>
#include <bit>

#include "archive/archive.h"
#include "base/error.h"
#include "base/text.h"
#include "perfdata/record_stream.h"
#include "perfdata/records.h"
#include "perfdata/sample_layout.h"

namespace branchline::perfdata {
namespace {

constexpr size_t kMostEvents = 1 << 16;

bool is_directory(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISDIR(status.st_mode);
}

FileSection read_section(Fields& in) { return {in.u64(), in.u64()}; }

// An attr states its own size, where 0 means the first that was published.
perf_event_attr read_sized_attr(Fields& in) {
  const uint32_t size = in.at(offsetof(perf_event_attr, size)).u32();
  return read_attr(in.bytes(std::max<uint32_t>(size, PERF_ATTR_SIZE_VER0)), in.swapped());
}

std::vector<uint64_t> read_ids(Fields in) {
  std::vector<uint64_t> ids(in.rest().size() / 8);
  for (uint64_t& id : ids) id = in.u64();
  return ids;
}

// The bitmap is an array of the recorder's `long`, and nothing says how wide that was. The
// halves of a word are the wrong way round if it was a 32-bit big-endian machine. Every recorder
// writes the host name, and its bit tells.
void repair_feature_bitmap(uint64_t (&words)[4]) {
  constexpr uint64_t kHostname = uint64_t{1} << static_cast<int>(Feature::kHostname);
  if ((words[0] & kHostname) != 0 || (words[0] >> 32 & kHostname) == 0) return;
  for (uint64_t& word : words) word = std::rotl(word, 32);
}

}  // namespace

Recording::Recording(const std::string& path, Warnings& warnings, bool live) : warnings_(warnings) {
  const bool directory = path != "-" && is_directory(path);
  parts_.push_back({InputFile(directory ? path + "/data" : path, live)});
  if (parts_.front().input.is_growing()) inflow_.emplace(parts_.front().input);
  name_ = directory ? path : parts_.front().input.name();
  const bool was_directory =
      archive::Archive::starts_like_one(parts_.front().input.bytes()) && open_archive();
  read_header();
  if (inflow() != nullptr) parts_.front().end = inflow_->end();
  if (is_pipe()) {
    read_pipe_preamble();
  } else {
    read_attrs();
    read_features();
  }
  if (events().empty()) throw file_error(name_, header_.size, "the recording has no events");
  name_events();
  const bool has_parts = features_.has(Feature::kDirFormat) || announces(Feature::kDirFormat);
  if (directory) {
    if (has_parts) add_directory_parts(path);
    if (is_directory(path + "/kcore_dir")) kcore_dir_ = path + "/kcore_dir";
  } else if (has_parts && !was_directory) {
    warn(fmt::format("{}: is one part of a recording; name its directory to read it all", name_));
  }
}

// Replaces the one part with those inside it. True if they were a directory.
bool Recording::open_archive() {
  inflow_.reset();  // it has taken the whole pipe
  archive_ = std::make_shared<archive::Archive>(std::move(parts_.front().input));
  parts_.clear();
  const auto members = archive_->recording_parts();
  for (const archive::Archive::Member* member : members) {
    const std::string name = fmt::format("{}({})", name_, printable(member->key.name));
    parts_.push_back({archive_->open_as_input(*member, name)});
    parts_.back().end = member->size;
  }
  return members.front()->key.name == archive::layout::kDirectoryHead;
}

void Recording::read_more(bool to_end) {
  to_end ? inflow_->take_all() : inflow_->take_more();
  parts_.front().end = inflow_->end();
}

Sample Recording::sample(const Record& record) const {
  const Event* event = is_kernel_record(record.type) ? events_.of(record) : nullptr;
  if (event == nullptr) return {.misc = record.misc, .mode = record.mode()};
  return parse_sample(record, *event);
}

void Recording::release(Bytes bytes) const {
  for (const Part& part : parts_) part.input.release(bytes);
}

Fields Recording::fields_at(FileSection section, const char* what) const {
  const InputFile& input = parts_.front().input;
  const Bytes file = input.bytes();
  if (section.offset > file.size() || section.size > file.size() - section.offset) {
    throw file_error(input.name(), section.offset,
                     fmt::format("{} runs past the end of the file", what));
  }
  return {file.subspan(section.offset, section.size), what, input.name().c_str(), section.offset,
          swapped_};
}

void Recording::read_header() {
  Part& part = parts_.front();
  const uint64_t file_size = part.input.bytes().size();
  Fields in = fields_at({0, file_size}, "the file");
  if (file_size == 0) in.fail("is empty");
  const uint64_t magic = file_size < sizeof magic ? 0 : in.u64();
  if (magic != kMagic && magic != byte_swap(kMagic)) in.fail("is not a perf.data recording");
  swapped_ = magic != kMagic;
  in.set_swapped(swapped_);
  header_ = {kMagic, in.u64()};
  part.start = header_.size;
  part.end = file_size;
  if (is_pipe()) return;

  if (header_.size < offsetof(FileHeader, features)) in.fail("has a header of an unknown size");
  header_.attr_size = in.u64();
  header_.attrs = read_section(in);
  header_.data = read_section(in);
  header_.event_types = read_section(in);
  if (header_.size >= sizeof header_) {
    for (uint64_t& word : header_.features) word = in.u64();
    if (swapped_) repair_feature_bitmap(header_.features);
  }

  part.start = std::min(header_.data.offset, file_size);
  if (header_.data.size == 0) {
    part.ending = Ending::kUnfinished;
  } else if (header_.data.size > file_size - part.start) {
    part.ending = Ending::kCut;
  } else {
    part.end = part.start + header_.data.size;
  }
}

void Recording::read_attrs() {
  Fields table = fields_at(header_.attrs, "the table of events");
  if (header_.attr_size < PERF_ATTR_SIZE_VER0 + sizeof(FileSection)) {
    table.fail(fmt::format("has entries of size {}", header_.attr_size));
  }
  uint64_t id_bytes = 0;
  while (table.rest().size() >= header_.attr_size) {
    const Bytes stored = table.bytes(header_.attr_size - sizeof(FileSection));
    const Fields ids = fields_at(read_section(table), "a list of event ids");
    id_bytes += ids.rest().size();
    if (id_bytes > parts_.front().input.bytes().size()) ids.fail("overlaps another");
    add_event({read_attr(stored, swapped_), read_ids(ids)}, header_.attrs.offset);
  }
}

void Recording::add_event(Event event, uint64_t offset) {
  if (events().size() == kMostEvents) {
    throw file_error(name_, offset, fmt::format("is past the limit of {} events", kMostEvents));
  }
  events_.add(std::move(event));
}

// False if any feature is not there.
bool Recording::read_feature_table() {
  bool is_whole = true;
  uint64_t offset = parts_.front().end;
  for (uint32_t bit = 0; bit < 8 * sizeof header_.features; ++bit) {
    if (!announces(static_cast<Feature>(bit))) continue;
    try {
      Fields entry = fields_at({offset, sizeof(FileSection)}, "the table of features");
      const FileSection section = read_section(entry);
      if (section.offset == 0) entry.fail("is zeroed");
      add_feature(static_cast<Feature>(bit), section);
    } catch (const Error&) {
      is_whole = false;
    }
    offset += sizeof(FileSection);
  }
  return is_whole;
}

// The records are of use without a feature, so a damaged one is only a warning.
void Recording::add_feature(Feature feature, FileSection section) {
  const Fields fields = fields_at(section, "a feature");
  try {
    features_.add(feature, {fields, section.offset});
  } catch (const Error& error) {
    warn(error.what());
  }
}

// A pipe has records in place of a header, and may have them anywhere.
void Recording::read_pipe_preamble() {
  PageTracker pages(*this);
  RecordStream stream(*this, parts_.front(), pages, RecordStream::Scope::kToolRecords);
  try {
    while (const Record* record = stream.next()) add_pipe_record(*record);
  } catch (const Error& error) {
    if (events().empty() || events().size() == kMostEvents) throw;
    // A cursor still gives the records before the damage.
    warn(error.what());
  }
}

void Recording::add_pipe_record(const Record& record) {
  Fields in = record.body();
  const uint64_t end = record.offset + record.bytes.size();
  switch (record.type) {
    case RecordType::kAttr:
      add_event({.attr = read_sized_attr(in), .ids = read_ids(in), .known_from = end},
                record.offset);
      break;
    case RecordType::kTracingData:
      add_feature(Feature::kTracingData, {end, record.payload.size()});
      break;
    case RecordType::kFeature: {
      const auto feature = static_cast<Feature>(in.u64());
      // A record with no contents marks the last feature, with a number that varies.
      if (!in.rest().empty()) add_feature(feature, {end - in.rest().size(), in.rest().size()});
      break;
    }
    case RecordType::kBuildId: {
      Fields whole(record.bytes, "record", record.file, record.offset, false);
      features_.build_ids.push_back(read_build_id(whole));
      break;
    }
    case RecordType::kEventUpdate: {
      const EventUpdate update = read_event_update(record);
      const Event* event = events_.with_id(update.id);
      if (event != nullptr && update.kind == EventUpdate::Kind::kName) {
        events_.set_name(event->index, update.text);
      }
      break;
    }
    default: break;
  }
}

void Recording::add_directory_parts(const std::string& folder) {
  const std::unique_ptr<DIR, int (*)(DIR*)> listing(opendir(folder.c_str()), closedir);
  if (!listing) throw system_error(folder);
  constexpr std::string_view kPrefix = "data.";
  std::map<uint64_t, std::string> paths;
  while (const dirent* entry = readdir(listing.get())) {
    const std::string_view name = entry->d_name;
    if (!name.starts_with(kPrefix)) continue;
    if (const auto number = parse_unsigned(name.substr(kPrefix.size()))) {
      paths[*number] = fmt::format("{}/{}", folder, name);
    }
  }
  if (!paths.empty() && paths.rbegin()->first >= paths.size()) {
    uint64_t missing = 0;
    while (paths.contains(missing)) ++missing;
    warn(fmt::format("{}/{}{} is missing, and its records with it", folder, kPrefix, missing));
  }
  for (const auto& [number, path] : paths) {
    parts_.push_back({InputFile(path)});
    parts_.back().end = parts_.back().input.bytes().size();
  }
}

void Recording::name_events() {
  const auto& described = features_.described_events;
  const auto& formats = features_.tracing_data.formats;
  for (const Event& event : events()) {
    if (!event.name.empty()) continue;
    const auto format =
        event.attr.type == PERF_TYPE_TRACEPOINT ? formats.find(event.attr.config) : formats.end();
    if (event.index < described.size()) {
      events_.set_name(event.index, described[event.index].name);
    } else if (format != formats.end()) {
      events_.set_name(event.index,
                       fmt::format("{}:{}", format->second.system, format->second.name));
    } else {
      events_.set_name(event.index, event_name(event.attr));
    }
  }
}

}  // namespace branchline::perfdata
