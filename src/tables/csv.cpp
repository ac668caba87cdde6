#include "tables/csv.h"

#include <array>
#include <bit>
#include <charconv>

namespace branchline::tables {
namespace {

// A spreadsheet would run a text that starts like a formula. Some also take a semicolon for the
// end of a field, unless it is in quotes.
std::string csv_field(std::string_view text) {
  const size_t first = text.find_first_not_of(' ');
  const bool is_formula =
      first != text.npos && std::string_view("=+-@").find(text[first]) != text.npos;
  if (!is_formula && !text.empty() && text.find_first_of(",;\"") == text.npos) {
    return std::string(text);
  }
  std::string field = is_formula ? "\"'" : "\"";
  for (const char letter : text) field.append(letter == '"' ? 2 : 1, letter);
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
