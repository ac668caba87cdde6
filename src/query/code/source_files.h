#pragma once

#include <cstdint>
#include <ctime>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "query/session.h"

namespace branchline::query::code {

// Where sources have moved to, as objdump's --prefix and --prefix-strip say it.
struct SourcePrefix {
  std::string folder;
  unsigned strip = 0;
};

// The text of the files that debug information names. Only regular files are read.
class SourceFiles {
 public:
  explicit SourceFiles(const Session& session, SourcePrefix prefix = {});

  // Printable, with tabs expanded, and cut if it is very long. Nothing if it cannot be read.
  std::optional<std::string> line(std::string_view path, uint32_t number);
  // Whether the file was written after the recording, and so may not be what was compiled.
  bool is_newer(std::string_view path) { return file(path).is_newer; }

 private:
  struct File {
    std::string text;
    std::vector<uint32_t> starts;  // of each line, and then the end of the last
    bool is_newer = false;
  };

  const File& file(std::string_view path);
  std::string moved(std::string_view path) const;

  SourcePrefix prefix_;
  std::optional<std::time_t> recorded_;
  std::map<std::string, File, std::less<>> files_;
};

inline std::string_view base_name(std::string_view path) {
  return path.substr(path.rfind('/') + 1);
}

}  // namespace branchline::query::code
