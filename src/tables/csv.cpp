#include "tables/csv.h"

#include <array>
#include <bit>
#include <charconv>

namespace branchline::tables {
namespace {

// A spreadsheet would run a text that starts like a formula. Some take a semicolon for the end of a
// field, and then see no quotes around it.
std::string csv_field(std::string_view text) {
  const auto is_formula_at = [text](size_t start) {
    const size_t first = text.find_first_not_of(" \"", start);
    return first != text.npos && std::string_view("=+-@").find(text[first]) != text.npos;
  };
  if (!is_formula_at(0) && !text.empty() && text.find_first_of(",;\"") == text.npos) {
    return std::string(text);
  }
  std::string field = "\"";
  for (size_t at = 0; at < text.size(); ++at) {
    if ((at == 0 || text[at - 1] == ';') && is_formula_at(at)) field += '\'';
    field.append(text[at] == '"' ? 2 : 1, text[at]);
  }
  return field += '"';
}

template <typename Number>
void append_number(std::string& out, Number number) {
  std::array<char, 32> digits;
  out.append(digits.data(),
             std::to_chars(digits.begin(), digits.end(), number).ptr - digits.data());
}

void append_cell(std::string& out, const Batch& batch, size_t column, size_t row,
                 const std::vector<std::string>& names) {
  const Type type = batch.columns()[column].type;
  if (is_optional(type) && batch.values<int64_t>(column)[row] == kNull) return;
  switch (type) {
    case Type::kFlag: out += batch.values<uint8_t>(column)[row] != 0 ? "true" : "false"; break;
    case Type::kName: out += names[batch.values<int32_t>(column)[row]]; break;
    case Type::kInt32: append_number(out, batch.values<int32_t>(column)[row]); break;
    case Type::kUnsigned64: append_number(out, batch.values<uint64_t>(column)[row]); break;
    case Type::kInt64:
    case Type::kOptionalInt64: append_number(out, batch.values<int64_t>(column)[row]); break;
    case Type::kOptionalReal:
      append_number(out, std::bit_cast<double>(batch.values<int64_t>(column)[row]));
      break;
  }
}

}  // namespace

void write_csv_header(Columns columns, const Write& write) {
  std::string text;
  for (const Column& column : columns) text.append(column.name) += ',';
  text.back() = '\n';
  write(text);
}

void write_csv_rows(const Batch& batch, const Write& write) {
  std::vector<std::vector<std::string>> names(batch.columns().size());
  for (size_t column = 0; column < names.size(); ++column) {
    const Dictionary& dictionary = batch.dictionary(column);
    for (size_t i = 0; i < dictionary.size(); ++i)
      names[column].push_back(csv_field(dictionary[i]));
  }
  std::string text;
  for (size_t row = 0; row < batch.size(); ++row) {
    for (size_t column = 0; column < names.size(); ++column) {
      append_cell(text, batch, column, row, names[column]);
      text += ',';
    }
    text.back() = '\n';
    write_if_large(text, write);
  }
  write(text);
}

}  // namespace branchline::tables
