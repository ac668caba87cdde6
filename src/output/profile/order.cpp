// The functions that ran, for lld's --symbol-ordering-file.

#include <algorithm>
#include <array>
#include <unordered_set>

#include "base/error.h"
#include "base/wording.h"
#include "output/profile/call_graph.h"
#include "output/profile/layout.h"
#include "output/profile/names.h"

namespace branchline::output::profile {
namespace {

constexpr std::string_view kByCalls = "calls";
constexpr std::string_view kByFirstCall = "first-call";

constexpr std::array kOrderSettings = {Setting{
    "order-by", "ORDER", "calls (default), or first-call for start-up", [](std::string_view value) {
      if (value == kByCalls || value == kByFirstCall) return;
      throw UsageError("'{}' is neither {} nor {}", value, kByCalls, kByFirstCall);
    }}};

bool is_by_first_call(const Settings& settings) {
  const auto found = settings.find(kOrderSettings[0].name);
  return found != settings.end() && found->second == kByFirstCall;
}

Profile write_order(const Request& request) {
  const Target& target = request.target;
  const std::vector<uint64_t> places =
      is_by_first_call(request.settings)
          ? request.ran.first_calls.offsets()
          : starts_by_calls(request.ran, request.ran.ranges(target),
                            std::bind_front(symbol_at, std::cref(target)));
  std::string text;
  std::unordered_set<std::string_view> listed;
  for (const uint64_t place : places) {
    const std::string_view name = name_for_linker(target, place);
    if (!name.empty() && listed.insert(name).second) text += on_one_line(name) + '\n';
  }
  if (text.empty()) {
    throw Error(
        "{} has no symbols for the code that ran; give the binary as it was before it was stripped",
        target.name());
  }
  const auto is_local = [](const symbols::SymbolTable::Entry& symbol) {
    return symbol.preference == symbols::SymbolTable::Binding::kLocal &&
           symbol.kind == symbols::SymbolTable::Kind::kPlain;
  };
  if (std::ranges::none_of(target.symbols().entries(), is_local) &&
      !target.has_section(".symtab")) {
    request.warnings.add(target.name() +
                         " is stripped, so the order has only the functions that it exports");
  }
  return {
      .bytes = std::move(text),
      .summary = fmt::format("listed {} of {}", counted(listed.size(), "function"), target.name())};
}

}  // namespace

const Format kOrder = {.name = "order",
                       .help = "for lld's --symbol-ordering-file",
                       .extension = "order",
                       .uses_lines = false,
                       .settings = kOrderSettings,
                       .needs = [](const Settings& settings) -> Needs {
                         return is_by_first_call(settings) ? needs::kFirstCalls : 0;
                       },
                       .write = write_order};

}  // namespace branchline::output::profile
