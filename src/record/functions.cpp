#include "record/functions.h"

#include <elf.h>

#include <algorithm>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "record/existing.h"
#include "record/host.h"
#include "symbols/demangle.h"
#include "symbols/function_lookup.h"

namespace branchline::record {
namespace {

using Function = symbols::FunctionTable::Function;
using Found = std::map<uint64_t, NamedFunction>;  // by start

std::vector<NamedFunction> in_order(const Found& found) {
  std::vector<NamedFunction> all;
  all.reserve(found.size());
  for (const auto& [start, function] : found) all.push_back(function);
  return all;
}

bool is_code(const symbols::Image& image, uint64_t offset) {
  return std::ranges::any_of(image.segments(), [&](const files::Segment& segment) {
    return segment.executable && offset - segment.file_offset < segment.file_size;
  });
}

}  // namespace

std::vector<NamedFunction> find_in_image(const symbols::Image& image, std::string_view name) {
  symbols::FunctionLookup lookup(name);
  Found found;
  const auto consider = [&](uint64_t position) {
    const auto [function, start, end] = image.functions().at(position);
    if (function == nullptr || !is_code(image, position)) return;
    if (!lookup.names(image, *function) && !lookup.may_be_chosen(image, *function)) return;
    NamedFunction& named = found[function->start];
    named.body = {function->start, function->size};
    if (position - function->start >= function->size && position != function->start) {
      named.parts.push_back({start, end - start});
    }
    for (const Function& alias : image.symbols().aliases(function->start)) {
      if (alias.linkage_name != name && symbols::demangle(alias.linkage_name) != name) continue;
      named.is_exact = true;
      named.is_global = named.is_global || alias.binding != STB_LOCAL;
    }
  };
  for (const symbols::SymbolTable::Piece& piece : image.symbols().pieces()) consider(piece.start);
  // FILE+OFFSET needs no symbol.
  if (const size_t plus = name.rfind('+'); found.empty() && plus != std::string_view::npos) {
    if (const auto offset = parse_unsigned(name.substr(plus + 1))) consider(*offset);
  }
  return in_order(found);
}

std::vector<NamedFunction> find_in_file(const std::string& path, std::string_view name) {
  const history::File file{
      .path = path, .long_name = path, .short_name = path.substr(path.rfind('/') + 1)};
  Warnings unused;
  symbols::ImageStore images({}, unused);
  const symbols::Image& image = images.image(file);
  if (image.bytes().empty()) throw Error("cannot read {}", path);
  if (name == "*") return {{.body = {0, image.bytes().size()}, .is_global = true}};
  return find_in_image(image, name);
}

// A kernel function reaches to the next one.
std::vector<NamedFunction> find_in_kernel(std::string_view name) {
  Found found;
  std::vector<uint64_t> starts;
  std::vector<uint64_t> parts;
  read_kernel_symbols([&](uint64_t address, char type, std::string_view symbol) {
    if (address == 0) throw Error("the kernel's addresses are hidden (kernel.kptr_restrict)");
    if (std::string_view("tTwW").find(type) == std::string_view::npos) return true;
    starts.push_back(address);
    if (symbol != name && symbol.substr(0, symbol.find('.')) != name) return true;
    if (symbol != name && symbol.find(".cold") != std::string_view::npos) {
      parts.push_back(address);
    } else {
      found[address] = {.is_global = type == 'T' || type == 'W', .is_exact = symbol == name};
    }
    return true;
  });
  if (starts.empty()) throw Error("cannot read /proc/kallsyms");
  std::sort(starts.begin(), starts.end());
  if (name == "*") {
    return {{.body = {starts.front(), starts.back() + page_size() - starts.front()},
             .is_global = true}};
  }
  const auto range_at = [&](uint64_t start) {
    const auto next = std::upper_bound(starts.begin(), starts.end(), start);
    return CodeRange{start, next != starts.end() ? *next - start : page_size()};
  };
  for (auto& [start, function] : found) function.body = range_at(start);
  if (found.empty()) return {};
  for (const uint64_t start : parts) found.begin()->second.parts.push_back(range_at(start));
  return in_order(found);
}

}  // namespace branchline::record
