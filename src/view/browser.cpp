#include "view/browser.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <spawn.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string_view>

#include "base/descriptor.h"
#include "base/write_all.h"

namespace branchline::view {

// Whatever fails here, the user still has the address that was printed.
Browser::Browser(const std::string& address) {
  constexpr std::string_view kEnding = ".html";
  if (std::getenv("DISPLAY") == nullptr && std::getenv("WAYLAND_DISPLAY") == nullptr) return;
  std::error_code missing;
  std::string path = std::filesystem::temp_directory_path(missing) / "branchline-view-XXXXXX";
  const Descriptor file(
      missing ? -1 : mkostemps(path.append(kEnding).data(), kEnding.size(), O_CLOEXEC));
  if (!file) return;
  path_ = path;
  const std::string page =
      fmt::format("<!DOCTYPE html><meta http-equiv=\"refresh\" content=\"0;url={}\">\n", address);
  if (!write_all(file.get(), page)) return;

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    posix_spawn_file_actions_addopen(&actions, stream, "/dev/null", O_RDWR, 0);
  }
  // Ctrl-C is for the server alone.
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
  std::string program = "xdg-open";
  const std::array<char*, 3> words{program.data(), path.data(), nullptr};
  pid_t child = 0;
  posix_spawnp(&child, program.c_str(), &actions, &attributes, words.data(), environ);
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
}

Browser::~Browser() {
  if (!path_.empty()) unlink(path_.c_str());
}

}  // namespace branchline::view
