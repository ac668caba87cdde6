#include "query/marks.h"
#include "tables/table.h"

namespace branchline::tables {
namespace {

constexpr Column kMarkColumns[] = {
    {"time", Type::kOptionalInt64}, {"cpu", Type::kInt32},        {"process", Type::kInt32},
    {"thread", Type::kInt32},       {"thread_name", Type::kName}, {"number", Type::kUnsigned64},
    {"address", Type::kUnsigned64},
};

engine::Statistics read_marks(const Reading& reading) {
  Rows<kMarkColumns> rows;
  const engine::Statistics statistics =
      query::find_marks(reading.session, [&](const query::Mark& mark) {
        rows.add(value_if(mark.time != 0, mark.time), mark.cpu, mark.thread.pid, mark.thread.tid,
                 mark.thread.comm, mark.number, mark.address);
        rows.pass_full(reading.outlet);
      });
  rows.pass_all(reading.outlet);
  return statistics;
}

}  // namespace

const Table kMarks{"marks", kMarkColumns, Table::Needs::kBranches, Table::Code::kNone, read_marks};

}  // namespace branchline::tables
