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

#include "base/descriptor.h"
#include "isa/instruction.h"
#include "query/counts/binary_counts.h"
#include "symbols/finder.h"
#include "symbols/function_table.h"
#include "symbols/image.h"
#include "symbols/source_lines.h"

namespace branchline::output::profile {

// The binary that a profile is for. Places in it are file offsets, since those are the same
// wherever it was loaded and whatever linked it.
class Target {
 public:
  // Throws Error unless it is an ELF file with code in it. A kernel module is linked first, and
  // places are then in that file.
  explicit Target(const std::string& path);
  // Looks for a file of a recording. Throws Error if it is not found.
  Target(history::File recorded, files::ImageOptions places);

  const std::string& name() const { return name_; }
  const std::string& build_id() const { return binary_->build_id(); }
  const query::counts::Build& build() const { return build_; }
  bool is_module() const { return is_module_; }
  // A module too. Its code is patched as it is loaded, and again as it runs.
  bool is_kernel() const;
  const symbols::Image& image() const { return copies_.front().image; }

  // Has its debug information looked for where a recording's is, too: in the archive or under
  // --symfs. What source_lines() gave before is no longer valid.
  void also_search(const files::ImageOptions& places, const history::File& recorded);
  // Whether it has any, which is far quicker to tell than to read them.
  bool has_lines() const;
  const symbols::SourceLines& source_lines() const;
  const symbols::SymbolTable& symbols() const { return described().symbols(); }
  const symbols::FunctionTable& functions() const { return described().functions(); }

  // Whether a file of a recording has this binary's name, or both are the kernel.
  bool is_namesake(const history::File& recorded) const;

  // The address that the linker gave to an offset; 0 if there is no code there.
  uint64_t address_of(uint64_t offset) const;
  // The same place in the file as it was built, which differs only for a module.
  uint64_t unlinked_offset(uint64_t offset) const;
  // The reverse of address_of(); kOutside if there is no code there.
  uint64_t offset_of(uint64_t address) const;
  // The address of a CountSet::Key's anchor. Throws Error if it has no such symbol.
  uint64_t address_of_anchor(std::string_view anchor) const;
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

  void open(std::unique_ptr<files::Binary> binary);
  void survey();
  const symbols::Image& described() const;
  bool is_thumb(uint64_t offset) const;

  std::string name_;
  Descriptor made_;  // holds the binary, if no file has it in this form
  std::unique_ptr<files::Binary> binary_;
  query::counts::Build build_;
  bool is_module_ = false;
  std::map<uint64_t, uint64_t> unlinked_;  // where each section of a module's code was
  std::vector<const files::Binary::Section*> plt_;
  std::deque<Copy> copies_;
  mutable const Copy* described_ = nullptr;
  mutable std::unique_ptr<symbols::SourceLines> lines_;
  mutable std::once_flag thumb_once_;
  mutable std::map<uint64_t, bool> is_thumb_;  // from each address on
};

}  // namespace branchline::output::profile
