#include "cli/commands.h"
#include "cli/terminal.h"
#include "perf_compat/records/event_list.h"

namespace branchline::cli {

int evlist_command(Arguments arguments, Warnings& warnings) {
  std::string input = "perf.data";
  perf_compat::EventDetails details;
  Options options("usage: branchline evlist [OPTIONS]\n\nLists the events of a recording.");
  options.value("i,input", "FILE", "the recording, or - for a pipe (default: perf.data)", input);
  options.flag("f,force", "accepted for perf's sake; any readable file is read", [] {});
  options.flag("v,verbose", "each event's attr", details.attrs);
  options.flag("F,freq", "each event's frequency or period", details.rates);
  options.flag("g,group", "a line for each group", details.groups);
  options.flag("trace-fields", "the fields of tracepoints", details.fields);
  options.parse_all(arguments);
  options.exclude("group", {"verbose", "freq"});
  write_output(perf_compat::list_events(perfdata::Recording(input, warnings), details));
  return 0;
}

}  // namespace branchline::cli
