#pragma once

#include <termios.h>

#include <cstddef>
#include <optional>
#include <string_view>

#include "base/descriptor.h"

namespace branchline::cli {

// A terminal that is redrawn in place, and whose keys are read as they are pressed.
class Screen {
 public:
  // Whether standard output is a terminal that can do this.
  static bool is_available();

  Screen();
  Screen(const Screen&) = delete;
  ~Screen();

  size_t rows() const;
  size_t columns() const;
  void draw(std::string_view lines) const;
  // Whether q or Ctrl-C has been pressed since the last call.
  bool wants_to_quit() const;

 private:
  Descriptor keyboard_;  // not standard input, which may be the recording
  std::optional<termios> saved_;
};

}  // namespace branchline::cli
