#include "api/options.h"

#include <algorithm>
#include <iterator>
#include <map>
#include <string_view>

#include "base/error.h"
#include "base/option_values.h"
#include "base/task_pool.h"
#include "base/text.h"

namespace branchline::api {
namespace {

// Those that only tables take.
bool is_filter_of_tables(std::string_view name) {
  return name == "function" || name == "dsos" || name == "dso" || name == "comm";
}

bool is_filter(std::string_view name) {
  return name == "time" || name == "cpu" || name == "pid" || name == "tid" || name == "comms" ||
         is_filter_of_tables(name);
}

bool yes_or_no(std::string_view value) {
  if (value != "yes" && value != "no") throw UsageError("write yes or no");
  return value == "yes";
}

// False if it is not one of those that only tables take.
bool set_for_table(perf_compat::samples::SampleOptions& session, std::string_view name,
                   std::string_view value) {
  if (!is_filter_of_tables(name) && name != "itrace") return false;
  if (value.empty()) throw UsageError("it is empty");
  if (name == "function") {
    session.filter.symbols.push_back(printable(value));
  } else if (name == "dsos") {
    add_names(session.filter.dsos, value);
  } else if (name == "dso") {
    session.filter.dsos.emplace_back(value);
  } else if (name == "comm") {
    session.filter.comms.emplace_back(value);
  } else {
    session.itrace.add(value);
    session.itrace.is_default = false;
  }
  return true;
}

void set(Options& options, std::string_view name, std::string_view value) {
  query::SessionOptions& session = options.session;
  query::Filter& filter = session.filter;
  if (name == "jobs") {
    session.jobs = job_count(value);
  } else if (name == "symfs") {
    session.images.symfs = value;
  } else if (name == "vmlinux") {
    session.images.vmlinux = value;
  } else if (name == "kallsyms") {
    session.images.kallsyms = value;
  } else if (name == "demangle") {
    session.images.demangle = yes_or_no(value);
  } else if (name == "copy") {
    options.copies_files = yes_or_no(value);
  } else if (name == "time") {
    session.times.emplace_back(value);
  } else if (name == "cpu") {
    std::ranges::copy(number_list(value), std::back_inserter(filter.cpus));
  } else if (name == "pid") {
    add_ids(filter.pids, value);
  } else if (name == "tid") {
    add_ids(filter.tids, value);
  } else if (name == "comms") {
    add_names(filter.comms, value);
  } else {
    throw UsageError("there is no such option");
  }
}

}  // namespace

Options parse_options(const char* path, const char* const* options, OptionsOf owner) {
  Options parsed;
  parsed.session.itrace.is_default = owner == OptionsOf::kTable;
  parsed.session.source.path = path;
  parsed.session.jobs = available_cores();
  std::map<std::string_view, std::string_view> given;
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string_view option = *options;
    const size_t equals = option.find('=');
    try {
      if (equals == std::string_view::npos) throw UsageError("write NAME=VALUE");
      const std::string_view name = option.substr(0, equals);
      const std::string_view first = given.emplace(name, option).first->second;
      if (first != option && !is_filter(name)) throw UsageError("it contradicts '{}'", first);
      const std::string_view value = option.substr(equals + 1);
      if (owner == OptionsOf::kTable && set_for_table(parsed.session, name, value)) continue;
      set(parsed, name, value);
    } catch (const UsageError& error) {
      throw UsageError("option '{}': {}", option, error.what());
    }
  }
  return parsed;
}

}  // namespace branchline::api
