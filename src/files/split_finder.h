#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "files/binary.h"
#include "files/image_options.h"
#include "history/history.h"

namespace branchline::files {

// Looks for the files that -gsplit-dwarf has moved a program's DWARF to; docs/finding-code.md has
// the order. Each search offers files until one is taken, and says whether one was.
class SplitFinder {
 public:
  using Take = std::function<bool(std::unique_ptr<Binary>)>;

  // Both must outlive it.
  SplitFinder(const ImageOptions& options, const history::File& program)
      : options_(options), program_(program) {}

  // The .dwp file. `debug_file` is the path of the file with the skeleton units, if it has one.
  bool find_package(const std::string& debug_file, const Take& take) const;
  // A .dwo file, as its skeleton unit names it.
  bool find_object(std::string_view folder, std::string_view name, uint64_t id,
                   const Take& take) const;

 private:
  std::vector<std::string> copies_of(const std::string& recorded_path) const;
  std::vector<std::string> programs() const;
  bool find(const archive::FileKey& key, const std::vector<std::string>& paths,
            const Take& take) const;

  const ImageOptions& options_;
  const history::File& program_;
};

}  // namespace branchline::files
