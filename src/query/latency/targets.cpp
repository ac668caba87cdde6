#include "query/latency/targets.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <utility>

#include "base/text.h"
#include "files/binary.h"
#include "symbols/source_lines.h"

namespace branchline::query::latency {
namespace {

using namespace calls;

size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j <= b.size(); ++j) {
      const size_t replaced = diagonal + (letter == b[j - 1] ? 0 : 1);
      diagonal = std::exchange(row[j], std::min({row[j] + 1, row[j - 1] + 1, replaced}));
    }
  }
  return row.back();
}

bool has_own_dwarf(const symbols::Image& image) {
  const auto binary = image.bytes().empty() ? nullptr : files::Binary::view(image.bytes());
  return binary != nullptr && binary->section(".debug_info") != nullptr;
}

bool has_inlined(const symbols::Image& image, const symbols::Symbol& function,
                 const auto& has_name) {
  for (uint64_t at = function.start, reach = 0; at - function.start < function.size; at += reach) {
    reach = function.start + function.size - at;
    const std::vector<symbols::SourceFrame> frames = image.source_lines().frames_at(at, &reach);
    if (frames.empty()) return false;
    for (size_t i = 0; i + 1 < frames.size(); ++i) {
      if (has_name(frames[i]) && !frames[i].is_part_of(frames[i + 1])) return true;
    }
  }
  return false;
}

}  // namespace

Targets::Match Targets::match(const Function& function) {
  if (!function.is_code() || (test_ && !test_(function))) return Match::kNone;
  ran_.insert(&function);
  const symbols::Identity& identity = function.identity;
  if (function.symbol == nullptr) {
    const bool is_named = identity.linkage_name.empty()
                              ? function.bare_name == name_
                              : lookup_.pattern().matches(identity.linkage_name, identity);
    return is_named ? Match::kByName : Match::kNone;
  }
  const bool is_chosen = ifuncs_.is_chosen(function);
  if (!lookup_.names(*identity.image, *function.symbol)) {
    return is_chosen ? Match::kByIfunc : Match::kNone;
  }
  found_in_.insert(identity.image);
  return Match::kByName;
}

// The debug files of libraries are slow to read, so they are searched only where the name has been
// found, or if it is nowhere else.
std::vector<std::string> Targets::inlined_into() const {
  std::map<const symbols::Image*, bool> is_searched;
  std::map<std::string_view, bool> is_named;  // by a frame's name
  std::vector<std::string> callers;
  for (const Function* function : ran_) {
    if (function->symbol == nullptr) continue;
    const symbols::Image& image = *function->identity.image;
    const auto [searched, is_new] = is_searched.try_emplace(&image);
    if (is_new) {
      searched->second = ((found_in_.empty() && ifuncs_.chosen().empty()) ||
                          found_in_.contains(&image) || has_own_dwarf(image)) &&
                         !image.source_lines().empty();
    }
    if (!searched->second) continue;
    const auto has_name = [&](const symbols::SourceFrame& frame) {
      const auto [known, is_first] = is_named.try_emplace(frame.name);
      const std::string_view file = frame.declared_file.substr(frame.declared_file.rfind('/') + 1);
      if (is_first) {
        known->second =
            lookup_.pattern().matches(frame.name, {&image, frame.name, printable(file)});
      }
      return known->second;
    };
    if (has_inlined(image, *function->symbol, has_name)) callers.push_back(function->name);
  }
  std::ranges::sort(callers);
  return callers;
}

std::vector<const Function*> Targets::maybe_meant(bool inlined) const {
  std::map<const symbols::Image*, bool> has_name;
  std::vector<const Function*> found;
  for (const Function* function : ran_) {
    const symbols::Image* image = function->identity.image;
    if (image == nullptr || function->role == Role::kStub) continue;
    if (inlined ? !image->source_lines().empty() : !function->identity.linkage_name.empty())
      continue;
    const auto [known, is_new] = has_name.try_emplace(image);
    if (is_new) {
      known->second = std::ranges::any_of(image->symbols().entries(), [&](const auto& symbol) {
        return lookup_.names(*image, symbol);
      });
    }
    if (!known->second) found.push_back(function);
  }
  return found;
}

std::vector<std::string> Targets::names_near() const {
  constexpr size_t kMostNames = 5;
  std::vector<std::tuple<size_t, size_t, std::string_view>> ranked;
  for (const Function* function : ran_) {
    const std::string_view name = function->name;
    const std::string_view unqualified = name.substr(name.rfind(':') + 1);
    const size_t distance =
        name.find(name_) != name.npos
            ? 1
            : std::min(edit_distance(name_, name), edit_distance(name_, unqualified));
    ranked.emplace_back(distance, name.size(), name);
  }
  std::sort(ranked.begin(), ranked.end());
  std::vector<std::string> names;
  for (const auto& [distance, size, name] : ranked) {
    if (names.size() == kMostNames || distance > std::get<0>(ranked[0]) + 2) break;
    names.emplace_back(name);
  }
  return names;
}

std::string short_list(std::span<const std::string> names) {
  constexpr size_t kMostNames = 5;
  std::string out;
  for (const std::string& name : names.first(std::min(names.size(), kMostNames))) {
    out.append(out.empty() ? "" : ", ") += name;
  }
  if (names.size() > kMostNames) append(out, " and {} more", names.size() - kMostNames);
  return out;
}

Error no_function_ran(std::string_view name, std::span<const std::string> names_near,
                      bool suggests_inline) {
  return Error("no function '{}' ran{}{}{}", name,
               suggests_inline ? " (if it was inlined, build with -g and give --inline)" : "",
               names_near.empty() ? "" : "; the nearest names are: ", short_list(names_near));
}

}  // namespace branchline::query::latency
