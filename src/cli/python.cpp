#include "cli/python.h"

#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/own_program.h"
#include "cli/child.h"

namespace branchline::cli {
namespace {

// -c puts the current folder on the path, whose files must not stand in for modules.
constexpr std::string_view kPythonPreamble = "import sys; sys.path[:] = filter(None, sys.path); ";

std::string python_interpreter() {
  const char* named = std::getenv("BRANCHLINE_PYTHON");
  return named != nullptr && *named != '\0' ? named : "python3";
}

// It holds nothing but the package, so it suits any interpreter.
std::string python_package_folder() {
  if (const std::optional<std::string> package = find_own_file("python/branchline")) {
    return package->substr(0, package->rfind('/'));
  }
  throw Error("cannot find python/branchline beside {}, or in ../lib/branchline", own_program());
}

// Gives -1 on failure, with errno set.
pid_t spawn_python(std::string_view code, std::vector<std::string> words, int input, int output) {
  words.insert(words.begin(),
               {python_interpreter(), "-B", "-c", fmt::format("{}{}", kPythonPreamble, code)});
  return spawn(python_interpreter(), std::move(words), input, output);
}

int wait_for_python(pid_t pid) {
  const int status = wait_for(pid);
  if (WIFSIGNALED(status)) {
    throw Error("{} was ended by a signal: {}", python_interpreter(), strsignal(WTERMSIG(status)));
  }
  return WEXITSTATUS(status);
}

}  // namespace

void require_python_module(std::string_view module, std::string_view feature) {
  const pid_t pid = spawn_python(
      "import importlib.util; "
      "sys.exit(sys.version_info < (3, 10) or not importlib.util.find_spec(sys.argv[1]))",
      {std::string(module)}, STDIN_FILENO, STDERR_FILENO);
  const std::string problem =
      pid < 0 ? fmt::format("cannot be run ({})", std::strerror(errno)) : "lacks it";
  if (pid >= 0 && wait_for_python(pid) == 0) return;
  throw Error(
      "{} needs Python 3.10 or later with the module {}, but {} {}; install it, or set "
      "BRANCHLINE_PYTHON to a Python that has it",
      feature, module, python_interpreter(), problem);
}

PythonProcess::PythonProcess(std::string_view module, const std::vector<std::string>& arguments,
                             int input, int output) {
  std::vector<std::string> words = {python_package_folder(), std::string(module)};
  words.insert(words.end(), arguments.begin(), arguments.end());
  pid_ = spawn_python(
      "import runpy; sys.path.insert(0, sys.argv.pop(1)); "
      "runpy.run_module(sys.argv.pop(1), run_name='__main__', alter_sys=True)",
      std::move(words), input, output);
  if (pid_ < 0) throw system_error("cannot run " + python_interpreter());
}

PythonProcess::~PythonProcess() {
  if (pid_ < 0) return;
  kill(pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) continue;
}

int PythonProcess::wait() { return wait_for_python(std::exchange(pid_, -1)); }

}  // namespace branchline::cli
