#include "record/flight/kept_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <utility>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/links.h"

namespace branchline::record {
namespace {

namespace fs = std::filesystem;

// A file without a name, of which a killed recorder leaves nothing. Where the file system has no
// such files, it is a hidden one.
class Draft {
 public:
  explicit Draft(const std::string& beside) {
    const fs::path folder = fs::absolute(beside).parent_path();
    file_ = Descriptor(open(folder.c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR));
    path_ = fmt::format("/proc/self/fd/{}", file_.get());
    if (file_) return;
    path_ = folder / ".branchline-partial-XXXXXX";
    file_ = Descriptor(mkostemp(path_.data(), O_CLOEXEC));
    if (!file_) throw system_error("cannot create " + beside);
    is_hidden_ = true;
  }
  Draft(const Draft&) = delete;
  ~Draft() {
    if (is_hidden_) unlink(path_.c_str());
  }

  const std::string& path() const { return path_; }

  void publish(const std::string& name) const {
    const int result =
        is_hidden_ ? std::rename(path_.c_str(), name.c_str())
                   : linkat(AT_FDCWD, path_.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW);
    if (result != 0) throw system_error("cannot create " + name);
  }

 private:
  Descriptor file_;
  std::string path_;
  bool is_hidden_ = false;
};

KeptFiles::Identity identity_of(const std::string& path) {
  struct stat status{};
  stat(path.c_str(), &status);
  return {status.st_ino, status.st_mtim.tv_sec, status.st_mtim.tv_nsec};
}

}  // namespace

KeptFiles::KeptFiles(std::string path, uint64_t most)
    : path_(std::move(path)), series_(path_, most) {
  const Draft trial(path_);
}

std::string KeptFiles::add(const std::function<void(perfdata::Writer&)>& fill) {
  const Draft draft(path_);
  std::string name = series_.next_name();
  perfdata::Writer writer(draft.path(), name);
  fill(writer);
  last_size_ = writer.size();
  draft.publish(name);
  name_newest(name);
  series_.add(name);
  return name;
}

// A hard link, since a later recording to PATH would write through a symbolic one.
void KeptFiles::name_newest(const std::string& name) {
  const std::string newest = follow_links(path_).value_or(path_);
  std::error_code error;
  // Another recording may have been made there at any time.
  if (fs::is_regular_file(newest, error) && !fs::is_empty(newest, error) &&
      identity_of(newest) != linked_) {
    fs::rename(newest, newest + ".old", error);
    if (error) return;
  }
  const std::string spare = name + ".link";
  if (link(name.c_str(), spare.c_str()) != 0) return;
  const Identity identity = identity_of(spare);
  if (std::rename(spare.c_str(), newest.c_str()) == 0) {
    linked_ = identity;
  } else {
    unlink(spare.c_str());
  }
}

}  // namespace branchline::record
