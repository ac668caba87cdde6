#pragma once

// For the tables whose rows are made from perf's samples, on the workers.

#include <memory>
#include <optional>
#include <vector>

#include "query/calls/clock.h"
#include "tables/address_names.h"
#include "tables/table.h"

namespace branchline::tables {

// What the consumers of one reading share.
struct Crew {
  explicit Crew(const Reading& reading)
      : session(reading.session),
        outlet(reading.outlet),
        trace_has_times(query::calls::clock_of(session.source()) != query::calls::Clock::kNone),
        names(session.options().jobs) {}

  template <typename Consumer>
  engine::Statistics run(perf_compat::samples::Needs needs) {
    needs.make_consumer = [this] { return std::make_unique<Consumer>(*this); };
    return session.run(needs);
  }

  perf_compat::samples::SampleSession& session;
  Outlet& outlet;
  bool trace_has_times;
  std::vector<std::unique_ptr<AddressNames>> names;  // by worker
};

template <const auto& kColumns>
class RowConsumer : public perf_compat::samples::Consumer {
 public:
  explicit RowConsumer(Crew& crew) : crew_(crew) {}

  void begin(unsigned worker) override { worker_ = worker; }
  void finish() override { rows_.pass_all(crew_.outlet); }

 protected:
  Crew& crew() const { return crew_; }
  Rows<kColumns>& rows() { return rows_; }

  AddressNames& names() {
    std::unique_ptr<AddressNames>& own = crew_.names[worker_];
    if (own == nullptr) own = std::make_unique<AddressNames>(crew_.session.images());
    return *own;
  }

  Name name_of(const history::Thread& thread) {
    if (thread.comm.data() != comm_.data() || thread.comm.size() != comm_.size()) comm_memo_ = {};
    comm_ = thread.comm;
    return {comm_, comm_memo_};
  }

  // Trace has the time 0 until its first timestamp.
  static std::optional<uint64_t> known_time(uint64_t time) {
    return value_if(time != 0 && time != perfdata::Sample::kNoTime, time);
  }
  std::optional<uint64_t> trace_time(uint64_t time) const {
    return known_time(crew_.trace_has_times ? time : 0);
  }

 private:
  Crew& crew_;
  Rows<kColumns> rows_;
  unsigned worker_ = 0;
  std::string_view comm_;
  Memo comm_memo_;
};

}  // namespace branchline::tables
