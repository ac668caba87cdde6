#pragma once

#include <string>
#include <vector>

#include "analysis/sample_session.h"
#include "perfdata/writer.h"

namespace branchline::output::inject {

struct Settings {
  bool strip = false;  // drop the recorded samples and the context switches
  bool mispredict_all = false;
  std::vector<std::string> command_line;
};

// Writes a recording again, with samples in the place of its trace.
class Injector {
 public:
  // Writes the header. The session must have a recording.
  Injector(const Settings& settings, analysis::SampleSession& session, perfdata::Writer& writer);

  analysis::Needs needs();

 private:
  class Stretch;

  void copy_features();
  bool keeps(perfdata::RecordType type) const;

  const Settings& settings_;
  analysis::SampleSession& session_;
  perfdata::Writer& writer_;
};

}  // namespace branchline::output::inject
