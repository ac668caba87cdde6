#include "output/profile/target.h"

#include <elf.h>

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "code/binary.h"
#include "code/fetch.h"
#include "code/source_lines.h"

namespace branchline::output::profile {
namespace {

history::File file_at(const std::string& name) {
  const auto binary = code::Binary::open(name);
  if (binary == nullptr) throw Error("--binary {}: not a file that can be read", name);
  const auto is_code = [](const code::Segment& one) {
    return one.executable && one.file_size != 0;
  };
  const code::Binary::Section* text = binary->section(".text");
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

Target::Target(const std::string& path)
    : name_(path), file_(file_at(path)), finder_({.demangle = false}), image_(file_, finder_) {}

bool Target::has_lines() const { return finder_.find_dwarf(file_) != nullptr; }

const code::SourceLines& Target::source_lines() const {
  if (image_.source_lines().empty()) {
    throw Error("{} has no line information; build it with -g, and do not strip it", name_);
  }
  return image_.source_lines();
}

bool Target::is(const code::Image& recorded) const {
  if (const std::string& id = recorded.file().build_id; !id.empty()) {
    // Old recorders pad a short ID with zeros.
    return !build_id().empty() && id.starts_with(build_id()) &&
           id.find_first_not_of('\0', build_id().size()) == std::string::npos;
  }
  // The recording does not say which build ran, so the file that it is decoded with decides.
  const auto decoded = code::Binary::view(recorded.bytes());
  if (recorded.bytes().empty() || decoded == nullptr || decoded->build_id() != build_id())
    return false;
  const auto has_same_code = [&](const code::Segment& segment) {
    const auto code_in = [&](Bytes file) {
      file = file.subspan(std::min<uint64_t>(segment.file_offset, file.size()));
      return file.first(std::min<uint64_t>(segment.file_size, file.size()));
    };
    return !segment.executable ||
           std::ranges::equal(code_in(recorded.bytes()), code_in(image_.bytes()));
  };
  return !build_id().empty() || std::ranges::all_of(image_.segments(), has_same_code);
}

bool Target::is_namesake(const code::Image& recorded) const {
  return recorded.file().short_name == file_.short_name;
}

uint64_t Target::address_of(uint64_t offset) const {
  for (const code::Segment& segment : image_.segments()) {
    const uint64_t inside = offset - segment.file_offset;
    if (segment.executable && inside < segment.file_size) return segment.address + inside;
  }
  return 0;
}

std::optional<code::Instruction> Target::instruction_at(uint64_t offset) const {
  if (offset >= image_.bytes().size()) return std::nullopt;
  return code::decode_instruction(
      image_.bytes().subspan(offset),
      code::instruction_set_for(image_, code::InstructionSet::kOfImage));
}

}  // namespace branchline::output::profile
