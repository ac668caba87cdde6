#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/wording.h"
#include "perf_compat/report/profile.h"
#include "perf_compat/report/settings.h"
#include "perf_compat/samples/sample_session.h"

namespace branchline::perf_compat::report {

// Gives each of a session's workers a profile, and prints their sum.
class Report {
 public:
  // Throws Error if the request needs something that was not recorded.
  Report(const Request& request, samples::SampleSession& session);

  samples::Needs needs();

  // Once the session has run. Returns false, having written nothing, if there were no samples.
  bool print(const Write& write);

 private:
  class Feeder;

  void choose_modes(const Request& request);
  std::string elide_filtered_columns();

  samples::SampleSession& session_;
  Settings settings_;
  std::optional<SourcePlaces> sources_;
  std::string filter_notes_;
  std::vector<std::unique_ptr<Profile>> profiles_;  // by worker, each made when first needed
};

}  // namespace branchline::perf_compat::report
