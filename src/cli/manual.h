#pragma once

// Man pages and shell completions, made from the commands' own options when the program is built.

#include <span>
#include <string>
#include <string_view>

#include "cli/commands.h"

namespace branchline::cli {

struct CommandHelp {
  std::string_view name;
  std::string_view summary;
  Options::Help help;
};

std::string main_man_page(std::span<const CommandHelp> commands);
std::string man_page(const CommandHelp& command);
std::string bash_completion(std::span<const CommandHelp> commands);
std::string zsh_completion(std::span<const CommandHelp> commands);

// Writes all of those into `folder`.
void write_manual(std::span<const Command> commands, const std::string& folder);

}  // namespace branchline::cli
