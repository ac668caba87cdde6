#include "query/diff/line_code.h"

#include <algorithm>
#include <set>
#include <string_view>

#include "base/text.h"

namespace branchline::query::diff {
namespace {

// Small numbers are never taken for addresses, though a position-independent file has such ones.
bool is_address(std::string_view number, const symbols::Image& image) {
  constexpr uint64_t kLowest = 1 << 16;
  const uint64_t value = parse_unsigned(number).value_or(0);
  return value >= kLowest && std::ranges::any_of(image.segments(), [&](const files::Segment& one) {
           return value - one.address <= one.memory_size;
         });
}

// In AT&T syntax: "$0x5", "0x8(%rdi,%rax,4)", and "0x4010" for an address.
std::string x86_constants(std::string_view operands, const symbols::Image& image) {
  std::string constants;
  for (const std::string_view operand : split(operands, ',')) {
    const size_t open = operand.find('(');
    const std::string_view number = operand.substr(0, open);
    if (operand.starts_with('$')) {
      if (!is_address(operand.substr(1), image)) constants += operand;
    } else if (open != operand.npos) {
      const bool is_on_stack = operand.find("sp") != operand.npos || operand.ends_with("bp)");
      if (!is_on_stack && !is_address(number, image) && number.find('%') == number.npos) {
        constants += number;
      }
    } else if (operand.size() == 2 && operand.ends_with(')')) {
      constants += operand;
    }
  }
  return constants;
}

// An address takes two instructions: ADRP, and an offset from the register that it set.
std::string arm_constants(std::string_view operation, std::string_view text,
                          std::set<std::string_view>& pages) {
  const std::vector<std::string_view> operands = split(text, ',');
  if (operation == "adrp" && !operands.empty()) pages.insert(operands[0]);
  const size_t open = text.find('[');
  if (operation.starts_with("adr") || (operation.starts_with("ldr") && open == text.npos))
    return "";
  std::string_view base = operation == "add" && operands.size() > 1 ? operands[1] : "";
  if (open != text.npos) base = text.substr(open + 1, text.find_first_of(",]", open) - open - 1);
  if (base == "sp" || base == "x29" || pages.contains(base)) return "";
  return std::string(text.substr(std::min(text.find('#'), text.size())));
}

}  // namespace

std::vector<std::vector<std::string>> code_of_lines(const code::Annotation& annotation,
                                                    const code::FunctionCounts& function) {
  std::vector<std::vector<std::string>> lines(annotation.lines.size());
  const symbols::Symbol* symbol = function.function->symbol;
  if (symbol == nullptr) return lines;
  // A cold part is listed only if it ran.
  const uint64_t start = code::linked_address(*function.image, symbol->start);
  const uint64_t size = function.image->functions().at(symbol->start).end - symbol->start;
  const bool is_arm = isa::is_arm(function.instructions[0]->set);
  std::set<std::string_view> pages;
  for (const code::Annotation::Row& row : annotation.rows) {
    const std::string_view text = row.text;
    const std::string_view operation = text.substr(0, text.find(' '));
    const std::string_view operands = text.substr(operation.size());
    if (!row.line || row.address - start >= size || text.find("nop") != text.npos) continue;
    const std::string_view callee =
        std::string_view(row.target_name).substr(0, row.target_name.find_first_of(".+"));
    lines[*row.line].push_back(std::string(operation) + ' ' +
                               (row.target ? std::string(callee)
                                : is_arm   ? arm_constants(operation, operands, pages)
                                           : x86_constants(operands, *function.image)));
  }
  for (std::vector<std::string>& line : lines) std::ranges::sort(line);
  return lines;
}

}  // namespace branchline::query::diff
