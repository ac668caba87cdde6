#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

namespace branchline::symbols {

// Text is as the binary has it, so it needs printable(). It lasts as long as the image.
struct SourceLine {
  std::string_view file;  // with the folder of compilation; empty if unknown
  uint32_t line = 0;
  uint32_t column = 0;
  uint32_t discriminator = 0;
};

// A function's body, or a copy of it that was inlined.
struct SourceFrame {
  std::string_view name;
  bool has_linkage_name = false;  // or else `name` lacks the scope and the parameters
  std::string_view declared_file;
  uint32_t declared_line = 0;
  uint32_t declared_column = 0;
  // The same for all copies of a function within a unit. It differs from run to run.
  uint64_t function = 0;
  // The same for all the code of this copy, and for no other in the image. Never 0.
  uint64_t copy = 0;
  std::optional<uint64_t> entry;  // the position at which the compiler says that the copy starts
  SourceLine at;                  // the position itself, or the call of the frame inlined here

  // GCC may split a function and inline the part again, as if it were called where it is declared.
  bool is_part_of(const SourceFrame& outer) const {
    return name == outer.name && declared_line != 0 && outer.at.line == declared_line &&
           declared_column != 0 && outer.at.column == declared_column;
  }
};

struct LineRow {
  uint64_t start;  // a position
  uint64_t size;   // 0 if the next row has the same start
  SourceLine source;
  bool starts_statement;
};

}  // namespace branchline::symbols
