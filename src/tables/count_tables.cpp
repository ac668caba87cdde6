// What `annotate` counts, by function, by line and by edge.

#include <algorithm>

#include "query/code/annotation.h"
#include "symbols/source_lines.h"
#include "tables/function_choice.h"
#include "tables/table.h"

namespace branchline::tables {
namespace {

namespace code = query::code;

// Calls `add(rows, function, unit, functions)` for each function that ran, the busiest first.
template <const auto& kColumns>
engine::Statistics read_counts(const Reading& reading, const auto& add) {
  query::Session& session = reading.session;
  query::calls::Walk walk(session, {});
  FunctionChoice choice(reading.code, walk);
  // One function stands for the PLT of every file.
  const bool wants_stubs = reading.code.symbols.empty();
  const query::Filter binaries{.dsos = reading.code.dsos};
  const code::Counts counts(
      session, session.options().filter, walk.functions(), [&](const query::calls::Function& one) {
        return choice.group_of(one) || (wants_stubs && one.identity.image == nullptr);
      });
  Rows<kColumns> rows;
  for (const code::FunctionCounts& function : counts.functions()) {
    if (!binaries.keeps_code({.image = function.image})) continue;
    add(rows, function, counts.unit(), walk.functions());
    rows.pass_full(reading.outlet);
  }
  rows.pass_all(reading.outlet);
  return counts.statistics();
}

constexpr Column kFunctionColumns[] = {
    {"function", Type::kName},       {"dso", Type::kName},
    {"instructions", Type::kInt64},  {"nanoseconds", Type::kOptionalReal},
    {"cycles", Type::kOptionalReal},
};

engine::Statistics read_functions(const Reading& reading) {
  return read_counts<kFunctionColumns>(
      reading, [](auto& rows, const code::FunctionCounts& one, code::TimeUnit unit, auto&) {
        rows.add(one.function->name, one.image->long_name(), one.count,
                 value_if(unit == code::TimeUnit::kNanoseconds, one.time),
                 value_if(unit == code::TimeUnit::kCycles, one.time));
      });
}

constexpr Column kLineColumns[] = {
    {"function", Type::kName},
    {"dso", Type::kName},
    {"file", Type::kName},
    {"line", Type::kInt64},
    {"count", Type::kInt64},
    {"instructions", Type::kInt64},
    {"nanoseconds", Type::kOptionalReal},
    {"cycles", Type::kOptionalReal},
};

engine::Statistics read_lines(const Reading& reading) {
  code::SourceFiles sources(reading.session);
  return read_counts<kLineColumns>(
      reading, [&](auto& rows, const code::FunctionCounts& one, code::TimeUnit unit, auto&) {
        if (one.image->source_lines().empty()) return;
        for (const code::Annotation::Line& line : code::annotate(one, unit, sources).lines) {
          if (!line.has_code) continue;
          rows.add(one.function->name, one.image->long_name(), line.file, line.number, line.count,
                   line.instructions, value_if(unit == code::TimeUnit::kNanoseconds, line.time),
                   value_if(unit == code::TimeUnit::kCycles, line.time));
        }
      });
}

constexpr Column kEdgeColumns[] = {
    {"kind", Type::kName},
    {"from_address", Type::kUnsigned64},
    {"from_function", Type::kName},
    {"from_dso", Type::kName},
    {"to_address", Type::kUnsigned64},
    {"to_function", Type::kName, 3},
    {"to_dso", Type::kName, 3},
    {"count", Type::kInt64},
};

// Where an edge leads.
struct EdgeEnd {
  std::string_view dso = "[unknown]";
  uint64_t address = 0;
  std::string_view function = "[unknown]";

  auto operator<=>(const EdgeEnd&) const = default;
};

EdgeEnd edge_end(const code::Place& place) {
  if (place.image == nullptr) return {.address = place.position};
  return {place.image->long_name(), code::linked_address(*place.image, place.position),
          place.function->name};
}

// Empty for a return or a system call, whose targets are not counted.
std::string_view kind_when_taken(const code::Instruction& branch) {
  switch (branch.decoded.exit) {
    case isa::Exit::kConditional: return "taken";
    case isa::Exit::kJump: return "jump";
    case isa::Exit::kCall:
    case isa::Exit::kExchange: return "call";
    case isa::Exit::kIndirectJump: return "indirect jump";
    case isa::Exit::kIndirectCall: return "indirect call";
    default: return {};
  }
}

void add_edges(Rows<kEdgeColumns>& rows, const code::Instruction& branch,
               query::calls::Functions& functions) {
  const symbols::Image& image = *branch.place->image;
  const auto add = [&](std::string_view kind, const EdgeEnd& to, uint64_t count) {
    const EdgeEnd from = edge_end(*branch.place);
    rows.add(kind, from.address, from.function, from.dso, to.address, to.function, to.dso, count);
  };
  const auto end_at = [&](uint64_t position) {
    return edge_end({&functions.at(image.file(), position), &image, position});
  };

  const std::string_view kind = kind_when_taken(branch);
  if (branch.is_indirect()) {
    std::vector<std::pair<EdgeEnd, uint64_t>> targets;
    targets.reserve(branch.targets.size());
    for (const auto& [place, count] : branch.targets) {
      targets.emplace_back(place != nullptr ? edge_end(*place) : EdgeEnd(), count);
    }
    std::ranges::sort(targets);
    for (const auto& [to, count] : targets) add(kind, to, count);
  } else if (branch.taken != 0 && !kind.empty()) {
    const auto target = code::target_of(branch.decoded, image, branch.position());
    add(kind, target ? end_at(*target) : EdgeEnd(), branch.taken);
  }
  if (branch.not_taken != 0) {
    add("not taken", end_at(branch.position() + branch.bytes.size()), branch.not_taken);
  }
}

engine::Statistics read_edges(const Reading& reading) {
  return read_counts<kEdgeColumns>(
      reading, [](auto& rows, const code::FunctionCounts& one, code::TimeUnit, auto& functions) {
        for (const code::Instruction* branch : one.instructions) {
          add_edges(rows, *branch, functions);
        }
      });
}

}  // namespace

const Table kFunctions{"functions", kFunctionColumns, Table::Needs::kFlow, Table::Code::kByFunction,
                       read_functions};
const Table kLines{"lines", kLineColumns, Table::Needs::kFlow, Table::Code::kByFunction,
                   read_lines};
const Table kEdges{"edges", kEdgeColumns, Table::Needs::kFlow, Table::Code::kByFunction,
                   read_edges};

}  // namespace branchline::tables
