#include "emulate/plugin/startup.h"

#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <bitset>
#include <csignal>
#include <cstdio>
#include <span>
#include <string_view>
#include <unordered_set>

#include "emulate/launch.h"
#include "emulate/plugin/memory.h"
#include "emulate/plugin/registers.h"
#include "emulate/plugin/vdso.h"

namespace branchline::emulate::plugin {
namespace {

std::bitset<32> ignored_signals;  // the real-time ones have other numbers in the program

// A fatal signal is for the program's parent to report, and there may well be no core file.
ssize_t write_remark(void* /*cookie*/, const char* text, size_t size) {
  if (std::string_view(text, size).starts_with("qemu: uncaught target signal")) return size;
  return std::max<ssize_t>(write(STDERR_FILENO, text, size), 0);
}

// The program has QEMU's own variables, some of them hidden, and in reverse order before QEMU 8.
void restore_environment(std::span<char*> variables) {
  if (variables.empty()) return;
  std::unordered_set<std::string> given(variables.begin(), variables.end());
  char* next = *std::ranges::min_element(variables);
  auto slot = variables.begin();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (given.erase(*entry) == 0) continue;
    std::string_view variable = *entry;
    if (variable.starts_with(kHiddenPrefix)) variable.remove_prefix(kHiddenPrefix.size());
    *slot++ = next;
    next = std::copy_n(variable.data(), variable.size() + 1, next);
  }
}

}  // namespace

void disguise_qemu(const std::string& name) {
  prctl(PR_SET_NAME, name.c_str());
  if (FILE* filtered = fopencookie(nullptr, "w", {.write = write_remark})) {
    setvbuf(filtered, nullptr, _IONBF, 0);
    stderr = filtered;
  }
}

void note_ignored_signals() {
  for (size_t signal = 1; signal < ignored_signals.size(); ++signal) {
    struct sigaction action{};
    sigaction(signal, nullptr, &action);
    ignored_signals[signal] = action.sa_handler == SIG_IGN;
  }
}

void keep_ignoring_signals() {
  for (size_t signal = 1; signal < ignored_signals.size(); ++signal) {
    // QEMU needs these two.
    if (ignored_signals[signal] && signal != SIGSEGV && signal != SIGBUS)
      std::signal(signal, SIG_IGN);
  }
}

// The stack holds a count, the arguments, the environment, and then the auxiliary vector.
void correct_initial_stack(const Guest& guest) {
  const uint64_t stack = read_register(guest.stack_pointer);
  const uint64_t count = read_value<uint64_t>(stack).value_or(0);
  if (count == 0 || read_value<uint64_t>(stack + (1 + count) * sizeof count) != 0) {
    std::fputs(
        "branchline: warning: cannot read registers from this QEMU, so signals and the "
        "environment may be wrong\n",
        stderr);
    return;
  }
  char** const variables = reinterpret_cast<char**>(stack) + 1 + count + 1;
  char** end = variables;
  while (*end != nullptr) ++end;
  restore_environment({variables, end});
  hide_vdso(reinterpret_cast<Elf64_auxv_t*>(end + 1));
}

}  // namespace branchline::emulate::plugin
