#include "perfdata/excerpt_notes.h"

#include "perfdata/cursor.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {
namespace {

constexpr uint64_t kWindowTag = 0x7470726563786521;  // "!excerpt"
constexpr uint64_t kStackTag = 0x74615f6b63617473;   // "stack_at"

// As an EmulationNote.
struct NoteHead {
  int32_t pid = -1;
  int32_t tid = -1;
  uint64_t count = 0;
  uint64_t id = 0;
  uint64_t tag = 0;
  uint64_t perfs_id = 0;
};

static_assert(sizeof(StackNote::State) == 32 && sizeof(StackNote::Frame) == 40);

bool has_tag(const Record& record, uint64_t tag) {
  if (record.type != RecordType::kRead) return false;
  const Bytes body = record.body().rest();
  return body.size() >= sizeof(NoteHead) && load<NoteHead>(body.data()).tag == tag;
}

template <typename T>
T take(Fields& fields) {
  return load<T>(fields.bytes(sizeof(T)).data());
}

}  // namespace

Payload body_of(const WindowNote& note) { return Payload().add(NoteHead{.tag = kWindowTag}, note); }

Payload body_of(const StackNote& note) {
  StackNote::State state = note.state;
  state.frame_count = note.frames.size();
  Payload body;
  body.add(NoteHead{.pid = note.pid, .tid = note.tid, .tag = kStackTag}, state);
  for (const StackNote::Frame& frame : note.frames) body.add(frame);
  return body;
}

bool is_window_note(const Record& record) { return has_tag(record, kWindowTag); }

bool is_stack_note(const Record& record) { return has_tag(record, kStackTag); }

// It is the first of the kernel's records.
std::optional<WindowNote> window_of(const Recording& recording) {
  if (recording.inflow() != nullptr) return std::nullopt;
  FileCursor cursor(recording);
  const Record* record = cursor.next();
  while (record != nullptr && !is_kernel_record(record->type)) record = cursor.next();
  if (record == nullptr || !is_window_note(*record)) return std::nullopt;
  Fields fields = record->body();
  take<NoteHead>(fields);
  return take<WindowNote>(fields);
}

StackNote read_stack_note(const Record& record) {
  Fields fields = record.body();
  const auto head = take<NoteHead>(fields);
  StackNote note{head.pid, head.tid, take<StackNote::State>(fields)};
  while (note.frames.size() < note.state.frame_count) {
    note.frames.push_back(take<StackNote::Frame>(fields));
  }
  return note;
}

}  // namespace branchline::perfdata
