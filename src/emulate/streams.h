#pragma once

#include <cstdint>
#include <list>
#include <optional>
#include <unordered_map>

#include "emulate/wait.h"

namespace branchline::emulate {

// Knows when the bytes in each pipe and connection were written, in simulated time. The answers
// leave out what was not written by a traced thread.
class Streams {
 public:
  // A write counts from its start, since its bytes can be read before it returns.
  void begin_write(uint64_t stream, uint64_t call, Deed deed);
  void end_write(uint64_t stream, uint64_t call, uint64_t bytes);
  // For what has no count of bytes, such as an eventfd.
  void signal(uint64_t stream, Deed deed);
  void close(uint64_t stream, Deed deed);

  // Takes bytes out, and returns when the last of them came. For 0 it tells of the first one there.
  std::optional<Deed> read(uint64_t stream, uint64_t bytes);
  // The earliest since the last one that was taken.
  std::optional<Deed> first_signal(uint64_t stream, bool takes);
  std::optional<Deed> closed_at(uint64_t stream) const;

  // Forgets the streams that nobody has written since the call before.
  void forget_idle();

 private:
  struct Write {
    uint64_t call;
    Deed deed;
    std::optional<uint64_t> size;  // once it has returned
    uint64_t taken = 0;
  };
  struct Stream {
    std::list<Write> unread;
    std::optional<Deed> signalled_at;
    std::optional<Deed> closed_at;
    bool is_idle = false;
  };

  std::unordered_map<uint64_t, Stream> streams_;
};

}  // namespace branchline::emulate
