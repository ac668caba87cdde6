#pragma once

// `script -F`: which fields each event's lines have.

#include <array>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "perfdata/event.h"

namespace branchline::perf_compat::script {

enum class Field : uint8_t {
  kComm,
  kTid,
  kPid,
  kTime,
  kCpu,
  kEvent,
  kTrace,
  kIp,
  kSym,
  kDso,
  kAddr,
  kSymOffset,
  kSourceLine,
  kPeriod,
  kInterruptRegisters,
  kUserRegisters,
  kBranchStack,
  kBranchStackSymbols,
  kBranchStackOffsets,
  kBranchCode,
  kBranchCodeAsText,  // which --xed adds to that
  kSourceCode,
  kDataSource,
  kWeight,
  kBpfOutput,
  kCallIndent,
  kInsn,
  kInsnLength,
  kDisassembly,
  kSynth,
  kPhysAddr,
  kMisc,
  kIpc,
  kDataPageSize,
  kCodePageSize,
  kInstructionLatency,
  kGuest,  // machine_pid and vcpu, which print nothing for the host
};

class FieldSet {
 public:
  constexpr FieldSet() = default;
  constexpr FieldSet(std::initializer_list<Field> fields) {
    for (const Field field : fields) set(field, true);
  }

  constexpr bool has(Field field) const { return (bits_ & bit(field)) != 0; }
  constexpr bool has_any(FieldSet fields) const { return (bits_ & fields.bits_) != 0; }
  constexpr bool empty() const { return bits_ == 0; }
  constexpr void set(Field field, bool on) {
    bits_ = on ? bits_ | bit(field) : bits_ & ~bit(field);
  }
  constexpr void add(FieldSet fields) { bits_ |= fields.bits_; }

 private:
  static constexpr uint64_t bit(Field field) { return uint64_t{1} << static_cast<int>(field); }

  uint64_t bits_ = 0;
};

// How one event's samples are printed.
struct Layout {
  FieldSet fields;
  std::string name;  // padded as the `event` field shows it
  bool flags = false;
  bool is_branch = false;        // printed as "from => to"
  bool addr_is_code = false;     // so it has a symbol and a file
  bool shows_callchain = false;  // in place of the one address

  bool has(Field field) const { return fields.has(field); }
};

class FieldChoice {
 public:
  FieldChoice();

  // One -F option: "ip,sym", "+flags,-dso" or "hw:comm". Throws UsageError.
  void apply(std::string_view text);
  // Shows instructions as text wherever they would be shown as bytes.
  void disassemble();

  bool any_has(Field field) const;

  struct Events {
    std::span<const perfdata::Event* const> all;
    size_t known_at_start;  // perf sees the rest one by one, and then applies other rules
    bool has_trace;
    bool hide_callchains;
  };
  // By Event::index. Throws Error if a field that was asked for was not recorded.
  std::vector<Layout> layouts(const Events& events) const;

 private:
  // perf keeps a choice for each type of event.
  struct TypeChoice {
    FieldSet fields;
    FieldSet asked;
    FieldSet refused;
    bool chosen = false;
  };
  static constexpr size_t kTypes = 8;

  static void drop_unrecorded(TypeChoice& choice, const perfdata::Event& event, bool has_trace);

  std::array<TypeChoice, kTypes> types_;
  bool flags_ = false;
};

}  // namespace branchline::perf_compat::script
