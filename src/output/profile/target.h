#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "isa/instruction.h"
#include "query/counts/branch_counts.h"
#include "symbols/finder.h"
#include "symbols/function_table.h"
#include "symbols/image.h"
#include "symbols/source_lines.h"

namespace branchline::output::profile {

// The binary that a profile is for. Places in it are file offsets, since those are the same
// wherever it was loaded and whatever linked it.
class Target {
 public:
  // Throws Error unless it is an ELF file with code in it.
  explicit Target(const std::string& path);

  const std::string& name() const { return name_; }
  const std::string& build_id() const { return image().file().build_id; }
  const symbols::Image& image() const { return copies_.front().image; }

  // Has its debug information looked for where a recording's is, too: in the archive or under
  // --symfs. What source_lines() gave before is no longer valid.
  void also_search(const files::ImageOptions& places, const history::File& recorded);
  const symbols::SourceLines& source_lines() const;
  const symbols::SymbolTable& symbols() const { return described().symbols(); }
  const symbols::FunctionTable& functions() const { return described().functions(); }

  // Whether a file of a recording is this binary.
  bool is(const symbols::Image& recorded) const;
  // Whether it has this binary's name, at least.
  bool is_namesake(const symbols::Image& recorded) const;

  // The address that the linker gave to an offset; 0 if there is no code there.
  uint64_t address_of(uint64_t offset) const;
  std::optional<isa::Instruction> instruction_at(uint64_t offset) const;
  bool branches_indirectly(uint64_t offset) const;
  bool jumps_within_function(const query::counts::Edge& branch) const;
  bool is_in_plt(uint64_t offset) const;
  bool has_section(std::string_view name) const { return binary_->section(name) != nullptr; }
  // Empty if there is none.
  std::string_view section(std::string_view name) const;
  bool has_flow_sensitive_discriminators() const {
    return symbols().find_named("__llvm_fs_discriminator__") != nullptr;
  }

 private:
  // The binary as the user named it, or as a recording knows it.
  struct Copy {
    Copy(history::File known, files::ImageOptions places)
        : file(std::move(known)), finder(std::move(places)), image(file, finder) {}

    history::File file;
    symbols::Finder finder;
    symbols::Image image;
  };

  const symbols::Image& described() const;
  bool is_thumb(uint64_t offset) const;

  std::string name_;
  std::unique_ptr<files::Binary> binary_;
  std::vector<const files::Binary::Section*> plt_;
  std::deque<Copy> copies_;
  mutable const Copy* described_ = nullptr;
  mutable std::unique_ptr<symbols::SourceLines> lines_;
  mutable std::once_flag thumb_once_;
  mutable std::map<uint64_t, bool> is_thumb_;  // from each address on
};

}  // namespace branchline::output::profile
