#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/option_values.h"

namespace branchline::cli {

using Arguments = std::span<char*>;  // from the command's name on

// One command's options, on top of getopt_long, which follows perf's rules: bundled letters,
// unique prefixes, and optional values that must be attached.
class Options {
 public:
  using Handler = std::function<void(std::string_view)>;

  // `usage` is the text that --help prints above the options.
  explicit Options(std::string usage) : usage_(std::move(usage)) {}

  // `names` is "long" or "l,long". An option without help text is internal and is not listed.
  void flag(std::string_view names, std::string_view help, bool& target);
  void flag(std::string_view names, std::string_view help, std::function<void()> handler);
  void value(std::string_view names, std::string_view value_name, std::string_view help,
             std::string& target);
  void value(std::string_view names, std::string_view value_name, std::string_view help,
             Handler handler);
  // The handler gets an empty string if no value is attached.
  void optional_value(std::string_view names, std::string_view value_name, std::string_view help,
                      Handler handler);

  // An option that is given two values is refused, since one would be dropped. The exceptions are
  // those whose value is a LIST, and those that are named here: their handlers take every value.
  void repeatable(std::string_view name) { repeatable_.emplace(name); }
  // For an option that perf's wrappers set and their users set again: the last value holds, with a
  // warning.
  void overridable(std::string_view name) { overridable_.emplace(name); }

  // Takes back options that a shared set has added.
  void remove(std::initializer_list<std::string_view> names);

  // Runs the handlers in order, and returns the arguments from the first that is not an option.
  // Throws UsageError for an unknown option, and Help for --help.
  std::vector<std::string> parse(Arguments arguments) const;
  // The same, for a command that takes nothing but options.
  void parse_all(Arguments arguments) const;

  // After parsing: throws UsageError if `name` was given with any of `others`.
  void exclude(std::string_view name, std::initializer_list<std::string_view> others) const;

  // After parsing: the options in order, each as "--name" or "--name=value".
  const std::vector<std::string>& words() const { return words_; }

  enum class Value { kNone, kRequired, kOptional };
  struct Option {
    char letter;
    std::string name;
    Value value;
    std::string value_name;
    std::string help;
    Handler handler;
  };
  struct Help {
    std::string usage;
    std::vector<Option> options;  // those that are listed, without their handlers

    std::string text() const;
  };

 private:
  void add(std::string_view names, Value value, std::string_view value_name, std::string_view help,
           Handler handler);
  int code_of(const Option& option) const;
  const Option* find(int code) const;
  Help help() const;
  void take(const Option& option, std::string_view value) const;

  std::string usage_;
  std::vector<Option> options_;
  std::set<std::string, std::less<>> repeatable_;
  std::set<std::string, std::less<>> overridable_;
  mutable std::map<std::string, std::string, std::less<>> given_;  // the first value of each
  mutable std::vector<std::string> words_;
};

}  // namespace branchline::cli
