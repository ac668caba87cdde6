#include "cli/fleet/batch.h"

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/task_pool.h"
#include "cli/fleet/witnesses.h"
#include "cli/weight.h"
#include "query/fleet/recordings.h"
#include "query/stack_weights.h"

namespace branchline::cli::fleet {

using query::Weight;
using query::calls::Clock;
using query::fleet::ResultCache;
using query::fleet::Total;

BatchReader::BatchReader(const Request& request, unsigned jobs)
    : request_(request),
      options_(request.session_options()),
      binaries_(request.profile->binaries()) {
  options_.jobs = jobs;
  options_.on_progress = nullptr;
  options_.uses_index = false;  // so many would only push the user's out of the cache
  const symbols::Finder checks_paths(options_.images);
  Fingerprint question;
  Fingerprint version;
  question.add(request.question());
  if (request.kind == Request::Kind::kProfile) {
    const output::profile::GatherOptions gathering = request.profile->gather_options();
    question.add(gathering.needs).add(gathering.is_for_storing ? 1 : 0);
    for (const std::string& path : request.profile->binaries())
      version.add(InputWatch::stamp_of(path));
  }
  const auto folder = !request.cache.empty() ? request.cache : ResultCache::usual_folder();
  if (request.has_cache && folder) cache_.emplace(*folder, question.value(), version.value());
}

Total BatchReader::read(std::span<const std::string> recordings) {
  Total total;
  for (const std::string& recording : recordings) {
    Result result;
    try {
      result = result_for(recording);
    } catch (const std::exception& error) {
      total.skipped[recording] = error.what();
      continue;
    }
    for (const auto& [path, stamp] : result.entry.stamps) {
      if (stamp != 0 && path != recording) total.files_read.insert(path);
    }
    const auto start = cpu_time().serial;
    result.total ? total.add(std::move(*result.total)) : total.add_packed(result.entry.result);
    total.merge_nanoseconds += (cpu_time().serial - start).count();
    total.result_bytes += result.entry.result.size();
    total.reused += result.total ? 0 : 1;
  }
  return total;
}

BatchReader::Result BatchReader::result_for(const std::string& recording) {
  if (auto entry = cache_ ? cache_->load(recording) : std::nullopt) return {std::move(*entry)};
  Result result;
  InputWatch watch;
  watch.keep_searches(result.entry.stamps);
  const InputWatch::Scope scope(&watch);
  for (const std::string& part : query::fleet::parts_of(recording)) InputWatch::note_search(part);
  result.total = decode(recording);
  InputWatch::verify();
  result.entry.result = result.total->pack();
  try {
    if (cache_) cache_->store(recording, result.entry);
  } catch (const Error&) {
    result.total->warnings["a result could not be kept for the next run; see --cache"] = 1;
  }
  return result;
}

Total BatchReader::decode(const std::string& recording) {
  Total total;
  Warnings warnings([&total](const std::string& text) { total.warnings[text] = 1; });
  query::SessionOptions options = options_;
  options.source.path = recording;
  const std::string problem = request_.kind == Request::Kind::kProfile
                                  ? count(options, warnings, total)
                                  : follow_stacks(options, warnings, total);
  if (!problem.empty()) total.skipped[recording] = problem;
  for (auto& [clock, answer] : total.answers) answer.recordings = {recording};
  return total;
}

std::string BatchReader::count(const query::SessionOptions& options, Warnings& warnings,
                               Total& total) {
  const output::profile::GatherOptions gathering = request_.profile->gather_options();
  output::profile::Gathered gathered = gather(options, gathering, binaries_, warnings);
  if (gathered.counts.empty()) return gathered.problems.begin()->second;
  for (const auto& [build, problem] : gathered.problems) warnings.add(problem);
  query::fleet::Answer& answer = total.answers[Clock::kNone];
  answer.counts = std::move(gathered.counts);
  note_witness(options, binaries_.takes_all() && !gathering.is_for_storing, answer);
  return "";
}

std::string BatchReader::follow_stacks(const query::SessionOptions& options, Warnings& warnings,
                                       Total& total) const {
  const std::string& path = options.source.path;
  query::Session session(options, warnings);
  query::calls::Walk walk(session, {.inlined = request_.inlined});
  const perfdata::Recording* const recording = session.recording();
  query::fleet::BuildKeys keys(recording != nullptr ? std::string(recording->features().os_release)
                                                    : "");
  Clock clock = walk.clock();
  query::fleet::Answer answer;
  engine::Statistics statistics;
  bool has_code = true;
  if (request_.kind == Request::Kind::kLatency) {
    answer.latencies = measure_latencies(walk, path, request_.latency, keys, statistics);
    has_code = !answer.latencies.builds.empty() || !answer.latencies.names_near.empty();
  } else {
    const Weight weight =
        request_.weight.value_or(clock == Clock::kNone ? Weight::kInstructions : Weight::kTime);
    require_times(weight, walk, path);
    if (weight == Weight::kInstructions) clock = Clock::kNone;
    std::optional<query::StackWeights> weights;
    statistics = walk.run([&]() -> query::calls::Observer& {
      return weights.emplace(session, walk.functions(), weight);
    });
    answer.stacks = stacks_of(*weights, keys);
    has_code = weights->totals()[0] != 0;
  }
  session.images().warn_about_missing();
  session.warn_about_losses(statistics);
  if (!has_code && session.options().filter.keeps_all()) return "has no trace that decodes";
  total.answers[clock] = std::move(answer);
  return "";
}

}  // namespace branchline::cli::fleet
