#include "input/recorded_losses.h"

#include <linux/perf_event.h>

#include "base/fields.h"
#include "base/text.h"
#include "perfdata/recorder_notes.h"
#include "perfdata/records.h"

namespace branchline::input {
namespace {

using LossKind = RecordedLosses::Loss::Kind;
using perfdata::RecordType;

// Such samples were dropped on purpose, by a BPF filter.
constexpr uint16_t kFilteredSamples = 1 << 15;

}  // namespace

void RecordedLosses::take(const perfdata::Record& record, const perfdata::Sample& sample,
                          history::Moment moment) {
  const auto add = [&](LossKind kind, uint64_t count, int32_t pid = -1, int32_t tid = -1) {
    if (count != 0) all.push_back({kind, 0, count, sample.time, sample.cpu, pid, tid, moment});
  };
  switch (record.type) {
    case RecordType::kSample:
      if (sample.mode >= perfdata::CpuMode::kGuestKernel) ++guest_samples;
      return;
    case RecordType::kAux: {
      const uint64_t flags = perfdata::read_aux(record).flags;
      const auto add_if = [&](uint64_t flag, LossKind kind) {
        add(kind, (flags & flag) != 0 ? 1 : 0, sample.pid, sample.tid);
      };
      add_if(PERF_AUX_FLAG_TRUNCATED, LossKind::kTruncated);
      // SPE sets both of these for one loss.
      if ((flags & PERF_AUX_FLAG_TRUNCATED) == 0) add_if(PERF_AUX_FLAG_PARTIAL, LossKind::kPartial);
      return add_if(PERF_AUX_FLAG_COLLISION, LossKind::kCollision);
    }
    case RecordType::kLost: return add(LossKind::kRecords, perfdata::read_lost(record).count);
    case RecordType::kLostSamples:
      if ((record.misc & kFilteredSamples) != 0) return;
      return add(LossKind::kSamples, perfdata::read_lost_samples(record));
    case RecordType::kThrottle: return add(LossKind::kThrottle, 1);
    case RecordType::kAuxtraceError: {
      const perfdata::AuxtraceError error = perfdata::read_auxtrace_error(record);
      all.push_back(
          {LossKind::kError, error.code, 1, error.time, error.cpu, error.pid, error.tid, moment});
      return;
    }
    case RecordType::kRead: {
      const auto note = perfdata::read_note(record);
      if (note && note->kind == perfdata::NoteKind::kTotal) instructions = note->count;
      if (note && note->kind == perfdata::NoteKind::kNotTraced) {
        const std::string message = printable(text_of(record.body().rest().subspan(sizeof *note)));
        all.push_back({LossKind::kNotTraced, 0, 1, 0, -1, -1, -1, moment, message});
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
