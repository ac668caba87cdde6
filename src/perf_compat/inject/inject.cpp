#include "perf_compat/inject/inject.h"

#include "perf_compat/inject/encoder.h"

namespace branchline::perf_compat::inject {
namespace {

using perfdata::Feature;
using perfdata::Payload;
using perfdata::RecordType;

// Whether a feature is as true of the new file as of the old.
bool carries_over(Feature feature) {
  switch (feature) {
    case Feature::kBuildId:
    case Feature::kCmdline:
    case Feature::kEventDesc:
    case Feature::kAuxtrace:
    case Feature::kDirFormat:
    case Feature::kCompressed: return false;
    default: return feature < Feature::kEnd;
  }
}

}  // namespace

class Injector::Stretch final : public samples::Consumer {
 public:
  explicit Stretch(const Injector& injector)
      : writer_(injector.writer_),
        filter_(injector.session_.options().filter),
        images_(injector.session_.images()),
        recorded_events_(injector.session_.recording()->events().size()),
        has_trace_(injector.session_.source().has_trace()),
        encoder_(injector.settings_.mispredict_all ? perfdata::BranchEntry::kMispredicted : 0) {}

  void begin(unsigned /*worker*/) override { encoder_.clear(); }

  // Recorded samples are copied whole by record(), with the fields that we do not read.
  void sample(const samples::Sample& sample) override {
    const bool was_in_trace = has_trace_ && sample.event->attr.aux_output;
    if (sample.event->index >= recorded_events_ || was_in_trace) encoder_.add_sample(sample);
  }

  void error(const perfdata::AuxtraceError& error) override { encoder_.add_error(error); }

  void record(const perfdata::Record& record, const samples::Sample& sample) override {
    if (record.type != RecordType::kSample ||
        (filter_.keeps_time(sample.time) && filter_.keeps_cpu(sample.cpu) &&
         filter_.keeps_thread(*sample.thread) && keeps_code(sample))) {
      encoder_.copy(record, sample.aux);
    }
  }

  void finish() override { writer_.write_records(encoder_.bytes()); }

 private:
  bool keeps_code(const samples::Sample& sample) const {
    return !filter_.looks_at_code() || filter_.keeps_code(symbols::resolve(
                                           images_, sample.thread->memory, sample.ip, sample.mode));
  }

  perfdata::Writer& writer_;
  const query::Filter& filter_;
  symbols::ImageStore& images_;
  size_t recorded_events_;
  bool has_trace_;
  Encoder encoder_;
};

Injector::Injector(const Settings& settings, samples::SampleSession& session,
                   perfdata::Writer& writer)
    : settings_(settings), session_(session), writer_(writer) {
  for (const perfdata::Event* event : session.events()) {
    writer.add_event(event->name, event->attr, event->ids);
    if (event->has(PERF_SAMPLE_BRANCH_STACK)) writer.set_feature(Feature::kBranchStack, {});
  }
  copy_features();
  Payload words;
  words.add(static_cast<uint32_t>(settings.command_line.size()));
  for (const std::string& word : settings.command_line) words.add_string(word);
  writer.set_feature(Feature::kCmdline, words);
  writer.begin();
  // A pipe has no place for these, so they come after its header has gone.
  for (const perfdata::BuildId& entry : session.recording()->features().build_ids) {
    if (entry.pid != -1) continue;  // a guest's
    writer.add_build_id(entry.path, entry.id, static_cast<uint16_t>(entry.mode));
  }
}

void Injector::copy_features() {
  const perfdata::Features& features = session_.recording()->features();
  if (!session_.recording()->is_swapped()) {
    for (const auto& [feature, section] : features.sections) {
      if (carries_over(feature))
        writer_.set_feature(feature, Payload().add_bytes(section.fields.rest()));
    }
    return;
  }
  // The new file has this machine's byte order, so only what we have parsed can go into it.
  writer_.set_feature(Feature::kOsRelease, Payload().add_string(features.os_release));
  writer_.set_feature(Feature::kArch, Payload().add_string(features.arch));
  writer_.set_feature(Feature::kCpuId, Payload().add_string(features.cpuid));
}

bool Injector::keeps(RecordType type) const {
  switch (type) {
    case RecordType::kSample:
    case RecordType::kSwitch:
    case RecordType::kSwitchCpuWide: return !settings_.strip;
    // These describe the trace, which is gone.
    case RecordType::kAux:
    case RecordType::kItraceStart:
    case RecordType::kAuxOutputHwId:
    case RecordType::kIdIndex:
    case RecordType::kAuxtraceInfo:
    case RecordType::kAuxtrace:
    // These come again, in the header or as errors.
    case RecordType::kAttr:
    case RecordType::kFeature:
    case RecordType::kTracingData:
    case RecordType::kAuxtraceError:
    case RecordType::kCompressed:
    case RecordType::kCompressed2:
    // A round promises an order in time, and a trace's clock may step back.
    case RecordType::kFinishedRound:
    // perf 6.1 would stop reading at it.
    case RecordType::kBpfMetadata: return false;
    default: return true;
  }
}

samples::Needs Injector::needs() {
  // Handing a stretch to a worker takes a pass over its steps, which is all the work there is if
  // samples are few.
  constexpr uint64_t kLongPeriod = 2000;
  const samples::Itrace& itrace = session_.itrace();
  return {.make_consumer = [this] { return std::make_unique<Stretch>(*this); },
          .wants_record = [this](const perfdata::Record& record) { return keeps(record.type); },
          .in_order = !itrace.branches && itrace.period >= kLongPeriod};
}

}  // namespace branchline::perf_compat::inject
