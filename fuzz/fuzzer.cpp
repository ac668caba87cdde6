// The libFuzzer entry point of every target. A target is a folder that run.py fills: sound files,
// and in `subjects` the commands that read them. Each input stands in for one file or option value.

#include <sys/time.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>

#include "base/descriptor.h"
#include "base/text.h"
#include "commands.h"
#include "input.h"

namespace branchline::fuzz {
namespace {

using Words = std::vector<std::string>;

constexpr std::string_view kAsOption = "{}";    // in a command, the input itself
constexpr std::string_view kAsPipe = "{pipe}";  // the path of a pipe that holds it
constexpr const char* kOutputName = "out";
constexpr int kMostCpuSeconds = 10;

struct Subject {
  std::string file;  // "-" if there is none
  std::vector<Words> commands;
};

// A line with the file's name, then a line for each command, with a tab before each word.
std::vector<Subject> read_subjects() {
  std::vector<Subject> subjects;
  std::ifstream list("subjects");
  for (std::string line; std::getline(list, line);) {
    if (line.starts_with('\t')) {
      const auto words = split(line, '\t');
      subjects.back().commands.emplace_back(words.begin(), words.end());
    } else {
      subjects.push_back({line});
    }
  }
  if (subjects.empty()) report_finding("there is no target here; use fuzz/run.py");
  return subjects;
}

// Puts the input in the place of a sound file, for as long as it lives.
class StandIn {
 public:
  StandIn(const std::string& path, std::string_view contents) : path_(path) {
    if (path_ == "-") return;
    std::rename(path_.c_str(), kAside);
    std::ofstream(path_, std::ios::binary) << contents;
  }
  ~StandIn() {
    if (path_ == "-") return;
    std::remove(path_.c_str());
    std::rename(kAside, path_.c_str());
  }

 private:
  static constexpr const char* kAside = "aside";
  const std::string& path_;
};

Descriptor pipe_with(std::string_view contents) {
  constexpr size_t kCapacity = 1 << 16;
  int ends[2];
  if (pipe(ends) != 0) report_finding("cannot make a pipe");
  const Descriptor writer(ends[1]);
  if (write(writer.get(), contents.data(), std::min(contents.size(), kCapacity)) < 0) {
    report_finding("cannot fill a pipe");
  }
  return Descriptor(ends[0]);
}

std::optional<std::string> run(Words words, std::string_view contents) {
  Descriptor pipe;
  for (std::string& word : words) {
    if (word == kAsPipe) {
      pipe = pipe_with(contents);
      word = fmt::format("/dev/fd/{}", pipe.get());
    } else if (const size_t at = word.find(kAsOption); at != std::string::npos) {
      word.replace(at, kAsOption.size(), contents);
    }
  }
  std::filesystem::remove_all(kOutputName);
  return run_command(std::move(words));
}

// libFuzzer's own limit is in wall-clock time, which a busy machine would pass.
void limit_cpu_time(int seconds) {
  std::signal(SIGPROF, [](int) { std::abort(); });
  const itimerval limit{.it_value = {.tv_sec = seconds}};
  setitimer(ITIMER_PROF, &limit, nullptr);
}

void try_input(std::string_view input) {
  static const std::vector<Subject> subjects = read_subjects();
  const auto choose = [&](const auto& list, size_t byte) -> const auto& {
    return list[static_cast<uint8_t>(input[byte]) % list.size()];
  };
  const Subject& subject = choose(subjects, kSubjectByte);
  Words words = choose(subject.commands, kCommandByte);
  const std::string_view contents = input.substr(kPrefixSize);
  const StandIn stand_in(subject.file, contents);

  const auto output = run(words, contents);
  if (!output || std::ranges::find(words, "--chunk-size") == words.end()) return;
  for (size_t i = 0; i + 1 < words.size(); ++i) {
    if (words[i] == "--chunk-size") words[i + 1] = "16777216";
    if (words[i] == "--jobs") words[i + 1] = "1";
  }
  if (run(words, contents) != output) report_finding("the output depends on the chunk size");
}

}  // namespace
}  // namespace branchline::fuzz

// NOLINTNEXTLINE(readability-identifier-naming)
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace branchline::fuzz;
  if (size < kPrefixSize) return -1;
  limit_cpu_time(kMostCpuSeconds);
  try_input({reinterpret_cast<const char*>(data), size});
  limit_cpu_time(0);
  return 0;
}
