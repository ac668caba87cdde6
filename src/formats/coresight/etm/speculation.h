#pragma once

#include <cstdint>
#include <deque>
#include <optional>

#include "formats/coresight/etm/packet.h"

namespace branchline::formats::coresight::etm {

// The elements that a trace unit wrote before it knew whether they would count. Commits and
// cancellations count only those that stand for execution; the others wait in line behind them.
class Speculation {
 public:
  bool empty() const { return elements_.empty(); }
  size_t size() const { return elements_.size(); }
  uint32_t depth() const { return depth_; }
  uint64_t first_timestamp() const;  // 0 if there is none

  // `weight` is how many elements of execution it is.
  void add(const Packet& element, uint32_t weight);
  // Takes out the oldest if it needs no commit, or as much of it as `commits` pay for.
  std::optional<Packet> take(uint32_t& commits);
  void cancel(uint64_t count);
  // Inverts the newest atom, and drops the addresses that followed from it.
  void mispredict();

  bool operator==(const Speculation&) const = default;

 private:
  struct Element {
    Packet packet;
    uint32_t weight;

    bool operator==(const Element&) const = default;
  };

  std::deque<Element> elements_;
  uint32_t depth_ = 0;
};

}  // namespace branchline::formats::coresight::etm
