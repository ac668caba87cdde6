#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <ctime>

#include "emulate/block.h"
#include "emulate/range_map.h"

// The memory that the recorder shares with the plugin in every emulated process. Each thread logs
// into a ring of its own, so whatever it logged is there even after a crash or SIGKILL.
//
// A word in a ring is a visit (a block, and the last mark reached in it) or starts a message.
namespace branchline::emulate {

constexpr uint64_t kRingWords = 1 << 16;
constexpr uint64_t kRingBatch = kRingWords / 4;  // the plugin checks for room this often
constexpr uint32_t kMaxThreads = 4096;           // alive at once
constexpr uint64_t kBlockSpace = 1 << 30;

constexpr uint64_t visit(uint64_t block_offset, unsigned mark) { return block_offset << 16 | mark; }
constexpr unsigned mark_of(uint64_t visit) { return visit % kMaxBlockInstructions; }

enum class Notice : uint8_t {
  kExec,         // a new program starts. first, second: its name
  kThreadStart,  //
  kFork,         // sent by parent and child alike. first: the parent's tid; second: the child
  kRename,       // first, second: the name
  kSystemCall,   // a CallStart
  kCallNumber,   // first: of that call; second: its machine, as EM_*
  kCloning,      // the call makes a thread
  kCloned,       // first: that thread; second: where the C library keeps its ID
  kAlsoCloses,   // first: a Condition, which the call brings about too
  kFound,        // first: a Condition that has let the call return
  kUntraced,     // the call executes a program that will not be traced
  kResume,       // a CallEnd
  kSignal,       // first: the address of the instruction that it came before; second: its number
  kStackSwitch,  // first: the next block, which moves the stack pointer from second to third
  kMapped,       // first, second: new code's range, or an address in it and 0; third: a MapSource.
                 // The thread awaits Ring::code
  kAboutToRun,   // first: an address
  kCheckpoint,   // first: CLOCK_MONOTONIC; second: the processor's counter. The thread waits
  kExit,         // first: whether the whole process does
  kDies,         // first: the signal that the thread has got, and that ends its process

  // A WatchedFunction starts. first: its address; second: its first argument; third: the real time.
  kJoins,
  kSetsTimer,
  kParksGoroutine,
  kRunsGoroutine,
};

// A function in which a thread may wait without a system call.
struct WatchedFunction {
  uint64_t address = 0;
  Notice notice{};
};
using WatchedFunctions = std::array<WatchedFunction, 8>;  // of one file

// The file of a mapping whose range is known.
struct MapSource {
  static constexpr unsigned kOffsetBits = 40;  // in pages
  static constexpr uint64_t kPageSize = 4096;

  constexpr uint64_t word() const {
    return static_cast<uint64_t>(descriptor + 1) << kOffsetBits | offset / kPageSize;
  }
  static constexpr MapSource from_word(uint64_t word) {
    return {static_cast<int>(word >> kOffsetBits) - 1,
            word % (uint64_t{1} << kOffsetBits) * kPageSize};
  }

  int descriptor = -1;  // of anonymous memory
  uint64_t offset = 0;
};

struct Message {
  static constexpr uint64_t kFlag = uint64_t{1} << 63;
  static constexpr uint64_t kWords = 4;

  // The ticket orders the messages of all threads.
  static constexpr uint64_t header_for(Notice notice, uint64_t ticket) {
    return kFlag | ticket << 8 | static_cast<uint8_t>(notice);
  }
  Notice notice() const { return static_cast<Notice>(header & 0xff); }
  uint64_t ticket() const { return (header & ~kFlag) >> 8; }

  uint64_t header;
  uint64_t first;
  uint64_t second;
  uint64_t third;
};

// Wakes a sleeper in another process.
class Doorbell {
 public:
  uint32_t count() const { return count_.load(); }

  void ring() {
    ++count_;
    syscall(SYS_futex, &count_, FUTEX_WAKE, 1, nullptr, nullptr, 0);
  }

  // Sleeps unless it has rung since count() gave `seen`.
  void wait(uint32_t seen, long milliseconds) {
    const timespec limit{0, milliseconds * 1'000'000};
    syscall(SYS_futex, &count_, FUTEX_WAIT, seen, &limit, nullptr, 0);
  }

 private:
  std::atomic<uint32_t> count_;
};

struct Ring {
  // Written by the thread.
  alignas(64) std::atomic<uint64_t> head;
  uint64_t current;  // the visit in progress, or 0

  alignas(64) std::atomic<int32_t> tid;  // 0 while the ring is free
  int32_t pid;

  // Written by the recorder.
  std::atomic<uint64_t> tail;
  AddressRange code;           // the answer to kMapped
  bool is_jit_dump;            // likewise
  WatchedFunctions functions;  // likewise
  Doorbell drained;

  alignas(64) uint64_t words[kRingWords];
};

// Starts as zeros. Only the pages in use take memory.
struct Channel {
  int32_t recorder;
  std::atomic<bool> closed;
  std::atomic<uint32_t> untraced_threads;
  std::atomic<uint32_t> rings_used;
  std::atomic<uint64_t> next_ticket;
  std::atomic<uint64_t> block_bytes;
  Doorbell work;
  // By a socket's inode, which has 32 bits: that number, above the inode of its peer.
  std::atomic<uint64_t> socket_peers[1 << 16];

  Ring rings[kMaxThreads];
  alignas(Block) uint8_t blocks[kBlockSpace + sizeof(Block) + 2 * kMaxBlockInstructions];

  // In bounds for any word, since a wild program can write here.
  const Block& block_of(uint64_t visit) const {
    return *reinterpret_cast<const Block*>(blocks +
                                           ((visit >> 16) & (kBlockSpace - alignof(Block))));
  }
};

}  // namespace branchline::emulate
