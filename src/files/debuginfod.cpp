#include "files/debuginfod.h"

#include <dlfcn.h>
#include <elfutils/debuginfod.h>

#include <cstdlib>
#include <map>
#include <memory>
#include <mutex>

#include "base/descriptor.h"
#include "base/text.h"

namespace branchline::files::debuginfod {
namespace {

bool is_wanted() {
  const char* urls = std::getenv(DEBUGINFOD_URLS_ENV_VAR);
  return urls != nullptr && !trim(urls).empty();
}

// The library brings in curl and a TLS stack, which take longer to load than most commands run.
class Client {
 public:
  Client() {
    void* library = dlopen(DEBUGINFOD_SONAME, RTLD_LAZY);
    if (library == nullptr) return;
    const auto begin =
        reinterpret_cast<decltype(&debuginfod_begin)>(dlsym(library, "debuginfod_begin"));
    find_executable_ = reinterpret_cast<Find>(dlsym(library, "debuginfod_find_executable"));
    find_debug_info_ = reinterpret_cast<Find>(dlsym(library, "debuginfod_find_debuginfo"));
    if (begin != nullptr && find_executable_ != nullptr && find_debug_info_ != nullptr) {
      client_ = begin();
    }
  }

  bool is_ready() const { return client_ != nullptr; }

  // Each question is asked once, so that a server that fails or hangs does so once.
  std::string fetch(Kind kind, std::string_view build_id) {
    const std::lock_guard lock(mutex_);
    const auto [answer, is_new] = answers_.try_emplace({kind, std::string(build_id)});
    if (!is_new || !is_ready()) return answer->second;
    const Find find = kind == Kind::kExecutable ? find_executable_ : find_debug_info_;
    char* path = nullptr;
    const Descriptor file(find(client_, reinterpret_cast<const unsigned char*>(build_id.data()),
                               static_cast<int>(build_id.size()), &path));
    const std::unique_ptr<char, void (*)(void*)> owner(path, std::free);
    if (file && path != nullptr) answer->second = path;
    return answer->second;
  }

  std::vector<Question> unanswered() {
    const std::lock_guard lock(mutex_);
    std::vector<Question> questions;
    for (const auto& [question, path] : answers_) {
      if (path.empty()) questions.push_back(question);
    }
    return questions;
  }

 private:
  using Find = decltype(&debuginfod_find_executable);

  Find find_executable_ = nullptr;
  Find find_debug_info_ = nullptr;
  debuginfod_client* client_ = nullptr;
  std::mutex mutex_;
  std::map<Question, std::string> answers_;
};

Client& client() {
  // Never destroyed, since the library may have cleaned up before us at exit.
  static auto* const one = new Client;
  return *one;
}

}  // namespace

std::string fetch(Kind kind, std::string_view build_id) {
  return !build_id.empty() && is_wanted() ? client().fetch(kind, build_id) : std::string();
}

std::vector<Question> unanswered() {
  return is_wanted() ? client().unanswered() : std::vector<Question>();
}

std::string_view remark() {
  if (!is_wanted()) return {};
  return client().is_ready() ? "no debuginfod server gave it"
                             : "$DEBUGINFOD_URLS needs " DEBUGINFOD_SONAME
                               ", which is not installed";
}

}  // namespace branchline::files::debuginfod
