// A stack depends on all that ran before, so these rows are made on the main thread.

#include <algorithm>
#include <functional>

#include "query/call_list.h"
#include "tables/function_choice.h"
#include "tables/table.h"

namespace branchline::tables {
namespace {

constexpr Column kCallColumns[] = {
    {"process", Type::kInt32},
    {"thread", Type::kInt32},
    {"thread_name", Type::kName},
    {"function", Type::kName},
    {"caller", Type::kName, 1},
    {"dso", Type::kName},
    {"depth", Type::kInt32},
    {"start_time", Type::kOptionalInt64},
    {"end_time", Type::kOptionalInt64},
    {"duration", Type::kOptionalInt64},
    {"self_time", Type::kOptionalInt64},
    {"instructions", Type::kInt64},
    {"self_instructions", Type::kInt64},
    {"complete", Type::kFlag},
};

class CallRows {
 public:
  CallRows(Outlet& outlet, bool has_times) : outlet_(outlet), has_times_(has_times) {}

  void add(const query::CallList::Call& call, const history::Thread& thread) {
    const query::calls::Function& function = *call.function;
    const size_t last = std::max(function.index, call.caller != nullptr ? call.caller->index : 0);
    if (last >= memos_.size()) memos_.resize(last + 1);
    if (thread.comm.data() != std::exchange(comm_, thread.comm.data())) comm_memo_ = {};
    const symbols::Image* image = function.identity.image;
    rows_.add(thread.pid, thread.tid, Name{thread.comm, comm_memo_}, name_of(&function),
              name_of(call.caller),
              Name{image != nullptr ? image->long_name() : "", memos_[function.index].dso},
              call.depth, value_if(has_times_, call.start), value_if(has_times_, call.end),
              value_if(has_times_ && call.is_complete, call.end - call.start),
              value_if(has_times_, call.self_time), call.instructions, call.self_instructions,
              call.is_complete);
    rows_.pass_full(outlet_);
  }

  void finish() { rows_.pass_all(outlet_); }

 private:
  struct Memos {
    Memo name;
    Memo dso;
  };

  Name name_of(const query::calls::Function* function) {
    if (function == nullptr) return {"", no_caller_};
    return {function->name, memos_[function->index].name};
  }

  Outlet& outlet_;
  bool has_times_;
  Rows<kCallColumns> rows_;
  std::vector<Memos> memos_;  // by function
  Memo no_caller_;
  const char* comm_ = nullptr;
  Memo comm_memo_;
};

engine::Statistics read_calls(const Reading& reading) {
  query::calls::Walk walk(reading.session, {});
  FunctionChoice choice(reading.code, walk);
  query::CallList::Choose choose;
  if (reading.code.looks_at_code()) choose = std::bind_front(&FunctionChoice::group_of, &choice);
  CallRows rows(reading.outlet, walk.clock() != query::calls::Clock::kNone);
  query::CallList list(walk.functions(), choose, std::bind_front(&CallRows::add, &rows));
  const engine::Statistics statistics = walk.run_once(list);
  list.finish();
  rows.finish();
  return statistics;
}

}  // namespace

const Table kCalls{"calls", kCallColumns, Table::Needs::kFlow, Table::Code::kByFunction,
                   read_calls};

}  // namespace branchline::tables
