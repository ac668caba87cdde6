#include "query/fleet/total.h"

#include <algorithm>

#include "base/error.h"
#include "index/packing.h"

namespace branchline::query::fleet {
namespace {

using calls::Clock;

void total_fields(auto& io, auto& total) {
  io(total.skipped, total.warnings, total.files_read, total.reused, total.result_bytes,
     total.merge_nanoseconds);
}

std::string_view kind_of_times(Clock clock) {
  return clock == Clock::kNone   ? "no times"
         : clock == Clock::kReal ? "real times"
                                 : "simulated times";
}

}  // namespace

void Total::add(Total other) {
  for (auto& [clock, theirs] : other.answers) {
    const auto [entry, is_new] = answers.try_emplace(clock);
    Answer& ours = entry->second;
    if (is_new) {
      ours = std::move(theirs);
      continue;
    }
    std::ranges::move(theirs.recordings, std::back_inserter(ours.recordings));
    ours.stacks.add(theirs.stacks);
    ours.latencies.add(theirs.latencies);
    ours.counts.add(std::move(theirs.counts));
    for (const auto& [build, witness] : theirs.witnesses) {
      Witness& best = ours.witnesses.try_emplace(build, witness).first->second;
      best = std::min(best, witness);
    }
  }
  skipped.merge(other.skipped);
  for (const auto& [text, count] : other.warnings) warnings[text] += count;
  files_read.merge(other.files_read);
  reused += other.reused;
  result_bytes += other.result_bytes;
  merge_nanoseconds += other.merge_nanoseconds;
}

void Total::add_packed(std::string_view bytes) {
  for (index::Unpacker in(bytes); !in.rest().empty();) {
    Total other;
    total_fields(in, other);
    size_t count = 0;
    for (in(count); count != 0; --count) {
      Clock clock{};
      in(clock);
      Answer& answer = other.answers[clock];
      std::string counts;
      in(answer.recordings, answer.stacks, answer.latencies, answer.witnesses, counts);
      answer.counts = counts::decode_counts(counts, "a task's result");
    }
    add(std::move(other));
  }
}

std::string Total::pack() const {
  index::Packer out;
  total_fields(out, *this);
  out(answers.size());
  for (const auto& [clock, answer] : answers) {
    out(clock, answer.recordings, answer.stacks, answer.latencies, answer.witnesses,
        counts::encode_counts(answer.counts));
  }
  return out.take();
}

Clock Total::settle_clock() {
  const Clock kept = std::ranges::max_element(answers, {}, [](const auto& entry) {
                       return entry.second.recordings.size();
                     })->first;
  for (const auto& [clock, answer] : answers) {
    if (clock == kept) continue;
    for (const std::string& recording : answer.recordings) {
      skipped[recording] = fmt::format("has {}, unlike the recordings with {} that were added up",
                                       kind_of_times(clock), kind_of_times(kept));
    }
  }
  std::erase_if(answers, [kept](const auto& entry) { return entry.first != kept; });
  return kept;
}

void Total::skip_stripped() {
  constexpr std::string_view kProblem =
      "ran a stripped copy of the binary that has the function; install its debug file, or give "
      "--symfs";
  for (auto& [clock, answer] : answers) {
    const Latencies& latencies = answer.latencies;
    const auto has_function = [&](const std::string& key) {
      return latencies.builds.contains(key);
    };
    for (const auto& [keys, recordings] : latencies.stripped) {
      if (std::ranges::none_of(keys, has_function)) continue;
      for (const auto& [recording, has_calls] : recordings) {
        if (has_calls) {
          warnings[fmt::format("{}: some calls may be missing, since it also {}", recording,
                               kProblem)] = 1;
        } else {
          skipped[recording] = kProblem;
        }
      }
    }
    std::erase_if(answer.recordings, [this](const auto& one) { return skipped.contains(one); });
  }
}

}  // namespace branchline::query::fleet
