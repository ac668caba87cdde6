#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "files/binary.h"
#include "symbols/dwarf/cursor.h"

namespace branchline::symbols::dwarf {

// The sections that describe code. One that is missing or damaged is empty.
struct Sections {
  Encoding encoding;  // only the order of bytes is known here
  std::string_view info;
  std::string_view abbrev;
  std::string_view str;
  std::string_view str_offsets;
  std::string_view rnglists;
  std::string_view ranges;
  std::string_view addr;
  std::string_view line;
  std::string_view line_str;
};

// An ELF file's DWARF, decompressed.
class File {
 public:
  enum class Kind : uint8_t { kLinked, kSplit };  // the second is a .dwo or a .dwp file

  // `binary` may be null.
  File(std::unique_ptr<files::Binary> binary, Kind kind);

  // There is one, unless a .dwo file gives each type a section of its own.
  const std::vector<Sections>& parts() const { return parts_; }
  // The parts of a .dwp file's sections that belong to one unit.
  std::optional<Sections> packaged(uint64_t id) const;

 private:
  std::vector<std::string_view> all_named(std::string_view name);
  std::string_view inflated(std::string_view packed, uint64_t size);

  std::unique_ptr<files::Binary> binary_;
  Encoding encoding_;
  std::vector<std::unique_ptr<char[]>> inflated_;
  std::vector<Sections> parts_;
  std::string_view index_;
};

}  // namespace branchline::symbols::dwarf
