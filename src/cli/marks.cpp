#include "output/marks/marks.h"

#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/terminal.h"

namespace branchline::cli {

int marks_command(Arguments arguments, Warnings& warnings) {
  bool json = false;
  Options options(
      "usage: branchline marks [OPTIONS]\n\n"
      "Lists the numbers that the program put into its trace, with branchline/mark.h or PTWRITE,\n"
      "and says why a flight recorder kept the file.");
  options.flag("json", "print one JSON object", json);
  DecodeOptions decoding(options, "");
  options.parse_all(arguments);

  query::Session session(decoding.session_options(), warnings);
  const auto write = json ? output::marks::write_json : output::marks::write_text;
  decoding.conclude(session, write(session, write_output));
  return 0;
}

}  // namespace branchline::cli
