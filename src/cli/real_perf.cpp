#include "cli/real_perf.h"

#include <unistd.h>

#include <cstdlib>

#include "base/links.h"
#include "base/own_program.h"
#include "base/text.h"

namespace branchline::cli {

void hand_to_real_perf(Arguments command_line) {
  // A copy of branchline, or a script that runs it, cannot be told from perf beforehand. It will
  // come here in turn, and learn from this variable which ones have been tried for this command.
  constexpr const char* kTried = "BRANCHLINE_TRIED_PERFS";
  std::string tried;
  for (const char* word : command_line.subspan(1)) append(tried, "{} ", word);
  tried = fmt::format("{:x}:", std::hash<std::string>()(tried));
  if (const char* before = std::getenv(kTried);
      before && std::string_view(before).starts_with(tried)) {
    tried = before;
  }

  const char* path = std::getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/usr/bin:/bin", ':')) {
    std::string perf = fmt::format("{}/perf", folder);
    if (is_same_file(perf, own_program()) || tried.find(':' + perf + ':') != std::string::npos ||
        access(perf.c_str(), X_OK) != 0) {
      continue;
    }
    tried += perf + ':';
    setenv(kTried, tried.c_str(), 1);
    std::vector<char*> words(command_line.begin(), command_line.end());
    words[0] = perf.data();
    words.push_back(nullptr);
    execv(perf.c_str(), words.data());
  }
}

}  // namespace branchline::cli
