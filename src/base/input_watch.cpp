#include "base/input_watch.h"

#include <chrono>

#include "base/error.h"
#include "base/fingerprint.h"

namespace branchline {
namespace {

thread_local InputWatch* own_watch = nullptr;

}  // namespace

InputWatch::Scope::Scope(InputWatch* watch) : earlier_(std::exchange(own_watch, watch)) {}

InputWatch::Scope::~Scope() { own_watch = earlier_; }

InputWatch* InputWatch::current() { return own_watch; }

void InputWatch::note_output(const struct stat& status, const std::string& name) {
  if (own_watch == nullptr) return;
  const std::lock_guard lock(own_watch->mutex_);
  own_watch->outputs_.try_emplace({status.st_dev, status.st_ino}, name);
}

void InputWatch::note_input(const struct stat& status) {
  if (own_watch == nullptr) return;
  const std::lock_guard lock(own_watch->mutex_);
  const auto output = own_watch->outputs_.find({status.st_dev, status.st_ino});
  if (output == own_watch->outputs_.end()) return;
  own_watch->clash_ = output->second + " is the input, or a file that it needs; write to another";
  throw UsageError("{}", own_watch->clash_);
}

void InputWatch::note_input(const std::string& path) {
  struct stat status{};
  if (own_watch != nullptr && stat(path.c_str(), &status) == 0) note_input(status);
}

void InputWatch::note_mapping(int file, const struct stat& status, const std::string& path,
                              void* start) {
  if (own_watch == nullptr) return;
  {
    const std::lock_guard lock(own_watch->mutex_);
    Mapped& known = own_watch->mapped_[{status.st_dev, status.st_ino}];
    if (status.st_size > known.size) known = {path, status.st_size};
  }
  if (own_watch->on_mapped_) own_watch->on_mapped_(file, status, start);
}

uint64_t InputWatch::stamp_of(const std::string& path) {
  struct stat status{};
  if (stat(path.c_str(), &status) != 0) return 0;
  Fingerprint print;
  print.add(status.st_ino).add(status.st_size);
  for (const timespec& time : {status.st_mtim, status.st_ctim}) {
    print.add(time.tv_sec).add(time.tv_nsec);
  }
  // Where dates are in whole seconds, a new file may change again under the same date.
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  if (status.st_ctim.tv_nsec == 0 && now < std::chrono::seconds(status.st_ctim.tv_sec + 2)) {
    print.add(now.count());
  }
  return print.value();
}

void InputWatch::note_search(const std::string& path) {
  if (own_watch == nullptr || own_watch->stamps_ == nullptr) return;
  const std::lock_guard lock(own_watch->mutex_);
  const auto [entry, is_new] = own_watch->stamps_->try_emplace(path);
  if (is_new) entry->second = stamp_of(path);
}

void InputWatch::verify() {
  if (own_watch == nullptr) return;
  const std::lock_guard lock(own_watch->mutex_);
  if (!own_watch->clash_.empty()) throw UsageError("{}", own_watch->clash_);
  for (const auto& [id, file] : own_watch->mapped_) {
    // A file that was deleted or replaced lives on in its mapping.
    struct stat now{};
    if (stat(file.path.c_str(), &now) == 0 && FileId(now.st_dev, now.st_ino) == id &&
        now.st_size < file.size) {
      throw Error("{}: was truncated while it was being read", file.path);
    }
  }
}

}  // namespace branchline
