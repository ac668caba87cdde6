#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/warnings.h"
#include "perfdata/event.h"
#include "perfdata/features.h"
#include "perfdata/record.h"
#include "perfdata/sample.h"

namespace branchline::perfdata {

// An open perf.data: a file, a directory, or a pipe ("-" is standard input). The cursors of
// cursor.h read its records, as often as wanted. Every member is safe to call from any thread.
class Recording {
 public:
  Recording(const std::string& path, Warnings& warnings);
  ~Recording();

  const std::string& name() const { return name_; }
  const std::vector<Event>& events() const { return events_; }
  const Features& features() const { return features_; }
  bool is_pipe() const { return is_pipe_; }  // in pipe format, even if saved in a file
  // The folder with copies of kcore, kallsyms and modules, or empty.
  const std::string& kcore_dir() const { return kcore_dir_; }

  // The event that owns an id, or null.
  const Event* event_with_id(uint64_t id) const;

  // All fields of a SAMPLE record, or the sample_id trailer of another. The spans point into
  // `record.bytes`, so they outlive the cursor's next call only if `record.mapped`.
  // `event` is null for the tool's own records, and if the id belongs to no event.
  Sample sample(const Record& record) const;

  // Lets the system take back the memory behind mapped bytes. They stay readable.
  void release(Bytes bytes) const;

 private:
  std::string name_;
  std::vector<Event> events_;
  Features features_;
  bool is_pipe_ = false;
  std::string kcore_dir_;
};

}  // namespace branchline::perfdata
