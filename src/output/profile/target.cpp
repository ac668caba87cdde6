#include "output/profile/target.h"

#include <elf.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "files/binary.h"
#include "output/profile/counts.h"
#include "symbols/fetch.h"

namespace branchline::output::profile {
namespace {

history::File file_at(const std::string& name, const files::Binary* binary) {
  if (binary == nullptr) throw Error("--binary {}: not a file that can be read", name);
  const auto is_code = [](const files::Segment& one) {
    return one.executable && one.file_size != 0;
  };
  const files::Binary::Section* text = binary->section(".text");
  if (std::none_of(binary->segments().begin(), binary->segments().end(), is_code) ||
      (text != nullptr && text->type == SHT_NOBITS)) {
    throw Error("--binary {}: not an ELF program or library with code in it", name);
  }
  const std::filesystem::path path = std::filesystem::canonical(name);
  return {.path = path,
          .build_id = binary->build_id(),
          .long_name = path,
          .short_name = path.filename()};
}

}  // namespace

Target::Target(const std::string& path) : name_(path), binary_(files::Binary::open(path)) {
  copies_.emplace_back(file_at(path, binary_.get()), files::ImageOptions{.demangle = false});
  for (const files::Binary::Section& section : binary_->sections()) {
    if (section.name.starts_with(".plt") || section.name == ".iplt") plt_.push_back(&section);
  }
}

void Target::also_search(const files::ImageOptions& places, const history::File& recorded) {
  if (places.symfs.empty() && places.provider.archive == nullptr) return;
  if (recorded.kind != history::File::Kind::kProgram || !recorded.contents.empty()) return;
  // Each would keep its archive open.
  const bool is_first = copies_.size() == 1;
  if (!is_first && !source_lines().empty()) return;
  files::ImageOptions options = places;
  options.demangle = false;
  const Copy& copy = copies_.emplace_back(recorded, std::move(options));
  if (!is_first && copy.finder.find_dwarf(copy.file) == nullptr) return copies_.pop_back();
  described_ = nullptr;
  lines_ = nullptr;
}

const symbols::SourceLines& Target::source_lines() const {
  if (lines_ != nullptr) return *lines_;
  // The recording's places come first, since the others end with a download.
  std::vector<const Copy*> order;
  for (const Copy& copy : copies_) order.insert(order.begin(), &copy);
  if (has_section(".debug_line")) std::swap(order.front(), order.back());

  described_ = has_section(".symtab") ? &copies_.front() : &copies_.back();
  std::unique_ptr<files::Binary> dwarf;
  std::unique_ptr<files::Binary> shared;
  std::vector<files::SplitFinder> split_finders;
  for (const Copy* copy : order) {
    split_finders.emplace_back(copy->finder.options(), copy->file);
    if (dwarf == nullptr) {
      dwarf = copy->finder.find_dwarf(copy->file);
      if (dwarf != nullptr) described_ = copy;
    }
  }
  for (const Copy* copy : order) {
    if (shared == nullptr) shared = copy->finder.find_shared_dwarf(dwarf.get());
  }
  lines_ = std::make_unique<symbols::SourceLines>(std::move(dwarf), std::move(shared),
                                                  image().segments(), std::nullopt,
                                                  std::move(split_finders));
  return *lines_;
}

const symbols::Image& Target::described() const {
  source_lines();
  return described_->image;
}

bool Target::is(const symbols::Image& recorded) const {
  if (const std::string& id = recorded.file().build_id; !id.empty()) {
    // Old recorders pad a short ID with zeros.
    return !build_id().empty() && id.starts_with(build_id()) &&
           id.find_first_not_of('\0', build_id().size()) == std::string::npos;
  }
  // The recording does not say which build ran, so the file that it is decoded with decides.
  const auto decoded = files::Binary::view(recorded.bytes());
  if (recorded.bytes().empty() || decoded == nullptr || decoded->build_id() != build_id())
    return false;
  const auto has_same_code = [&](const files::Segment& segment) {
    const auto code_in = [&](Bytes file) {
      file = file.subspan(std::min<uint64_t>(segment.file_offset, file.size()));
      return file.first(std::min<uint64_t>(segment.file_size, file.size()));
    };
    return !segment.executable ||
           std::ranges::equal(code_in(recorded.bytes()), code_in(image().bytes()));
  };
  return !build_id().empty() || std::ranges::all_of(image().segments(), has_same_code);
}

bool Target::is_namesake(const symbols::Image& recorded) const {
  return recorded.file().short_name == image().file().short_name;
}

uint64_t Target::address_of(uint64_t offset) const {
  for (const files::Segment& segment : image().segments()) {
    const uint64_t inside = offset - segment.file_offset;
    if (segment.executable && inside < segment.file_size) return segment.address + inside;
  }
  return 0;
}

std::optional<isa::Instruction> Target::instruction_at(uint64_t offset) const {
  if (offset >= image().bytes().size()) return std::nullopt;
  const isa::InstructionSet set =
      is_thumb(offset) ? isa::InstructionSet::kT32 : isa::InstructionSet::kOfImage;
  return isa::decode_instruction(image().bytes().subspan(offset),
                                 symbols::instruction_set_for(image(), set));
}

// Arm's mapping symbols tell, and without those the low bit of a function's address.
bool Target::is_thumb(uint64_t offset) const {
  if (binary_->machine() != EM_ARM) return false;
  std::call_once(thumb_once_, [this] {
    source_lines();
    const Copy& copy = *described_;
    const auto debug = has_section(".symtab") ? nullptr : copy.finder.find_dwarf(copy.file);
    const files::Binary& names = debug != nullptr ? *debug : *binary_;
    for (const files::Binary::Section& table : names.sections()) {
      if (table.type != SHT_SYMTAB && table.type != SHT_DYNSYM) continue;
      for (const files::Binary::ElfSymbol& symbol : names.symbols(table)) {
        const std::string_view stem = symbol.name.substr(0, symbol.name.find('.'));
        if (symbol.section == SHN_UNDEF) continue;
        if (symbol.type == STT_FUNC) is_thumb_[symbol.value & ~uint64_t{1}] = symbol.value % 2 != 0;
        if (stem == "$a" || stem == "$t") is_thumb_[symbol.value] = stem == "$t";
      }
    }
  });
  const auto after = is_thumb_.upper_bound(address_of(offset));
  return after != is_thumb_.begin() && std::prev(after)->second;
}

bool Target::branches_indirectly(uint64_t offset) const {
  const auto instruction = instruction_at(offset);
  return instruction && (instruction->exit == isa::Exit::kIndirectCall ||
                         instruction->exit == isa::Exit::kIndirectJump);
}

bool Target::jumps_within_function(const query::counts::Edge& branch) const {
  const auto instruction = instruction_at(branch.from);
  return instruction && (instruction->flags & isa::branch::kCall) == 0 &&
         instruction->exit != isa::Exit::kIndirectJump &&
         functions().at(branch.from).function == functions().at(branch.to).function;
}

std::string_view Target::section(std::string_view name) const {
  const files::Binary::Section* found = binary_->section(name);
  return found != nullptr ? binary_->contents(*found) : "";
}

bool Target::is_in_plt(uint64_t offset) const {
  return std::ranges::any_of(plt_, [&](const files::Binary::Section* section) {
    return offset - section->file_offset < section->size;
  });
}

}  // namespace branchline::output::profile
