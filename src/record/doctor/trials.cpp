#include "record/doctor/trials.h"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <filesystem>
#include <optional>
#include <utility>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/own_program.h"
#include "base/text.h"
#include "base/wording.h"
#include "record/host.h"

namespace branchline::record::doctor {
namespace {

std::string make_folder(std::string path) {
  if (!path.empty()) {
    if (mkdir(path.c_str(), S_IRWXU) != 0) throw system_error("cannot create " + path);
    return std::filesystem::absolute(path);
  }
  const char* temporary = std::getenv("TMPDIR");
  path = fmt::format("{}/branchline-doctor-XXXXXX", temporary != nullptr ? temporary : "/tmp");
  if (mkdtemp(path.data()) == nullptr) {
    throw system_error("cannot run the trials without a folder; set TMPDIR to one in place of " +
                       path.substr(0, path.rfind('/')));
  }
  return path;
}

// Runs a command of this program, and returns its output if it succeeds. A process of its own
// keeps a crash or a hang from taking the report along.
std::optional<std::string> run_command(std::vector<std::string> words, std::string& transcript) {
  constexpr unsigned kMostSeconds = 120;
  words.insert(words.begin(), "branchline");
  append(transcript, "$ {}\n", fmt::join(words, " "));
  std::vector<char*> arguments;
  arguments.reserve(words.size() + 1);
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  const std::string program = own_program();
  const Descriptor output(memfd_create("output", MFD_CLOEXEC));
  const Descriptor messages(memfd_create("messages", MFD_CLOEXEC));
  const pid_t child = output && messages ? fork() : -1;
  if (child < 0) throw system_error("cannot start a trial");
  if (child == 0) {
    dup2(output.get(), STDOUT_FILENO);
    dup2(messages.get(), STDERR_FILENO);
    alarm(kMostSeconds);
    execv(program.c_str(), arguments.data());
    _exit(EXIT_FAILURE);
  }
  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) continue;
  const auto text_in = [](const Descriptor& file) {
    return read_file(fmt::format("/proc/self/fd/{}", file.get()));
  };
  transcript += text_in(messages);
  if (WIFSIGNALED(status)) append(transcript, "It was ended by signal {}.\n", WTERMSIG(status));
  return status == 0 ? std::optional(text_in(output)) : std::nullopt;
}

// Each line is "FROM => TO".
void count_calls(const KnownProgram& program, std::string_view lines, Trial& trial) {
  const auto count = [&](const KnownProgram::Call& call) -> uint64_t {
    return std::ranges::count_if(split(lines, '\n'), [&](std::string_view line) {
      const auto words = split(line, ' ');
      return words.size() == 3 && parse_unsigned(words[0], 16) == call.from &&
             parse_unsigned(words[2], 16) == call.to;
    });
  };
  const uint64_t direct = count(program.direct);
  const uint64_t indirect = count(program.indirect);
  trial.passed = direct == program.direct.times && indirect == program.indirect.times;
  trial.finding = fmt::format("{} of {} direct calls, {} of {} indirect", direct,
                              program.direct.times, indirect, program.indirect.times);
}

// Each line is an address.
void count_samples(const KnownProgram& program, std::string_view lines, Trial& trial) {
  const auto addresses = split(lines, '\n');
  const uint64_t inside = std::ranges::count_if(addresses, [&](std::string_view line) {
    const uint64_t address = parse_unsigned(line, 16).value_or(0);
    return address >= program.start && address < program.end;
  });
  trial.passed = inside != 0 && inside == addresses.size();
  trial.finding =
      fmt::format("{} of {} in the program", inside, counted(addresses.size(), "sample"));
}

}  // namespace

Trials::Trials(std::string folder)
    : keeps_files_(!folder.empty()),
      folder_(make_folder(std::move(folder))),
      path_(folder_ + "/known-program"),
      program_(write_known_program(path_)) {}

Trials::~Trials() {
  std::error_code ignored;
  if (!keeps_files_) std::filesystem::remove_all(folder_, ignored);
}

std::vector<Trial> Trials::run(const TraceHardware& hardware) const {
  std::vector<Trial> trials;
  const std::string pmu(hardware.pmu);
  const auto add = [&](const char* mode, std::vector<std::string> options) {
    options.insert(options.begin(), {"-e", pmu + "//u"});
    if (hardware.per_thread_only) options.emplace_back("--per-thread");
    trials.push_back(run_one(pmu, mode, std::move(options), hardware.traces_branches));
  };
  add("full", {});
  if (!hardware.per_thread_only) add("per-thread", {"--per-thread"});
  add("snapshot", {"--snapshot=e"});
  if (hardware.traces_branches) add("trigger", {"--trigger", KnownProgram::kLastFunction});
  if (&hardware == &kIntelPt) {
    add("samples",
        {"-e", fmt::format("mem:{:#x}:x:u", program_.last_function), "--aux-sample=32768"});
  }
  return trials;
}

Trial Trials::run_emulated() const { return run_one("emulated", "full", {"--emulate"}, true); }

Trial Trials::run_one(const std::string& source, std::string mode, std::vector<std::string> options,
                      bool traces_branches) const {
  const std::string recording = fmt::format("{}/{}-{}.data", folder_, source, mode);
  Trial trial{.mode = std::move(mode), .passed = false, .finding = "it could not be recorded"};
  options.insert(options.begin(), {"record", "-N", "-o", recording});
  options.insert(options.end(), {"--", path_});
  if (!run_command(std::move(options), trial.transcript)) return trial;

  trial.finding = "it could not be decoded";
  const auto lines =
      run_command({"script", "-i", recording, traces_branches ? "--itrace=b" : "--itrace=i1i", "-F",
                   traces_branches ? "ip,addr" : "ip"},
                  trial.transcript);
  if (lines) (traces_branches ? count_calls : count_samples)(program_, *lines, trial);
  return trial;
}

}  // namespace branchline::record::doctor
