#include "perf_compat/report/report.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "perf_compat/report/render.h"

namespace branchline::perf_compat::report {

class Report::Feeder final : public samples::Consumer {
 public:
  explicit Feeder(Report& report) : report_(report) {}

  void begin(unsigned worker) override {
    std::unique_ptr<Profile>& profile = report_.profiles_[worker];
    if (profile == nullptr) {
      profile = std::make_unique<Profile>(report_.settings_, report_.session_.images(),
                                          *report_.sources_);
    }
    profile_ = profile.get();
  }

  void sample(const samples::Sample& sample) override { profile_->add(sample); }
  void instructions(samples::Sample& sample, std::span<const uint16_t> starts) override {
    profile_->add_instructions(sample, starts);
  }

 private:
  Report& report_;
  Profile* profile_ = nullptr;
};

Report::Report(const Request& request, samples::SampleSession& session)
    : session_(session), settings_(request.settings), profiles_(session.options().jobs) {
  choose_modes(request);
  settings_.set_columns(request.sort, request.fields);
  sources_.emplace(settings_);
  filter_notes_ = elide_filtered_columns();
  settings_.dso_filter = !session.options().filter.dsos.empty();
  for (const std::string& time : session.options().times) {
    append(settings_.time_filter, "{}{}", settings_.time_filter.empty() ? "" : " ",
           printable(time));
  }
  settings_.recorded_events =
      session.recording() != nullptr ? session.recording()->events().size() : 0;
}

void Report::choose_modes(const Request& request) {
  const auto any_has = [&](uint64_t field) {
    return std::ranges::any_of(session_.events(), [&](auto* event) { return event->has(field); });
  };
  const samples::Itrace& itrace = session_.itrace();
  const perfdata::Recording* recording = session_.recording();
  const std::string& name = session_.options().source.path;
  const bool has_chains = any_has(PERF_SAMPLE_CALLCHAIN);
  const bool has_branches = any_has(PERF_SAMPLE_BRANCH_STACK);
  if (request.wants_graph && settings_.graph.style != CallGraphSettings::Style::kNone &&
      !has_chains) {
    throw Error("{} has no call chains; record with -g, or make them from trace with --itrace=i1ig",
                name);
  }
  if (request.branches == true && !has_branches) {
    throw Error("{} has no branch stacks; record with -b, or make them from trace with --itrace=il",
                name);
  }

  if (settings_.memory && request.branches == true)
    throw UsageError("--mem-mode and --branch-stack exclude each other");
  if (settings_.memory && !any_has(PERF_SAMPLE_DATA_SRC)) {
    throw Error("{} has no data sources; record it with Arm SPE or with 'perf mem record'", name);
  }

  // perf chooses before it has read a pipe's events, and so finds neither kind of stack there.
  const bool in_file = recording != nullptr && !recording->is_pipe();
  // Branch stacks that come with user stacks are there to help unwinding.
  const bool recorded_branches = in_file &&
                                 recording->features().has(perfdata::Feature::kBranchStack) &&
                                 !any_has(PERF_SAMPLE_STACK_USER);
  settings_.branches =
      has_branches && !settings_.memory &&
      request.branches.value_or(recorded_branches || itrace.branch_stack_size != 0);
  settings_.children = has_chains && !settings_.branches && !settings_.memory &&
                       request.children.value_or(in_file || itrace.callchain_size != 0);

  using Order = CallGraphSettings::Order;
  CallGraphSettings& graph = settings_.graph;
  if (graph.order == Order::kUnset) {
    graph.order = request.children.value_or(true) ? Order::kCaller : Order::kCallee;
  }
  graph.max_depth =
      request.max_depth.value_or(std::max<size_t>(graph.max_depth, itrace.callchain_size));
}

// Returns the heading lines that replace the columns.
std::string Report::elide_filtered_columns() {
  const query::Filter& filter = session_.options().filter;
  std::string notes;
  const auto elide = [&](Key key, std::string_view label, const std::vector<std::string>& values) {
    if (values.size() != 1) return;
    append(notes, "# {}: {}\n", label, printable(values[0]));
    settings_.elided.push_back(key);
  };
  for (const Key key : settings_.keys) {
    if (key == Key::kComm) elide(key, "comm", filter.comms);
    if (key == Key::kDso) elide(key, "dso", filter.dsos);
    if (key == Key::kSymbol) elide(key, "symbol", filter.symbols);
  }
  if (settings_.elided.size() == settings_.keys.size()) settings_.elided.clear();
  return notes;
}

samples::Needs Report::needs() {
  const auto is_name = [](Key key) {
    return key == Key::kComm || key == Key::kDso || key == Key::kSymbol || key == Key::kIpc ||
           key == Key::kSourceLine || key == Key::kSourceFile;
  };
  return {.make_consumer = [this] { return std::make_unique<Feeder>(*this); },
          .hidden_samples = !settings_.relative,
          .adds_up = true,
          .merges_threads = std::ranges::all_of(settings_.keys, is_name),
          .takes_added_stacks = true};
}

bool Report::print(const Write& write) {
  Profile sum(settings_, session_.images(), *sources_);
  for (const auto& profile : profiles_) {
    if (profile != nullptr) sum.merge(std::move(*profile));
  }
  if (sum.empty()) return false;
  sum.tell_apart();
  write(filter_notes_);
  render(sum, settings_, session_.source(), write);
  return true;
}

}  // namespace branchline::perf_compat::report
