#include "perf_compat/sqlite/schema.h"

#include <utility>

#include "isa/branch_flags.h"

namespace branchline::perf_compat::sqlite {
namespace {

constexpr const char* kViews = R"(
CREATE VIEW machines_view AS
  SELECT *, iif(id = 0, 'unknown', iif(pid = -1, 'host', 'guest')) AS host_or_guest FROM machines;
CREATE VIEW dsos_view AS
  SELECT d.id, machine_id, host_or_guest, short_name, long_name, build_id
  FROM dsos d LEFT JOIN machines_view m ON m.id = machine_id;
CREATE VIEW symbols_view AS
  SELECT s.id, name, short_name AS dso, dso_id, sym_start, sym_end,
    CASE binding WHEN 0 THEN 'local' WHEN 1 THEN 'global' ELSE 'weak' END AS binding
  FROM symbols s LEFT JOIN dsos d ON d.id = dso_id;
CREATE VIEW threads_view AS
  SELECT t.id, machine_id, host_or_guest, process_id, t.pid, tid
  FROM threads t LEFT JOIN machines_view m ON m.id = machine_id;
CREATE VIEW comm_threads_view AS
  SELECT comm_id, comm AS command, thread_id, pid, tid
  FROM comm_threads LEFT JOIN comms c ON c.id = comm_id LEFT JOIN threads t ON t.id = thread_id;
CREATE VIEW call_paths_view AS
  SELECT c.id, printf('%x', c.ip) AS ip, c.symbol_id, s.name AS symbol, s.dso_id,
    s.dso AS dso_short_name, c.parent_id, printf('%x', p.ip) AS parent_ip,
    p.symbol_id AS parent_symbol_id, ps.name AS parent_symbol, ps.dso_id AS parent_dso_id,
    ps.dso AS parent_dso_short_name
  FROM call_paths c JOIN call_paths p ON p.id = c.parent_id
    JOIN symbols_view s ON s.id = c.symbol_id JOIN symbols_view ps ON ps.id = p.symbol_id;
CREATE VIEW calls_view AS
  SELECT c.id, thread_id, pid, tid, comm AS command, call_path_id, printf('%x', ip) AS ip,
    symbol_id, name AS symbol, call_time, return_time, return_time - call_time AS elapsed_time,
    branch_count, insn_count, cyc_count,
    ifnull(round(1.0 * insn_count / cyc_count, 2), 0.0) AS IPC, call_id, return_id,
    CASE flags WHEN 0 THEN '' WHEN 1 THEN 'no call' WHEN 2 THEN 'no return'
      WHEN 3 THEN 'no call/return' WHEN 6 THEN 'jump' ELSE flags END AS flags,
    parent_call_path_id, c.parent_id
  FROM calls c LEFT JOIN call_paths p ON p.id = call_path_id LEFT JOIN symbols s ON s.id = symbol_id
    LEFT JOIN threads t ON t.id = thread_id LEFT JOIN comms n ON n.id = comm_id;
CREATE VIEW samples_view AS
  SELECT s.id, time, cpu, pid, tid, comm AS command, e.name AS event, printf('%x', ip) AS ip_hex,
    f.name AS symbol, sym_offset, fd.short_name AS dso_short_name, printf('%x', to_ip) AS to_ip_hex,
    g.name AS to_symbol, to_sym_offset, gd.short_name AS to_dso_short_name,
    b.name AS branch_type_name, in_tx, insn_count, cyc_count,
    ifnull(round(1.0 * insn_count / cyc_count, 2), 0.0) AS IPC, flags
  FROM samples s LEFT JOIN threads t ON t.id = thread_id LEFT JOIN comms c ON c.id = comm_id
    LEFT JOIN selected_events e ON e.id = evsel_id LEFT JOIN branch_types b ON b.id = branch_type
    LEFT JOIN symbols f ON f.id = symbol_id LEFT JOIN dsos fd ON fd.id = s.dso_id
    LEFT JOIN symbols g ON g.id = to_symbol_id LEFT JOIN dsos gd ON gd.id = to_dso_id;
CREATE VIEW ptwrite_view AS
  SELECT id, time, cpu, printf('%x', payload) AS payload_hex,
    iif(exact_ip, 'True', 'False') AS exact_ip FROM ptwrite JOIN samples USING (id);
CREATE VIEW cbr_view AS SELECT id, time, cpu, cbr, mhz, percent FROM cbr JOIN samples USING (id);
CREATE VIEW mwait_view AS
  SELECT id, time, cpu, printf('%x', hints) AS hints_hex, printf('%x', extensions) AS extensions_hex
  FROM mwait JOIN samples USING (id);
CREATE VIEW pwre_view AS
  SELECT id, time, cpu, cstate, subcstate, iif(hw, 'True', 'False') AS hw
  FROM pwre JOIN samples USING (id);
CREATE VIEW exstop_view AS
  SELECT id, time, cpu, iif(exact_ip, 'True', 'False') AS exact_ip
  FROM exstop JOIN samples USING (id);
CREATE VIEW pwrx_view AS
  SELECT id, time, cpu, deepest_cstate, last_cstate,
    CASE wake_reason WHEN 1 THEN 'Interrupt' WHEN 2 THEN 'Timer Deadline'
      WHEN 4 THEN 'Monitored Address' WHEN 8 THEN 'HW' ELSE wake_reason END AS wake_reason
  FROM pwrx JOIN samples USING (id);
CREATE VIEW power_events_view AS
  SELECT s.id, s.time, s.cpu, name AS event, ifnull(cbr, '') AS cbr, ifnull(mhz, '') AS mhz,
    ifnull(percent, '') AS percent, ifnull(hints_hex, '') AS hints_hex,
    ifnull(extensions_hex, '') AS extensions_hex, ifnull(cstate, '') AS cstate,
    ifnull(subcstate, '') AS subcstate, ifnull(hw, '') AS hw, ifnull(exact_ip, '') AS exact_ip,
    ifnull(deepest_cstate, '') AS deepest_cstate, ifnull(last_cstate, '') AS last_cstate,
    ifnull(wake_reason, '') AS wake_reason
  FROM samples s JOIN selected_events e ON e.id = evsel_id
    LEFT JOIN cbr ON cbr.id = s.id LEFT JOIN mwait_view m ON m.id = s.id
    LEFT JOIN pwre ON pwre.id = s.id LEFT JOIN exstop ON exstop.id = s.id
    LEFT JOIN pwrx_view x ON x.id = s.id
  WHERE name IN ('cbr', 'mwait', 'pwre', 'exstop', 'pwrx');
CREATE VIEW context_switches_view AS
  SELECT s.id, s.machine_id, time, cpu, o.pid AS pid_out, o.tid AS tid_out, oc.comm AS comm_out,
    i.pid AS pid_in, i.tid AS tid_in, ic.comm AS comm_in,
    CASE flags WHEN 0 THEN 'in' WHEN 1 THEN 'out' WHEN 3 THEN 'out preempt' ELSE flags END AS flags
  FROM context_switches s JOIN threads o ON o.id = thread_out_id JOIN comms oc ON oc.id = comm_out_id
    JOIN threads i ON i.id = thread_in_id JOIN comms ic ON ic.id = comm_in_id;
)";

void add_branch_types(Table& table) {
  using namespace isa::branch;
  const auto add = [&](unsigned flags, const std::string& name) {
    table.insert(flags, name);
    table.insert(flags | kTraceBegin, flags == kBranch ? "trace begin" : "trace begin / " + name);
    table.insert(flags | kTraceEnd, flags == kBranch ? "trace end" : name + " / trace end");
  };
  add(0, "no branch");
  add(kBranch, "unconditional jump");
  add(kBranch | kConditional, "conditional jump");
  add(kBranch | kAsync, "asynchronous branch");
  add(kBranch | kAbort, "transaction abort");
  add(kBranch | kCall, "call");
  add(kBranch | kCall | kSystemCall, "system call");
  add(kBranch | kCall | kInterrupt, "software interrupt");
  add(kBranch | kCall | kInterrupt | kAsync, "hardware interrupt");
  add(kBranch | kCall | kVmEntry, "vm entry");
  add(kBranch | kCall | kVmExit, "vm exit");
  add(kBranch | kReturn, "return");
  add(kBranch | kReturn | kSystemCall, "return from system call");
  add(kBranch | kReturn | kInterrupt, "return from interrupt");
}

}  // namespace

Schema::Schema(const std::string& path, std::string name) : database(path, std::move(name)) {
  database.execute(kViews);
  add_branch_types(branch_types);
  events.insert(0, "unknown");
  machines.insert(0, 0, "unknown");
  machines.insert(kHostMachine, -1, "");
  threads.insert(0, 0, 0, -1, -1);
  comms.insert(0, "unknown", 0, 0, 0);
  dsos.insert(0, 0, "unknown", "unknown", "");
  symbols.insert(0, 0, 0, 0, 0, "unknown");
  for (Table* table : {&samples, &call_paths, &calls}) table->insert_zeros();
}

void Schema::finish() {
  database.execute(
      "CREATE INDEX pcpid_idx ON calls (parent_call_path_id);"
      "CREATE INDEX pid_idx ON calls (parent_id);"
      "ALTER TABLE comms ADD has_calls boolean;"
      "UPDATE comms SET has_calls = 1 WHERE id IN (SELECT comm_id FROM calls)");
  // The viewer offers a report for each table that exists.
  if (mwait.empty() && pwre.empty() && exstop.empty() && pwrx.empty()) {
    database.execute("DROP VIEW power_events_view");
    for (Table* table : {&mwait, &pwre, &exstop, &pwrx}) table->drop();
    if (cbr.empty()) cbr.drop();
  }
  if (ptwrite.empty()) ptwrite.drop();
  if (switches.empty()) switches.drop();
  database.execute("COMMIT");
}

}  // namespace branchline::perf_compat::sqlite
