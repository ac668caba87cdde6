#include "perf_compat/top/top.h"

#include <poll.h>
#include <sys/wait.h>

#include <chrono>
#include <csignal>
#include <limits>

#include "base/error.h"
#include "base/own_program.h"
#include "cli/child.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/screen.h"
#include "cli/terminal.h"

namespace branchline::cli {
namespace {

using SteadyClock = std::chrono::steady_clock;

constexpr std::string_view kTopUsage =
    "usage: branchline top [OPTIONS] -- PROGRAM [ARGUMENTS]\n"
    "       branchline top [OPTIONS] -p PID | -t TID | -a\n"
    "       branchline top [OPTIONS] -i FILE\n\n"
    "Shows exact instruction counts by function while a program runs. q ends it.";

// `branchline record -o -` in a process of its own, so that decoding never holds it up.
class Recorder {
 public:
  explicit Recorder(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"branchline", "record", "-o", "-"});
    Pipe pipe;
    pid_ = spawn(own_program(), std::move(arguments), STDIN_FILENO, pipe.writing.get());
    if (pid_ < 0) throw system_error("cannot start the recorder");
    output_ = std::move(pipe.reading);
  }
  Recorder(const Recorder&) = delete;
  ~Recorder() {
    if (pid_ != 0) kill(pid_, SIGTERM);  // which the recorder passes on to the program
    output_ = Descriptor();
    wait();
  }

  std::string path() const { return fmt::format("/dev/fd/{}", output_.get()); }

  // Waits for the first bytes of the recording. False if the recorder has ended without any.
  bool has_started() const {
    pollfd output{.fd = output_.get(), .events = POLLIN};
    while (poll(&output, 1, -1) < 0 && errno == EINTR) continue;
    return (output.revents & POLLIN) != 0;
  }

  // Its exit status, which is the program's.
  int wait() {
    if (pid_ != 0) waitpid(std::exchange(pid_, 0), &status_, 0);
    return WIFEXITED(status_) ? WEXITSTATUS(status_) : 128 + WTERMSIG(status_);
  }

 private:
  pid_t pid_ = 0;
  int status_ = 0;
  Descriptor output_;
};

void add_recorder_options(Options& options, std::vector<std::string>& arguments) {
  const auto pass_flag = [&](std::string_view names, std::string_view help) {
    const std::string name(names.substr(names.find(',') + 1));
    options.flag(names, help, [&arguments, name] { arguments.push_back("--" + name); });
  };
  const auto pass_value = [&](std::string_view names, std::string_view value,
                              std::string_view help) {
    options.value(names, value, help, [&arguments, letter = names[0]](std::string_view text) {
      arguments.insert(arguments.end(), {{'-', letter}, std::string(text)});
    });
  };
  pass_flag("emulate", "run the program under emulation");
  pass_flag("a,all-cpus", "trace the whole machine");
  pass_flag("per-thread", "a trace buffer for each thread");
  options.value("sysroot", "DIR", "the libraries of an emulated program",
                [&](std::string_view text) {
                  arguments.insert(arguments.end(), {"--sysroot", std::string(text)});
                });
  pass_value("e,event", "EVENT", "what to record, as for record");
  pass_value("p,process", "PID", "trace a running process");
  pass_value("t,thread", "TID", "trace a running thread");
  for (const char* name : {"event", "process", "thread"}) options.repeatable(name);
  pass_value("m,mmap-pages", "DATA,AUX", "the sizes of the buffers");
}

struct Quit {};

class Display {
 public:
  Display(perf_compat::top::Top& top, bool plain, size_t entries, std::chrono::seconds delay)
      : top_(top), entries_(entries), delay_(delay) {
    if (!plain && Screen::is_available()) screen_.emplace();
  }

  // Throws Quit if the user has had enough.
  void refresh(const engine::Statistics& statistics) {
    const bool quits = screen_ && screen_->wants_to_quit();
    if (SteadyClock::now() >= next_ || quits) show(statistics);
    if (quits) throw Quit();
  }

  void show(const engine::Statistics& statistics) {
    constexpr size_t kHeadingRows = 2;
    constexpr size_t kPlainEntries = 20;
    next_ = SteadyClock::now() + delay_;
    if (screen_) {
      const size_t rows = screen_->rows() - 1;
      const size_t wanted = entries_ != 0 ? entries_ + kHeadingRows : rows;
      screen_->draw(top_.table(statistics, {std::min(rows, wanted), screen_->columns() - 1}));
    } else {
      const size_t rows = (entries_ != 0 ? entries_ : kPlainEntries) + kHeadingRows;
      write_output(top_.table(statistics, {rows, std::numeric_limits<size_t>::max()}) + '\n');
    }
  }

 private:
  perf_compat::top::Top& top_;
  size_t entries_;
  std::chrono::seconds delay_;
  std::optional<Screen> screen_;
  SteadyClock::time_point next_ = SteadyClock::now();
};

}  // namespace

int top_command(Arguments arguments, Warnings& warnings) {
  std::vector<std::string> recording;
  bool plain = false;
  size_t entries = 0;
  std::chrono::seconds delay(1);
  Options options{std::string(kTopUsage)};
  DecodeOptions decoding(options, "i1i");
  add_recorder_options(options, recording);
  options.flag("stdio", "print one table after another, as for a pipe", plain);
  options.value("E,entries", "N", "show N functions",
                [&](std::string_view text) { entries = number(text, 1, 1'000'000); });
  options.value(
      "delay", "SECONDS", "the time between tables (default: 1)",
      [&](std::string_view text) { delay = std::chrono::seconds(number(text, 1, 3600)); });
  const std::vector<std::string> command = options.parse(arguments);
  if (!command.empty()) recording.emplace_back("--");
  recording.insert(recording.end(), command.begin(), command.end());

  perf_compat::samples::SampleOptions session_options = decoding.session_options();
  const bool reads =
      !decoding.inputs().empty() || (recording.empty() && session_options.source.path == "-");
  if (reads && !recording.empty()) throw UsageError("give -i or something to record, not both");
  if (!reads && recording.empty()) throw UsageError("name a program, a process or a recording");
  std::optional<Recorder> recorder;
  if (!reads) session_options.source.path = recorder.emplace(recording).path();
  session_options.source.live = true;
  if (recorder && !recorder->has_started()) return recorder->wait();  // it has said why

  perf_compat::samples::SampleSession session(session_options, warnings);
  perf_compat::top::Top top(session);
  Display display(top, plain, entries, delay);
  perf_compat::samples::Needs needs = top.needs();
  engine::Statistics so_far;
  needs.on_pause = [&](const engine::Statistics& statistics) {
    display.refresh(so_far = statistics);
  };
  try {
    const engine::Statistics statistics = session.run(needs);
    const int status = recorder ? recorder->wait() : 0;
    display.show(statistics);
    decoding.conclude(session, statistics);
    return status;
  } catch (const Quit&) {
    decoding.conclude(session, so_far);
    return 0;
  }
}

}  // namespace branchline::cli
