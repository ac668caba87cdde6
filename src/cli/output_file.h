#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace branchline::analysis {
struct SessionOptions;
}

namespace branchline::cli {

// Throws UsageError if writing `output` would change `input`: a file, a folder with a recording or
// a snapshot, or "-". Links and redirections are seen through.
void refuse_to_overwrite(const std::string& output, const std::string& input);
// The same for every input that the options name.
void refuse_to_overwrite(const std::string& output, const analysis::SessionOptions& inputs);

// For output that is not text. Throws UsageError if `output` is "-" and that is a terminal.
void refuse_terminal(const std::string& output);

// Where a command's -o leads. "-" is standard output. Throws Error if it cannot be written.
class OutputFile {
 public:
  explicit OutputFile(std::string path);

  void write(std::string_view bytes) const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace branchline::cli
