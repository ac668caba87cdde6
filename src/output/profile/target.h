#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "code/finder.h"
#include "code/image.h"
#include "code/instruction.h"

namespace branchline::output::profile {

// The binary that a profile is for. Places in it are file offsets, since those are the same
// wherever it was loaded and whatever linked it.
class Target {
 public:
  // Throws Error unless it is an ELF file with code in it.
  explicit Target(const std::string& path);

  const std::string& name() const { return name_; }
  const std::string& build_id() const { return file_.build_id; }
  const code::Image& image() const { return image_; }
  bool has_lines() const;
  // Throws Error if there are none.
  const code::SourceLines& source_lines() const;

  // Whether a file of a recording is this binary.
  bool is(const code::Image& recorded) const;
  // Whether it has this binary's name, at least.
  bool is_namesake(const code::Image& recorded) const;

  // The address that the linker gave to an offset; 0 if there is no code there.
  uint64_t address_of(uint64_t offset) const;
  std::optional<code::Instruction> instruction_at(uint64_t offset) const;

 private:
  std::string name_;
  history::File file_;
  code::Finder finder_;
  code::Image image_;
};

}  // namespace branchline::output::profile
