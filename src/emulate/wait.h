#pragma once

#include <compare>
#include <cstdint>

// What the plugin tells of a system call, so that the recorder can give it its time.
namespace branchline::emulate {

// Something that a call may wait for, or bring about.
class Condition {
 public:
  enum class Kind : uint8_t {
    kNone,
    kOutside,     // nothing that a traced thread is known to bring about: a clock, a disk, a user
    kFutex,       // its address
    kLock,        // the same, where the futex is a lock
    kThreadEnd,   // the thread
    kChildEnd,    // the parent, for any of its children
    kProcessEnd,  // the process
    kRelease,     // the process, which lets go of its parent by an exec or an exit
    kSignal,      // the thread or process that gets it
    // These four name a stream: a pipe, one direction of a connection, or an eventfd.
    kBytes,   // which are read in the order in which they were written
    kEvent,   // anything else that makes it readable
    kClosed,  // a writer has gone
    kRoom,
    kAnyStream,  // only the end of the call tells which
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

constexpr uint64_t id_of(int32_t task) { return static_cast<uint32_t>(task); }

// When something came to be, in cycles.
struct Deed {
  uint64_t time = 0;
  int32_t tid = 0;  // of the thread that brought it about; 0 if none is known to have

  auto operator<=>(const Deed&) const = default;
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

// It fills the three words of a message.
struct CallEnd {
  Ending ending = Ending::kWoken;
  bool blocks = false;     // it would have waited, had there been nothing to return
  uint32_t bytes = 0;      // that it has put into a stream, or taken out
  uint64_t length = 0;     // 0 unless it waited or worked
  uint64_t real_time = 0;  // only if it waited

  constexpr bool has_waited() const { return length != 0 && ending != Ending::kWorked; }

  constexpr uint64_t first_word() const {
    return uint64_t{bytes} << 32 | uint64_t{blocks} << 8 | static_cast<uint8_t>(ending);
  }
  static constexpr CallEnd from_words(uint64_t first, uint64_t length, uint64_t real_time) {
    return {static_cast<Ending>(first & 0xff), (first >> 8 & 1) != 0,
            static_cast<uint32_t>(first >> 32), length, real_time};
  }
};

}  // namespace branchline::emulate
