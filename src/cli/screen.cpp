#include "cli/screen.h"

#include <fcntl.h>
#include <sys/ioctl.h>

#include <cstdlib>
#include <string>

#include "cli/terminal.h"

namespace branchline::cli {
namespace {

winsize window_size() {
  winsize size{};
  if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) != 0 || size.ws_row == 0) size = {24, 80};
  return size;
}

}  // namespace

bool Screen::is_available() {
  const char* type = std::getenv("TERM");
  return isatty(STDOUT_FILENO) != 0 && (type == nullptr || std::string_view(type) != "dumb");
}

Screen::Screen() : keyboard_(open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC)) {
  termios mode{};
  if (!keyboard_ || tcgetpgrp(keyboard_.get()) != getpgrp() ||
      tcgetattr(keyboard_.get(), &mode) != 0) {
    return;
  }
  saved_ = mode;
  // Ctrl-C comes as a key, so that the terminal is always put back.
  mode.c_lflag &= ~(ICANON | ECHO | ISIG);
  tcsetattr(keyboard_.get(), TCSANOW, &mode);
}

Screen::~Screen() {
  if (saved_) tcsetattr(keyboard_.get(), TCSANOW, &*saved_);
}

size_t Screen::rows() const { return window_size().ws_row; }

size_t Screen::columns() const { return window_size().ws_col; }

// Each line is erased as it is replaced, since clearing the screen first would flicker.
void Screen::draw(std::string_view lines) const {
  std::string text = "\033[H";
  for (const char letter : lines) {
    if (letter == '\n') text += "\033[K";
    text += letter;
  }
  write_output(text + "\033[J");
}

bool Screen::wants_to_quit() const {
  constexpr char kControlC = 3;
  for (char key = 0; saved_ && read(keyboard_.get(), &key, 1) == 1;) {
    if (key == 'q' || key == kControlC) return true;
  }
  return false;
}

}  // namespace branchline::cli
