#pragma once

#include <string>

namespace branchline::view {

// Shows an address in the desktop's browser, if there is a desktop. Other users can read a command
// line, so the browser is given a private file that leads there, which lasts as long as this.
class Browser {
 public:
  explicit Browser(const std::string& address);
  Browser(const Browser&) = delete;
  ~Browser();

 private:
  std::string path_;
};

}  // namespace branchline::view
