#include "perf_compat/report/render.h"

#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "perf_compat/report/columns.h"
#include "perf_compat/report/table.h"
#include "perfdata/groups.h"

namespace branchline::perf_compat::report {
namespace {

constexpr size_t kPieceSize = 1 << 16;

// Events that were counted together share a table. Any other event is a group of its own.
struct Group {
  Group(std::string name, const Settings& settings, size_t members)
      : name(std::move(name)), table(settings, members) {}

  std::string name;
  Table table;
};

using Groups = std::map<size_t, Group>;  // by the index of the leader

Groups recorded_groups(const perfdata::Recording& recording, const Settings& settings) {
  Groups groups;
  const auto section = recording.features().sections.find(perfdata::Feature::kGroupDesc);
  if (section == recording.features().sections.end()) return groups;
  for (const auto& [given, members] :
       perfdata::read_groups(section->second.fields, recording.events())) {
    std::string name(given.empty() ? "anon group" : given);
    for (const perfdata::Event& member : members) {
      name += (&member == members.data() ? " { " : ", ") + member.name;
    }
    groups.try_emplace(members.front().index, name + " }", settings, members.size());
  }
  return groups;
}

Groups::iterator group_of(const perfdata::Event& event, const Settings& settings, Groups& groups) {
  if (auto group = groups.upper_bound(event.index); group != groups.begin()) {
    --group;
    if (event.index - group->first < group->second.table.totals().size()) return group;
  }
  return groups.try_emplace(event.index, event.name, settings, 1).first;
}

void append_summary(std::string& out, const Group& group, const Settings& settings) {
  Weight total;
  for (const Weight& weight : group.table.totals()) total += weight;
  double samples = total.samples;
  char unit = ' ';
  for (const char larger : {'K', 'M', 'G'}) {
    if (samples <= 1000) break;
    samples /= 1000;
    unit = larger;
  }
  append(out, "# Samples: {}{} of event{} '{}'", static_cast<uint64_t>(samples), unit,
         group.table.totals().size() > 1 ? "s" : "", printable(group.name));
  if (!settings.time_filter.empty()) append(out, " (time slices: {})", settings.time_filter);
  if (settings.memory) {
    return append(out, "\n# Total weight : {}\n# Sort order   : {}\n#\n", total.period,
                  printable(settings.sort_order));
  }
  append(out, "\n# Event count (approx.): {}\n#\n", total.period);
}

}  // namespace

void render(const Profile& profile, const Settings& settings, const input::Source& source,
            const Write& write) {
  Groups groups;
  if (source.recording() != nullptr) groups = recorded_groups(*source.recording(), settings);
  profile.for_each([&](const Origin& origin, const FunctionOrAddress& place, const Tally& tally) {
    const auto group = group_of(*origin.event, settings, groups);
    group->second.table.add(origin.event->index - group->first, origin, place, tally);
  });
  for (const AddressCounts& counts : profile.addresses()) {
    std::set<const perfdata::Event*> events;
    for (const Site* site : counts.sites) events.insert(site->origin->event);
    for (const perfdata::Event* event : events) {
      group_of(*event, settings, groups)->second.table.add(*event, counts);
    }
  }

  std::string out;
  if (!settings.quiet) append(out, "#\n# Total Lost Samples: {}\n#\n", source.lost_samples());
  for (auto& [leader, group] : groups) {
    const std::vector<Weight>& totals = group.table.totals();
    // Like perf, this skips a group whose leader has no samples.
    if (totals[0].samples == 0) continue;
    group.table.sort();
    Columns columns(settings, source.history(), group.table);
    if (!settings.quiet) {
      append_summary(out, group, settings);
      columns.append_headings(out);
    }
    const uint64_t total = totals[0].period;
    group.table.for_each_row([&](Row& row) {
      const uint64_t period = row.leader.with_children;
      const float percent = total != 0 ? period * 100.0 / total : 0;
      if (percent < settings.percent_limit) return !settings.order.empty();
      columns.append_row(out, row);
      if (row.extra != nullptr && !row.extra->paths.empty())
        append_call_graph(out, std::move(row.extra->paths), period, total, settings);
      if (out.size() >= kPieceSize) {
        write(out);
        out.clear();
      }
      return true;
    });
    out += "\n\n";
  }
  write(out);
}

}  // namespace branchline::perf_compat::report
