#pragma once

#include <cstdint>

#include "base/bytes.h"
#include "base/published.h"
#include "isa/instruction.h"

namespace branchline::symbols {
class Image;
}

namespace branchline::trace {

struct Region;

// Instructions up to and including the next branch. Blocks are placed by file offset, so processes
// that load a file at different addresses share them.
//
// Workers share blocks. Until `exit` says that one is decoded, only its offset, number and region
// may be read.
struct alignas(64) Block {
  Block* next[2] = {};  // what follows in memory, and the target of a direct branch
  uint64_t offset = 0;
  uint16_t count = 0;          // of instructions
  uint16_t last_offset = 0;    // of the last instruction, from the first
  isa::BranchFlags flags = 0;  // of the last instruction
  Published<isa::Exit> exit = isa::Exit::kUndecoded;
  // `exit` where a decoder needs to check nothing else, and otherwise kUndecoded. A run of plain
  // jumps and calls is at most kMaxPlainRun long, so it cannot be an endless loop.
  Published<isa::Exit> plain_exit = isa::Exit::kUndecoded;
  uint32_t number = 0;  // counts up from 0, with some left out
  uint8_t last_length = 0;
  isa::InstructionSet set = isa::InstructionSet::kOfImage;
  const uint8_t* code = nullptr;
  const uint16_t* starts = nullptr;  // of each instruction, then the end of the last
  Region* region = nullptr;

  static constexpr int kMaxPlainRun = 8;

  const symbols::Image& image() const;
  uint16_t last() const { return count - 1; }
  bool is_direct() const {
    const isa::Exit known = exit;
    return known == isa::Exit::kJump || known == isa::Exit::kCall;
  }
  Bytes instruction(unsigned index) const {
    return {code + starts[index], code + starts[index + 1]};
  }
  Bytes last_instruction() const { return {code + last_offset, last_length}; }
  // perf's stand-in for PTWRITE on processors without it: a jump over a marker, and then 64
  // conditional branches that spell the value.
  bool starts_emulated_ptwrite() const;
};

// A block at the address where it is loaded.
struct LoadedBlock {
  Block* block;
  uint64_t bias;

  // An address whose block has not been looked up.
  static LoadedBlock at(uint64_t address);

  uint64_t address() const { return block->offset + bias; }
  uint64_t last_address() const { return address() + block->last_offset; }
  LoadedBlock next(bool taken) const { return {block->next[taken ? 1 : 0], bias}; }
};

}  // namespace branchline::trace
