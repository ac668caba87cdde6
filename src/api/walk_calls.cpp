#include <vector>

#include "api/walks.h"
#include "query/calls/walk.h"

namespace branchline::api {
namespace {

using namespace query::calls;

uint32_t cause_of(Edge edge) {
  switch (edge) {
    case Edge::kCall: return BRANCHLINE_BY_CALL;
    case Edge::kTailCall: return BRANCHLINE_BY_TAIL_CALL;
    case Edge::kSwitch: return BRANCHLINE_BY_SWITCH;
    case Edge::kCut: break;
  }
  return BRANCHLINE_BY_CUT;
}

uint32_t frame_of(const Function& function) {
  if (function.is_code()) return BRANCHLINE_FRAME_CODE;
  if (function.is_on_cpu()) return BRANCHLINE_FRAME_KERNEL;
  return function.role == Function::Role::kOffCpu ? BRANCHLINE_FRAME_OFF_CPU : BRANCHLINE_FRAME_GAP;
}

class CallForwarder final : public Observer {
 public:
  CallForwarder(Catalog& catalog, CallVisitor visit, void* state, bool has_times)
      : catalog_(catalog), visit_(visit), state_(state), has_times_(has_times) {}

  void enter(const Thread& thread, const Function& function, Edge edge) override {
    if (thread.index >= stacks_.size()) stacks_.resize(thread.index + 1);
    stacks_[thread.index].push_back(&function);
    tell(thread, function, BRANCHLINE_ENTER, edge);
  }

  void leave(const Thread& thread, Edge edge) override {
    std::vector<const Function*>& stack = stacks_[thread.index];
    tell(thread, *stack.back(), BRANCHLINE_LEAVE, edge);
    stack.pop_back();
  }

 private:
  const char* name_of(const Function& function) {
    if (function.index >= names_.size()) names_.resize(function.index + 1);
    const char*& name = names_[function.index];
    if (name == nullptr) name = catalog_.name(function.name);
    return name;
  }

  void tell(const Thread& thread, const Function& function, uint32_t action, Edge edge) {
    const branchline_call call{.thread = latest_.get(catalog_, thread.who),
                               .function = name_of(function),
                               .time = has_times_ ? thread.now : 0,
                               .instructions = thread.instructions,
                               .track = thread.index,
                               .depth = thread.depth,
                               .action = action,
                               .cause = cause_of(edge),
                               .frame = frame_of(function)};
    if (visit_(state_, &call) != 0) throw Stopped();
  }

  Catalog& catalog_;
  CallVisitor visit_;
  void* state_;
  bool has_times_;
  LatestThread latest_;
  std::vector<std::vector<const Function*>> stacks_;  // by Thread::index
  std::vector<const char*> names_;                    // by Function::index
};

}  // namespace

void walk_calls(query::Session& session, Catalog& catalog, CallVisitor visit, void* state) {
  Walk walk(session, {});
  CallForwarder forwarder(catalog, visit, state, walk.clock() != Clock::kNone);
  session.warn_about_losses(walk.run_once(forwarder));
  catalog.warn_about_missing();
}

}  // namespace branchline::api
