#include "output/profile/render.h"

#include <elf.h>

#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/executed.h"

namespace branchline::output::profile {
namespace {

using query::counts::BinaryCounts;

void check_extra(const Request& request, const Format& format, bool is_lacking, bool has_some,
                 std::string_view extra) {
  if (!is_lacking) return;
  const std::string& name = request.target.name();
  if (has_some) {
    request.warnings.add(fmt::format("only some of the counts of {} have {}", name, extra));
  } else if (request.target.is_kernel()) {
    throw Error("--format {} needs {}, which are not gathered for the kernel and its modules",
                format.name, extra);
  } else if (request.ran.is_sampled()) {
    throw Error("--format {} needs {} from trace, and the counts of {} are from samples",
                format.name, extra, name);
  } else {
    throw Error("--format {} needs {}, and the counts of {} were stored without --with {}",
                format.name, extra, name, extra);
  }
}

void check_counts(const Request& request, const Format& format) {
  const Needs wanted = needs_of(format, request.settings);
  const Counts& ran = request.ran;
  if ((wanted & needs::kTrace) != 0 && ran.is_sampled()) {
    throw Error(
        "--format {} needs trace: the counts of {} are from samples, which do not tell "
        "what never ran",
        format.name, request.target.name());
  }
  if ((wanted & needs::kTrace) != 0 && !ran.is_complete()) {
    request.warnings.add(fmt::format(
        "the trace of {} may be only a part of its run, so code without a count may have run",
        request.target.name()));
  }
  if ((wanted & needs::kContexts) != 0) {
    check_extra(request, format, (ran.lacks & BinaryCounts::kContexts) != 0, !ran.contexts.empty(),
                "contexts");
  }
  if ((wanted & needs::kFirstCalls) != 0) {
    check_extra(request, format, (ran.lacks & BinaryCounts::kFirstCalls) != 0,
                !ran.first_calls.empty(), "first-calls");
  }
  if (ran.empty()) {
    throw Error("{} is not the binary that ran: none of its counts are in its code",
                request.target.name());
  }
}

Rendered render_one(CountSet& counts, const Target& target, const RenderOptions& options,
                    bool is_alone, Warnings& warnings) {
  check_target(options.format, options.settings, target);
  TaskPool pool(is_alone ? options.jobs : 1);
  Counts ran(counts, target, warnings);
  const Request request{ran, target, options.settings, pool, warnings};
  check_counts(request, options.format);
  // Writing may scale the counts.
  std::string summary =
      options.format.uses_lines ? share_without_line(ran, target, pool) : std::string();
  Profile profile = options.format.write(request);
  if (!options.format.uses_lines) summary = std::move(profile.summary);
  // It is not worth finding and reading the DWARF of every library.
  if (summary.empty()) summary = is_alone ? share_without_line(ran, target, pool) : target.name();
  return {target.build(), std::move(profile), std::move(summary)};
}

}  // namespace

void check_target(const Format& format, const Settings& settings, const Target& target) {
  // Trace does not tell which of its conditional instructions took effect.
  if ((needs_of(format, settings) & needs::kCode) != 0 && target.image().machine() == EM_ARM) {
    throw Error("{} is 32-bit Arm code, for which --format {} is not supported", target.name(),
                format.name);
  }
  if (format.check != nullptr) format.check(target);
}

std::vector<Rendered> render(CountSet& counts, const Binaries& binaries,
                             const RenderOptions& options, Warnings& warnings) {
  struct Job {
    const CountSet::Key* key;
    std::string path;
    std::optional<Rendered> rendered;
    std::vector<std::string> warnings;  // held back, so that their order is fixed
    std::string failure;
  };
  std::vector<Job> jobs;
  for (const auto& [key, binary] : counts.binaries) {
    if (jobs.empty() || jobs.back().key->build != key.build) jobs.push_back({&key, binary.path});
  }
  TaskPool(options.jobs).for_each(jobs.size(), [&](size_t index, unsigned) {
    Job& job = jobs[index];
    Warnings own([&](const std::string& text) { job.warnings.push_back(text); });
    try {
      const Target* named = binaries.named(job.key->build);
      const auto found =
          named == nullptr ? binaries.find(*job.key, job.path, options.places) : nullptr;
      job.rendered =
          render_one(counts, named != nullptr ? *named : *found, options, jobs.size() == 1, own);
    } catch (const UsageError&) {
      throw;
    } catch (const Error& error) {
      job.failure = error.what();
    }
  });

  std::vector<Rendered> all;
  for (Job& job : jobs) {
    for (const std::string& text : job.warnings) warnings.add(text);
    if (job.rendered) {
      all.push_back(std::move(*job.rendered));
    } else if (!binaries.takes_all() || (all.empty() && &job == &jobs.back())) {
      throw Error("{}", job.failure);
    } else {
      warnings.add("no profile: " + job.failure);
    }
  }
  return all;
}

std::string list_text(const CountSet& counts) {
  std::string text;
  for (const auto& [key, binary] : counts.binaries) {
    uint64_t taken = 0;
    for (const Edge& branch : binary.branches()) taken += branch.count;
    const auto word = [](bool holds, std::string_view name) { return holds ? name : ""; };
    const std::string has =
        fmt::format("{}{}{}{}{}", word((binary.sources & BinaryCounts::kTrace) != 0, ",trace"),
                    word((binary.sources & BinaryCounts::kBranchStacks) != 0, ",branch-stacks"),
                    word((binary.sources & BinaryCounts::kOperations) != 0, ",operations"),
                    word((binary.lacks & BinaryCounts::kContexts) == 0, ",contexts"),
                    word((binary.lacks & BinaryCounts::kFirstCalls) == 0, ",first-calls"));
    append(text, "{:40}  {:>14}  {:13}  {}\n", key.build.name(), taken, has.substr(1),
           printable(binary.path));
  }
  return text;
}

}  // namespace branchline::output::profile
