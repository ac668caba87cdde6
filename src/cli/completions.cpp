#include "base/text.h"
#include "cli/manual.h"

namespace branchline::cli {
namespace {

using Option = Options::Option;
using Value = Options::Value;

enum class Completes { kFiles, kFolders, kNothing };

Completes completion_of(const Option& option) {
  if (option.value_name.starts_with("FILE")) return Completes::kFiles;
  return option.value_name.starts_with("DIR") ? Completes::kFolders : Completes::kNothing;
}

bool runs_program(const CommandHelp& command) {
  return command.help.usage.find("-- PROGRAM") != std::string::npos;
}

// The spellings of the options that take a separate value of that kind.
std::string taking(const CommandHelp& command, Completes kind) {
  std::string words = " ";
  for (const Option& option : command.help.options) {
    if (option.value != Value::kRequired || completion_of(option) != kind) continue;
    if (option.letter != 0) append(words, "-{} ", option.letter);
    append(words, "--{} ", option.name);
  }
  return words;
}

constexpr std::string_view kBashBody = R"(  esac

  # The shell splits --name=value into three words.
  local attached=yes
  if [[ $word == = ]]; then
    word=
  elif [[ $previous == = ]]; then
    previous=${COMP_WORDS[COMP_CWORD - 2]}
  else
    attached=
  fi

  local at
  for ((at = 2; at < COMP_CWORD; at++)); do
    [[ ${COMP_WORDS[at]} == -- ]] || continue
    if [[ $runs ]] && ((at + 1 == COMP_CWORD)) && [[ $word != */* ]]; then
      mapfile -t COMPREPLY < <(compgen -c -- "$word")
    else
      compopt -o default 2>/dev/null
    fi
    return 0
  done

  if [[ $files == *" $previous "* ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -f -- "$word")
  elif [[ $folders == *" $previous "* ]]; then
    compopt -o filenames 2>/dev/null
    mapfile -t COMPREPLY < <(compgen -d -- "$word")
  elif [[ $others == *" $previous "* || $attached ]]; then
    :
  elif [[ $word == -* ]]; then
    mapfile -t COMPREPLY < <(compgen -W "$options" -- "$word")
  else
    compopt -o default 2>/dev/null
  fi
  return 0
}
complete -F _branchline branchline
)";

// What follows "--" is a command line of its own.
constexpr std::string_view kZshProgram = R"(    local dashes=${words[(i)--]}
    if ((dashes < CURRENT)); then
      shift $dashes words
      ((CURRENT -= dashes))
      _normal
      return
    fi
)";

// Within single quotes, and with a backslash before each of `special`.
std::string for_zsh(std::string_view text, std::string_view special) {
  std::string out;
  for (const char letter : text) {
    if (special.find(letter) != special.npos) out += '\\';
    out += letter == '\'' ? std::string(R"('\'')") : std::string(1, letter);
  }
  return out;
}

void append_zsh_option(std::string& out, const Option& option) {
  std::string rest = fmt::format("[{}]", for_zsh(option.help, "\\[]:"));
  if (option.value != Value::kNone) {
    const Completes kind = completion_of(option);
    append(rest, "{}{}:{}", option.value == Value::kOptional ? "::" : ":",
           for_zsh(option.value_name, "\\:"),
           kind == Completes::kNothing ? " "
           : kind == Completes::kFiles ? "_files"
                                       : "_files -/");
  }
  // These suffixes say where the value goes: attached or apart, or attached only.
  const bool required = option.value == Value::kRequired;
  const bool optional = option.value == Value::kOptional;
  if (option.letter != 0) {
    append(out, "        '*-{}{}{}' \\\n", option.letter,
           required   ? "+"
           : optional ? "-"
                      : "",
           rest);
  }
  append(out, "        '*--{}{}{}' \\\n", option.name, required ? "=" : optional ? "=-" : "", rest);
}

}  // namespace

std::string bash_completion(std::span<const CommandHelp> commands) {
  std::string names;
  for (const CommandHelp& command : commands) append(names, "{} ", command.name);
  std::string out = fmt::format(R"(# Completes branchline's commands and options in bash.
_branchline() {{
  local word=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}}
  local options='' files='' folders='' others='' runs=''
  COMPREPLY=()
  if ((COMP_CWORD == 1)); then
    mapfile -t COMPREPLY < <(compgen -W '{}--help --version' -- "$word")
    return 0
  fi
  case ${{COMP_WORDS[1]}} in
)",
                                names);
  for (const CommandHelp& command : commands) {
    append(out, "    {})\n      options='--help", command.name);
    for (const Option& option : command.help.options) append(out, " --{}", option.name);
    append(out, "'\n      files='{}' folders='{}' runs='{}'\n      others='{}' ;;\n",
           taking(command, Completes::kFiles), taking(command, Completes::kFolders),
           runs_program(command) ? "yes" : "", taking(command, Completes::kNothing));
  }
  return out.append(kBashBody);
}

std::string zsh_completion(std::span<const CommandHelp> commands) {
  std::string out = "#compdef branchline\n\nlocal -a subcommands=(\n";
  for (const CommandHelp& command : commands) {
    append(out, "  '{}:{}'\n", command.name, for_zsh(command.summary, "\\"));
  }
  out += R"()
if ((CURRENT == 2)); then
  _describe command subcommands
  return
fi
shift words
((CURRENT--))
local curcontext=${curcontext%:*:*}:branchline-$words[1]:
case $words[1] in
)";
  for (const CommandHelp& command : commands) {
    append(out, "  {})\n{}    _arguments -s -S \\\n        '--help[list the options]' \\\n",
           command.name, runs_program(command) ? kZshProgram : "");
    for (const Option& option : command.help.options) append_zsh_option(out, option);
    out += "        '*: :_default' ;;\n";
  }
  return out + "esac\n";
}

}  // namespace branchline::cli
