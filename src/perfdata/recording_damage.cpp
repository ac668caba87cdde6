// What a Recording makes of a file that was cut short, or whose recorder did not finish.

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "perfdata/record_stream.h"
#include "perfdata/recording.h"

namespace branchline::perfdata {
namespace {

// Null for a feature that no reader of ours misses.
const char* loss_of(Feature feature) {
  switch (feature) {
    case Feature::kTracingData: return "the formats of tracepoints";
    case Feature::kBuildId: return "the build IDs";
    case Feature::kEventDesc: return "the names of events";
    case Feature::kAuxtrace:
    case Feature::kDirFormat:
    case Feature::kCompressed: return nullptr;
    default: return "facts about the machine";
  }
}

// "missing are A, B and C"
std::string list_missing(std::vector<std::string> losses, const Recording& recording) {
  for (uint32_t bit = 0; bit < 8 * sizeof FileHeader::features; ++bit) {
    const auto feature = static_cast<Feature>(bit);
    const char* loss = loss_of(feature);
    if (loss == nullptr || !recording.announces(feature) || recording.features().has(feature)) {
      continue;
    }
    if (std::find(losses.begin(), losses.end(), loss) == losses.end()) losses.emplace_back(loss);
  }
  std::string text = losses.empty() ? "nothing of use is missing" : "missing are ";
  for (size_t i = 0; i < losses.size(); ++i) {
    if (i != 0) text += i + 1 < losses.size() ? ", " : " and ";
    text += losses[i];
  }
  return text;
}

}  // namespace

bool Recording::announces(Feature feature) const {
  const auto bit = static_cast<uint32_t>(feature);
  return (header_.features[bit / 64] >> bit % 64 & 1) != 0;
}

// Our own recorder keeps a copy of the features ahead of the first record, as a pipe does.
bool Recording::read_leading_features() {
  const Bytes file = parts_.front().input.bytes();
  const uint64_t first = header_.attrs.offset + header_.attrs.size;
  uint64_t offset = first;
  constexpr size_t kHeadSize = sizeof(RecordHeader) + sizeof(uint64_t);
  while (file.size() - offset >= kHeadSize) {
    Fields in = fields_at({offset, kHeadSize}, "a feature");
    const auto type = static_cast<RecordType>(in.u32());
    in.u16();
    const size_t size = in.u16();
    if (type == RecordType::kTracingData && size == kHeadSize) {
      const FileSection contents{offset + size, in.u32()};
      if (contents.size > file.size() - contents.offset) break;
      if (!features_.has(Feature::kTracingData)) add_feature(Feature::kTracingData, contents);
      offset = contents.offset + contents.size;
      continue;
    }
    if (type != RecordType::kFeature || size < kHeadSize || size > file.size() - offset) break;
    const auto feature = static_cast<Feature>(in.u64());
    if (!features_.has(feature)) add_feature(feature, {offset + kHeadSize, size - kHeadSize});
    offset += size;
  }
  return offset != first;
}

void Recording::read_features() {
  Part& part = parts_.front();
  const bool announces_none =
      std::ranges::all_of(header_.features, [](uint64_t word) { return word == 0; });
  if (part.ending == Ending::kWhole && !announces_none && read_feature_table()) return;
  const bool is_ours = read_leading_features();
  if (announces_none && part.ending == Ending::kWhole) {
    if (!is_ours) return;
    // The header is as of the last round, and more records may follow.
    part.ending = Ending::kUnfinished;
    part.end = part.input.bytes().size();
  }

  if (part.ending == Ending::kUnfinished) {
    damaged_ = true;
    warn(fmt::format("{}: the recorder did not finish; {}", name_,
                     list_missing({"the records that it had not yet written"}, *this)));
    return;
  }
  // Only the records tell whether they are all there, and one warning is to say it all.
  PageTracker pages(*this);
  RecordStream stream(*this, part, pages, RecordStream::Scope::kToolRecords);
  try {
    while (stream.next() != nullptr) {
    }
  } catch (const Error&) {
    damaged_ = true;  // a cursor meets the same damage, and reports it in its place
  }
  if (damaged_.exchange(true)) return;
  warn(file_error(
           part.input.name(), part.end,
           "the file is cut short or damaged after its last record; " + list_missing({}, *this))
           .what());
}

void Recording::note_cut(const Part& part, uint64_t record, uint64_t end) const {
  damaged_ = true;
  if (parts_.front().ending == Ending::kUnfinished) return;  // that warning covers it
  const bool has_size = &part == &parts_.front() && !is_pipe();
  const uint64_t lost = header_.data.offset + header_.data.size - end;
  std::string losses = "the records from there on";
  if (has_size && lost != 0) losses = fmt::format("the last {} bytes of data", lost);
  warn(file_error(part.input.name(), record,
                  "the data is cut short; " + list_missing({losses}, *this))
           .what());
}

}  // namespace branchline::perfdata
