#include "engine/source.h"

#include <algorithm>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "code/image.h"
#include "decode/bts/protocol.h"
#include "decode/pt/listing.h"
#include "decode/pt/sync.h"
#include "decode/spe/listing.h"
#include "engine/bts.h"
#include "engine/coresight.h"
#include "engine/intel_pt.h"
#include "engine/spe.h"
#include "engine/survey.h"
#include "engine/switch_index.h"
#include "perfdata/coresight_info.h"

namespace branchline::engine {
namespace {

using PlacedFile = history::History::PlacedFile;

void place_image(const RawImage& image, std::vector<PlacedFile>& placed) {
  const std::vector<code::Segment> segments = code::read_segments(image.path);
  const std::string path = std::filesystem::absolute(image.path).lexically_normal();
  if (segments.empty() || image.file_offset) {
    if (!image.address) throw UsageError("--image {0} needs an address: {0}@0x400000", image.path);
    const uint64_t size = std::filesystem::file_size(path);
    const uint64_t offset = image.file_offset.value_or(0);
    if (offset >= size) throw Error("{}: no code at offset {:#x}", image.path, offset);
    placed.push_back({path, *image.address, size - offset, offset});
    return;
  }
  const uint64_t base = segments.front().address - segments.front().file_offset;
  if (!image.address && base == 0) {
    throw UsageError("--image {0} needs the address at which it was loaded: {0}@0x...", image.path);
  }
  // A fixed program stays where it was linked, whichever of its segments the address names.
  const auto starts_there = [&](const code::Segment& one) { return one.address == image.address; };
  const bool fixed =
      base != 0 && (!image.address || std::any_of(segments.begin(), segments.end(), starts_there));
  const uint64_t bias = fixed ? 0 : *image.address - base;
  for (const code::Segment& segment : segments) {
    if (segment.file_size == 0) continue;
    placed.push_back({path, segment.address + bias, segment.file_size, segment.file_offset});
  }
}

// Other trace needs each switch's place among the records, and not just its time.
std::unique_ptr<SwitchIndex> make_switch_index(const perfdata::Recording& recording,
                                               const SourceOptions& options) {
  const auto scanner = perfdata::SwitchScanner::of(recording);
  if (!scanner || options.ignore_time || !starts_as_timed_intel_pt(recording)) return nullptr;
  return std::make_unique<SwitchIndex>(recording, *scanner, options.jobs);
}

bool can_be_live(const perfdata::Recording& recording, const Survey& survey,
                 const SourceOptions& options) {
  return survey.info->type == perfdata::AuxtraceType::kIntelPt &&
         open_intel_pt(recording, survey, options.ignore_time).catch_up;
}

}  // namespace

Source::Source(const SourceOptions& options, Warnings& warnings) : search_(options.search) {
  if (options.raw) {
    open_raw(options);
    return;
  }
  if (is_snapshot(options.path)) {
    coresight_ = std::make_unique<CoreSight>(read_snapshot(options.path, history_, warnings));
    if (options.decode)
      trace_ = open_coresight(*coresight_, options.ignore_time, warnings, options.jobs);
    return;
  }
  recording_ = std::make_unique<perfdata::Recording>(options.path, warnings, options.live);
  search_.supply.archive = recording_->archive();
  search_.supply.has_recorded_root = !search_.symfs.empty();
  survey_ = std::make_unique<Survey>(*recording_, history_, search_,
                                     make_switch_index(*recording_, options));
  if (options.decode && is_growing() && survey_->info &&
      !can_be_live(*recording_, *survey_, options)) {
    warnings.add("this trace can be decoded only as a whole, so nothing comes until it ends");
    read_more(true);
  }
  // A dump needs it too, but goes on without packets if the description is unreadable.
  if (trace_type() == perfdata::AuxtraceType::kCoreSight &&
      (options.decode || perfdata::read_coresight_info(survey_->info->words).problem.empty())) {
    coresight_ = std::make_unique<CoreSight>(
        read_coresight(*recording_, *survey_, options.trusts_timestamps, warnings));
  }
  if (options.decode) open_trace(options, warnings);
}

void Source::read_more(bool to_end) {
  recording_->read_more(to_end);
  survey_->catch_up();
  if (!trace_) return;
  trace_->catch_up(*trace_);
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
  const bool all_sealed = !trace_ || !is_growing() || recording_->inflow()->unsealed().empty();
  return all_sealed ? trace::kEndOfTime : trace_->ticks_at(survey_->settled_time);
}

void Source::discard_before(const uint8_t* trace, uint64_t record) const {
  if (is_growing()) recording_->inflow()->discard_before(trace, record);
}

Source::~Source() = default;

void Source::open_raw(const SourceOptions& options) {
  constexpr int32_t kPid = 1;
  raw_ = std::make_unique<perfdata::Input>(options.path);
  if (decode::pt::from_first_psb(raw_->bytes()).empty()) {
    throw file_error(raw_->name(), raw_->bytes().size(), "no PSB packet, so it is not Intel PT");
  }
  std::vector<PlacedFile> placed;
  for (const RawImage& image : options.images) place_image(image, placed);
  history_.add_process(kPid, "raw", placed);
  if (options.decode) trace_ = open_raw_intel_pt(raw_->bytes(), {kPid, kPid}, options.cpuid);
}

void Source::open_trace(const SourceOptions& options, Warnings& warnings) {
  if (!survey_->info) {
    if (!survey_->queues.empty()) {
      warnings.add(recording_->name() + " has trace but no description of it, so it is skipped");
    }
    return;
  }
  switch (trace_type()) {
    using enum perfdata::AuxtraceType;
    case kIntelPt: trace_ = open_intel_pt(*recording_, *survey_, options.ignore_time); break;
    case kIntelBts: trace_ = open_bts(*recording_, *survey_); break;
    case kCoreSight:
      trace_ = open_coresight(*coresight_, options.ignore_time, warnings, options.jobs);
      break;
    case kArmSpe: trace_ = open_spe(*recording_, *survey_, options.ignore_time); break;
    default:
      throw file_error(recording_->name(), survey_->info->offset,
                       fmt::format("trace of type {} is not supported; --no-itrace skips it",
                                   static_cast<uint32_t>(trace_type())));
  }
  timeline_.set_timeless(trace_->timeless || !trace_->scale.relates_clocks());
  extend_timeline();
}

void Source::extend_timeline() {
  for (const auto [time, moment] : std::exchange(survey_->sideband, {})) {
    timeline_.add(trace_->ticks_at(time), moment + 1);
  }
}

perfdata::AuxtraceType Source::trace_type() const {
  if (raw_) return perfdata::AuxtraceType::kIntelPt;
  if (coresight_) return perfdata::AuxtraceType::kCoreSight;
  return survey_->info ? survey_->info->type : perfdata::AuxtraceType::kUnknown;
}

int Source::errors_for_missing(const code::Image& image, uint64_t time,
                               code::ImageStore& images) const {
  const uint64_t when = trace_->timeless ? trace::kEndOfTime : time;
  return survey_ && survey_->opened_files.was_opened(image.file(), when, images) ? 1 : 2;
}

void Source::list_packets(Bytes trace, std::string& out, const std::function<void()>& flush) const {
  constexpr size_t kLarge = 1 << 20;
  const auto flush_if_large = [&] {
    if (out.size() >= kLarge) flush();
  };
  switch (trace_type()) {
    using enum perfdata::AuxtraceType;
    case kIntelPt: {
      decode::pt::Listing listing(trace);
      listing.append_heading(out);
      while (listing.append_packets(out, kLarge)) flush();
      break;
    }
    case kIntelBts: decode::bts::list_records(trace, out, flush_if_large); break;
    case kCoreSight:
      if (coresight_) list_coresight(*coresight_, trace, out, flush_if_large);
      return;
    case kArmSpe: decode::spe::list_packets(trace, out, flush_if_large); break;
    default: break;
  }
  release(trace);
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

bool Source::has_reports() const { return survey_ && survey_->has_reports; }

void Source::release(Bytes bytes) const {
  if (trace_ && trace_->release) return trace_->release(bytes);
  raw_ ? raw_->release(bytes) : recording_->release(bytes);
}

}  // namespace branchline::engine
