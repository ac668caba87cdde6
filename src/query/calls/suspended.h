#pragma once

// Trace has no stack pointer, so a stack that is resumed is known only by where it returns to.
// Those that are suspended are kept in the order of their chains, and each return narrows the range
// that the resumed one lies in.

#include <cstdint>
#include <map>
#include <vector>

#include "query/calls/chain.h"

namespace branchline::query::calls {

// Stands for one suspended stack, for as long as it can be told from all others.
using Token = uint32_t;
constexpr Token kNoToken = ~Token{0};

// Stacks of which any may be resumed by the same threads.
class Pool {
 public:
  struct Match {
    enum class Kind : uint8_t { kNone, kOne, kSeveral };

    Kind kind = Kind::kNone;  // of distinct chains
    Chain chain;              // what all of them share, and at least what was asked for
    Token token = kNoToken;
  };

  // `lost` gets the tokens that no longer stand for anything.
  void add(const Chain& chain, Token token, std::vector<Token>& lost);
  void absorb(Pool& other, std::vector<Token>& lost);
  bool remove(const Chain& chain, Token token);

  bool has(const Chain& returns) const;
  Match find(const Chain& returns) const;
  // It is not known which of several matches was taken, so the rest keep only what all share. With
  // `in_doubt`, the right one may not be here, and they keep only `returns`.
  Match take(const Chain& returns, std::vector<Token>& lost, bool in_doubt = false);
  // Go may start a few instructions again after preempting them. Corrects for that.
  void allow_for_restart(Chain& returns) const;

  void fields(auto& io) { io(groups_, rootless_); }

 private:
  struct Group {
    uint64_t count;
    Token token;

    void fields(auto& io) { io(count, token); }
  };
  struct Prefix {
    std::span<const Link> links;
  };
  struct Order {
    using is_transparent = void;
    bool operator()(std::span<const Link> a, std::span<const Link> b) const;
    bool operator()(Prefix a, const Chain& b) const;
  };
  using Groups = std::map<Chain, Group, Order>;

  void insert(const Chain& chain, Group group, std::vector<Token>& lost);
  Groups::const_iterator erase(Groups::const_iterator group);
  // The groups whose known frames end before `returns` do, shortest first.
  std::vector<Groups::const_iterator> shorter_than(const Chain& returns) const;

  Groups groups_;
  std::map<size_t, size_t> rootless_;  // how many chains of each length have no root
};

// The suspended stacks of one process. A thread's own stack stays with it, and so do coroutines
// unless the process is known to move them between threads.
class Suspended {
 public:
  Pool& own(uint32_t thread) { return own_[thread]; }
  Pool& shared() { return shared_; }
  // Where a stack that `thread` resumes has to be looked for.
  Pool& pool_for(uint32_t thread, const Chain& returns, std::vector<Token>& lost);
  bool has(uint32_t thread, const Chain& returns) const;
  bool has_in_other_thread(uint32_t thread, const Chain& returns) const;
  bool remove(uint32_t thread, const Chain& chain, Token token);
  void share_all(std::vector<Token>& lost);
  size_t threads() const { return own_.size(); }

  void fields(auto& io) { io(own_, shared_); }

 private:
  std::map<uint32_t, Pool> own_;
  Pool shared_;
};

}  // namespace branchline::query::calls
