#pragma once

// A longjmp goes to the frame that its jmp_buf names, which trace does not show. Where several
// frames fit, the stack is kept as if it went to the innermost, and the others are its rivals until
// the returns that follow rule them out. A frame is named by the size of the stack that ends in it.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <vector>

namespace branchline::query::calls {

// The frames that one may stand for. Some of those between its rivals may be none.
struct Landing {
  size_t frame = 0;
  size_t nearest_rival = 0;  // 0 if it has none
  size_t farthest_rival = 0;

  using Fits = std::function<bool(size_t frame)>;

  bool has_rivals() const { return nearest_rival != 0; }
  void keep_rivals(const Fits& fits);
  void add_rivals(const Landing& other);
};

// What is open to doubt in one stack, from a landing with rivals until none has any.
class Doubt {
 public:
  static constexpr size_t kNone = SIZE_MAX;

  bool is_open() const { return !landings_.empty(); }
  // The innermost frame that has rivals. Those above it are certain.
  size_t frame() const { return is_open() ? landings_.back().landing.frame : 0; }
  // If nothing more is learnt, the outermost frame that is not certain to have been live all along.
  size_t outermost() const;
  // How many more frames the first landing has turned out to leave.
  size_t deeper() const { return deeper_; }

  // The frames above it are left without a return.
  void land(const Landing& landing);
  // frame() returns, and `fits` tells which frames would return to that place. Returns the size of
  // the stack after it, or 0 if none would.
  size_t take_return(const Landing::Fits& fits);

  void fields(auto& io) { io(landings_, count_, deeper_, never_told_); }

 private:
  struct Level {
    Landing landing;
    size_t outermost;  // among its rivals and those of the levels before it

    void fields(auto& io) {
      io(landing.frame, landing.nearest_rival, landing.farthest_rival, outermost);
    }
  };

  void add(Landing landing);

  std::vector<Level> landings_;  // by frame
  size_t count_ = 0;             // of the landings so far
  size_t deeper_ = 0;
  size_t never_told_ = kNone;  // the outermost frame of which no return can tell any more
};

}  // namespace branchline::query::calls
