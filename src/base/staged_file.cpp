#include "base/staged_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <climits>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/descriptor.h"
#include "base/error.h"

namespace branchline {
namespace {

std::atomic<const char*> unfinished;

void remove_and_die(int signal) {
  if (const char* path = unfinished.load()) unlink(path);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void catch_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGTERM}) {
    if (std::signal(signal, remove_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // the write fails instead, and says why
}

}  // namespace

StagedFile::StagedFile(const std::string& name, Access access) : name_(name), path_(name) {
  struct stat status{};
  if (stat(name.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) throw Error("cannot create {}: it is a folder", name);
    std::array<char, PATH_MAX> target;
    if (!S_ISREG(status.st_mode) || realpath(name.c_str(), target.data()) == nullptr) return;
    name_ = target.data();
  }
  catch_signals();
  path_ = name_ + ".partial-XXXXXX";
  const Descriptor file(mkostemp(path_.data(), O_CLOEXEC));
  if (!file) throw system_error("cannot create " + name);
  unfinished = path_.c_str();
  if (access == Access::kShared) {
    const mode_t mask = umask(0);
    umask(mask);
    fchmod(file.get(), DEFFILEMODE & ~mask);
  }
}

StagedFile::~StagedFile() {
  if (const char* path = unfinished.exchange(nullptr)) unlink(path);
}

void StagedFile::write(std::string_view text) const {
  std::FILE* stream = std::fopen(path_.c_str(), "ae");
  if (stream == nullptr) throw system_error("cannot write " + name_);
  const bool written = std::fwrite(text.data(), 1, text.size(), stream) == text.size();
  if (std::fclose(stream) != 0 || !written) throw system_error("cannot write " + name_);
}

void StagedFile::publish() {
  if (path_ != name_ && std::rename(path_.c_str(), name_.c_str()) != 0) {
    throw system_error("cannot create " + name_);
  }
  unfinished = nullptr;
}

bool is_same_file(const std::string& one, const std::string& other) {
  struct stat first{};
  struct stat second{};
  return stat(one.c_str(), &first) == 0 && stat(other.c_str(), &second) == 0 &&
         first.st_dev == second.st_dev && first.st_ino == second.st_ino;
}

}  // namespace branchline
