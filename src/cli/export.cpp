#include <unistd.h>

#include <functional>
#include <optional>

#include "base/error.h"
#include "base/staged_file.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/output_file.h"
#include "cli/output_name.h"
#include "cli/parquet_writer.h"
#include "cli/terminal.h"
#include "perf_compat/sqlite/exporter.h"
#include "tables/csv.h"
#include "tables/table.h"

namespace branchline::cli {
namespace {

void export_database(const std::string& output, const DecodeOptions& decoding, Warnings& warnings) {
  // Its owner may have added to it.
  if (access(output.c_str(), F_OK) == 0) throw Error("{} exists already", output);

  perf_compat::samples::SampleSession session(decoding.session_options(), warnings);
  StagedFile file(output, StagedFile::Access::kPrivate);
  perf_compat::sqlite::Exporter exporter(session, file.path(), output, warnings);
  decoding.run(session, exporter.needs());
  exporter.finish();
  file.publish();
}

struct TableExport {
  const tables::Table* table = nullptr;
  std::string format;
  std::string output;

  void add_to(Options& options) {
    options.value("table", "NAME", "one of " + tables::table_names(),
                  [this](std::string_view name) { table = &tables::table_named(name); });
    options.value("format", "csv|parquet", "default: as the output's name says, or else csv",
                  [this](std::string_view name) {
                    if (name != "csv" && name != "parquet") {
                      throw UsageError("write csv or parquet");
                    }
                    format = name;
                  });
    options.value("o,output", "FILE", "default: - (standard output), or NAME.parquet", output);
  }

  void settle() {
    if (table == nullptr) {
      throw UsageError("name a database with --sqlite, or with --table one of {}",
                       tables::table_names());
    }
    const std::string_view named = output.ends_with(".parquet") ? "parquet"
                                   : output.ends_with(".csv")   ? "csv"
                                                                : "";
    if (format.empty()) format = named.empty() ? "csv" : named;
    if (output.empty()) output = format == "csv" ? "-" : fmt::format("{}.parquet", table->name);
    constexpr std::string_view kAdvice = "a table is written with --format csv or parquet";
    if (named.empty()) refuse_misleading_name(output, Content::kText, kAdvice);
    if (!named.empty() && named != format) {
      throw UsageError("{} would not hold what its name says; {}", output, kAdvice);
    }
  }
};

void export_csv(const TableExport& request, const DecodeOptions& decoding, Warnings& warnings) {
  OutputFile file(request.output);
  const Write write = std::bind_front(&OutputFile::write, &file);
  tables::TableReader reader(*request.table, decoding.session_options(), warnings);
  // The header waits for the first rows, so that a wrong name leaves standard output empty.
  bool has_header = false;
  const auto begin = [&] {
    if (!std::exchange(has_header, true)) tables::write_csv_header(request.table->columns, write);
  };
  const engine::Statistics statistics = reader.read([&](std::unique_ptr<tables::Batch> batch) {
    begin();
    tables::write_csv_rows(*batch, write);
  });
  begin();
  decoding.conclude(reader.session(), statistics, reader.lists_gaps(statistics));
  file.publish();
}

void export_parquet(const TableExport& request, const DecodeOptions& decoding, Warnings& warnings) {
  refuse_terminal(request.output);
  std::optional<StagedFile> file;
  // The write opens what is not a regular file.
  if (request.output != "-") file.emplace(request.output, StagedFile::Access::kAsBefore).write({});
  require_python_module("pyarrow", "--format parquet");
  ParquetWriter writer(request.table->columns, file ? file->descriptor() : STDOUT_FILENO);
  tables::TableReader reader(*request.table, decoding.session_options(), warnings);
  const engine::Statistics statistics =
      reader.read([&](std::unique_ptr<tables::Batch> batch) { writer.write(*batch); });
  decoding.conclude(reader.session(), statistics, reader.lists_gaps(statistics));
  writer.finish();
  if (file) file->publish();
}

}  // namespace

int export_command(Arguments arguments, Warnings& warnings) {
  std::string database;
  TableExport request;
  Options options{
      "usage: branchline export --table NAME [--format csv|parquet] [OPTIONS]\n"
      "       branchline export --sqlite FILE [OPTIONS]\n\n"
      "Writes one table as CSV or Parquet, or the database of perf's export-to-sqlite.py."};
  request.add_to(options);
  options.value("sqlite", "FILE", "the database, which must not exist yet", database);
  DecodeOptions decoding(options, "bepwx");
  options.parse_all(arguments);
  options.exclude("sqlite", {"table", "format", "output"});
  if (!database.empty()) {
    export_database(database, decoding, warnings);
    return 0;
  }

  request.settle();
  tables::check_options(*request.table, decoding.session_options());
  refuse_to_overwrite(request.output, decoding.session_options());
  (request.format == "csv" ? export_csv : export_parquet)(request, decoding, warnings);
  if (request.output != "-") print_message(fmt::format("wrote {}", request.output));
  return 0;
}

}  // namespace branchline::cli
