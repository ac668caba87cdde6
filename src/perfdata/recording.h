#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/input_file.h"
#include "base/warnings.h"
#include "perfdata/event.h"
#include "perfdata/event_table.h"
#include "perfdata/features.h"
#include "perfdata/inflow.h"
#include "perfdata/record.h"
#include "perfdata/sample.h"

namespace branchline::archive {
class Archive;
}

namespace branchline::perfdata {

// An open perf.data: a file, a directory, an archive, or a pipe ("-" is standard input). The
// cursors of cursor.h read its records, as often as wanted. Every member is safe to call from any
// thread.
class Recording {
 public:
  enum class Ending {
    kWhole,
    kCut,         // the file is shorter than its header says
    kUnfinished,  // the recorder never filled in the size
  };

  // A file that holds records.
  struct Part {
    InputFile input;
    uint64_t start = 0;
    uint64_t end = 0;
    Ending ending = Ending::kWhole;
  };

  // If `live`, a pipe that does not end soon is opened as far as it has come.
  Recording(const std::string& path, Warnings& warnings, bool live = false);
  Recording(const Recording&) = delete;

  const std::string& name() const { return name_; }
  const std::vector<Event>& events() const { return events_.all(); }  // never empty
  const Features& features() const { return features_; }
  bool is_pipe() const { return header_.size == kPipeHeaderSize; }  // even if saved in a file
  bool is_swapped() const { return swapped_; }  // written in the other byte order
  // The folder with copies of kcore, kallsyms and modules, or empty.
  const std::string& kcore_dir() const { return kcore_dir_; }
  // Null unless the recording came out of one.
  const std::shared_ptr<const archive::Archive>& archive() const { return archive_; }

  // The event that owns an id, or null.
  const Event* event_with_id(uint64_t id) const { return events_.with_id(id); }

  // All fields of a SAMPLE record, or the sample_id trailer of another. The spans point into
  // `record.bytes`, so they outlive the cursor's next call only if `record.mapped`.
  // `event` is null only for the tool's own records.
  Sample sample(const Record& record) const;

  // Lets the system take back the memory behind mapped bytes. They stay readable.
  void release(Bytes bytes) const;

  // Null once the whole recording is there.
  const Inflow* inflow() const { return inflow_ && inflow_->is_open() ? &*inflow_ : nullptr; }
  // Whether the pipe paused at this offset, so that the records before it were not held back.
  bool paused_at(uint64_t offset) const { return inflow_ && inflow_->paused_at(offset); }
  // Takes in more of a live pipe, or all the rest. No other thread may use the recording meanwhile.
  void read_more(bool to_end = false);

  // Whether it is cut short or unfinished. For a pipe or a directory, only reading it all tells.
  bool is_damaged() const { return damaged_; }
  // Whether the header names a feature, which may have been lost since.
  bool announces(Feature feature) const;
  // Warns that a part's data stops at `end`, within the record at `record`.
  void note_cut(const Part& part, uint64_t record, uint64_t end) const;

  const FileHeader& header() const { return header_; }
  const std::deque<Part>& parts() const { return parts_; }  // the first has the header
  const EventTable& event_table() const { return events_; }
  void warn(const std::string& text) const { warnings_.add(text); }

 private:
  Fields fields_at(FileSection section, const char* what) const;
  bool open_archive();
  void read_header();
  void read_attrs();
  void read_features();
  bool read_feature_table();
  bool read_leading_features();
  void add_event(Event event, uint64_t offset);
  void read_pipe_preamble();
  void add_pipe_record(const Record& record);
  void add_feature(Feature feature, FileSection section);
  void add_directory_parts(const std::string& folder);
  void name_events();

  Warnings& warnings_;
  std::string name_;
  std::shared_ptr<const archive::Archive> archive_;
  std::deque<Part> parts_;
  std::optional<Inflow> inflow_;
  FileHeader header_{};
  bool swapped_ = false;
  mutable std::atomic<bool> damaged_ = false;
  EventTable events_;
  Features features_;
  std::string kcore_dir_;
};

}  // namespace branchline::perfdata
