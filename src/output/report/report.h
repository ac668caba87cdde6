#pragma once

#include <memory>
#include <string>
#include <vector>

#include "analysis/sample_session.h"
#include "base/wording.h"
#include "output/report/profile.h"
#include "output/report/settings.h"

namespace branchline::output::report {

// Gives each of a session's workers a profile, and prints their sum.
class Report {
 public:
  // Throws Error if the request needs something that was not recorded.
  Report(const Request& request, analysis::SampleSession& session);

  analysis::Needs needs();

  // Once the session has run. Returns false, having written nothing, if there were no samples.
  bool print(const Write& write);

 private:
  class Feeder;

  void choose_modes(const Request& request);
  std::string elide_filtered_columns();

  analysis::SampleSession& session_;
  Settings settings_;
  std::string filter_notes_;
  std::vector<std::unique_ptr<Profile>> profiles_;  // by worker, each made when first needed
};

}  // namespace branchline::output::report
