#pragma once

#include <optional>
#include <string>
#include <vector>

namespace branchline::fuzz {

// Runs a command line in this process. Returns its output, or nothing if it refused its input.
// Only commands that read are offered: none of them starts a program or records.
std::optional<std::string> run_command(std::vector<std::string> words);

// Ends the process with a report that libFuzzer keeps.
[[noreturn]] void report_finding(const std::string& text);

}  // namespace branchline::fuzz
