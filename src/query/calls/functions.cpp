#include "query/calls/functions.h"

#include <elf.h>

#include <algorithm>
#include <vector>

#include "base/text.h"
#include "isa/instruction.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::query::calls {
namespace {

using Symbol = symbols::FunctionTable::Function;

std::string_view without_version(std::string_view name) {
  const size_t at = name.find('@');
  return at != 0 && name.find(' ') == name.npos ? name.substr(0, at) : name;
}

std::string_view base_name(std::string_view path) { return path.substr(path.rfind('/') + 1); }

Role role_of(const symbols::Image& image, const Symbol& symbol) {
  Role role = calls::role_of(without_version(symbol.name));
  for (const auto& alias : image.symbols().aliases(symbol.start)) {
    if (role == Role::kPlain) role = calls::role_of(without_version(alias.linkage_name));
  }
  return role;
}

bool is_same_source(const symbols::SourceFrame& one, const symbols::SourceFrame& other) {
  return one.name == other.name && one.declared_line == other.declared_line &&
         base_name(one.declared_file) == base_name(other.declared_file);
}

// Fills in `block` and `decides`. A long block is cut, to bound the work.
void find_block(const symbols::Image& image, uint64_t offset, Origin& origin) {
  constexpr uint64_t kLongest = 256;
  using isa::Exit;
  using isa::InstructionSet;
  const uint16_t machine = image.machine();
  const InstructionSet set = machine == EM_AARCH64 ? InstructionSet::kA64
                             : machine == EM_386   ? InstructionSet::kX86Bits32
                                                   : InstructionSet::kX86Bits64;
  const Bytes bytes = image.bytes();
  origin.block = offset;
  origin.decides = machine == EM_ARM;  // whose instruction set only the trace knows
  while (machine != EM_ARM && origin.block < bytes.size()) {
    const auto instruction = isa::decode_instruction(bytes.subspan(origin.block), set);
    if (!instruction) return;
    if (instruction->exit != Exit::kRunOn) {
      origin.decides = origin.block == offset && instruction->exit != Exit::kJump;
      return;
    }
    if (origin.block % kLongest + instruction->length >= kLongest) return;
    origin.block += instruction->length;
  }
}

}  // namespace

Functions::Functions(symbols::ImageStore& images, uint64_t kernel_start)
    : images_(images), kernel_start_(kernel_start) {}

const Function& Functions::named(std::string_view name, Role role) {
  const std::lock_guard lock(mutex_);
  return made_up(name, role);
}

Function& Functions::add(std::string_view name, Role role) {
  return functions_.emplace_back(Function{.name = std::string(name),
                                          .index = static_cast<uint32_t>(functions_.size()),
                                          .role = role,
                                          .bare_name = std::string(name)});
}

const Function& Functions::made_up(std::string_view name, Role role) {
  auto& known = by_name_[role];
  if (const auto found = known.find(name); found != known.end()) return *found->second;
  const Function& function = add(name, role);
  known.emplace(function.bare_name, &function);
  return function;
}

// Without a symbol, all of the image's code that is in no function.
Function& Functions::function_of(const symbols::Image& image, const Symbol* symbol) {
  Function*& known = by_symbol_[{&image, symbol}];
  if (known != nullptr) return *known;
  if (symbol == nullptr) {
    const std::string_view file = image.short_name();
    Function& rest =
        add(file.starts_with('[') ? std::string(file) : fmt::format("[{}]", file), Role::kPlain);
    rest.identity.image = &image;
    return *(known = &rest);
  }
  const bool has_version =
      !symbol->linkage_name.empty() && symbol->kind != symbols::SymbolTable::Kind::kGenerated;
  std::string_view name = has_version ? without_version(symbol->name) : symbol->name;
  // glibc's debug symbols add such an alias to a name that is in its source.
  constexpr std::string_view kHiddenAlias = "__GI_";
  if (name.starts_with(kHiddenAlias)) name.remove_prefix(kHiddenAlias.size());
  Function& function = add(name, role_of(image, *symbol));
  function.identity = symbols::Identity::of(image, *symbol);
  function.symbol = symbol;
  return *(known = &function);
}

const Function& Functions::met_at(const symbols::Image& image, const Symbol* symbol,
                                  uint64_t position) {
  Function& function = function_of(image, symbol);
  if (!function.position) function.position = position;
  return function;
}

const Function& Functions::at(const history::File& file, uint64_t position) {
  const symbols::Image& image = images_.image(file);
  const Symbol* const symbol = image.functions().at(position).function;
  const std::lock_guard lock(mutex_);
  return met_at(image, symbol, position);
}

const Function& Functions::function_of(const symbols::Image& image,
                                       const symbols::SourceFrame& frame) {
  const std::string_view file = base_name(frame.declared_file);
  const Function*& known = by_source_[{&image, frame.name, file, frame.declared_line}];
  if (known != nullptr) return *known;
  std::vector<const Symbol*> bodies = image.functions().named(frame.name);
  std::erase_if(bodies, [&](const Symbol* body) {
    const std::vector<symbols::SourceFrame> frames = image.source_lines().frames_at(body->start);
    return frames.empty() || !is_same_source(frames.back(), frame);
  });
  if (bodies.size() == 1) return *(known = &function_of(image, bodies[0]));

  const std::string name = printable(symbols::demangle(frame.name));
  Function& function = add(name, calls::role_of(name));
  function.identity = {&image, frame.name, printable(file),
                       printable(fmt::format("{}:{}", file, frame.declared_line))};
  return *(known = &function);
}

// `frames` starts with the copy, and goes on with what it was inlined into.
const Inlined* Functions::copy_of(const symbols::Image& image,
                                  std::span<const symbols::SourceFrame> frames,
                                  const Inlined* outer) {
  const auto [entry, is_new] = inlined_.try_emplace({&image, outer, frames[0].copy});
  if (is_new) {
    const symbols::SourceLine& call = frames[1].at;
    entry->second = {
        &function_of(image, frames[0]),  outer,     outer != nullptr ? outer->depth + 1 : 1,
        frames[0].is_part_of(frames[1]), call.file, call.line};
  }
  return &entry->second;
}

Functions::MappedAddress Functions::place_of(const history::Memory& memory,
                                             uint64_t address) const {
  const history::Mapping mapping =
      address >= kernel_start_ ? memory.find_kernel(address) : memory.find_user(address);
  if (mapping.file == nullptr) return {};
  const bool by_address = mapping.file->kind == history::File::Kind::kModule;
  return {mapping, &images_.image(*mapping.file),
          by_address ? address : address - mapping.start + mapping.file_offset};
}

Extent Functions::extent_at(const history::Memory& memory, uint64_t address) {
  const auto [mapping, image, position] = place_of(memory, address);
  if (image == nullptr) return {&named("[unknown]", Role::kPlain), address, 1};
  const std::optional<symbols::FunctionTable::Part> stubs = image->functions().stubs_at(position);
  const symbols::FunctionTable::Part part = stubs ? *stubs : image->functions().at(position);

  constexpr uint64_t kReach = 1 << 30;
  const uint64_t before = std::min({position - part.start, address - mapping.start, kReach});
  const uint64_t after = std::min({part.end - position, mapping.end - address, kReach});
  const std::lock_guard lock(mutex_);
  return {stubs ? &made_up("[plt]", Role::kStub) : &met_at(*image, part.function, position),
          address - before, static_cast<uint32_t>(before + after),
          part.function != nullptr && part.function->start == position - before};
}

const Origin& Functions::origin_at(const history::Memory& memory, uint64_t address, bool inlined,
                                   bool line) {
  const auto [mapping, image, position] = place_of(memory, address);
  symbols::SourceLine source;
  std::vector<symbols::SourceFrame> frames;
  if (image != nullptr && line) source = image->source_lines().line_at(position);
  if (image != nullptr && inlined) frames = image->source_lines().frames_at(position);
  Origin origin = {nullptr, source.file, source.line};
  if (!frames.empty()) find_block(*image, image->offset_of(mapping, address), origin);

  const std::lock_guard lock(mutex_);
  for (size_t depth = 1; depth < frames.size(); ++depth) {
    const std::span<const symbols::SourceFrame> outwards = std::span(frames).last(depth + 1);
    origin.inlined = copy_of(*image, outwards, origin.inlined);
    if (depth < 64 && outwards[0].entry == position) origin.entries |= uint64_t{1} << depth;
  }
  return *origins_.insert(origin).first;
}

uint64_t Functions::landing_pad(const history::Memory& memory, uint64_t return_address) {
  const auto [mapping, image, position] = place_of(memory, return_address - 1);
  const auto pad = image != nullptr ? image->functions().landing_pad(position) : std::nullopt;
  return pad ? *pad - position + return_address - 1 : 0;
}

const symbols::SymbolTable::Entry* Functions::symbol_at(const history::Memory& memory,
                                                        uint64_t address) const {
  const auto [mapping, image, position] = place_of(memory, address);
  return image != nullptr ? image->functions().at(position).function : nullptr;
}

void Functions::forget_shown() {
  for (const Function& function : functions_) function.shown = false;
}

void Functions::tell_apart() {
  const auto takes_part = [](const Function& one) {
    return one.shown && one.identity.image != nullptr;
  };
  std::vector<symbols::Namesake> names;
  for (const Function& function : functions_) {
    if (takes_part(function)) names.push_back({function.identity, function.bare_name});
  }
  symbols::tell_apart(names);
  auto next = names.begin();
  for (Function& function : functions_) {
    if (takes_part(function)) function.name = std::move(next++->name);
  }
}

}  // namespace branchline::query::calls
