#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/staged_file.h"

namespace branchline::query {
struct SessionOptions;
}

namespace branchline::cli {

// Throws UsageError if writing `output` would change `input`: a file, a folder with a recording or
// a snapshot, or "-". Links and redirections are seen through.
void refuse_to_overwrite(const std::string& output, const std::string& input);
// The same for every input that the options name. The InputWatch does it for those found later.
void refuse_to_overwrite(const std::string& output, const query::SessionOptions& inputs);
// Only the latter.
void watch_output(const std::string& output);

// For output that is not text. Throws UsageError if `output` is "-" and that is a terminal.
void refuse_terminal(const std::string& output);

// Makes a named pipe the standard output, and gives "-" for it. Any other name comes back.
std::string with_pipe_as_standard_output(const std::string& output);

// For `record`, which moves an earlier file aside and replaces PATH.old. Throws UsageError if the
// command may need either.
void refuse_to_displace(const std::string& output, const std::vector<std::string>& command);

// Where a command's -o leads. "-" is standard output, and a file is a StagedFile.
// Throws Error if it cannot be written.
class OutputFile {
 public:
  explicit OutputFile(const std::string& path,
                      StagedFile::Access access = StagedFile::Access::kAsBefore);

  void write(std::string_view bytes);
  void publish();

 private:
  std::optional<StagedFile> file_;
};

}  // namespace branchline::cli
