#pragma once

#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "isa/instruction.h"
#include "query/calls/functions.h"
#include "query/session.h"
#include "trace/batch.h"

namespace branchline::query::code {

// A place in the code, whichever process ran it. Equal values share one object.
struct Place {
  const calls::Function* function;
  const symbols::Image* image;  // null if nothing is mapped there
  uint64_t position;            // in the terms of Symbol::start

  auto operator<=>(const Place&) const = default;
};

// An instruction that ran.
struct Instruction {
  const Place* place;
  uint64_t offset;  // in Image::bytes()
  Bytes bytes;
  isa::InstructionSet set;
  isa::Instruction decoded;
  uint32_t number;  // dense, but in no fixed order

  // Counts fills these in.
  uint64_t count = 0;
  double time = 0;
  uint64_t taken = 0;
  uint64_t not_taken = 0;
  std::map<const Place*, uint64_t> targets;  // null for those that the trace does not give

  uint64_t position() const { return place->position; }
  // On 32-bit Arm, any branch may have a condition.
  bool is_conditional() const { return decoded.exit == isa::Exit::kConditional || not_taken != 0; }
  bool is_indirect() const {
    return decoded.exit == isa::Exit::kIndirectCall || decoded.exit == isa::Exit::kIndirectJump;
  }
};

// The wanted instructions of a step.
struct Block {
  std::vector<Instruction*> instructions;
  Instruction* branch = nullptr;  // the step's last, if that is a branch and is wanted
  uint32_t number = 0;            // dense, but in no fixed order
  uint64_t runs = 0;
  double time = 0;  // of each of its instructions
};

// The instructions of the wanted functions, as they are met in a trace. It outlasts the decoders,
// so several passes can share it. Safe to use from any thread, under one lock: cache the answers.
class CodeMap {
 public:
  // Is asked once about each function that runs, by one thread at a time.
  using Wanted = std::function<bool(const calls::Function&)>;

  CodeMap(Session& session, calls::Functions& functions, Wanted is_wanted);

  // Null if the step has no wanted instruction.
  Block* block_of(const trace::Step& step, const history::Memory& memory);
  const Place* place_of(uint64_t address, const history::Memory& memory);

  // Only between passes.
  std::deque<Block>& blocks() { return blocks_; }
  const std::deque<Instruction>& instructions() const { return instructions_; }

 private:
  struct Located {
    history::Mapping mapping;
    const symbols::Image* image;
    uint64_t position;
  };

  Located locate(uint64_t address, const history::Memory& memory) const;
  bool wants(const calls::Function& function);
  const Place* intern(const calls::Function& function, const Located& located);
  Instruction* instruction_at(const calls::Function& function, const trace::Step& step,
                              unsigned index, const history::Memory& memory);

  Session& session_;
  calls::Functions& functions_;
  Wanted is_wanted_;
  std::mutex mutex_;
  std::unordered_map<const calls::Function*, bool> verdicts_;
  std::set<Place> places_;
  std::deque<Instruction> instructions_;
  // The kernel changes its code, so one place may have had several.
  std::map<std::pair<const Place*, std::string_view>, Instruction*> by_place_;
  std::deque<Block> blocks_;
  std::map<std::pair<std::vector<Instruction*>, Instruction*>, Block*> by_instructions_;
};

// The address that objdump shows for a position.
uint64_t linked_address(const symbols::Image& image, uint64_t position);
// The position to which a direct branch at `position` leads, if the image has it.
std::optional<uint64_t> target_of(const isa::Instruction& branch, const symbols::Image& image,
                                  uint64_t position);
// "f" or "f+0x12"
std::string name_of(const Place& place);

}  // namespace branchline::query::code
