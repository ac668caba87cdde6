#pragma once

#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace branchline::cli {

// Where a command's -o leads. "-" is standard output. Throws Error if it cannot be written.
class OutputFile {
 public:
  // Refuses to overwrite `input`.
  OutputFile(std::string path, const std::string& input);

  void write(std::string_view bytes) const;

 private:
  std::string path_;
  Descriptor file_;
};

}  // namespace branchline::cli
