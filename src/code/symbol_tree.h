#pragma once

#include <array>
#include <cstdint>
#include <vector>

namespace branchline::code {

// The shape of a red-black tree over items numbered from 1; 0 stands for none.
//
// Symbols overlap: `_init` often covers the PLT, and a label covers part of a function. perf
// names whichever it meets first on the way down its own red-black tree, so only a tree of the
// same shape gives the same names. A library's tree would not let us walk it.
class SymbolTree {
 public:
  using Item = uint32_t;
  enum Side { kLeft, kRight };

  Item root() const { return root_; }
  Item child(Item item, Side side) const { return links_[item].children[side]; }
  Item items() const { return links_.size() - 1; }  // with the erased ones

  // Adds the next item in number between two neighbours, either of which may be 0.
  void insert(Item before, Item after);
  void erase(Item item);

 private:
  struct Links {
    std::array<Item, 2> children{};
    Item parent = 0;
    bool red = false;
  };

  static Side opposite(Side side) { return side == kLeft ? kRight : kLeft; }
  Item parent(Item item) const { return links_[item].parent; }
  bool& red(Item item) { return links_[item].red; }
  Side side_of(Item item) const { return child(parent(item), kLeft) == item ? kLeft : kRight; }
  Item leftmost(Item item) const;
  void link(Item parent, Side side, Item item);
  void rotate(Item item, Side down);
  void restore_black_height(Item parent, Side side);

  std::vector<Links> links_ = std::vector<Links>(1);
  Item root_ = 0;
};

}  // namespace branchline::code
