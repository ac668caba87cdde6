#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "query/calls/functions.h"

namespace branchline::query::calls {

// Where one frame goes on.
struct Link {
  uint64_t address;
  const Function* function;

  bool operator==(const Link& other) const { return address == other.address; }
  auto operator<=>(const Link& other) const { return address <=> other.address; }
  void fields(auto& io) { io(address, function); }
};

// A stack as a value, innermost first. It ends in kRoot if nothing lies below its frames.
using Chain = std::vector<Link>;
constexpr Link kRoot{~uint64_t{0}, nullptr};
// The address of a frame that stands for any number of unknown ones.
constexpr uint64_t kUnknownFrames = 1;

inline bool has_root(std::span<const Link> chain) {
  return !chain.empty() && chain.back().function == nullptr;
}
inline size_t depth_of(std::span<const Link> chain) {
  return chain.size() - (has_root(chain) ? 1 : 0);
}
// Whether it has a frame of main(), as only one stack of a process can.
bool is_main_stack(std::span<const Link> chain);
size_t common_length(std::span<const Link> a, std::span<const Link> b);
// Whether both may be of one stack, since one is the start of the other.
bool agree(std::span<const Link> a, std::span<const Link> b);

// Numbers the distinct chains, so that memory follows those and not how often they come.
class Chains {
 public:
  using Id = uint32_t;
  static constexpr Id kEmpty = 0;

  Id extend(Id id, std::span<const Link> lower);
  Id add(std::span<const Link> chain) { return extend(kEmpty, chain); }
  Chain operator[](Id id) const;
  size_t length(Id id) const { return nodes_[id].length; }
  bool agree(Id a, Id b) const;

  // What is unpacked can be read, but not added to.
  void fields(auto& io) { io(nodes_); }

 private:
  struct Node {
    Link link;
    Id upper;
    uint32_t length;

    bool operator==(const Node& other) const {
      return link == other.link && link.function == other.link.function && upper == other.upper;
    }
    void fields(auto& io) { io(link, upper, length); }
  };
  struct Hash {
    size_t operator()(const Node& node) const {
      return node.link.address * 0x9e3779b97f4a7c15 + node.upper;
    }
  };

  std::vector<Node> nodes_{1};
  std::unordered_map<Node, Id, Hash> ids_;
};

}  // namespace branchline::query::calls
