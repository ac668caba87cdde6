#include "input/source.h"

#include <utility>

#include "base/error.h"
#include "input/survey.h"
#include "input/switch_index.h"

namespace branchline::input {
namespace {

bool is_placed_by_time(const Format* format, const perfdata::Recording& recording,
                       Description words, const SourceOptions& options) {
  return !options.ignore_time && format != nullptr && format->is_placed_by_time != nullptr &&
         format->is_placed_by_time(recording, words);
}

// Other trace needs each switch's place among the records, and not just its time.
std::unique_ptr<SwitchIndex> make_switch_index(const perfdata::Recording& recording,
                                               Formats formats, const SourceOptions& options) {
  const auto scanner = perfdata::SwitchScanner::of(recording);
  if (!scanner || options.ignore_time) return nullptr;
  perfdata::FileCursor cursor(recording);
  const perfdata::Record* record = cursor.next();
  for (; record != nullptr && !is_kernel_record(record->type); record = cursor.next()) {
    if (record->type != perfdata::RecordType::kAuxtraceInfo) continue;
    const auto [type, words] = perfdata::read_auxtrace_info(*record);
    if (!is_placed_by_time(find_format(formats, type), recording, words, options)) break;
    return std::make_unique<SwitchIndex>(recording, *scanner, options.jobs);
  }
  return nullptr;
}

}  // namespace

Source::Source(const SourceOptions& options, Formats formats, Warnings& warnings)
    : search_(options.search) {
  if (!open_standalone(options, formats, warnings)) open_recording(options, formats, warnings);
}

bool Source::open_standalone(const SourceOptions& options, Formats formats, Warnings& warnings) {
  for (const Format* format : formats) {
    if (format->open_standalone == nullptr) continue;
    std::optional<FoundTrace> found = format->open_standalone(options, history_, warnings);
    if (!found) continue;
    format_ = format;
    found_ = std::move(*found);
    return true;
  }
  return false;
}

void Source::open_recording(const SourceOptions& options, Formats formats, Warnings& warnings) {
  recording_ = std::make_unique<perfdata::Recording>(options.path, warnings, options.live);
  search_.provider.archive = recording_->archive();
  search_.provider.has_recorded_root = !search_.symfs.empty();
  survey_ =
      std::make_unique<Survey>(*recording_, formats, history_, search_,
                               make_switch_index(*recording_, formats, options), options.on_record);
  const std::optional<Survey::TraceInfo>& info = survey_->info;
  if (!info) {
    if (options.decode && !survey_->queues.empty()) {
      warnings.add(recording_->name() + " has trace but no description of it, so it is skipped");
    }
    return;
  }
  if (options.decode && is_growing() &&
      !is_placed_by_time(info->format, *recording_, info->words, options)) {
    warnings.add("this trace can be decoded only as a whole, so nothing comes until it ends");
    read_more(true);
  }
  format_ = info->format;
  if (format_ != nullptr) {
    found_ = format_->open(*recording_, *survey_, options, warnings);
  } else if (options.decode) {
    throw file_error(recording_->name(), info->offset,
                     fmt::format("trace of type {} is not supported; --no-itrace skips it",
                                 static_cast<uint32_t>(info->type)));
  }
  if (!found_.source) return;
  timeline_.set_timeless(found_.source->timeless || !found_.source->scale.relates_clocks());
  extend_timeline();
}

void Source::read_more(bool to_end) {
  recording_->read_more(to_end);
  survey_->catch_up();
  if (!found_.source) return;
  found_.source->catch_up(*found_.source);
  extend_timeline();
}

trace::Position Source::sealed_end(const trace::Stream& stream) const {
  trace::Position end = stream.end();
  if (!is_growing()) return end;
  const Bytes open = recording_->inflow()->unsealed();
  const auto is_open = [&](Bytes bytes) {
    return bytes.data() >= open.data() && bytes.data() < open.data() + open.size();
  };
  while (end.span > 0 && is_open(stream.spans[end.span - 1].bytes)) --end.span;
  return end;
}

uint64_t Source::settled_time() const {
  const bool all_sealed =
      !found_.source || !is_growing() || recording_->inflow()->unsealed().empty();
  return all_sealed ? trace::kEndOfTime : found_.source->scale.ticks_at(survey_->settled_time);
}

void Source::discard_before(const uint8_t* trace, uint64_t record) const {
  if (is_growing()) recording_->inflow()->discard_before(trace, record);
}

Source::~Source() = default;

void Source::extend_timeline() {
  for (const auto [time, moment] : std::exchange(survey_->sideband, {})) {
    timeline_.add(found_.source->scale.ticks_at(time), moment + 1);
  }
}

bool Source::has_trace() const {
  return format_ != nullptr ||
         (survey_->info && survey_->info->type != perfdata::AuxtraceType::kUnknown);
}

void Source::list_packets(Bytes trace, std::string& out, const std::function<void()>& flush) const {
  constexpr size_t kLarge = 1 << 20;
  if (found_.list_packets) {
    found_.list_packets(trace, out, [&] {
      if (out.size() >= kLarge) flush();
    });
  }
  if (recording_) recording_->release(trace);
}

history::Moment Source::moment_after(history::Moment previous,
                                     const perfdata::Record& record) const {
  return survey_->counts(record) ? history_.next_record(previous) : previous;
}

uint64_t Source::record_count() const { return survey_ ? survey_->record_count : 0; }

uint64_t Source::lost_samples() const { return survey_ ? survey_->lost_samples : 0; }

const RecordedLosses* Source::recorded_losses() const {
  return survey_ ? &survey_->losses : nullptr;
}

std::optional<perfdata::WindowNote> Source::window() const {
  return survey_ ? survey_->window : std::nullopt;
}

bool Source::has_reports() const { return survey_ && survey_->has_reports; }

void Source::release(Bytes bytes) const {
  if (found_.source && found_.source->release) return found_.source->release(bytes);
  recording_->release(bytes);
}

}  // namespace branchline::input
