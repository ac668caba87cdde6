#pragma once

#include <deque>
#include <memory>
#include <string>
#include <vector>

#include "files/split_finder.h"
#include "symbols/dwarf/file.h"
#include "symbols/dwarf/unit.h"

namespace branchline::symbols::dwarf {

// The units that -gsplit-dwarf has moved out of a program, leaving a skeleton of each.
class SplitUnits {
 public:
  SplitUnits(std::vector<files::SplitFinder> finders, std::string debug_file)
      : finders_(std::move(finders)), debug_file_(std::move(debug_file)) {}

  // Null if no file has a unit with the skeleton's ID.
  Unit* find(Unit& skeleton);

 private:
  Unit* find_in(const File& file, uint64_t id);

  std::vector<files::SplitFinder> finders_;
  std::string debug_file_;
  const File* package_ = nullptr;
  std::vector<std::unique_ptr<File>> files_;
  std::deque<Units> units_;
};

}  // namespace branchline::symbols::dwarf
