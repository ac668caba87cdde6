#include <memory>
#include <new>

#include "api/walks.h"
#include "base/text.h"
#include "query/calls/clock.h"

namespace branchline::api {
namespace {

namespace branch = isa::branch;
static_assert(BRANCHLINE_BRANCH == branch::kBranch && BRANCHLINE_CALL == branch::kCall &&
              BRANCHLINE_RETURN == branch::kReturn &&
              BRANCHLINE_CONDITIONAL == branch::kConditional &&
              BRANCHLINE_SYSTEM_CALL == branch::kSystemCall && BRANCHLINE_ASYNC == branch::kAsync &&
              BRANCHLINE_INTERRUPT == branch::kInterrupt && BRANCHLINE_ABORT == branch::kAbort &&
              BRANCHLINE_TRACE_BEGIN == branch::kTraceBegin &&
              BRANCHLINE_TRACE_END == branch::kTraceEnd &&
              BRANCHLINE_IN_TRANSACTION == branch::kInTransaction &&
              BRANCHLINE_VM_ENTRY == branch::kVmEntry && BRANCHLINE_VM_EXIT == branch::kVmExit);

struct Setup {
  Catalog& catalog;
  const perf_compat::samples::TraceEvents& events;
  const branchline_visitor& visitor;
  const branchline_consumer& consumer;
  void* context;
  bool has_times;
};

class Forwarder final : public perf_compat::samples::Consumer {
 public:
  explicit Forwarder(const Setup& setup)
      : setup_(setup), state_(setup.consumer.create(setup.context)) {}
  Forwarder(const Forwarder&) = delete;
  ~Forwarder() override {
    if (state_ != nullptr && setup_.consumer.destroy != nullptr) {
      setup_.consumer.destroy(setup_.context, state_);
    }
  }

  bool has_state() const { return state_ != nullptr; }

  void begin(unsigned /*worker*/) override {}

  // Samples that were recorded beside the trace have other events.
  void sample(const perf_compat::samples::Sample& sample) override {
    if (sample.event == setup_.events.branches()) {
      visit(setup_.visitor.branch, {thread_of(sample), time_of(sample.time), sample.ip, sample.addr,
                                    sample.flags, sample.cpu});
    } else if (sample.event == setup_.events.instructions()) {
      visit(setup_.visitor.range, {thread_of(sample), time_of(sample.time), sample.ip, sample.addr,
                                   sample.addr + sample.instruction.size(),
                                   static_cast<uint32_t>(sample.period), sample.cpu});
    }
  }

  void error(const perfdata::AuxtraceError& error) override {
    if (setup_.visitor.gap == nullptr) return;
    visit(setup_.visitor.gap,
          {time_of(error.time), error.ip, setup_.catalog.name(printable(error.message)), error.code,
           error.cpu, error.pid, error.tid});
  }

  void finish() override {
    const auto merge = setup_.consumer.merge;
    if (merge != nullptr && merge(setup_.context, state_) != 0) throw Stopped();
  }

 private:
  template <typename Item>
  void visit(int (*callback)(void*, const Item*), const Item& item) {
    if (callback(state_, &item) != 0) throw Stopped();
  }

  const branchline_thread* thread_of(const perf_compat::samples::Sample& sample) {
    return latest_.get(setup_.catalog, *sample.thread);
  }
  uint64_t time_of(uint64_t time) const {
    return setup_.has_times && time != perfdata::Sample::kNoTime ? time : 0;
  }

  const Setup& setup_;
  void* state_;
  LatestThread latest_;
};

}  // namespace

void walk_flow(perf_compat::samples::SampleSession& session, Catalog& catalog,
               const branchline_visitor& visitor, const branchline_consumer& consumer,
               void* context, bool in_order) {
  perf_compat::samples::Itrace itrace;
  if (visitor.range != nullptr) itrace.add("i1i");
  itrace.ranges = visitor.range != nullptr;
  itrace.branches = visitor.branch != nullptr;
  itrace.errors = visitor.gap != nullptr;
  session.set_itrace(itrace);

  const bool has_times = query::calls::clock_of(session.source()) != query::calls::Clock::kNone;
  const Setup setup{catalog, *session.trace_events(), visitor, consumer, context, has_times};
  perf_compat::samples::Needs needs;
  needs.in_order = in_order;
  needs.every_error = true;
  needs.make_consumer = [&] {
    auto forwarder = std::make_unique<Forwarder>(setup);
    // A walk in order has the caller's one state, which may be null.
    if (!in_order && !forwarder->has_state()) throw std::bad_alloc();
    return forwarder;
  };
  session.warn_about_losses(session.run(needs));
}

}  // namespace branchline::api
