#pragma once

#include <cstdint>

// What the plugin tells of a system call, so that the recorder can give it its time.
namespace branchline::emulate {

// Something that a call may wait for, or bring about.
class Condition {
 public:
  enum class Kind : uint8_t {
    kNone,
    kOutside,    // nothing that a traced thread is known to bring about: a clock, a disk, a user
    kFutex,      // its address
    kLock,       // the same, where the futex is a lock
    kThreadEnd,  // the thread
    kChildEnd,   // the parent
    kSignal,     // the thread or process that gets it
    kPipeData,   // the pipe's inode
    kPipeRoom,   // likewise
    kTraffic,    // on any socket or the like, since its other end is not known
  };

  constexpr Condition(Kind kind = Kind::kNone, uint64_t value = 0)
      : word_(static_cast<uint64_t>(kind) << kKindShift | (value & kValueMask)) {}
  static constexpr Condition from_word(uint64_t word) {
    return {static_cast<Kind>(word >> kKindShift), word};
  }

  constexpr uint64_t word() const { return word_; }
  constexpr Kind kind() const { return static_cast<Kind>(word_ >> kKindShift); }
  constexpr uint64_t value() const { return word_ & kValueMask; }
  constexpr explicit operator bool() const { return kind() != Kind::kNone; }

 private:
  static constexpr unsigned kKindShift = 56;
  static constexpr uint64_t kValueMask = (uint64_t{1} << kKindShift) - 1;

  uint64_t word_;
};

// Real times are CLOCK_MONOTONIC's, and lengths are in nanoseconds.
struct CallStart {
  Condition awaits;
  Condition brings;
  uint64_t real_time = 0;  // only if it brings something about
};

enum class Ending : uint8_t {
  kWoken,
  kTimedOut,
  kInterrupted,
  kWorked,  // it never waited, but kept the kernel busy
};

struct CallEnd {
  Ending ending = Ending::kWoken;
  uint64_t length = 0;     // 0 unless it waited or worked
  uint64_t real_time = 0;  // only if it waited
};

}  // namespace branchline::emulate
