#include "query/code/code_map.h"

#include "base/text.h"

namespace branchline::query::code {

CodeMap::CodeMap(Session& session, calls::Functions& functions, Wanted is_wanted)
    : session_(session), functions_(functions), is_wanted_(std::move(is_wanted)) {}

CodeMap::Located CodeMap::locate(uint64_t address, const history::Memory& memory) const {
  const auto mode =
      address >= session_.kernel_start() ? perfdata::CpuMode::kKernel : perfdata::CpuMode::kUser;
  const symbols::Location location = symbols::resolve(session_.images(), memory, address, mode);
  return {location.mapping, location.image,
          location.image != nullptr ? location.position() : address};
}

bool CodeMap::wants(const calls::Function& function) {
  const auto [verdict, is_new] = verdicts_.try_emplace(&function);
  if (is_new) {
    function.shown = true;
    verdict->second = is_wanted_(function);
  }
  return verdict->second;
}

const Place* CodeMap::intern(const calls::Function& function, const Located& located) {
  return &*places_.insert({&function, located.image, located.position}).first;
}

const Place* CodeMap::place_of(uint64_t address, const history::Memory& memory) {
  const calls::Function& function = *functions_.extent_at(memory, address).function;
  const Located located = locate(address, memory);
  const std::lock_guard lock(mutex_);
  function.shown = true;
  return intern(function, located);
}

Instruction* CodeMap::instruction_at(const calls::Function& function, const trace::Step& step,
                                     unsigned index, const history::Memory& memory) {
  const uint64_t address = step.address_of(index);
  const Located located = locate(address, memory);
  if (located.image == nullptr) return nullptr;
  const Place* place = intern(function, located);
  const Bytes bytes = step.block->instruction(index);
  Instruction*& known = by_place_[{place, as_text(bytes)}];
  if (known != nullptr) return known;
  const isa::Instruction plain{.length = static_cast<uint8_t>(bytes.size())};
  return known = &instructions_.emplace_back(
             Instruction{.place = place,
                         .offset = located.image->offset_of(located.mapping, address),
                         .bytes = bytes,
                         .set = step.block->set,
                         .decoded = isa::decode_instruction(bytes, step.block->set).value_or(plain),
                         .number = static_cast<uint32_t>(instructions_.size())});
}

Block* CodeMap::block_of(const trace::Step& step, const history::Memory& memory) {
  const unsigned first = step.last + 1 - step.count;
  // Symbols may have to be loaded, which should not hold up the other workers.
  calls::Extent extent = functions_.extent_at(memory, step.address_of(first));
  const std::lock_guard lock(mutex_);
  bool is_wanted = wants(*extent.function);
  std::vector<Instruction*> instructions;
  Instruction* branch = nullptr;
  for (unsigned index = first; index <= step.last; ++index) {
    if (!extent.covers(step.address_of(index))) {
      extent = functions_.extent_at(memory, step.address_of(index));
      is_wanted = wants(*extent.function);
    }
    Instruction* one = is_wanted ? instruction_at(*extent.function, step, index, memory) : nullptr;
    if (one == nullptr) continue;
    instructions.push_back(one);
    if (index == step.last && (one->decoded.flags & isa::branch::kBranch) != 0) branch = one;
  }
  if (instructions.empty()) return nullptr;
  Block*& known = by_instructions_[{instructions, branch}];
  if (known == nullptr) {
    known = &blocks_.emplace_back(
        Block{std::move(instructions), branch, static_cast<uint32_t>(blocks_.size())});
  }
  return known;
}

uint64_t linked_address(const symbols::Image& image, uint64_t position) {
  if (image.file().kernel) return position;
  for (const files::Segment& segment : image.segments()) {
    const uint64_t offset = position - segment.file_offset;
    if (segment.executable && offset < segment.file_size) return segment.address + offset;
  }
  return position;
}

std::optional<uint64_t> target_of(const isa::Instruction& branch, const symbols::Image& image,
                                  uint64_t position) {
  if (branch.exit > isa::Exit::kCall) return std::nullopt;
  const uint64_t address = linked_address(image, position) + branch.length + branch.displacement;
  if (image.file().kernel) return address;
  if (image.segments().empty()) {
    // The functions of a JIT dump do not lie as they did in memory.
    const symbols::FunctionTable::Part part = image.functions().at(position);
    return address >= part.start && address < part.end ? std::optional(address) : std::nullopt;
  }
  for (const files::Segment& segment : image.segments()) {
    const uint64_t offset = address - segment.address;
    if (segment.executable && offset < segment.file_size) return segment.file_offset + offset;
  }
  return std::nullopt;
}

std::string name_of(const Place& place) {
  const calls::Function& function = *place.function;
  if (place.image == nullptr) return fmt::format("{:#x}", place.position);
  const symbols::Symbol* symbol = function.symbol;
  if (function.role == calls::Role::kStub) symbol = place.image->find_symbol(place.position);
  const uint64_t address = linked_address(*place.image, place.position);
  if (symbol == nullptr) return fmt::format("{}:{:#x}", place.image->short_name(), address);
  const std::string_view name = symbol == function.symbol ? function.name : symbol->name;
  const auto offset = static_cast<int64_t>(address - linked_address(*place.image, symbol->start));
  return offset == 0 ? std::string(name) : fmt::format("{}{:+#x}", name, offset);
}

}  // namespace branchline::query::code
