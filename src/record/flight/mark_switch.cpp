#include "record/flight/mark_switch.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include "files/binary.h"
#include "perfdata/marks.h"
#include "record/existing.h"

namespace branchline::record {
namespace {

// Any value but 0 would do. This one tells our flag from what may be there once a library has gone.
constexpr int32_t kOn = 0x6b72616d;

}  // namespace

MarkSwitch::MarkSwitch(int32_t pid) {
  for (const CodeMap& map : read_code_maps(pid)) {
    const auto binary = files::Binary::open(path_of_mapped(pid, map));
    const auto* section = binary ? binary->section(perfdata::marks::kFlagSection) : nullptr;
    if (section == nullptr) continue;
    for (const files::Segment& code : binary->segments()) {
      if (!code.executable || code.file_offset - map.offset >= map.size) continue;
      const uint64_t bias = map.start + (code.file_offset - map.offset) - code.address;
      // Each source file that has the header adds a flag, and the linker chooses one.
      for (uint64_t at = 0; at + sizeof kOn <= section->size; at += sizeof kOn) {
        flags_.push_back(bias + section->address + at);
      }
    }
  }
  if (flags_.empty()) return;
  memory_ = Descriptor(open(fmt::format("/proc/{}/mem", pid).c_str(), O_RDWR | O_CLOEXEC));
  change(0, kOn);
}

MarkSwitch::~MarkSwitch() { change(kOn, 0); }

void MarkSwitch::change(int32_t from, int32_t to) const {
  for (const uint64_t flag : flags_) {
    const auto address = static_cast<off_t>(flag);
    int32_t value = 0;
    if (pread(memory_.get(), &value, sizeof value, address) != sizeof value) continue;
    if (value == from && pwrite(memory_.get(), &to, sizeof to, address) < 0) return;
  }
}

}  // namespace branchline::record
