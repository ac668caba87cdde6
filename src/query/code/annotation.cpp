#include "query/code/annotation.h"

#include <algorithm>
#include <map>
#include <tuple>
#include <utility>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::query::code {
namespace {

// Adds the instructions from `start` up to `end`, which did not run. `near` is one that did.
void add_skipped(std::vector<std::pair<uint64_t, Instruction>>& listing, const Instruction& near,
                 uint64_t start, uint64_t end) {
  const Bytes image = near.place->image->bytes();
  for (uint64_t position = start; position < end;) {
    const uint64_t offset = near.offset + (position - near.position());
    if (offset >= image.size()) return;
    const Bytes rest = image.subspan(offset, std::min(image.size() - offset, end - position));
    const std::optional<isa::Instruction> decoded = isa::decode_instruction(rest, near.set);
    if (!decoded) return;
    listing.emplace_back(
        position,
        Instruction{.bytes = rest.first(decoded->length), .set = near.set, .decoded = *decoded});
    position += decoded->length;
  }
}

// By position. Decoding starts afresh at each instruction that ran, so data between them does no
// harm.
std::vector<std::pair<uint64_t, Instruction>> list_instructions(const FunctionCounts& function) {
  constexpr uint64_t kLargestPart = 1 << 20;  // a label may reach over a whole section
  std::vector<std::pair<uint64_t, Instruction>> listing;
  const auto& ran = function.instructions;
  for (auto next = ran.begin(); next != ran.end();) {
    const Instruction& first = **next;
    auto part = function.image->functions().at(first.position());
    if (function.function->symbol == nullptr || part.end - part.start > kLargestPart) {
      part = {nullptr, first.position(), first.position() + 1};
    }
    uint64_t position = part.start;
    do {
      add_skipped(listing, **next, position, (*next)->position());
      listing.emplace_back((*next)->position(), **next);
      position = std::max(position, (*next)->position() + (*next)->bytes.size());
      ++next;
    } while (next != ran.end() && (*next)->position() < part.end);
    add_skipped(listing, *next[-1], position, part.end);
  }
  return listing;
}

// Empty if it is in the function itself.
std::string name_of_target(const FunctionCounts& function, uint64_t position) {
  const symbols::Symbol* symbol = function.image->functions().at(position).function;
  if (symbol == nullptr) return "";
  if (position == symbol->start) return std::string(symbol->name);
  if (symbol == function.function->symbol) return "";
  return fmt::format("{}{:+#x}", symbol->name, static_cast<int64_t>(position - symbol->start));
}

Annotation::Row row_of(const FunctionCounts& function, uint64_t position,
                       const Instruction& instruction, isa::Syntax syntax) {
  const symbols::Image& image = *function.image;
  const uint64_t address = linked_address(image, position);
  Annotation::Row row{.address = address,
                      .bytes = hex_digits(as_text(instruction.bytes)),
                      .text = isa::disassemble(instruction.bytes, address, instruction.set, syntax),
                      .count = instruction.count,
                      .time = instruction.time,
                      .is_conditional = instruction.is_conditional(),
                      .taken = instruction.taken,
                      .not_taken = instruction.not_taken,
                      .targets = targets_of(instruction)};
  if (const auto target = target_of(instruction.decoded, image, position)) {
    row.target = linked_address(image, *target);
    row.target_name = name_of_target(function, *target);
  }
  const std::vector<symbols::SourceFrame> frames = image.source_lines().frames_at(position);
  if (frames.size() > 1) row.inlined = printable(symbols::demangle(frames[0].name));
  return row;
}

std::string_view file_of(const FunctionCounts& function) {
  const symbols::SourceLines& lines = function.image->source_lines();
  const symbols::Symbol* symbol = function.function->symbol;
  const uint64_t start = symbol != nullptr ? symbol->start : function.instructions[0]->position();
  const std::vector<symbols::SourceFrame> frames = lines.frames_at(start);
  return !frames.empty() && !frames.back().at.file.empty() ? frames.back().at.file
                                                           : lines.line_at(start).file;
}

// `places` has the source of each row.
void add_lines(Annotation& annotation, std::string_view own_file,
               const std::vector<symbols::SourceLine>& places, SourceFiles& sources) {
  constexpr uint32_t kLongestBridge = 6;
  std::map<std::tuple<bool, std::string_view, uint32_t>, std::vector<size_t>> rows;
  for (size_t row = 0; row < places.size(); ++row) {
    const symbols::SourceLine& place = places[row];
    if (place.file.empty() || place.line == 0) continue;
    rows[{place.file != own_file, place.file, place.line}].push_back(row);
  }
  std::vector<Annotation::Line>& lines = annotation.lines;
  for (const auto& [key, indexes] : rows) {
    const auto [is_foreign, file, number] = key;
    const auto add = [&, file = file](uint32_t at) -> Annotation::Line& {
      return lines.emplace_back(
          Annotation::Line{printable(file), at, sources.line(file, at), sources.is_newer(file)});
    };
    if (!is_foreign && !lines.empty() && lines.back().text &&
        number - lines.back().number <= kLongestBridge) {
      while (lines.back().number + 1 < number) add(lines.back().number + 1);
    }
    Annotation::Line& line = add(number);
    line.has_code = true;
    for (const size_t index : indexes) {
      Annotation::Row& row = annotation.rows[index];
      row.line = lines.size() - 1;
      line.count = std::max(line.count, row.count);
      line.instructions += row.count;
      line.time += row.time;
    }
  }
}

}  // namespace

std::vector<Target> targets_of(const Instruction& branch) {
  std::vector<Target> targets;
  targets.reserve(branch.targets.size());
  for (const auto& [place, count] : branch.targets) {
    targets.push_back({place != nullptr ? name_of(*place) : "[not traced]", count});
  }
  std::ranges::sort(targets, [](const Target& one, const Target& other) {
    return std::tie(other.count, one.name) < std::tie(one.count, other.name);
  });
  return targets;
}

Annotation annotate(const FunctionCounts& function, TimeUnit unit, SourceFiles& sources,
                    isa::Syntax syntax) {
  const std::string_view file = file_of(function);
  Annotation annotation{.function = function.function->name,
                        .binary = std::string(function.image->long_name()),
                        .file = printable(file),
                        .instructions = function.count,
                        .time = function.time,
                        .unit = unit};
  std::vector<symbols::SourceLine> places;
  for (const auto& [position, instruction] : list_instructions(function)) {
    annotation.rows.push_back(row_of(function, position, instruction, syntax));
    places.push_back(function.image->source_lines().line_at(position));
  }
  add_lines(annotation, file, places, sources);
  return annotation;
}

Annotation annotate(Session& session, const Filter& filter, const symbols::Image& image,
                    const symbols::Symbol& function) {
  calls::Functions functions(session.images(), session.kernel_start());
  const Counts counts(session, filter, functions, [&](const calls::Function& one) {
    return one.identity.image == &image && one.symbol != nullptr &&
           one.symbol->start == function.start;
  });
  if (counts.functions().empty()) {
    return {.function = std::string(function.name), .binary = std::string(image.long_name())};
  }
  SourceFiles sources(session);
  return annotate(counts.functions()[0], counts.unit(), sources);
}

}  // namespace branchline::query::code
