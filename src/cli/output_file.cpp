#include "cli/output_file.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <cerrno>

#include "base/error.h"
#include "cli/terminal.h"

namespace branchline::cli {

OutputFile::OutputFile(std::string path, const std::string& input) : path_(std::move(path)) {
  if (path_ == "-") return;
  struct stat ours = {};
  struct stat theirs = {};
  if (stat(path_.c_str(), &ours) == 0 && stat(input.c_str(), &theirs) == 0 &&
      ours.st_dev == theirs.st_dev && ours.st_ino == theirs.st_ino) {
    throw UsageError("{} is the input", path_);
  }
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE));
  if (!file_) throw system_error(path_);
}

void OutputFile::write(std::string_view bytes) const {
  if (!file_) return write_output(bytes);
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) throw system_error(path_);
    if (written > 0) bytes.remove_prefix(written);
  }
}

}  // namespace branchline::cli
