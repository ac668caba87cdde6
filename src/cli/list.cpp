#include "cli/commands.h"
#include "cli/terminal.h"
#include "record/listing.h"

namespace branchline::cli {

int list_command(Arguments arguments, Warnings& /*warnings*/) {
  Options(
      "usage: branchline list\n\nShows what this machine can trace and sample, or why it cannot.")
      .parse_all(arguments);
  write_output(record::list_events());
  return 0;
}

}  // namespace branchline::cli
