#pragma once

// A random x86-64 program for tests. Direct jumps and calls only go forward, so none loops alone.

#include <cstdint>
#include <initializer_list>
#include <random>
#include <vector>

#include "isa/instruction.h"

namespace branchline::formats::pt {

struct RandomProgram {
  struct Block {
    uint64_t offset;
    unsigned nops;  // before its branch
    isa::Exit exit;
    size_t target;  // a block, for a direct branch
    size_t function;
    unsigned percent_taken;
  };

  static constexpr size_t kFunctions = 12;
  static constexpr size_t kBlocksInFunction = 8;

  std::vector<Block> blocks;
  std::vector<uint8_t> bytes;

  static size_t entry_of(size_t function) { return function * kBlocksInFunction; }

  explicit RandomProgram(std::mt19937& random) {
    uint64_t offset = 0;
    for (size_t index = 0; index < kFunctions * kBlocksInFunction; ++index) {
      blocks.push_back(make_block(index, offset, random));
      offset += blocks.back().nops + opcode_of(blocks.back().exit).size() +
                (blocks.back().exit <= isa::Exit::kCall ? 4 : 0);
    }
    for (const Block& block : blocks) {
      bytes.insert(bytes.end(), block.nops, 0x90);
      for (const uint8_t byte : opcode_of(block.exit)) bytes.push_back(byte);
      if (block.exit > isa::Exit::kCall) continue;
      const uint64_t distance = blocks[block.target].offset - (bytes.size() + 4);
      for (int byte = 0; byte < 4; ++byte) bytes.push_back(distance >> 8 * byte);
    }
  }

 private:
  static std::vector<uint8_t> opcode_of(isa::Exit exit) {
    switch (exit) {
      using enum isa::Exit;
      case kConditional: return {0x0f, 0x85};
      case kJump: return {0xe9};
      case kCall: return {0xe8};
      case kReturn: return {0xc3};
      case kIndirectJump: return {0xff, 0xe0};
      case kIndirectCall: return {0xff, 0xd0};
      default: return {0x0f, 0x05};
    }
  }

  // The first function never returns, and the last calls none.
  static Block make_block(size_t index, uint64_t offset, std::mt19937& random) {
    using enum isa::Exit;
    constexpr isa::Exit kExits[] = {kConditional, kConditional, kConditional,  kConditional,
                                    kConditional, kConditional, kJump,         kCall,
                                    kCall,        kCall,        kIndirectJump, kIndirectCall};
    const size_t function = index / kBlocksInFunction;
    const size_t later_blocks = entry_of(function + 1) - index - 1;
    const size_t later_functions = kFunctions - function - 1;
    Block block{offset,
                static_cast<unsigned>(random() % 200 == 0 ? 1100 : random() % 5),
                random() % 40 == 0 ? kFar : kExits[random() % std::size(kExits)],
                entry_of(function) + random() % kBlocksInFunction,
                function,
                static_cast<unsigned>(random() % 90)};
    if (later_blocks == 0) block.exit = function == 0 ? kIndirectJump : kReturn;
    if (later_functions == 0 && (block.exit == kCall || block.exit == kIndirectCall)) {
      block.exit = kConditional;
    }
    if (block.exit == kJump) block.target = index + 1 + random() % later_blocks;
    if (block.exit == kCall) block.target = entry_of(function + 1 + random() % later_functions);
    if (block.exit == kCall && block.target == index + 1) block.exit = kConditional;
    return block;
  }
};

}  // namespace branchline::formats::pt
