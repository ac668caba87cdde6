#include "output/profile/target.h"

#include <elf.h>
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "base/write_all.h"
#include "files/binary.h"
#include "files/expand.h"
#include "files/module.h"
#include "output/profile/counts.h"
#include "symbols/fetch.h"

namespace branchline::output::profile {
namespace {

bool has_code_segment(const files::Binary& binary) {
  const auto is_code = [](const files::Segment& one) {
    return one.executable && one.file_size != 0;
  };
  return std::ranges::any_of(binary.segments(), is_code) &&
         binary.section(".text", SHT_NOBITS) == nullptr;
}

// "snd-pcm.ko.xz" is "[snd_pcm]" to a recording.
std::string recorded_module_name(const std::filesystem::path& path) {
  std::string name = path.filename();
  name.erase(std::min(name.rfind(".ko"), name.size()));
  std::ranges::replace(name, '-', '_');
  return '[' + name + ']';
}

}  // namespace

Target::Target(const std::string& path) : name_(path) {
  auto binary = files::Binary::of(files::expand(Contents::open_stored(path)));
  if (binary == nullptr) throw Error("--binary {}: not a file that can be read", path);
  if (!has_code_segment(*binary) && !files::is_module(*binary)) {
    throw Error("--binary {}: not an ELF program or library with code in it", path);
  }
  open(std::move(binary));
}

Target::Target(history::File recorded, files::ImageOptions places)
    : name_(printable(recorded.path)) {
  places.demangle = false;
  const Copy& copy = copies_.emplace_back(std::move(recorded), std::move(places));
  auto binary = copy.finder.find_code(copy.file);
  if (binary == nullptr) {
    const std::string problem = copy.finder.explain(copy.file);
    throw Error("{}", problem.empty() ? name_ + " was not found; name it with --binary" : problem);
  }
  if (!has_code_segment(*binary) && !files::is_module(*binary)) {
    throw Error("{}: not an ELF program or library with code in it", name_);
  }
  if (copy.file.kernel) {
    // To a recording, the kernel's places are addresses.
    copies_.clear();
    open(std::move(binary));
  } else {
    binary_ = std::move(binary);
    survey();
  }
}

// Symbols and lines are found by path, so a file that was linked or expanded needs one.
void Target::open(std::unique_ptr<files::Binary> binary) {
  is_module_ = files::is_module(*binary);
  std::filesystem::path path = binary->file()->path();
  const std::vector<files::Binary::Section> before = binary->sections();
  if (is_module_ || path.empty()) {
    made_ = Descriptor(memfd_create("binary", MFD_CLOEXEC));
    const std::string bytes = is_module_ ? files::link_module(std::move(binary), name_)
                                         : std::string(as_text(binary->bytes()));
    if (!made_ || !write_all(made_.get(), bytes)) throw system_error("cannot copy " + name_);
    path = fmt::format("/proc/self/fd/{}", made_.get());
    binary = files::Binary::open(path);
    if (binary == nullptr) throw system_error("cannot copy " + name_);
  } else {
    path = std::filesystem::canonical(path);
  }
  binary_ = std::move(binary);
  for (const files::Binary::Section& section : binary_->sections()) {
    if (is_module_ && section.address != 0 && section.size != 0 && section.index < before.size())
      unlinked_[section.file_offset] = before[section.index].file_offset;
  }
  copies_.emplace_back(history::File{.path = path,
                                     .build_id = binary_->build_id(),
                                     .long_name = made_ ? name_ : path.native(),
                                     .short_name = is_module_ ? recorded_module_name(name_)
                                                              : path.filename().native()},
                       files::ImageOptions{.demangle = false});
  survey();
}

void Target::survey() {
  build_ = query::counts::Build::of(*binary_);
  for (const files::Binary::Section& section : binary_->sections()) {
    if (section.name.starts_with(".plt") || section.name == ".iplt") plt_.push_back(&section);
  }
}

bool Target::is_kernel() const {
  const files::Binary::Section* text = binary_->section(".text");
  return is_module_ || (text != nullptr && text->address >> 63 != 0);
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

bool Target::has_lines() const {
  // As below, a download comes last.
  return has_section(".debug_line") ||
         std::any_of(copies_.rbegin(), copies_.rend(),
                     [](const Copy& copy) { return copy.finder.find_dwarf(copy.file) != nullptr; });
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

bool Target::is_namesake(const history::File& recorded) const {
  return recorded.kind == history::File::Kind::kKernel
             ? is_kernel() && !is_module_
             : recorded.short_name == image().file().short_name;
}

uint64_t Target::address_of(uint64_t offset) const {
  for (const files::Segment& segment : image().segments()) {
    const uint64_t inside = offset - segment.file_offset;
    if (segment.executable && inside < segment.file_size) return segment.address + inside;
  }
  return 0;
}

uint64_t Target::unlinked_offset(uint64_t offset) const {
  const auto after = unlinked_.upper_bound(offset);
  if (after == unlinked_.begin()) return offset;
  return offset - std::prev(after)->first + std::prev(after)->second;
}

uint64_t Target::offset_of(uint64_t address) const {
  for (const files::Segment& segment : image().segments()) {
    const uint64_t inside = address - segment.address;
    if (segment.executable && inside < segment.file_size) return segment.file_offset + inside;
  }
  return kOutside;
}

uint64_t Target::address_of_anchor(std::string_view anchor) const {
  if (anchor == query::counts::CountSet::kModuleAnchor) return files::kModuleAddress;
  if (const files::Binary::Section* table = binary_->section(".symtab", SHT_SYMTAB)) {
    for (const files::Binary::ElfSymbol& symbol : binary_->symbols(*table)) {
      if (symbol.name == anchor) return symbol.value;
    }
  }
  throw Error("{} has no symbol {}, by which the recording places the kernel", name_,
              printable(anchor));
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
