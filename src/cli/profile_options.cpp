#include "cli/profile_options.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/links.h"
#include "base/text.h"
#include "cli/terminal.h"
#include "output/profile/context_budget.h"
#include "output/profile/render.h"
#include "query/counts/counts_file.h"

namespace branchline::cli {
namespace {

namespace profile = output::profile;

constexpr std::string_view kCountsFormat = "counts";

profile::Needs extras_named(std::string_view list) {
  profile::Needs extras = 0;
  for (const std::string_view name : split(list, ',')) {
    if (name != "contexts" && name != "first-calls")
      throw UsageError("write contexts or first-calls");
    extras |= name == "contexts" ? profile::needs::kContexts : profile::needs::kFirstCalls;
  }
  return extras;
}

bool has_setting(const profile::Format& format, std::string_view name) {
  return format.second.option == name ||
         std::ranges::find(format.settings, name, &profile::Setting::name) != format.settings.end();
}

void write_whole_file(const std::string& path, std::string_view bytes) {
  OutputFile file(path);
  file.write(bytes);
  file.publish();
}

void write_profile_folder(const std::filesystem::path& folder, const profile::Format& format,
                          const std::vector<profile::Rendered>& all) {
  std::vector<std::pair<std::string, std::string_view>> files;
  for (const profile::Rendered& one : all) {
    const std::string stem = folder / (one.build.name() + '.');
    files.emplace_back(stem + std::string(format.extension), one.profile.bytes);
    if (!format.second.option.empty())
      files.emplace_back(stem + std::string(format.second.extension), one.profile.second);
  }
  std::error_code error;
  std::filesystem::create_directory(folder, error);
  if (error) throw Error("cannot create {}: {}", folder.native(), error.message());
  for (const auto& [path, bytes] : files) write_whole_file(path, bytes);
}

}  // namespace

std::string ProfileOptions::formats_help() {
  size_t width = 0;
  for (const profile::Format* format : profile::all_formats())
    width = std::max(width, format->name.size());
  std::string text = "Formats:";
  for (const profile::Format* format : profile::all_formats())
    append(text, "\n  {:{}}  {}", format->name, width, format->help);
  append(text, "\n  {:{}}  to keep, and to read later in place of the recordings", kCountsFormat,
         width);
  return text;
}

ProfileOptions::ProfileOptions(Options& options) {
  options.value("binary", "FILE", "the program, library, kernel or module; may be repeated",
                [this](std::string_view path) { binaries_.emplace_back(path); });
  options.repeatable("binary");
  options.flag("all", "every binary that ran", takes_all_);
  options.value("format", "FORMAT", "one of the above", [this](auto name) { take_format(name); });
  options.flag("list", "list the binaries that ran, in place of a profile", lists_);
  options.value("with", "LIST", "what a counts file also gets from trace: contexts, first-calls",
                [this](std::string_view list) { extras_ |= extras_named(list); });
  add_format_options(options);
}

void ProfileOptions::add_format_options(Options& options) {
  std::set<std::string_view> added;
  const auto add = [&](const profile::Setting& setting) {
    if (setting.name.empty() || !added.insert(setting.name).second) return;
    const auto take = [this, setting](std::string_view value) {
      if (setting.check != nullptr) setting.check(value);
      settings_[std::string(setting.name)] = value;
    };
    setting.value_name.empty()
        ? options.flag(setting.name, setting.help, [take] { take(""); })
        : options.value(setting.name, setting.value_name, setting.help, take);
  };
  for (const profile::Format* format : profile::all_formats()) {
    for (const profile::Setting& setting : format->settings) add(setting);
    add({format->second.option, "FILE", format->second.help});
  }
  add(profile::kMaxContexts);
}

void ProfileOptions::take_format(std::string_view name) {
  stores_ = name == kCountsFormat;
  for (const profile::Format* format : profile::all_formats()) {
    if (format->name == name) format_ = format;
  }
  if (!stores_ && format_ == nullptr) throw UsageError("unknown format '{}'", name);
}

bool ProfileOptions::is_given() const {
  return !binaries_.empty() || takes_all_ || format_ != nullptr || stores_ || lists_ ||
         extras_ != 0 || !settings_.empty();
}

void ProfileOptions::check_settings() const {
  if (extras_ != 0 && !stores_) throw UsageError("--with goes with --format counts");
  for (const auto& [name, value] : settings_) {
    if (format_ != nullptr && has_setting(*format_, name)) continue;
    const bool is_budget = name == profile::kMaxContexts.name;
    if (is_budget && (extras_ & profile::needs::kContexts) != 0) continue;
    std::string formats;
    for (const profile::Format* format : profile::all_formats()) {
      if (has_setting(*format, name))
        append(formats, "{}{}", formats.empty() ? "" : " or ", format->name);
    }
    throw UsageError("--{} goes with --format {}{}", name, formats,
                     is_budget ? ", or --with contexts" : "");
  }
  if (format_ != nullptr) needs_of(*format_, settings_);
}

std::string ProfileOptions::second_path() const {
  const auto path = format_ != nullptr ? settings_.find(format_->second.option) : settings_.end();
  return path != settings_.end() ? path->second : "";
}

void ProfileOptions::check(const std::string& output) const {
  if (lists_ && (stores_ || format_ != nullptr))
    throw UsageError("--list and --format exclude each other");
  if (takes_all_ && !binaries_.empty()) throw UsageError("--all and --binary exclude each other");
  if (!lists_ && !stores_ && (format_ == nullptr || (binaries_.empty() && !takes_all_)))
    throw UsageError("--binary and --format are both needed, or --all and --format");
  check_settings();

  const std::string second = second_path();
  if (writes_folder()) {
    if (output == "-") throw UsageError("each binary gets a profile; name a folder with -o");
    if (!second.empty())
      throw UsageError("--{} is for one binary; a folder gets these files anyway",
                       format_->second.option);
  }
  if (!second.empty() &&
      (second == output || is_same_file(second, output) ||
       std::filesystem::weakly_canonical(std::filesystem::absolute(second)) ==
           std::filesystem::weakly_canonical(std::filesystem::absolute(output)))) {
    throw UsageError("--{} and -o name the same file", format_->second.option);
  }
  for (const std::string& binary : binaries_) refuse_to_overwrite(output, binary);
  if (!second.empty()) watch_output(second);
  if (stores_ || (format_ != nullptr && !format_->is_text)) refuse_terminal(output);
}

profile::GatherOptions ProfileOptions::gather_options() const {
  if (stores_)
    return {static_cast<profile::Needs>(extras_ | profile::needs::kCallees), true, settings_};
  return {format_ != nullptr ? needs_of(*format_, settings_) : profile::Needs{0}, false, settings_};
}

void ProfileOptions::open(const std::string& output, const profile::Binaries& binaries) {
  namespace fs = std::filesystem;
  for (const profile::Target& target : binaries.named()) {
    if (format_ != nullptr) check_target(*format_, settings_, target);
  }
  output_ = output;
  std::error_code error;
  if (writes_folder()) {
    const fs::path parent = (fs::absolute(output) / "").parent_path().parent_path();
    if (fs::is_directory(fs::exists(output, error) ? fs::path(output) : parent, error)) return;
    throw Error("cannot create the folder {}", output);
  }
  // Only one file can be staged at a time.
  const std::string second = second_path();
  if (!second.empty() && !fs::is_fifo(second, error)) const OutputFile trial(second);
  file_.emplace(output);
}

void ProfileOptions::write(profile::CountSet counts, const profile::Binaries& binaries,
                           const query::SessionOptions& session, Warnings& warnings) {
  const auto publish = [this](std::string_view bytes) {
    file_->write(bytes);
    file_->publish();
    file_.reset();
  };
  if (lists_) return publish(profile::list_text(counts));
  // Without the option nothing is trimmed, so that files merge alike in any grouping.
  if (stores_ && settings_.contains(profile::kMaxContexts.name)) {
    for (auto& [key, binary] : counts.binaries)
      binary.contexts = binary.contexts.trimmed(profile::context_budget(settings_));
  }
  if (stores_) return publish(query::counts::counts_bytes(counts));

  const std::vector<profile::Rendered> all =
      render(counts, binaries, {*format_, settings_, session.images, session.jobs}, warnings);
  if (writes_folder()) {
    write_profile_folder(output_, *format_, all);
  } else {
    publish(all.at(0).profile.bytes);
    if (!second_path().empty()) write_whole_file(second_path(), all[0].profile.second);
  }
  for (const profile::Rendered& one : all) {
    print_message(writes_folder()
                      ? fmt::format("{}.{}: {}", one.build.name(), format_->extension, one.summary)
                      : one.summary);
  }
}

}  // namespace branchline::cli
