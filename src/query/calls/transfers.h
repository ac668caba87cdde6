#pragma once

// Workers boil steps down to the few that can change a stack, so that the part of the work that
// must be done in order sees about one step in five.

#include <cstdint>
#include <memory_resource>
#include <vector>

#include "engine/merger.h"
#include "query/calls/functions.h"
#include "query/calls/thunks.h"
#include "query/filter.h"

namespace branchline::query::calls {

struct Transfer {
  enum class Kind : uint8_t {
    // Branches. `to` lies in `function`.
    kCall,  // `link` is the return address
    kReturn,
    kJump,  // direct, and out of the function
    kIndirectJump,
    kKernelEntry,  // `link` is where the thread should go on
    kKernelExit,
    kBegin,  // of trace
    // Trace ends at `to`. `link` is where it should begin again; 0 if the function was left.
    // For CoreSight, `to` is the last instruction that ran.
    kEnd,
    // The rest also come wherever the trace was cut into runs, so repeating one changes nothing.
    kInside,    // the next instruction is at `to`, in `function`
    kOrigin,    // the next instruction has that `origin`
    kProgress,  // only time and instructions, the last of them at `to`
    kNotice,    // the next Notice is due
  };

  uint64_t time;  // in nanoseconds; 0 if there is none
  uint64_t to;
  uint64_t link;
  union {
    const Function* function;
    const Origin* origin;
  };
  uint32_t instructions;  // since the transfer before
  Kind kind;
  bool at_entry;      // `to` is the function's first instruction
  bool is_interrupt;  // that ends the trace
  Thunk thunk;        // at `to`

  bool is_branch() const { return kind <= Kind::kEnd; }
};

// What is too rare and too large for a Transfer.
struct Notice {
  enum class Kind : uint8_t { kRun, kGap, kSwitchOut, kSwitchIn, kFork, kExec, kExit };

  Kind kind;
  bool selected;  // by the filters
  trace::Context context;
  size_t stream = 0;        // of a run
  std::string_view reason;  // for a gap
  history::Thread parent;   // of a fork
  bool midway = false;      // see is_midway()
};

// Whether a step that comes first in its stream, or after a break, finds a thread already running,
// as in a ring that has wrapped. What that thread did just before is then lost.
bool is_midway(const trace::Batch& batch, const trace::Step& step);

struct Transfers {
  std::vector<Transfer> list;
  std::vector<Notice> notices;
  // With Detail::steps, for each of `list`: the first step that comes after it.
  std::vector<const trace::Step*> steps;
};

struct Detail {
  bool inlined = false;
  bool lines = false;
  bool steps = false;
};

// Each worker has its own.
class TransferExtractor {
 public:
  TransferExtractor(const input::Source& source, symbols::ImageStore& images, const Filter& filter,
                    Functions& functions, Detail detail);

  static bool wants(const perfdata::Record& record);
  using Item = decltype(engine::Window::items)::value_type;
  void extract(std::span<const Item> items, Transfers& out);

 private:
  template <typename Value>
  struct Slot {
    uint64_t address = 0;
    uint64_t version = ~uint64_t{0};
    Value value = {};
  };

  struct Target {
    Extent extent;
    Thunk thunk;
  };

  Target target_at(uint64_t address);
  void take_record(const engine::PlacedRecord& placed);
  void take_run(const engine::Run& run);
  void take_steps(const engine::Run& run, std::span<const trace::Step> steps, bool selected);
  void take_step(const engine::Run& run, const trace::Step& step);
  void take_origins(const trace::Step& step);
  void take_branch(const engine::Run& run, const trace::Step& step);
  Transfer& add(Transfer::Kind kind, uint64_t to, uint64_t link = 0);
  void add_arrival(Transfer::Kind kind, uint64_t to, uint64_t link = 0);
  void add_notice(const Notice& notice);

  const input::Source& source_;
  const input::TraceSource& trace_;
  symbols::ImageStore& images_;
  bool timeless_;
  const Filter& filter_;
  Functions& functions_;
  Detail detail_;
  std::pmr::vector<Slot<Target>> targets_;
  std::vector<Slot<const Origin*>> origins_;

  Transfers* out_ = nullptr;
  history::Memory memory_;
  const trace::Step* next_step_ = nullptr;
  Extent here_;
  const Origin* origin_ = nullptr;
  uint64_t ticks_ = 0;
  uint32_t instructions_ = 0;
};

}  // namespace branchline::query::calls
