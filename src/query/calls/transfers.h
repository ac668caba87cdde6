#pragma once

// Workers boil steps down to the few that can change a stack, so that the part of the work that
// must be done in order sees about one step in five.

#include <cstdint>
#include <memory>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "base/growing_array.h"
#include "base/published.h"
#include "engine/merger.h"
#include "perfdata/excerpt_notes.h"
#include "query/calls/functions.h"
#include "query/calls/pieces.h"
#include "query/calls/slice.h"
#include "query/calls/thread.h"
#include "query/calls/thunks.h"
#include "query/filter.h"

namespace branchline::query::calls {

struct Transfer {
  enum class Kind : uint8_t {
    // Branches. `to` lies in `function`.
    kCall,  // `link` is the return address
    kReturn,
    kJump,          // direct, and out of the function. `link` is the address after it
    kIndirectJump,  // likewise, unless it is a transaction's abort
    kKernelEntry,   // `link` is where the thread should go on
    kKernelExit,
    kBegin,  // of trace
    // Trace ends at `to`. `link` is where it should begin again; 0 if the function was left.
    // For CoreSight, `to` is the last instruction that ran.
    kEnd,
    // The rest also come wherever the trace was cut into runs, so repeating one changes nothing.
    kInside,    // the next instruction is at `to`, in `function`
    kOrigin,    // the next instruction has that `origin`
    kProgress,  // only time and instructions, the last of them at `to`
    kNotice,    // `link` is the index of a Notice
  };

  uint64_t time;  // in nanoseconds; 0 if there is none
  uint64_t to;
  uint64_t link;
  union {
    const Function* function;
    const Origin* origin;
    SystemCall call;  // with Away::kSystemCall
  };
  uint32_t instructions;  // since the transfer before
  Kind kind;
  bool at_entry;  // `to` is the function's first instruction
  Away away;      // of kEnd
  Thunk thunk;    // at `to`

  bool is_branch() const { return kind <= Kind::kEnd; }
  bool is_interrupt() const { return away >= Away::kInterrupt; }
};

// What is too rare and too large for a Transfer.
struct Notice {
  enum class Kind : uint8_t {
    kRun,
    kGap,
    kFork,
    kExec,
    kExit,
    kStack,  // as an archive of a window has stored it
    // The rest concern no other thread.
    kSystemCall,  // names the one that the thread is in
    kSwitchOut,
    kPreemption,
    kSwitchIn,
  };

  Kind kind;
  bool selected;  // by the filters
  trace::Context context;
  size_t stream = 0;           // of a run
  std::string_view reason;     // for a gap
  history::Thread parent;      // of a fork
  bool midway = false;         // see is_midway()
  bool goes_on = false;        // the run is the rest of the one before it in the list
  history::Moment moment = 0;  // of a record
  SystemCall call{};
  std::shared_ptr<const perfdata::StackNote> stack;
};

// Whether a step that comes first in its stream, or after a break, finds a thread already running,
// as in a ring that has wrapped. What that thread did just before is then lost.
bool is_midway(const trace::Batch& batch, const trace::Step& step);

// Transfers that can be taken at once, as CallSums: see subtrees.h.
struct Subtree {
  uint32_t first;
  uint32_t end;
  uint32_t first_node;
  uint32_t end_node;
  const Function* caller;  // that has to be on top of the stack; null for any
  // From the first transfer to the last.
  uint64_t time = 0;
  uint64_t instructions = 0;
  uint64_t address = 0;             // for Thread::address; 0 leaves that as it is
  std::optional<bool> interrupted;  // whether that is why trace last ended, if it did
  uint32_t first_slice = 0;
  uint32_t end_slice = 0;
  bool is_taken = false;
};

// What a stream has come to, for those who take samples from the middle of it.
struct StreamProgress {
  size_t stream = 0;
  uint64_t instructions = 0;
  std::optional<uint64_t> frequency;

  void fields(auto& io) { io(stream, instructions, frequency); }
};

struct Transfers {
  struct Part {
    uint32_t first = 0;
    uint32_t end = 0;
  };

  std::vector<Transfer> list;
  std::vector<Part> parts;  // of the list, for each item of the window
  std::vector<Notice> notices;
  // With Detail::steps, for each of `list`: the first step that comes after it.
  std::vector<const trace::Step*> steps;
  std::vector<StreamProgress> progress;  // in this window; a stream may come more than once
  std::vector<Subtree> subtrees;         // in the order of the list
  std::vector<CallSums::Node> nodes;
  std::vector<Slice> slices;   // for LongCalls::add()
  GrowingArray<Piece> pieces;  // if the extractor has a PieceTable

  void clear();
};

struct Detail {
  bool inlined = false;
  bool lines = false;
  bool steps = false;
};

class PathEffects;
class PathEntry;

// Each worker has its own.
class TransferExtractor {
 public:
  // `paths` is needed for trails. It points into all the extractors that share it.
  TransferExtractor(const input::Source& source, symbols::ImageStore& images, const Filter& filter,
                    Functions& functions, Detail detail, PathEffects* paths = nullptr,
                    PieceTable* pieces = nullptr);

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

  struct KnownStep {
    const trace::Block* block = nullptr;
    uint16_t last = 0;
    uint16_t count = 0;
    uint32_t code = 0;
  };

  struct OpenRun {
    size_t stream;
    int32_t tid;
    uint32_t item;
  };

  // strands.cpp
  void take_records_and_link_runs(std::span<const Item> items);

  // trails.cpp
  void take_trail(const engine::Run& run, const trace::Step& trail);
  std::span<const trace::Step> unfold(const uint64_t* word, uint64_t time);
  template <bool kListsPieces>
  const uint64_t* follow_paths(const uint64_t* word, const uint64_t* last);
  bool has_fixed_functions(const trace::Step& step, bool with_target) const;
  void learn_path(const engine::Run& run, const uint64_t* word);

  // transfers.cpp
  Target target_at(uint64_t address);
  const Target& slot_for(uint64_t address);
  uint64_t nanoseconds() const {
    return timeless_ || ticks_ == 0 ? 0 : trace_.scale.to_nanoseconds(ticks_);
  }
  uint64_t last_address(const engine::Run& run, std::span<const trace::Step> steps);
  void take_record(const engine::PlacedRecord& placed);
  void take_run(const engine::Run& run);
  void take_steps(const engine::Run& run, std::span<const trace::Step> steps, bool selected);
  void take_step(const engine::Run& run, const trace::Step& step);
  void take_origins(const trace::Step& step);
  void take_end(const engine::Run& run, const trace::Step& step);
  void take_branch(const engine::Run& run, const trace::Step& step);
  Transfer& add(Transfer::Kind kind, uint64_t to, uint64_t link = 0);
  void add_arrival(Transfer::Kind kind, uint64_t to, uint64_t link = 0);
  void add_notice(const Notice& notice);
  void add_piece(const trace::Step& step);

  const input::Source& source_;
  const input::TraceSource& trace_;
  symbols::ImageStore& images_;
  bool timeless_;
  const Filter& filter_;
  Functions& functions_;
  Detail detail_;
  std::pmr::vector<Slot<Target>> targets_;
  std::vector<Slot<const Origin*>> origins_;

  std::vector<uint32_t> next_runs_;  // by item
  std::vector<OpenRun> open_runs_;

  PathEffects* paths_;
  const trace::NumberedTrailTable* table_ = nullptr;
  Published<PathEntry>* entries_ = nullptr;  // of that table
  std::pmr::monotonic_buffer_resource arena_;
  std::vector<trace::Step> unfolded_;
  Transfers learnt_;

  PieceTable* pieces_;
  bool takes_paths_ = true;  // of `table_`, or else their steps
  std::vector<KnownStep> known_steps_;

  Transfers* out_ = nullptr;
  std::optional<bool> selected_;  // of the run before, if this one goes on from it
  StreamProgress progress_;
  history::Memory memory_;
  const trace::Step* next_step_ = nullptr;
  Extent here_;
  const Origin* origin_ = nullptr;
  uint64_t ticks_ = 0;
  uint32_t instructions_ = 0;
};

}  // namespace branchline::query::calls
