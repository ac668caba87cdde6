#include "input/recorded_losses.h"

#include <linux/perf_event.h>

#include "base/fields.h"
#include "base/text.h"
#include "perfdata/recorder_notes.h"
#include "perfdata/records.h"

namespace branchline::input {
namespace {

using Kind = RecordedLosses::Loss::Kind;
using perfdata::RecordType;

// Such samples were dropped on purpose, by a BPF filter.
constexpr uint16_t kFilteredSamples = 1 << 15;

std::optional<Kind> loss_in(uint64_t aux_flags) {
  if ((aux_flags & PERF_AUX_FLAG_TRUNCATED) != 0) return Kind::kTruncated;
  if ((aux_flags & PERF_AUX_FLAG_PARTIAL) != 0) return Kind::kPartial;
  if ((aux_flags & PERF_AUX_FLAG_COLLISION) != 0) return Kind::kCollision;
  return std::nullopt;
}

}  // namespace

void RecordedLosses::take(const perfdata::Record& record, const perfdata::Sample& sample,
                          history::Moment moment) {
  const auto add = [&](Kind kind, uint64_t count, int32_t pid = -1, int32_t tid = -1) {
    if (count != 0) all.push_back({kind, 0, count, sample.time, sample.cpu, pid, tid, moment});
  };
  switch (record.type) {
    case RecordType::kSample:
      if (sample.mode >= perfdata::CpuMode::kGuestKernel) ++guest_samples;
      return;
    case RecordType::kAux:
      if (const auto kind = loss_in(perfdata::read_aux(record).flags)) {
        add(*kind, 1, sample.pid, sample.tid);
      }
      return;
    case RecordType::kLost: return add(Kind::kRecords, perfdata::read_lost(record).count);
    case RecordType::kLostSamples:
      if ((record.misc & kFilteredSamples) != 0) return;
      return add(Kind::kSamples, perfdata::read_lost_samples(record));
    case RecordType::kThrottle: return add(Kind::kThrottle, 1);
    case RecordType::kAuxtraceError: {
      const perfdata::AuxtraceError error = perfdata::read_auxtrace_error(record);
      all.push_back(
          {Kind::kError, error.code, 1, error.time, error.cpu, error.pid, error.tid, moment});
      return;
    }
    case RecordType::kRead: {
      const Bytes body = record.body().rest();
      using perfdata::EmulationNote;
      if (body.size() < sizeof(EmulationNote)) return;
      const auto note = load<EmulationNote>(body.data());
      if (note.kind == EmulationNote::Kind::kTotal) instructions = note.count;
      if (note.kind == EmulationNote::Kind::kNotTraced) {
        const std::string message = printable(text_of(body.subspan(sizeof note)));
        all.push_back({Kind::kNotTraced, 0, 1, 0, -1, -1, -1, moment, message});
      }
      return;
    }
    case RecordType::kFinishedRound:
      awaits_round = record.misc == perfdata::kMoreRoundsFollow;
      return;
    default: return;
  }
}

}  // namespace branchline::input
