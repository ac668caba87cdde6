#include <unistd.h>

#include "base/error.h"
#include "base/staged_file.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "perf_compat/sqlite/exporter.h"

namespace branchline::cli {

int export_command(Arguments arguments, Warnings& warnings) {
  std::string output;
  Options options{
      "usage: branchline export --sqlite FILE [OPTIONS]\n\n"
      "Writes samples, calls and call paths into the tables of perf's export-to-sqlite.py."};
  options.value("sqlite", "FILE", "the database, which must not exist yet", output);
  DecodeOptions decoding(options, "bepwx");
  options.parse_all(arguments);
  if (output.empty()) throw UsageError("name the database with --sqlite");
  // Its owner may have added to it.
  if (access(output.c_str(), F_OK) == 0) throw Error("{} exists already", output);

  perf_compat::samples::SampleSession session(decoding.session_options(), warnings);
  StagedFile file(output, StagedFile::Access::kPrivate);
  perf_compat::sqlite::Exporter exporter(session, file.path(), output, warnings);
  decoding.run(session, exporter.needs());
  exporter.finish();
  file.publish();
  return 0;
}

}  // namespace branchline::cli
