#include "cli/terminal.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstdio>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "base/write_all.h"

namespace branchline::cli {
namespace {

using SteadyClock = std::chrono::steady_clock;
using namespace std::chrono_literals;

struct Bar {
  std::mutex mutex;
  bool visible = false;
  SteadyClock::time_point next_drawing = SteadyClock::now() + 400ms;
};

Bar bar;
bool needs_reader = false;

bool output_is_terminal() {
  static const bool result = isatty(STDOUT_FILENO) != 0;
  return result;
}

// Work that prints little would otherwise notice only at its end.
void check_reader() {
  pollfd output{.fd = STDOUT_FILENO};
  if (poll(&output, 1, 0) == 1 && (output.revents & POLLERR) != 0) throw OutputClosed();
}

[[noreturn]] void fail_to_write() {
  if (errno == EPIPE) throw OutputClosed();
  throw system_error("cannot write the output");
}

}  // namespace

void stop_early_without_reader() { needs_reader = true; }

void write_output(std::string_view text) {
  if (text.empty()) return;
  if (output_is_terminal()) {
    hide_progress();
    bar.next_drawing = SteadyClock::now() + 400ms;
  }
  if (!write_all(STDOUT_FILENO, text)) fail_to_write();
}

void write_through_stdio(std::string_view text) {
  if (output_is_terminal()) hide_progress();
  if (fwrite_unlocked(text.data(), 1, text.size(), stdout) != text.size()) fail_to_write();
}

void flush_stdio() {
  if (std::fflush(stdout) != 0) fail_to_write();
}

void print_message(std::string_view text) {
  hide_progress();
  std::fputs(fmt::format("branchline: {}\n", printable(text)).c_str(), stderr);
}

void show_progress(std::optional<double> share_done) {
  constexpr int kWidth = 40;
  static const bool wanted = isatty(STDERR_FILENO) != 0;
  if (SteadyClock::now() < bar.next_drawing) return;
  bar.next_drawing = SteadyClock::now() + 100ms;
  if (needs_reader) check_reader();
  if (!wanted || !share_done) return;
  const std::lock_guard lock(bar.mutex);
  const double share = std::clamp(*share_done, 0.0, 1.0);
  const std::string filled(static_cast<size_t>(share * kWidth), '#');
  std::fputs(fmt::format("\rDecoding [{:<{}}] {:3.0f}%", filled, kWidth, 100 * share).c_str(),
             stderr);
  bar.visible = true;
}

void hide_progress() {
  const std::lock_guard lock(bar.mutex);
  if (bar.visible) std::fputs("\r\033[K", stderr);
  bar.visible = false;
}

}  // namespace branchline::cli
