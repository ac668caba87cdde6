#include "base/error.h"
#include "base/text.h"
#include "base/wording.h"
#include "cli/commands.h"
#include "cli/decode_options.h"
#include "cli/terminal.h"
#include "index/cache.h"
#include "query/calls/walk.h"

namespace branchline::cli {
namespace {

std::string listing(const index::Cache& cache) {
  const std::vector<index::Cache::Entry> entries = cache.entries();
  std::string text;
  uint64_t total = 0;
  for (const index::Cache::Entry& entry : entries) {
    const std::string recording = index::Cache::recording_of(entry);
    append(text, "{:>12}  {}\n", entry.size,
           recording.empty() ? "(damaged)" : printable(recording));
    total += entry.size;
  }
  append(text, "{:>12}  bytes in {}\n", total, printable(cache.folder().native()));
  return text;
}

}  // namespace

int index_command(Arguments arguments, Warnings& warnings) {
  bool lists = false;
  bool clears = false;
  Options options(
      "usage: branchline index [OPTIONS]\n\n"
      "Builds a recording's index ahead of need, so that the first question about it is quick "
      "too.");
  options.flag("list", "list the indexes in the cache, the last one used first", lists);
  options.flag("clear", "remove all indexes from the cache", clears);
  const DecodeOptions decoding(options, "", DecodeOptions::Filters::kNone);
  options.parse_all(arguments);
  options.exclude("list", {"clear", "input", "raw-pt"});
  options.exclude("clear", {"input", "raw-pt"});
  if (lists || clears) {
    const std::optional<index::Cache> cache = index::Cache::of_user();
    if (cache && clears) cache->clear();
    if (cache && lists) write_output(listing(*cache));
    return 0;
  }

  query::Session session(decoding.session_options(), warnings);
  query::calls::Walk walk(session, {});
  const uint64_t size = walk.keep_index();
  hide_progress();
  session.images().warn_about_missing();
  print_message(fmt::format("the index of {} has {}", printable(session.options().source.path),
                            counted(size, "byte")));
  return 0;
}

}  // namespace branchline::cli
