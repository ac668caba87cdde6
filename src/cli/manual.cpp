#include "cli/manual.h"

#include <array>
#include <filesystem>
#include <vector>

#include "base/error.h"
#include "cli/output_file.h"

namespace branchline::cli {
namespace {

Options::Help help_of(const Command& command) {
  std::string name(command.name);
  std::string option = "--help";
  std::array arguments = {name.data(), option.data()};
  Warnings warnings;
  try {
    command.run(arguments, warnings);
  } catch (const Options::Help& help) {
    return help;
  }
  throw Error("'{}' has no --help", name);
}

void write_file(const std::string& path, std::string_view text) {
  OutputFile file(path);
  file.write(text);
  file.publish();
}

}  // namespace

void write_manual(std::span<const Command> commands, const std::string& folder) {
  std::filesystem::create_directories(folder + "/man1");
  std::vector<CommandHelp> all;
  for (const Command& command : commands) {
    all.push_back({command.name, command.summary, help_of(command)});
    write_file(fmt::format("{}/man1/branchline-{}.1", folder, command.name), man_page(all.back()));
  }
  write_file(folder + "/branchline.bash", bash_completion(all));
  write_file(folder + "/_branchline", zsh_completion(all));
  write_file(folder + "/man1/branchline.1", main_man_page(all));
}

}  // namespace branchline::cli
