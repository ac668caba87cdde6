#pragma once

#include <cstdint>
#include <vector>

#include "query/calls/inline_passes.h"
#include "query/calls/thread.h"
#include "query/crashes.h"

namespace branchline::query {

// Keeps each thread's last calls, or source lines, and its final stack.
class LastCalls final : public calls::Observer {
 public:
  struct Item {
    uint64_t time;
    const calls::Function* function;
    const calls::Origin* origin;  // null for a call or a gap
    uint32_t depth;
  };

  struct Past {
    std::vector<Item> ring;
    size_t next = 0;  // the oldest in the ring
    const calls::Origin* line = nullptr;
    calls::Thread end = {};
  };

  struct Ending {
    const calls::Thread* thread;
    std::vector<Item> items;  // the oldest first
    uint64_t address;
    std::vector<FinalFrame> stack;
  };

  struct Account {
    bool has_lines;
    std::vector<Crash> crashes;
    // Those that crashed come first. Of the others, the one that ran last comes last.
    std::vector<Ending> endings;
  };

  LastCalls(size_t most, bool lines) : most_(most), lines_(lines) {}

  void enter(const calls::Thread& thread, const calls::Function& function,
             calls::Edge edge) override;
  void leave(const calls::Thread& thread, calls::Edge edge) override;
  void enter_inlined(const calls::Thread& thread, const calls::Inlined& copy,
                     calls::Edge edge) override;
  void leave_inlined(const calls::Thread& thread, const calls::Inlined& copy,
                     calls::Edge edge) override;
  void stop(const calls::Thread& thread) override;
  void line(const calls::Thread& thread, const calls::Origin& origin) override;

  // It points into this object. `inlined` adds inlined frames to the final stacks.
  Account account(Session& session, calls::Functions& functions, bool inlined) const;

 private:
  Past& past_of(const calls::Thread& thread);
  void add(Past& past, const Item& item) const;

  size_t most_;
  bool lines_;
  calls::InlinePasses passes_;
  std::vector<Past> pasts_;  // by thread
};

}  // namespace branchline::query
