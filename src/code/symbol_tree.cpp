// The textbook algorithms (Cormen, Leiserson, Rivest and Stein), with mirror cases folded.

#include "code/symbol_tree.h"

namespace branchline::code {

SymbolTree::Item SymbolTree::leftmost(Item item) const {
  while (child(item, kLeft) != 0) item = child(item, kLeft);
  return item;
}

void SymbolTree::link(Item parent, Side side, Item item) {
  (parent != 0 ? links_[parent].children[side] : root_) = item;
  if (item != 0) links_[item].parent = parent;
}

void SymbolTree::rotate(Item item, Side down) {
  const Item riser = child(item, opposite(down));
  link(parent(item), side_of(item), riser);
  link(item, opposite(down), child(riser, down));
  link(riser, down, item);
}

void SymbolTree::insert(Item before, Item after) {
  Item item = links_.size();
  links_.push_back({.red = true});
  if (before != 0 && child(before, kRight) == 0) {
    link(before, kRight, item);
  } else {
    link(after, kLeft, item);
  }

  for (Item above = parent(item); red(above); above = parent(item)) {
    const Item top = parent(above);
    const Side near = side_of(above);
    const Item uncle = child(top, opposite(near));
    red(top) = true;
    if (red(uncle)) {
      red(above) = red(uncle) = false;
      item = top;
      continue;
    }
    if (side_of(item) != near) {
      rotate(above, near);
      above = item;
    }
    red(above) = false;
    rotate(top, opposite(near));
    break;
  }
  red(root_) = false;
}

void SymbolTree::erase(Item item) {
  // An item with two children gives its place to its successor, whose own place goes instead.
  const bool full = child(item, kLeft) != 0 && child(item, kRight) != 0;
  const Item leaver = full ? leftmost(child(item, kRight)) : item;
  const Item orphan = child(leaver, child(leaver, kLeft) != 0 ? kLeft : kRight);
  const bool lost_black = !red(leaver);
  const Side side = side_of(leaver);
  Item above = parent(leaver);
  link(above, side, orphan);

  if (full) {
    link(parent(item), side_of(item), leaver);
    link(leaver, kLeft, child(item, kLeft));
    link(leaver, kRight, child(item, kRight));
    red(leaver) = red(item);
    if (above == item) above = leaver;
  }
  if (lost_black) restore_black_height(above, side);
}

// Every path through that side of `parent` is one black item short.
void SymbolTree::restore_black_height(Item parent, Side side) {
  Item item = parent != 0 ? child(parent, side) : root_;
  while (parent != 0 && !red(item)) {
    const Side far = opposite(side);
    if (red(child(parent, far))) {
      red(child(parent, far)) = false;
      red(parent) = true;
      rotate(parent, side);
    }
    Item sibling = child(parent, far);
    if (!red(child(sibling, kLeft)) && !red(child(sibling, kRight))) {
      red(sibling) = true;
      item = parent;
      parent = links_[item].parent;
      side = side_of(item);
      continue;
    }
    if (!red(child(sibling, far))) {
      rotate(sibling, far);
      sibling = child(parent, far);
    }
    red(sibling) = red(parent);
    red(parent) = red(child(sibling, far)) = false;
    rotate(parent, side);
    return;
  }
  red(item) = false;
}

}  // namespace branchline::code
