#include "symbols/jit_symbols.h"

#include "base/text.h"
#include "files/jit_files.h"
#include "perfdata/jitdump.h"
#include "symbols/symbol_readers.h"

namespace branchline::symbols {

std::string load_jit_symbols(const history::File& file, const files::ImageOptions& options,
                             SymbolTable& table) {
  if (file.kind == history::File::Kind::kJitDump) {
    for (const auto& function : perfdata::read_jitdump(file.contents).functions) {
      if (function.moved || function.size == 0) continue;
      table.add({function.name, function.offset, function.size, SymbolTable::Binding::kGlobal,
                 SymbolTable::Kind::kGenerated});
    }
  }
  if (file.kind != history::File::Kind::kJit) return {};
  std::string problem;
  const auto search = [&]() -> std::shared_ptr<const Contents> {
    auto copy = options.symfs.empty() ? nullptr : Contents::open_stored(options.symfs + file.path);
    if (copy != nullptr) return copy;
    if (const auto& judge = options.origin.jit_files)
      problem = judge->objection(file.path, file.pid);
    if (problem.empty()) return Contents::open_stored(file.path);
    problem += ", and is not used; if it is a copy of the right one, give --symfs /";
    return nullptr;
  };
  if (const auto text = options.provider.get({archive::role::kPerfMap, file.path, ""}, search)) {
    problem = read_perf_map(text->text(), table);
    table.keep(text);
  }
  return problem.empty() ? "" : file.path + ": " + problem;
}

std::vector<LineRow> read_jit_lines(Bytes dump) {
  const perfdata::JitDump parsed = perfdata::read_jitdump(dump);
  std::vector<LineRow> rows;
  for (const perfdata::JitDump::Function& function : parsed.functions) {
    for (const perfdata::JitDump::Line& line : parsed.lines_of(function)) {
      rows.push_back({line.offset, line.size, {line.file, line.number}, true});
    }
  }
  return rows;
}

}  // namespace branchline::symbols
