#include "emulate/watched_functions.h"

#include <elf.h>

#include <string_view>
#include <utility>

#include "files/binary.h"
#include "symbols/symbol_readers.h"

namespace branchline::emulate {
namespace {

constexpr std::pair<std::string_view, Notice> kFunctions[] = {
    {"pthread_join", Notice::kJoins},
    {"time.Sleep", Notice::kSetsTimer},
    {"time.NewTimer", Notice::kSetsTimer},   // also for time.After
    {"time.AfterFunc", Notice::kSetsTimer},  // also for context.WithTimeout
    {"runtime.park_m", Notice::kParksGoroutine},
    {"runtime.execute", Notice::kRunsGoroutine}};
static_assert(std::size(kFunctions) <= WatchedFunctions().size());

// Other libraries are not worth a search of their symbols.
bool may_have_threads(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.find(".so") == std::string_view::npos || name.starts_with("libc.") ||
         name.starts_with("libc-") || name.starts_with("libpthread") || name.starts_with("ld-musl");
}

}  // namespace

WatchedFunctions find_watched_functions(const Mapping& mapping) {
  WatchedFunctions found{};
  const auto binary = mapping.is_elf ? files::Binary::open(mapping.source) : nullptr;
  if (binary == nullptr) return found;
  const auto consider = [&](std::string_view name, uint64_t offset) {
    for (size_t index = 0; index < std::size(kFunctions); ++index) {
      if (name != kFunctions[index].first) continue;
      if (offset - mapping.offset >= mapping.end - mapping.start) continue;
      found[index] = {mapping.start + offset - mapping.offset, kFunctions[index].second};
    }
  };
  if (symbols::is_go(*binary)) {
    symbols::SymbolTable table;
    symbols::read_go_symbols(*binary, table);
    for (const auto& entry : table.entries()) consider(entry.linkage_name, entry.start);
  }
  if (!may_have_threads(mapping.path)) return found;
  for (const auto& table : binary->sections()) {
    if (table.type != SHT_SYMTAB && table.type != SHT_DYNSYM) continue;
    for (const auto& symbol : binary->symbols(table)) {
      if (symbol.type != STT_FUNC || symbol.section == SHN_UNDEF) continue;
      if (const files::Segment* segment = binary->segment_at(symbol.value)) {
        consider(symbol.name, symbol.value - segment->address + segment->file_offset);
      }
    }
  }
  return found;
}

}  // namespace branchline::emulate
