#include <algorithm>
#include <cctype>

#include "base/text.h"
#include "cli/manual.h"

namespace branchline::cli {
namespace {

// As a line of roff that is all text, and whose options can be copied.
std::string escaped(std::string_view text) {
  std::string out = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    switch (letter) {
      case '\\': out += "\\e"; break;
      case '-': out += "\\-"; break;
      case '\'': out += "\\(aq"; break;
      case '^': out += "\\(ha"; break;
      case '~': out += "\\(ti"; break;
      default: out += letter;
    }
  }
  return out;
}

std::string heading(std::string name, std::string_view summary) {
  const std::string name_line = fmt::format("{} \\- {}", escaped(name), escaped(summary));
  std::transform(name.begin(), name.end(), name.begin(), toupper);
  return fmt::format(".TH {} 1 \"\" \"branchline {}\"\n.nh\n.ad l\n.SH NAME\n{}\n", escaped(name),
                     BRANCHLINE_VERSION, name_line);
}

// Sentences are filled. An indented line is a term and, after two spaces, what it means.
void append_description(std::string& page, std::string_view text) {
  bool in_list = false;
  while (!text.empty()) {
    const std::string_view line = text.substr(0, text.find('\n'));
    text.remove_prefix(std::min(line.size() + 1, text.size()));
    const std::string_view words = trim(line);
    const size_t gap = line.starts_with(' ') ? words.find("  ") : words.npos;
    if (gap != words.npos) {
      append(page, ".TP\n\\fB{}\\fR\n{}\n", escaped(words.substr(0, gap)),
             escaped(trim(words.substr(gap))));
      in_list = true;
      continue;
    }
    if (words.empty() || (in_list && !line.starts_with(' '))) {
      page += ".PP\n";
      in_list = false;
    }
    if (!words.empty()) append(page, "{}\n", escaped(words));
  }
}

void append_option(std::string& page, const Options::Option& option) {
  page += ".TP\n";
  if (option.letter != 0) append(page, "\\fB\\-{}\\fR, ", option.letter);
  append(page, "\\fB\\-\\-{}\\fR", escaped(option.name));
  const std::string value = escaped(option.value_name);
  if (option.value == Options::Value::kRequired) append(page, " \\fI{}\\fR", value);
  if (option.value == Options::Value::kOptional) append(page, "[=\\fI{}\\fR]", value);
  append(page, "\n{}\n", escaped(option.help));
}

constexpr std::string_view kFullManual =
    ".PP\nThe full manual is in \\fIshare/doc/branchline\\fR, under the program's prefix.\n";

}  // namespace

std::string man_page(const CommandHelp& command) {
  constexpr std::string_view kLabel = "usage:";
  std::string_view usage = command.help.usage;
  if (usage.starts_with(kLabel)) usage.remove_prefix(kLabel.size());
  const size_t blank = std::min(usage.find("\n\n"), usage.size());

  std::string page = heading(fmt::format("branchline-{}", command.name), command.summary);
  page += ".SH SYNOPSIS\n";
  std::string_view separator;
  for (const std::string_view form : split(usage.substr(0, blank), '\n')) {
    append(page, "{}{}\n", separator, escaped(form));
    separator = ".br\n";
  }
  page += ".SH DESCRIPTION\n";
  append_description(page, usage.substr(std::min(blank + 2, usage.size())));
  if (!command.help.options.empty()) page += ".SH OPTIONS\n";
  for (const Options::Option& option : command.help.options) append_option(page, option);
  append(page, ".SH SEE ALSO\n\\fBbranchline\\fR(1)\n{}", kFullManual);
  return page;
}

std::string main_man_page(std::span<const CommandHelp> commands) {
  std::string page = heading("branchline", "record and decode hardware trace");
  page += R"(.SH SYNOPSIS
branchline COMMAND [OPTIONS]
.br
branchline \-\-help | \-\-version
.SH DESCRIPTION
Records and decodes Intel PT and BTS, and Arm CoreSight and SPE.
It reads and writes the files of Linux perf, and decodes on every core.
Without trace hardware, it records under QEMU.
.SH COMMANDS
)";
  for (const CommandHelp& command : commands) {
    append(page, ".TP\n\\fBbranchline\\-{}\\fR(1)\n{}\n", escaped(command.name),
           escaped(command.summary));
  }
  append(page, R"(.SH EXIT STATUS
0 on success, 1 for bad input or a failure, and 2 for a wrong command line.
\fBrecord\fR passes on the status of the program that it ran.
.SH SEE ALSO
\fBperf\fR(1)
{})",
         kFullManual);
  return page;
}

}  // namespace branchline::cli
