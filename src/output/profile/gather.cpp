#include "output/profile/gather.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/callees.h"
#include "output/profile/context_budget.h"
#include "output/profile/matcher.h"
#include "output/profile/placement.h"
#include "output/profile/sampled.h"
#include "query/contexts/count_contexts.h"
#include "query/counts/counts_file.h"
#include "query/counts/sources.h"
#include "query/counts/whole_run.h"

namespace branchline::output::profile {
namespace {

using query::counts::BinaryCounts;

std::string wrong_binary(const Target& target, std::string_view input, std::string_view reason) {
  return fmt::format("{} is the wrong binary for {}: {}", target.name(), input, reason);
}

std::string other_build_ran(const Target& target, const history::File& other) {
  return fmt::format("it has {}, and what ran was another build, {}{}", target.build().described(),
                     printable(other.path),
                     other.build_id.empty() ? "" : " with build ID " + hex_digits(other.build_id));
}

// One problem for every binary that is wanted.
Gathered nothing_gathered(const Binaries& binaries, const std::string& problem) {
  Gathered gathered;
  if (binaries.takes_all()) gathered.problems[{}] = problem;
  for (const Target& target : binaries.named()) gathered.problems[target.build()] = problem;
  return gathered;
}

Gathered gather_stored(const query::SessionOptions& input, const GatherOptions& options,
                       Binaries& binaries) {
  const std::string& name = input.source.path;
  if (!input.filter.keeps_all() || !input.times.empty()) {
    throw UsageError("{} is a counts file, which has no times, CPUs or threads to filter by", name);
  }
  Gathered gathered{query::counts::read_counts(name)};
  if (gathered.counts.empty()) return nothing_gathered(binaries, name + " has no counts");
  auto& stored = gathered.counts.binaries;
  if (binaries.takes_all() && !options.is_for_storing) {
    for (const auto& [key, counts] : stored)
      binaries.saw(key.build, recorded_file(key, counts.path), input.images);
  }
  for (const Target& target : binaries.named()) {
    std::string reason = "it has no counts for that build";
    for (const auto& [key, counts] : stored) {
      const history::File file = recorded_file(key, counts.path);
      if (key.build == target.build()) binaries.saw(key.build, file, input.images);
      if (target.is_namesake(file)) reason = other_build_ran(target, file);
    }
    if (!gathered.counts.has(target.build()))
      gathered.problems[target.build()] = wrong_binary(target, name, reason);
  }
  std::erase_if(stored, [&](const auto& one) {
    return !binaries.takes_all() && binaries.named(one.first.build) == nullptr;
  });
  return gathered;
}

class RecordingGatherer {
 public:
  RecordingGatherer(query::Session& session, const GatherOptions& options, Binaries& binaries)
      : session_(session),
        name_(session.options().source.path),
        options_(options),
        binaries_(binaries),
        matcher_(binaries) {}

  Gathered gather(BinaryCounts::Source source) {
    const query::counts::TargetOf target_of = std::bind_front(&Matcher::number_of, &matcher_);
    branches_ = query::counts::count_from(source, session_, {target_of, wants(needs::kCallees)});
    gathered_.statistics = branches_.statistics;
    counts_.resize(std::min(branches_.targets.size(), matcher_.matches().size()));
    const bool is_whole = source == BinaryCounts::kTrace &&
                          query::counts::is_whole_run(session_, branches_.statistics);
    for (size_t number = 0; number < counts_.size(); ++number) {
      BinaryCounts& counts = counts_[number];
      counts.BranchCounts::add(std::move(branches_.targets[number].counts));
      counts.path = matcher_.matches()[number].image->file().path;
      counts.sources = source;
      counts.lacks = BinaryCounts::kContexts | BinaryCounts::kFirstCalls |
                     (is_whole ? 0 : BinaryCounts::kWholeRun);
    }
    if (source == BinaryCounts::kTrace && !counts_.empty()) add_extras();
    for (size_t number = 0; number < counts_.size(); ++number) keep(number);
    explain(name_ + (source == BinaryCounts::kTrace
                         ? " has no trace that decodes to branches and passes the filters"
                         : " has no samples of branches that pass the filters"));
    return std::move(gathered_);
  }

 private:
  bool wants(Needs some) const { return (options_.needs & some) != 0; }

  // These passes count by the offsets of an image, which for the kernel may be a kcore's.
  void add_extras() {
    const query::counts::TargetOf program_of = [&](const symbols::Image& image) {
      return image.file().kernel ? query::counts::kNoTarget : matcher_.number_of(image);
    };
    const auto add = [&](auto extras, auto BinaryCounts::* member, BinaryCounts::Lack lack) {
      extras.resize(counts_.size());
      for (size_t number = 0; number < counts_.size(); ++number) {
        if (matcher_.matches()[number].image->file().kernel) continue;
        counts_[number].*member = std::move(extras[number]);
        counts_[number].lacks &= ~lack;
      }
    };
    engine::Statistics again;
    if (wants(needs::kContexts | needs::kContextsIfAny)) {
      add(query::contexts::count_contexts(session_, program_of, context_budget(options_.settings),
                                          again),
          &BinaryCounts::contexts, BinaryCounts::kContexts);
    }
    if (wants(needs::kFirstCalls)) {
      add(query::layout::find_first_calls(session_, program_of, again), &BinaryCounts::first_calls,
          BinaryCounts::kFirstCalls);
    }
  }

  void keep(size_t number) {
    BinaryCounts& counts = counts_[number];
    if (counts.empty()) return;
    const Matcher::Match& match = matcher_.matches()[number];
    const history::File& file = match.image->file();
    // Stored counts need no binary, unless they have to be checked against it.
    if (!options_.is_for_storing || !binaries_.takes_all() || !match.has_build_id)
      binaries_.saw(match.key.build, file, session_.source().search());
    // Trace of a program has been decoded with the file that was matched.
    if (!match.has_build_id && (counts.is_sampled() || file.kernel) && !fits(match, counts)) return;
    name_callees(branches_.targets[number].departures, *match.image,
                 options_.is_for_storing ? nullptr : binaries_.named(match.key.build), counts);
    gathered_.counts.add(match.key, std::move(counts));
  }

  bool fits(const Matcher::Match& match, query::counts::BranchCounts counts) {
    std::string problem;
    const Target* target = binaries_.named(match.key.build);
    try {
      std::unique_ptr<Target> found;
      if (target == nullptr) found = binaries_.find(match.key, "", {});
      const Target& code = found != nullptr ? *found : *target;
      move_into_file(counts, match.key.anchor, code);
      const std::string reason = contradiction(counts, code, false);
      if (reason.empty()) return true;
      problem = wrong_binary(code, name_, reason);
    } catch (const Error& error) {
      problem = error.what();
    }
    if (target != nullptr) {
      gathered_.problems[target->build()] = problem;
    } else {
      remarks_.insert(problem);
    }
    return false;
  }

  // A file that ran under the target's name, but is not it.
  std::string other_build(const Target& target) {
    std::string reason;
    for (const symbols::Image* image : branches_.images) {
      if (!target.is_namesake(image->file())) continue;
      const uint32_t number = matcher_.number_of(*image);
      if (number == query::counts::kNoTarget ||
          matcher_.matches()[number].key.build != target.build())
        reason = std::max(reason, other_build_ran(target, image->file()));
    }
    return reason;
  }

  void explain(const std::string& no_branches) {
    bool is_only_wrong = !binaries_.takes_all();
    for (const Target& target : binaries_.named()) {
      if (gathered_.counts.has(target.build())) {
        gathered_.problems.erase(target.build());
        is_only_wrong = false;
        continue;
      }
      const std::string other = other_build(target);
      is_only_wrong = is_only_wrong && !other.empty();
      std::string problem = no_branches;
      if (branches_.has_branches || !other.empty()) {
        problem =
            wrong_binary(target, name_, other.empty() ? "no code with its build ID ran" : other);
      }
      gathered_.problems.try_emplace(target.build(), problem);
    }
    if (binaries_.takes_all()) explain_all(no_branches);
    // Losses would only distract from that.
    if (is_only_wrong) return;
    for (const symbols::Image* image : branches_.unreadable) remarks_.insert(image->problem());
    remarks_.erase("");
    for (const std::string& remark : remarks_) session_.warnings().add(remark);
    session_.warn_about_losses(branches_.statistics);
  }

  void explain_all(const std::string& no_branches) {
    for (const symbols::Image* image : branches_.images) {
      if (matcher_.number_of(*image) == query::counts::kNoTarget) remarks_.insert(image->problem());
    }
    if (!gathered_.counts.empty()) return;
    gathered_.problems[{}] = branches_.has_branches
                                 ? name_ + " has branches only in code whose build is not known"
                                 : no_branches;
  }

  query::Session& session_;
  const std::string& name_;
  const GatherOptions& options_;
  Binaries& binaries_;
  Matcher matcher_;
  query::counts::Branches branches_;
  std::vector<BinaryCounts> counts_;  // by number
  std::set<std::string> remarks_;
  Gathered gathered_;
};

}  // namespace

Gathered gather(const query::SessionOptions& input, const GatherOptions& options,
                Binaries& binaries, Warnings& warnings) {
  if (!input.source.raw && query::counts::is_counts_file(input.source.path))
    return gather_stored(input, options, binaries);
  query::SessionOptions settings = input;
  settings.images.demangle = false;
  // Other commands demangle, so they could not use it.
  settings.uses_index = input.uses_index && !input.times.empty();
  binaries.offer(settings.images);
  query::Session session(settings, warnings);
  const auto source = query::counts::source_of_branches(session);
  if (!source) return nothing_gathered(binaries, query::counts::why_no_branches(session));
  return RecordingGatherer(session, options, binaries).gather(*source);
}

}  // namespace branchline::output::profile
