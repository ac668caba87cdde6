#pragma once

#include <string_view>

#include "base/warnings.h"
#include "cli/options.h"

namespace branchline::cli {

struct Command {
  std::string_view name;
  std::string_view summary;
  int (*run)(Arguments, Warnings&);
};

// Each returns the exit status, or throws Error.
int archive_command(Arguments arguments, Warnings& warnings);
int buildid_list_command(Arguments arguments, Warnings& warnings);
int doctor_command(Arguments arguments, Warnings& warnings);
int evlist_command(Arguments arguments, Warnings& warnings);
int export_command(Arguments arguments, Warnings& warnings);
int fleet_command(Arguments arguments, Warnings& warnings);
int index_command(Arguments arguments, Warnings& warnings);
int inject_command(Arguments arguments, Warnings& warnings);
int list_command(Arguments arguments, Warnings& warnings);
int profile_command(Arguments arguments, Warnings& warnings);
int record_command(Arguments arguments, Warnings& warnings);
int repair_command(Arguments arguments, Warnings& warnings);
int report_command(Arguments arguments, Warnings& warnings);
int script_command(Arguments arguments, Warnings& warnings);
int top_command(Arguments arguments, Warnings& warnings);

int annotate_command(Arguments arguments, Warnings& warnings);
int branches_command(Arguments arguments, Warnings& warnings);
int check_command(Arguments arguments, Warnings& warnings);
int diff_command(Arguments arguments, Warnings& warnings);
int flame_command(Arguments arguments, Warnings& warnings);
int last_command(Arguments arguments, Warnings& warnings);
int latency_command(Arguments arguments, Warnings& warnings);
int marks_command(Arguments arguments, Warnings& warnings);
int timeline_command(Arguments arguments, Warnings& warnings);
int view_command(Arguments arguments, Warnings& warnings);

}  // namespace branchline::cli
