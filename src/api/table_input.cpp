#include "api/table_input.h"

#include <string_view>
#include <tuple>

#include "api/options.h"
#include "base/error.h"
#include "query/provenance.h"
#include "query/suitability.h"

namespace branchline::api {
namespace {

std::filesystem::path current_folder() {
  std::error_code deleted;
  return std::filesystem::current_path(deleted);
}

// Two options set the names of threads.
std::string_view option_name(std::string_view option) {
  const std::string_view name = option.substr(0, option.find('='));
  return name == "comm" ? "comms" : name;
}

// A folder may get other files beside those of the recording.
auto version_of(const struct stat& status) {
  return S_ISDIR(status.st_mode) ? std::tuple(status.st_dev, status.st_ino, off_t{}, time_t{}, 0L)
                                 : std::tuple(status.st_dev, status.st_ino, status.st_size,
                                              status.st_mtim.tv_sec, status.st_mtim.tv_nsec);
}

}  // namespace

TableInput::TableInput(const char* path, const char* const* options)
    : path_(path), folder_(current_folder()) {
  for (; options != nullptr && *options != nullptr; ++options) options_.emplace_back(*options);
  if (path_ == "-" || stat(path, &status_) != 0) status_ = {};
}

bool TableInput::is_pipe() const { return !S_ISREG(status_.st_mode) && !S_ISDIR(status_.st_mode); }

TableInput TableInput::with(const char* const* options) const {
  TableInput changed = *this;
  std::vector<std::string> added;
  for (; options != nullptr && *options != nullptr; ++options) {
    const std::string_view name = option_name(added.emplace_back(*options));
    if (name == "copy") throw UsageError("option '{}': it is for the whole recording", *options);
    std::erase_if(changed.options_, [&](const auto& own) { return option_name(own) == name; });
  }
  changed.options_.insert(changed.options_.end(), added.begin(), added.end());
  return changed;
}

perf_compat::samples::SampleOptions TableInput::parse() const {
  std::vector<const char*> list;
  list.reserve(options_.size() + 1);
  for (const std::string& option : options_) list.push_back(option.c_str());
  list.push_back(nullptr);
  return parse_options(path_.c_str(), list.data(), OptionsOf::kTable).session;
}

void TableInput::check(const tables::Table& table, const input::Source& source) const {
  const perf_compat::samples::SampleOptions options = parse();
  check_options(table, options);
  query::require_lasting_files(options.images);
  query::check_filters(options.filter, !options.times.empty(), source);
  query::parse_time_ranges(options.times, [&] {
    return source.recording() != nullptr ? query::time_span(*source.recording())
                                         : query::TimeRange{0, 0};
  });
}

perf_compat::samples::SampleOptions TableInput::options_to_reopen() const {
  perf_compat::samples::SampleOptions options = parse();
  // Otherwise the paths stay as they were given, and so do the messages that name them.
  if (current_folder() != folder_) {
    for (std::string* path : {&options.source.path, &options.images.symfs, &options.images.vmlinux,
                              &options.images.kallsyms}) {
      if (!path->empty()) *path = folder_ / *path;
    }
  }
  struct stat now{};
  if (stat(options.source.path.c_str(), &now) != 0) throw system_error(options.source.path);
  if (version_of(now) != version_of(status_)) {
    throw Error("{}: has changed since it was opened; open it again", path_);
  }
  return options;
}

}  // namespace branchline::api
