#include "output/check/check.h"

#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/terminal.h"

namespace branchline::cli {

int check_command(Arguments arguments, Warnings& warnings) {
  bool json = false;
  Options options(
      "usage: branchline check [OPTIONS]\n\n"
      "Says whether a recording can be trusted. The exit status is 1 if anything was lost.");
  options.flag("json", "print one JSON object", json);
  DecodeOptions decoding(options, "");
  options.parse_all(arguments);

  query::Session session(decoding.session_options(), warnings);
  const query::Health health = query::examine(session);
  decoding.print_statistics(health.statistics);
  const output::check::Verdict verdict(health, session.source());
  write_output(json ? verdict.json() : verdict.text());
  return verdict.is_sound() ? 0 : 1;
}

}  // namespace branchline::cli
