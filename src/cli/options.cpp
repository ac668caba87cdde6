#include "cli/options.h"

#include <getopt.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/text_lines.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

// A value from a script's variable or a saved list often has spaces or a carriage return around it.
// Only in a path or in free text can those be meant.
std::string_view tidied(std::string_view value, std::string_view value_name) {
  if (value_name.starts_with("FILE") || value_name == "DIR" || value_name == "TEXT") return value;
  return trim(text_of(value));
}

}  // namespace

void Options::add(std::string_view names, Value value, std::string_view value_name,
                  std::string_view help, Handler handler) {
  const bool lettered = names.size() > 2 && names[1] == ',';
  options_.push_back({lettered ? names[0] : '\0', std::string(names.substr(lettered ? 2 : 0)),
                      value, std::string(value_name), std::string(help), std::move(handler)});
}

void Options::flag(std::string_view names, std::string_view help, bool& target) {
  flag(names, help, [&target] { target = true; });
}

void Options::flag(std::string_view names, std::string_view help, std::function<void()> handler) {
  add(names, Value::kNone, "", help, [run = std::move(handler)](std::string_view) { run(); });
}

void Options::value(std::string_view names, std::string_view value_name, std::string_view help,
                    std::string& target) {
  value(names, value_name, help, [&target](std::string_view text) { target = text; });
}

void Options::value(std::string_view names, std::string_view value_name, std::string_view help,
                    Handler handler) {
  add(names, Value::kRequired, value_name, help, std::move(handler));
}

void Options::optional_value(std::string_view names, std::string_view value_name,
                             std::string_view help, Handler handler) {
  add(names, Value::kOptional, value_name, help, std::move(handler));
}

void Options::remove(std::initializer_list<std::string_view> names) {
  std::erase_if(options_, [&](const Option& option) {
    return std::ranges::find(names, option.name) != names.end();
  });
}

int Options::code_of(const Option& option) const {
  constexpr int kPastLetters = 256;
  return option.letter != 0 ? option.letter
                            : kPastLetters + static_cast<int>(&option - options_.data());
}

const Options::Option* Options::find(int code) const {
  for (const Option& option : options_) {
    if (code_of(option) == code) return &option;
  }
  return nullptr;
}

Options::Help Options::help() const {
  Help help{usage_};
  for (const Option& option : options_) {
    if (!option.help.empty()) help.options.emplace_back(option).handler = nullptr;
  }
  return help;
}

std::string Options::Help::text() const {
  constexpr size_t kHelpColumn = 32;
  std::string text = usage + "\n\n";
  for (const Option& option : options) {
    std::string left = option.letter != 0 ? fmt::format("  -{}, ", option.letter) : "      ";
    left += "--" + option.name;
    if (option.value == Value::kRequired) left += " " + option.value_name;
    if (option.value == Value::kOptional) left += "[=" + option.value_name + "]";
    append_left(text, left, kHelpColumn);
    append(text, "  {}\n", option.help);
  }
  return text;
}

std::vector<std::string> Options::parse(Arguments arguments) const {
  std::string letters = "+:h";
  std::vector<option> table = {{"help", no_argument, nullptr, 'h'}};
  for (const Option& option : options_) {
    // getopt numbers the kinds of value as we do, and writes them as that many colons.
    const int colons = static_cast<int>(option.value);
    table.push_back({option.name.c_str(), colons, nullptr, code_of(option)});
    if (option.letter != 0) letters.append(1, option.letter).append(colons, ':');
  }
  table.emplace_back();

  optind = 0;
  for (;;) {
    const size_t position = optind == 0 ? 1 : optind;
    const int code = getopt_long(static_cast<int>(arguments.size()), arguments.data(),
                                 letters.c_str(), table.data(), nullptr);
    if (code == -1) return {arguments.begin() + optind, arguments.end()};
    if (code == 'h') throw help();
    const Option* option = find(code == ':' || code == '?' ? optopt : code);
    if (option == nullptr) {
      throw UsageError("unknown or ambiguous option '{}'", arguments[position]);
    }
    if (code == ':') throw UsageError("--{} needs a value", option->name);
    if (code == '?') throw UsageError("--{} takes no value", option->name);
    try {
      take(*option, tidied(optarg != nullptr ? optarg : "", option->value_name));
    } catch (const UsageError& error) {
      throw UsageError("--{}: {}", option->name, error.what());
    }
  }
}

void Options::take(const Option& option, std::string_view value) const {
  const std::string& first = given_.try_emplace(option.name, value).first->second;
  if (first != value && option.value_name != "LIST" && !repeatable_.contains(option.name)) {
    if (!overridable_.contains(option.name)) {
      throw UsageError("it takes one value, and was given '{}' and '{}'", first, value);
    }
    print_message(fmt::format("warning: --{}: '{}' replaces '{}'", option.name, value, first));
  }
  words_.push_back(
      fmt::format("--{}{}{}", option.name, option.value == Value::kNone ? "" : "=", value));
  option.handler(value);
}

void Options::exclude(std::string_view name, std::initializer_list<std::string_view> others) const {
  for (const std::string_view other : others) {
    if (given_.contains(name) && given_.contains(other)) {
      throw UsageError("--{} and --{} exclude each other", name, other);
    }
  }
}

void Options::parse_all(Arguments arguments) const {
  const auto rest = parse(arguments);
  if (!rest.empty()) throw UsageError("unexpected argument '{}'", rest.front());
}

}  // namespace branchline::cli
