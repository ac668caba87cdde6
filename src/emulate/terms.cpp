#include "emulate/terms.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace branchline::emulate {
namespace {

void apply_term(uint64_t& config, std::string_view text, std::string_view pmu,
                std::span<const Term> terms) {
  const size_t equals = text.find('=');
  const std::string_view name = text.starts_with('@') ? "@" : trim(text.substr(0, equals));
  const auto term =
      std::find_if(terms.begin(), terms.end(), [&](const Term& t) { return t.name == name; });
  if (term == terms.end()) {
    std::string names;
    for (const Term& known : terms) append(names, "{}{}", names.empty() ? "" : ", ", known.name);
    throw UsageError("unknown term '{}': the emulated {} has {}", name, pmu, names);
  }
  if (name == "@") return;
  const auto value = equals == std::string_view::npos ? 1 : parse_unsigned(text.substr(equals + 1));
  if (!value || *value > term->most) {
    throw UsageError("'{}': {} takes a number from 0 to {}", text, name, term->most);
  }
  config = (config & ~term->mask()) | *value << term->shift;
}

}  // namespace

uint64_t parse_config(std::string_view event, std::string_view pmu, std::span<const Term> terms,
                      uint64_t config) {
  const size_t start = pmu.size() + 1;
  const size_t end = event.find('/', start);
  if (end == std::string_view::npos || event.substr(0, event.find('/')) != pmu) {
    throw UsageError("cannot emulate '{}': for this program the event must be {}/TERMS/u", event,
                     pmu);
  }
  if (const auto modifiers = event.substr(end + 1); !modifiers.empty() && modifiers != "u") {
    throw UsageError("cannot emulate '/{}': only user space is traced, as with '/u'", modifiers);
  }
  for (const auto term : split(event.substr(start, end - start), ',')) {
    apply_term(config, term, pmu, terms);
  }
  return config;
}

}  // namespace branchline::emulate
