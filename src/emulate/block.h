#pragma once

#include <cstdint>

namespace branchline::emulate {

// What a block's last instruction does.
enum class BranchKind : uint8_t {
  kNone,
  kConditional,
  kJump,
  kCall,
  kIndirectJump,
  kIndirectCall,
  kReturn,
  kKernelEntry,  // a system call or a software interrupt
};

constexpr unsigned kMaxBlockInstructions = 512;  // QEMU's limit

// A run of instructions that QEMU translated together, described for any architecture.
// In the channel it is followed by the offset of each instruction, as uint16_t.
//
// Some instructions are *marked*: the plugin notes when it reaches them. They are those that can
// fault, so the last mark reached tells where a block was left early.
struct Block {
  uint64_t address;
  uint64_t target;  // of a direct branch
  uint16_t size;    // in bytes
  uint16_t instructions;
  uint16_t last_offset;
  uint16_t last_mark;  // an instruction's index
  uint16_t cycles;
  BranchKind kind;

  uint64_t end() const { return address + size; }
  uint64_t address_of(unsigned index) const {
    return address + reinterpret_cast<const uint16_t*>(this + 1)[index];
  }
};

}  // namespace branchline::emulate
