#pragma once

#include <string>

#include "perf_compat/sqlite/database.h"

namespace branchline::perf_compat::sqlite {

// The tables that perf's exported-sql-viewer.py and its users' queries expect. docs/export.md
// explains them.
struct Schema {
  Schema(const std::string& path, std::string name);

  // Adds the indexes, drops the optional tables that stayed empty, and commits.
  void finish();

  Database database;
  Table events{database, "selected_events", "name text"};
  Table machines{database, "machines", "pid integer, root_dir text"};
  Table threads{database, "threads",
                "machine_id bigint, process_id bigint, pid integer, tid integer"};
  Table comms{database, "comms", "comm text, c_thread_id bigint, c_time bigint, exec_flag boolean"};
  Table comm_threads{database, "comm_threads", "comm_id bigint, thread_id bigint"};
  Table dsos{database, "dsos", "machine_id bigint, short_name text, long_name text, build_id text"};
  Table symbols{database, "symbols",
                "dso_id bigint, sym_start bigint, sym_end bigint, binding integer, name text"};
  Table branch_types{database, "branch_types", "name text"};
  Table samples{database, "samples",
                "evsel_id bigint, machine_id bigint, thread_id bigint, comm_id bigint, "
                "dso_id bigint, symbol_id bigint, sym_offset bigint, ip bigint, time bigint, "
                "cpu integer, to_dso_id bigint, to_symbol_id bigint, to_sym_offset bigint, "
                "to_ip bigint, period bigint, weight bigint, transaction_ bigint, data_src bigint, "
                "branch_type integer, in_tx boolean, call_path_id bigint, insn_count bigint, "
                "cyc_count bigint, flags integer"};
  Table call_paths{database, "call_paths", "parent_id bigint, symbol_id bigint, ip bigint"};
  Table calls{database, "calls",
              "thread_id bigint, comm_id bigint, call_path_id bigint, call_time bigint, "
              "return_time bigint, branch_count bigint, call_id bigint, return_id bigint, "
              "parent_call_path_id bigint, flags integer, parent_id bigint, insn_count bigint, "
              "cyc_count bigint"};
  Table ptwrite{database, "ptwrite", "payload bigint, exact_ip integer"};
  Table cbr{database, "cbr", "cbr integer, mhz integer, percent integer"};
  Table mwait{database, "mwait", "hints integer, extensions integer"};
  Table pwre{database, "pwre", "cstate integer, subcstate integer, hw integer"};
  Table exstop{database, "exstop", "exact_ip integer"};
  Table pwrx{database, "pwrx", "deepest_cstate integer, last_cstate integer, wake_reason integer"};
  Table switches{database, "context_switches",
                 "machine_id bigint, time bigint, cpu integer, thread_out_id bigint, "
                 "comm_out_id bigint, thread_in_id bigint, comm_in_id bigint, flags integer"};
};

constexpr uint64_t kHostMachine = 1;  // the id of the only machine

}  // namespace branchline::perf_compat::sqlite
