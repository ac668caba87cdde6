#pragma once

#include <string>
#include <vector>

#include "perf_compat/samples/sample_session.h"
#include "perfdata/writer.h"

namespace branchline::perf_compat::inject {

struct Settings {
  bool strip = false;  // drop the recorded samples and the context switches
  bool mispredict_all = false;
  std::vector<std::string> command_line;
};

// Writes a recording again, with samples in the place of its trace.
class Injector {
 public:
  // Writes the header. The session must have a recording.
  Injector(const Settings& settings, samples::SampleSession& session, perfdata::Writer& writer);

  samples::Needs needs();

 private:
  class Stretch;

  void copy_features();
  bool keeps(perfdata::RecordType type) const;

  const Settings& settings_;
  samples::SampleSession& session_;
  perfdata::Writer& writer_;
};

}  // namespace branchline::perf_compat::inject
