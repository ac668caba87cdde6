#include "api/options.h"

#include <limits>
#include <string_view>
#include <vector>

#include "base/error.h"
#include "base/numbers.h"
#include "base/task_pool.h"
#include "base/text.h"

namespace branchline::api {
namespace {

constexpr uint64_t kMostJobs = 1024;

std::vector<std::string_view> list_of(std::string_view text) {
  auto parts = split(text, ',');
  if (parts.empty()) throw UsageError("the list is empty");
  return parts;
}

void set(analysis::SessionOptions& session, std::string_view name, std::string_view value) {
  analysis::Filter& filter = session.filter;
  if (name == "jobs") {
    session.jobs = number(value, 1, kMostJobs);
  } else if (name == "symfs") {
    session.images.symfs = value;
  } else if (name == "vmlinux") {
    session.images.vmlinux = value;
  } else if (name == "kallsyms") {
    session.images.kallsyms = value;
  } else if (name == "demangle") {
    if (value != "yes" && value != "no") throw UsageError("write yes or no");
    session.images.demangle = value == "yes";
  } else if (name == "time") {
    session.time = value;
  } else if (name == "cpu") {
    const auto cpus = number_list(value);
    filter.cpus.assign(cpus.begin(), cpus.end());
  } else if (name == "pid" || name == "tid") {
    for (const std::string_view id : list_of(value)) {
      (name == "pid" ? filter.pids : filter.tids)
          .push_back(static_cast<int32_t>(number(id, 0, std::numeric_limits<int32_t>::max())));
    }
  } else if (name == "comms") {
    for (const std::string_view comm : list_of(value)) filter.comms.emplace_back(comm);
  } else {
    throw UsageError("there is no such option");
  }
}

}  // namespace

analysis::SessionOptions session_options(const char* path, const char* const* options) {
  analysis::SessionOptions session;
  session.source.path = path;
  session.jobs = available_cores();
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string_view option = *options;
    const size_t equals = option.find('=');
    try {
      if (equals == std::string_view::npos) throw UsageError("write NAME=VALUE");
      set(session, option.substr(0, equals), option.substr(equals + 1));
    } catch (const UsageError& error) {
      throw UsageError("option '{}': {}", option, error.what());
    }
  }
  return session;
}

}  // namespace branchline::api
