#pragma once

#include <cstdint>
#include <optional>

#include "index/cache.h"
#include "index/index.h"
#include "input/source.h"
#include "symbols/image.h"

namespace branchline::index {

// Keeps one input's index between commands. An index holds only for the same input, options and
// build of the program, and only while the same code and symbols are found.
class Store {
 public:
  Store(const input::Source& source, const input::SourceOptions& options,
        symbols::ImageStore& images);

  // Throws Error for a pipe, and for a user without a cache folder.
  void require_place() const;
  // Nothing unless one is there that still holds.
  std::optional<Index> load() const;
  // Notes the files that have been found so far. Returns the size on disk. Throws Error.
  uint64_t save(Index& index) const;

 private:
  bool still_finds(const FoundFile& found) const;

  const input::Source& source_;
  symbols::ImageStore& images_;
  std::optional<Cache> cache_;
  std::optional<Key> key_;
};

}  // namespace branchline::index
