#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/calls/inline_passes.h"
#include "analysis/calls/thread.h"
#include "output/wording.h"

namespace branchline::output::last {

// Keeps each thread's last calls, or source lines, and its final stack.
class Last final : public analysis::calls::Observer {
 public:
  Last(size_t most, bool lines, bool inlined) : most_(most), lines_(lines), inlined_(inlined) {}

  void enter(const analysis::calls::Thread& thread, const analysis::calls::Function& function,
             analysis::calls::Edge edge) override;
  void leave(const analysis::calls::Thread& thread, analysis::calls::Edge edge) override;
  void enter_inlined(const analysis::calls::Thread& thread, const analysis::calls::Inlined& copy,
                     analysis::calls::Edge edge) override;
  void leave_inlined(const analysis::calls::Thread& thread, const analysis::calls::Inlined& copy,
                     analysis::calls::Edge edge) override;
  void stop(const analysis::calls::Thread& thread) override;
  void line(const analysis::calls::Thread& thread, const analysis::calls::Origin& origin) override;

  // The thread that ran last comes last.
  std::string text(analysis::calls::Functions& functions, Clock clock) const;

 private:
  struct Item {
    uint64_t time;
    const analysis::calls::Function* function;
    const analysis::calls::Origin* origin;  // null for a call or a gap
    uint32_t depth;
  };

  struct Past {
    std::vector<Item> ring;
    size_t next = 0;
    const analysis::calls::Origin* line = nullptr;
    analysis::calls::Thread end = {};
  };

  Past& past_of(const analysis::calls::Thread& thread);
  void add(Past& past, const Item& item) const;
  void append_items(std::string& out, const Past& past, Clock clock) const;

  size_t most_;
  bool lines_;
  bool inlined_;
  analysis::calls::InlinePasses passes_;
  std::vector<Past> pasts_;  // by thread
};

}  // namespace branchline::output::last
