#include "record/requests.h"

#include <fcntl.h>
#include <sys/signalfd.h>

#include <climits>

#include "base/error.h"
#include "base/text.h"

namespace branchline::record {
namespace {

// Opened for writing too, so that the open does not wait and a writer may come and go.
Descriptor open_fifo(std::string_view path) {
  Descriptor fifo(open(std::string(path).c_str(), O_RDWR | O_NONBLOCK | O_CLOEXEC));
  if (!fifo) throw system_error(fmt::format("--control: cannot open {}", path));
  return fifo;
}

Descriptor copy_descriptor(std::string_view text) {
  const auto number = parse_unsigned(text);
  if (!number || *number > INT_MAX) throw UsageError("--control: '{}' is not a descriptor", text);
  Descriptor copy(fcntl(static_cast<int>(*number), F_DUPFD_CLOEXEC, 0));
  if (!copy) throw system_error(fmt::format("--control: descriptor {}", text));
  return copy;
}

}  // namespace

Signals::Signals() {
  sigset_t taken;
  sigemptyset(&taken);
  // With SIGPIPE and SIGXFSZ held back, the write fails and says why.
  for (const int signal : {SIGINT, SIGTERM, SIGUSR2, SIGCHLD, SIGPIPE, SIGXFSZ}) {
    sigaddset(&taken, signal);
  }
  struct sigaction hangup{};
  sigaction(SIGHUP, nullptr, &hangup);
  if (hangup.sa_handler != SIG_IGN) sigaddset(&taken, SIGHUP);  // as it is under nohup
  sigprocmask(SIG_BLOCK, &taken, &earlier_mask_);
  descriptor_ = Descriptor(signalfd(-1, &taken, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!descriptor_) throw system_error("cannot wait for signals");
}

void Signals::release() const {
  while (next() != 0) continue;
  sigset_t fatal;
  sigemptyset(&fatal);
  sigaddset(&fatal, SIGINT);
  sigaddset(&fatal, SIGTERM);
  sigprocmask(SIG_UNBLOCK, &fatal, nullptr);
}

int Signals::next() const {
  signalfd_siginfo info{};
  return read(descriptor_.get(), &info, sizeof info) > 0 ? static_cast<int>(info.ssi_signo) : 0;
}

Control::Control(const std::string& text) {
  if (text.empty()) return;
  const bool fifos = text.starts_with("fifo:");
  const auto names = split(std::string_view(text).substr(text.find(':') + 1), ',');
  if ((!fifos && !text.starts_with("fd:")) || names.empty() || names.size() > 2) {
    throw UsageError("--control takes fifo:COMMANDS[,ACKS] or fd:COMMANDS[,ACKS]");
  }
  const auto open_end = fifos ? open_fifo : copy_descriptor;
  commands_ = open_end(names[0]);
  if (names.size() == 2) acks_ = open_end(names[1]);
}

// As in perf, a command may also end where its write does.
std::vector<std::string> Control::read_commands() {
  char piece[PIPE_BUF];
  const ssize_t size = read(commands_.get(), piece, sizeof piece);
  if (size == 0 || (size < 0 && errno != EAGAIN)) commands_ = Descriptor();
  std::vector<std::string> commands;
  for (ssize_t at = 0; at < size; ++at) {
    const bool ends = piece[at] == '\n' || piece[at] == '\0';
    if (!ends) unfinished_ += piece[at];
    if (!ends && (at + 1 < size || size == sizeof piece)) continue;
    if (!trim(unfinished_).empty()) commands.emplace_back(trim(unfinished_));
    unfinished_.clear();
  }
  return commands;
}

// perf sends the terminating zero too, and some of its clients count on five bytes.
void Control::acknowledge() const {
  constexpr char kAck[] = "ack\n";
  // A client that has stopped listening is no reason to end the recording.
  [[maybe_unused]] const ssize_t sent = acks_ ? write(acks_.get(), kAck, sizeof kAck) : 0;
}

}  // namespace branchline::record
