#pragma once

// Gives each thread's stack a context, for all binaries at once.
//
// A large program has millions of contexts, and most of them run once. So only the first get a
// number at sight. After those, a call has to earn one by the instructions that run in it, and the
// price rises with the contexts that there are. Until then it counts in its callee's base. All this
// happens in the order of the trace, so it does not depend on the workers.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "base/huge_pages.h"
#include "query/calls/thread.h"
#include "query/contexts/context_tree.h"
#include "query/session.h"

namespace branchline::query::contexts {

class Follower : public calls::Observer {
 public:
  using Node = ContextTree::Node;
  static constexpr Node kRoot = ContextTree::kRoot;
  static constexpr Node kUnselected = UINT32_MAX;

  struct Context {
    uint64_t entries = 0;
    uint64_t instructions = 0;
    uint64_t time = 0;  // as Thread::now counts it
    uint64_t site = kOutside;
    uint32_t function = 0;  // its index
    Node parent = kRoot;
    uint32_t depth = 0;
  };

  // The calls of one function from one place in one context.
  struct Arc {
    uint64_t site;
    uint64_t calls;
    Node caller;  // the root in a free slot
    uint32_t function;
    Node callee;
    uint32_t claim;  // its place in `claims_`; 0 unless it has yet to earn a context
  };

  struct Callee {
    const calls::Function* function = nullptr;
    uint64_t start = kOutside;  // a file offset
    Node base = kRoot;
    bool has_context = false;  // besides its base
  };

  // `budget` is the number of contexts that will be kept in the end.
  Follower(Session& session, size_t budget) : session_(session), budget_(budget) {}

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;

  // That of the code that the thread runs next.
  Node context_of(const calls::Thread& thread) const {
    return thread.depth != 0 ? positions_[thread.index].levels.back().context : kUnselected;
  }

  // Parents come first.
  std::span<const Context> contexts() const { return contexts_; }
  std::span<const Arc> arcs() const { return arcs_; }
  const Callee& callee(uint32_t function) const { return callees_[function]; }

 private:
  struct Level {
    Node context = kRoot;
    uint32_t claim = 0;
    uint64_t began = 0;  // in the thread's instructions
  };

  struct Position {
    std::vector<Level> levels{1};
    Node left = kRoot;  // the context that ended last
    uint64_t instructions = 0;
    uint64_t now = 0;
  };

  struct Region {
    uint64_t start = 0;
    uint64_t size = 0;
    uint64_t bias = 0;
  };

  static constexpr int kFirstBits = 10;

  Position& charge(const calls::Thread& thread);
  uint64_t offset_of(const history::Memory& memory, uint64_t address);
  uint64_t find_offset(const history::Memory& memory, uint64_t address);
  Callee& callee_for(const calls::Thread& thread, const calls::Function& function);
  Node base_of(Callee& callee);
  Node add_context(Node parent, uint64_t site, uint32_t function);
  Arc& slot_for(Node caller, uint64_t site, uint32_t function);
  Arc& add_arc(Node caller, uint64_t site, Callee& callee);
  Node without_repeat(Node caller, uint64_t site, uint32_t function) const;
  void admit(Arc& arc);

  Session& session_;
  size_t budget_;
  std::pmr::vector<Context> contexts_{1, huge_pages()};
  std::pmr::vector<Arc> arcs_{size_t{1} << kFirstBits, huge_pages()};
  int shift_ = 64 - kFirstBits;
  size_t arc_count_ = 0;
  std::vector<uint64_t> claims_ = {0};  // in instructions
  size_t admitted_ = 0;
  uint64_t price_ = 0;
  std::vector<Callee> callees_;      // by function
  std::vector<Position> positions_;  // by thread
  uint64_t memory_version_ = 0;
  std::array<Region, 8> regions_{};  // the latest first
};

}  // namespace branchline::query::contexts
