#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/options.h"
#include "cli/output_file.h"
#include "output/profile/gather.h"

namespace branchline::cli {

// The options that say which profile to make of which binaries, and the writing of it.
class ProfileOptions {
 public:
  // The formats, for a command's help.
  static std::string formats_help();

  explicit ProfileOptions(Options& options);
  ProfileOptions(const ProfileOptions&) = delete;

  // Call the rest once the command line has been parsed.
  bool is_given() const;
  // Throws UsageError if the options do not go together, or not with the output.
  void check(const std::string& output) const;
  // Empty if all are wanted.
  const std::vector<std::string>& binaries() const { return binaries_; }
  output::profile::GatherOptions gather_options() const;

  // Throws Error now, and not after the counting, if the output cannot be made.
  void open(const std::string& output, const output::profile::Binaries& binaries);
  // After open(). `session` tells where to look for binaries, and on how many cores to work.
  void write(output::profile::CountSet counts, const output::profile::Binaries& binaries,
             const query::SessionOptions& session, Warnings& warnings);

 private:
  void add_format_options(Options& options);
  void take_format(std::string_view name);
  void check_settings() const;
  bool writes_folder() const { return format_ != nullptr && binaries_.size() != 1; }
  // Empty unless the format has one and it is asked for.
  std::string second_path() const;

  std::vector<std::string> binaries_;
  bool takes_all_ = false;
  // One of these three.
  const output::profile::Format* format_ = nullptr;
  bool stores_ = false;
  bool lists_ = false;
  output::profile::Needs extras_ = 0;
  output::profile::Settings settings_;

  std::string output_;
  std::optional<OutputFile> file_;
};

}  // namespace branchline::cli
