#include "perfdata/excerpt_notes.h"

#include "perfdata/recorder_notes.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {
namespace {

static_assert(sizeof(StackNote::State) == 32 && sizeof(StackNote::Frame) == 40);

bool is_note(const Record& record, NoteKind kind) {
  const auto head = read_note(record);
  return head && head->kind == kind;
}

template <typename T>
T take(Fields& fields) {
  return load<T>(fields.bytes(sizeof(T)).data());
}

}  // namespace

Payload body_of(const WindowNote& note) {
  return Payload().add(NoteHead{.pid = -1, .tid = -1, .kind = NoteKind::kWindow}, note);
}

Payload body_of(const StackNote& note) {
  StackNote::State state = note.state;
  state.frame_count = note.frames.size();
  Payload body;
  body.add(NoteHead{.pid = note.pid, .tid = note.tid, .kind = NoteKind::kStack}, state);
  for (const StackNote::Frame& frame : note.frames) body.add(frame);
  return body;
}

bool is_window_note(const Record& record) { return is_note(record, NoteKind::kWindow); }

bool is_stack_note(const Record& record) { return is_note(record, NoteKind::kStack); }

WindowNote read_window_note(const Record& record) {
  Fields fields = record.body();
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
