#include "view/viewer.h"

#include <malloc.h>
#include <sys/resource.h>

#include <algorithm>

#include "base/error.h"
#include "base/fingerprint.h"
#include "view/function_panels.h"
#include "view/page.h"

namespace branchline::view {
namespace {

using namespace std::chrono_literals;

constexpr const char* kOpening = "opening";
constexpr const char* kMarks = "marks";

Reply reply_with(JobQueue::Status status) {
  if (status.result) return {.body = std::move(*status.result)};
  output::CompactJson json;
  json.member("progress", status.progress);
  return {.status = 202, .body = json.finish()};
}

Reply ask(JobQueue& queue, const Parameters& parameters, std::chrono::milliseconds patience,
          JobQueue::Work work) {
  if (!parameters.flag("cancel"))
    return reply_with(queue.ask(parameters.key(), std::move(work), patience));
  queue.cancel(parameters.key());
  return {.body = "{}"};
}

}  // namespace

Viewer::Viewer(const query::SessionOptions& options, Warnings& warnings, std::string token)
    : options_(options),
      warnings_(warnings),
      token_(std::move(token)),
      fingerprint_(Fingerprint().add_status_of(options.source.path).value()),
      session_(options_for(timeline_jobs_), warnings) {
  const query::calls::Walk has_trace(session_, {});
  timeline_jobs_.start(kOpening, [this] { return open(); });
}

Viewer::~Viewer() {
  for (JobQueue* queue : {&timeline_jobs_, &panel_jobs_, &mark_jobs_}) queue->stop();
}

// The timeline keeps the file open, but the others open it again by its name.
void Viewer::check_unchanged() const {
  if (Fingerprint().add_status_of(options_.source.path).value() != fingerprint_) {
    throw Error("{} has changed. Start 'branchline view' again.", options_.source.path);
  }
}

query::SessionOptions Viewer::options_for(JobQueue& queue) const {
  query::SessionOptions options = options_;
  options.on_progress = [&queue](std::optional<double> share) { queue.report(share); };
  return options;
}

std::string Viewer::open() {
  if (timeline_ == nullptr) {
    timeline_ = &opened_.emplace(session_);
    session_.images().warn_about_missing();
  }
  return opened_->summary();
}

// It takes a whole pass, and most programs have none, so it gives way to everything else.
std::string Viewer::find_marks() {
  constexpr size_t kMostMarks = 500'000;
  constexpr int kNiceness = 10;
  if (has_marks_) return {};
  setpriority(PRIO_PROCESS, 0, kNiceness);  // on Linux, of this thread alone
  query::SessionOptions options = options_for(mark_jobs_);
  options.jobs = 1;
  check_unchanged();
  query::Session session(options, warnings_);
  marks_.clear();
  size_t seen = 0;
  size_t stride = 1;
  query::find_marks(session, [&](query::Mark mark) {
    mark.thread = {.tid = mark.thread.tid};  // the rest points into the session
    if (seen++ % stride == 0) marks_.push_back(mark);
    if (marks_.size() < kMostMarks) return;
    for (size_t kept = 0; kept < kMostMarks / 2; ++kept) marks_[kept] = marks_[2 * kept];
    marks_.resize(kMostMarks / 2);
    stride *= 2;
  });
  std::ranges::stable_sort(marks_, {}, &query::Mark::time);
  has_marks_ = true;
  return {};
}

Reply Viewer::answer(const Request& request) {
  if (std::optional<Reply> file = page_file(request.path, token_)) return std::move(*file);
  Timeline* const timeline = timeline_;
  if (timeline != nullptr) return answer_about(*timeline, Parameters(request));
  const JobQueue::Status status = timeline_jobs_.ask(kOpening, [this] { return open(); }, 50ms);
  return status.result ? answer(request) : reply_with(status);
}

Reply Viewer::answer_about(Timeline& timeline, const Parameters& parameters) {
  const std::string& path = parameters.path();
  if (path == "/api/summary") return {.body = timeline.summary()};
  if (path == "/api/names") return {.body = timeline.find_names(parameters)};
  if (path == "/api/slices") {
    if (std::optional<std::string> outline = timeline.outline(parameters))
      return {.body = std::move(*outline)};
    return ask(timeline_jobs_, parameters, parameters.flag("fine") ? 0ms : 100ms,
               [&timeline, parameters] { return timeline.slices(parameters); });
  }
  if (path == "/api/call") {
    return ask(timeline_jobs_, parameters, 0ms,
               [&timeline, parameters] { return timeline.find_call(parameters); });
  }
  if (path == "/api/marks") {
    if (has_marks_ || timeline.zoom().clock() == query::calls::Clock::kNone) {
      return {.body = timeline.marks(parameters, marks_)};
    }
    return reply_with(
        {.progress = mark_jobs_.ask(kMarks, [this] { return find_marks(); }, 0ms).progress});
  }
  for (const char* name :
       {"/api/flame", "/api/functions", "/api/source", "/api/latency", "/api/explain"}) {
    if (path == name)
      return ask(panel_jobs_, parameters, 0ms, [this, parameters] { return panel(parameters); });
  }
  return {404, "text/plain", "There is no such page.\n"};
}

// One range is open at a time, which bounds the memory.
std::string Viewer::panel(const Parameters& parameters) {
  const std::string& path = parameters.path();
  const bool is_of_stacks = path == "/api/flame" || path == "/api/functions";
  if (!is_of_stacks || !stacks_ || !stacks_->fits(parameters)) {
    stacks_.reset();
    malloc_trim(0);
    check_unchanged();
    auto range = std::make_unique<Range>(options_for(panel_jobs_), warnings_, *opened_, parameters);
    if (path == "/api/source") return source_panel(*range, parameters);
    if (path == "/api/latency") return latency_panel(*range, parameters);
    if (path == "/api/explain") return explanation_panel(*range, parameters);
    stacks_.emplace(std::move(range), parameters);
  }
  return path == "/api/flame" ? stacks_->flame(parameters) : stacks_->functions(parameters);
}

}  // namespace branchline::view
