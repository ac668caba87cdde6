#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/published.h"
#include "query/session.h"
#include "view/job_queue.h"
#include "view/server.h"
#include "view/stack_panels.h"
#include "view/timeline.h"

namespace branchline::view {

// Answers the page's requests. What takes long is done by three queues, so that neither a panel nor
// the search for marks ever holds up the timeline.
class Viewer {
 public:
  // Throws Error if the input has no trace of calls. The index is built in the background.
  Viewer(const query::SessionOptions& options, Warnings& warnings, std::string token);
  Viewer(const Viewer&) = delete;
  ~Viewer();

  Reply answer(const Request& request);

 private:
  query::SessionOptions options_for(JobQueue& queue) const;
  void check_unchanged() const;
  std::string open();
  std::string find_marks();
  Reply answer_about(Timeline& timeline, const Parameters& parameters);
  std::string panel(const Parameters& parameters);

  query::SessionOptions options_;
  Warnings& warnings_;
  std::string token_;
  uint64_t fingerprint_;  // of the recording's file
  query::Session session_;
  std::optional<Timeline> opened_;
  Published<Timeline*> timeline_;  // null until it is open
  std::vector<query::Mark> marks_;
  Published<bool> has_marks_;
  std::optional<StackPanels> stacks_;  // of the last request; for the panels' queue

  // These stop before what they work on goes away.
  JobQueue timeline_jobs_;
  JobQueue panel_jobs_;
  JobQueue mark_jobs_;
};

}  // namespace branchline::view
