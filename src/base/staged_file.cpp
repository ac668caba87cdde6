#include "base/staged_file.h"

#include <fcntl.h>
#include <linux/limits.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <filesystem>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/links.h"
#include "base/write_all.h"

namespace branchline {
namespace {

namespace fs = std::filesystem;

std::atomic<const char*> unfinished;

void remove_and_die(int signal) {
  StagedFile::remove_unfinished();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void catch_signals() {
  for (const int signal : {SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU}) {
    if (std::signal(signal, remove_and_die) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

std::string pattern_beside(const fs::path& target) {
  constexpr std::string_view kEnding = ".partial-XXXXXX";
  std::string name = target.filename().native().substr(0, NAME_MAX - kEnding.size());
  return target.parent_path() / name.append(kEnding);
}

// Opening standard output anew would empty a file that the shell appends to.
Descriptor open_directly(const std::string& name) {
  if (is_same_file(name, "/proc/self/fd/1")) {
    const int flags = fcntl(STDOUT_FILENO, F_GETFL);
    if ((flags & O_ACCMODE) != O_RDONLY) return Descriptor(dup(STDOUT_FILENO));
  }
  return Descriptor(open(name.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC | O_NOCTTY));
}

}  // namespace

StagedFile::StagedFile(const std::string& name, Access access)
    : name_(name), access_(access), path_(name) {
  struct stat status{};
  if (stat(name.c_str(), &status) == 0) {
    if (S_ISDIR(status.st_mode)) throw Error("cannot create {}: it is a folder", name);
    if (!S_ISREG(status.st_mode)) return;
    // A rename would not ask.
    if (::access(name.c_str(), W_OK) != 0 && errno == EACCES) {
      throw system_error("cannot replace " + name);
    }
  } else if (errno != ENOENT || name.empty()) {
    throw system_error("cannot create " + name);
  }
  target_ = follow_links(name).value_or("");
  if (target_.empty()) return;
  catch_signals();
  path_ = pattern_beside(target_);
  file_ = Descriptor(mkostemp(path_.data(), O_CLOEXEC));
  if (!file_) throw system_error("cannot create " + name);
  unfinished = path_.c_str();
}

StagedFile::~StagedFile() { remove_unfinished(); }

void StagedFile::remove_unfinished() {
  if (const char* path = unfinished.exchange(nullptr)) unlink(path);
}

void StagedFile::write(std::string_view bytes) {
  if (!file_) file_ = open_directly(name_);
  if (!file_ || !write_all(file_.get(), bytes)) throw system_error("cannot write " + name_);
}

// The group's bits are safe only with the same group and the same ACL, whose mask they may be.
void StagedFile::copy_permissions() const {
  constexpr const char* kAcl = "system.posix_acl_access";
  struct stat status{};
  if (stat(target_.c_str(), &status) != 0) return;
  std::string acl(XATTR_SIZE_MAX, '\0');
  const ssize_t size = getxattr(target_.c_str(), kAcl, acl.data(), acl.size());
  const int file = file_.get();
  if (fchown(file, status.st_uid, status.st_gid) != 0 && fchown(file, -1, status.st_gid) != 0) {
    return;
  }
  if (size <= 0) fremovexattr(file, kAcl);  // the folder's default
  if (size <= 0 || fsetxattr(file, kAcl, acl.data(), size, 0) == 0) {
    fchmod(file, status.st_mode & ACCESSPERMS);
  }
}

void StagedFile::publish() {
  InputWatch::verify();
  if (file_ && !was_written_back(file_.get())) throw system_error("cannot write " + name_);
  if (target_.empty()) return;
  if (access_ == Access::kAsBefore) copy_permissions();
  if (std::rename(path_.c_str(), target_.c_str()) != 0) {
    throw system_error("cannot create " + name_);
  }
  unfinished = nullptr;
}

}  // namespace branchline
