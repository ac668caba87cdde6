#pragma once

// What only later trace tells of a stack. One pass notes it, and the next has it from the start.

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <vector>

#include "query/calls/clock.h"
#include "query/calls/suspended.h"
#include "query/calls/thread.h"

namespace branchline::query::calls {

// One stack's time on a thread: from where it is first seen or resumed, until it is suspended or
// lost. Its number is the token of the stack that it leaves behind.
struct Turn {
  enum class Kind : uint8_t {
    kFirstSight,  // of a thread, or after a gap
    kCoroutine,   // that starts here
    kResumed,
  };
  enum class Fate : uint8_t { kNone, kResumed, kConfused };

  uint64_t instructions;  // of the thread, at the start
  uint64_t start;
  uint64_t end = 0;
  // The frames from before the turn that it came back to. After match_turns(), all that are known.
  Chains::Id found = Chains::kEmpty;
  // The frames that it left suspended, down to the last that it came back to.
  Chains::Id left = Chains::kEmpty;
  Token before = kNoToken;  // the stack's turn before this one
  uint32_t thread;
  uint32_t process;
  Kind kind;
  Fate fate = Fate::kNone;
  bool stays_with_thread = false;
  bool lost_bottom = false;  // it unwound past all known frames, so `left` does not join `found`
  bool after_loss = false;   // its process may have stacks that the trace did not see suspended

  // What the last pass reads.
  void fields(auto& io) { io(instructions, found, before, kind, fate); }
};

// A thread's stack in a system call that may have made a process.
struct Fork {
  Token turn;
  uint32_t found;  // how much of the turn's chain `frames` covers
  Chains::Id frames;
};

// A longjmp that did not go to the innermost frame that fits, or may not have.
struct LongJump {
  size_t deeper = 0;  // how many more frames it left
  // If trace never tells: Doubt::outermost() of the doubt that it began, from that innermost frame.
  std::optional<ptrdiff_t> outermost;

  void fields(auto& io) { io(deeper, outermost); }
};

// These change how a pass works, so it starts again when it learns one.
struct Rules {
  bool notes_switches = false;         // as the first returns did not always tell the stack
  std::set<uint32_t> moving;           // processes that move coroutines between threads
  std::set<const Function*> switches;  // of stacks, beyond those known by name
  std::set<const Function*> forks;     // the same
  // Where a thread stayed in the kernel, by when that began, and neither a switch nor a return told
  // for how long. Only later passes read it.
  std::set<std::pair<ThreadKey, uint64_t>> unended;

  void fields(auto& io) { io(notes_switches, moving, switches, forks, unended); }
};

struct Hindsight {
  Chains chains;
  std::deque<Turn> turns;
  std::map<ThreadKey, std::vector<Token>> turns_of;
  // By parent, in order.
  std::map<ThreadKey, std::vector<Fork>> forks;
  std::map<ThreadKey, std::vector<ThreadKey>> children;
  std::map<LongJumpKey, LongJump> long_jumps;
  bool tells_more = false;  // than the pass that noted it knew in time

  // What the last pass reads.
  void fields(auto& io) { io(chains, turns, turns_of, long_jumps); }
};

// Works out which turn each one follows, and the frames below it.
void match_turns(Hindsight& hindsight, Clock clock);
// Gives each child process the stack that its parent had. Returns the functions in which a child
// began, and in which its parent's stack was not noted.
std::set<const Function*> match_forks(Hindsight& hindsight);

}  // namespace branchline::query::calls
