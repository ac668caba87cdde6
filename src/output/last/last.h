#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "output/wording.h"
#include "query/calls/inline_passes.h"
#include "query/calls/thread.h"

namespace branchline::output::last {

// Keeps each thread's last calls, or source lines, and its final stack.
class Last final : public query::calls::Observer {
 public:
  Last(size_t most, bool lines, bool inlined) : most_(most), lines_(lines), inlined_(inlined) {}

  void enter(const query::calls::Thread& thread, const query::calls::Function& function,
             query::calls::Edge edge) override;
  void leave(const query::calls::Thread& thread, query::calls::Edge edge) override;
  void enter_inlined(const query::calls::Thread& thread, const query::calls::Inlined& copy,
                     query::calls::Edge edge) override;
  void leave_inlined(const query::calls::Thread& thread, const query::calls::Inlined& copy,
                     query::calls::Edge edge) override;
  void stop(const query::calls::Thread& thread) override;
  void line(const query::calls::Thread& thread, const query::calls::Origin& origin) override;

  // The thread that ran last comes last.
  std::string text(query::calls::Functions& functions, Clock clock) const;

 private:
  struct Item {
    uint64_t time;
    const query::calls::Function* function;
    const query::calls::Origin* origin;  // null for a call or a gap
    uint32_t depth;
  };

  struct Past {
    std::vector<Item> ring;
    size_t next = 0;
    const query::calls::Origin* line = nullptr;
    query::calls::Thread end = {};
  };

  Past& past_of(const query::calls::Thread& thread);
  void add(Past& past, const Item& item) const;
  void append_items(std::string& out, const Past& past, Clock clock) const;

  size_t most_;
  bool lines_;
  bool inlined_;
  query::calls::InlinePasses passes_;
  std::vector<Past> pasts_;  // by thread
};

}  // namespace branchline::output::last
