#include "symbols/short_names.h"

#include <algorithm>
#include <map>
#include <set>

#include "symbols/identifiers.h"

namespace branchline::symbols {
namespace {

using Words = std::vector<std::string_view>;

constexpr size_t kShortEnough = 24;
constexpr size_t kShortGroup = 12;
constexpr std::string_view kOperator = "operator";
constexpr std::string_view kEllipsis = "…";

// Of what cannot open or close a bracket: a word, an arrow, or the name of an operator.
size_t token_size(std::string_view text) {
  size_t size = std::ranges::find_if_not(text, is_word) - text.begin();
  if (text.substr(0, size) != kOperator) return text.starts_with("->") ? 2 : size;
  if (text.substr(size).starts_with("()") || text.substr(size).starts_with("[]")) return size + 2;
  return std::min(text.find_first_not_of("<>=-!+*/%&|^~,", size), text.size());
}

// Calls `visit(piece, is_group)` for each token, letter and outermost pair of brackets. False if
// the brackets do not match.
bool for_each_piece(std::string_view text, const auto& visit) {
  size_t depth = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size();) {
    const size_t token = token_size(text.substr(at));
    const bool opens = token == 0 && std::string_view("<([{").find(text[at]) != text.npos;
    const bool closes = token == 0 && std::string_view(">)]}").find(text[at]) != text.npos;
    if (depth == 0) start = at;
    if (closes && depth-- == 0) return false;
    depth += opens ? 1 : 0;
    at += std::max<size_t>(token, 1);
    if (depth == 0) visit(text.substr(start, at - start), closes);
  }
  return depth == 0;
}

// Empty if the brackets do not match.
Words split_outside(std::string_view text, std::string_view separator) {
  Words parts;
  const char* start = text.data();
  const bool is_sound = for_each_piece(text, [&](std::string_view piece, bool /*is_group*/) {
    if (piece.data() < start || !text.substr(piece.data() - text.data()).starts_with(separator)) {
      return;
    }
    parts.emplace_back(start, piece.data());
    start = piece.data() + separator.size();
  });
  parts.emplace_back(start, text.data() + text.size());
  return is_sound ? parts : Words();
}

// Rust's "<a::Type as b::Trait>" and "<impl b::Trait for a::Type>" become "Type".
std::string_view self_type(std::string_view scope) {
  if (!scope.starts_with('<') || !scope.ends_with('>')) return scope;
  std::string_view type = scope.substr(1, scope.size() - 2);
  if (const Words sides = split_outside(type, " as "); !sides.empty()) type = sides.front();
  if (type.starts_with("impl ")) type.remove_prefix(5);
  if (const Words sides = split_outside(type, " for "); !sides.empty()) type = sides.back();
  const Words scopes = split_outside(type, "::");
  return scopes.empty() ? scope : scopes.back();
}

Words words_of(std::string_view text) {
  Words words;
  for (auto start = text.begin(); start != text.end();) {
    const auto end = std::find_if_not(start, text.end(), is_word);
    if (end != start) words.emplace_back(start, end);
    start = std::find_if(end, text.end(), is_word);
  }
  return words;
}

bool has(const Words& words, std::string_view word) {
  return std::ranges::find(words, word) != words.end();
}

// Long brackets lose all but those of `kept` that they hold, which are then taken from it.
std::string abridged(std::string_view scope, Words& kept) {
  std::string text;
  for_each_piece(scope, [&](std::string_view piece, bool is_group) {
    const bool is_short = piece.size() <= kShortGroup && piece.find("::") == piece.npos;
    if (piece.starts_with("[abi:")) return;
    if (!is_group || is_short || piece.starts_with("[clone ")) {
      text += piece;
      std::erase_if(kept, [&](auto word) { return has(words_of(piece), word); });
      return;
    }
    text.append(1, piece.front()).append(piece.starts_with("{lambda") ? "lambda" : "");
    text += kEllipsis;
    for (const std::string_view word : words_of(piece)) {
      if (std::erase(kept, word) != 0) text.append(word).append(kEllipsis);
    }
    text += piece.back();
  });
  return text;
}

// A lambda means little without the function that it is in.
bool is_anonymous(std::string_view scope) {
  return scope.starts_with('{') || scope.starts_with("$_") || scope.starts_with("operator()");
}

// The function and its class, and any scope that has one of `kept`.
std::string shortened(std::string_view name, Words kept) {
  Words scopes = split_outside(name, "::");
  if (name.size() <= kShortEnough || name.find("::") == name.npos || scopes.empty()) {
    return std::string(name);
  }
  // Rust may write the arguments of a generic function as a scope of their own.
  if (scopes.size() > 1 && scopes.back().starts_with('<')) {
    scopes.pop_back();
    scopes.back() = name.substr(scopes.back().data() - name.data());
  }
  size_t first = scopes.size() - 1;
  if (first != 0) --first;
  while (first != 0 && is_anonymous(scopes[first])) --first;
  std::string text;
  for (size_t at = 0; at < scopes.size(); ++at) {
    const std::string_view scope = scopes[at];
    const auto is_kept = [&](std::string_view part) {
      return std::ranges::any_of(words_of(part), [&](auto word) { return has(kept, word); });
    };
    const bool is_noise = scope == "std" || scope == "(anonymous namespace)";
    if (at + 1 < scopes.size() && (at < first || is_noise) && !is_kept(scope)) continue;
    const std::string own = abridged(self_type(scope), kept);
    text.append(text.empty() ? "" : "::").append(own);
    if (is_kept(scope)) text += abridged(scope, kept);  // it is in the name of a trait
  }
  return text;
}

// For each of the names, its words that not all the others have.
std::vector<Words> telling_words(const Words& names) {
  std::map<std::string_view, size_t> holders;
  std::vector<Words> words;
  for (const std::string_view name : names) {
    std::set<std::string_view> seen;
    Words& own = words.emplace_back();
    for (const std::string_view word : words_of(name)) {
      if (seen.insert(word).second) own.push_back(word);
    }
    for (const std::string_view word : own) ++holders[word];
  }
  for (Words& own : words) {
    std::erase_if(own, [&](auto word) { return holders[word] == names.size() || word == "std"; });
    std::ranges::stable_sort(own, {}, [&](auto word) { return holders[word]; });
  }
  return words;
}

using Shown = std::map<std::string_view, std::string>;  // by the full name

std::vector<Words> clashes_in(const Shown& shown) {
  std::map<std::string_view, Words> holders;
  for (const auto& [name, text] : shown) holders[text].push_back(name);
  std::vector<Words> clashes;
  for (auto& [text, names] : holders) {
    if (names.size() > 1) clashes.push_back(std::move(names));
  }
  return clashes;
}

}  // namespace

std::vector<std::string> short_names(std::span<const std::string_view> names) {
  constexpr size_t kMostWords = 3;
  Shown shown;
  for (const std::string_view name : names) shown.try_emplace(name, shortened(name, {}));
  std::map<std::string_view, Words> kept;
  // Each round adds a word to the names that clash, and in the end they are given in full.
  for (size_t round = 0;; ++round) {
    const std::vector<Words> clashes = clashes_in(shown);
    if (clashes.empty()) break;
    for (const Words& clash : clashes) {
      const std::vector<Words> telling = telling_words(clash);
      for (size_t at = 0; at < clash.size(); ++at) {
        const std::string_view name = clash[at];
        if (!telling[at].empty()) kept[name].push_back(telling[at].front());
        shown[name] = round < kMostWords ? shortened(name, kept[name]) : std::string(name);
      }
    }
  }
  std::vector<std::string> result;
  result.reserve(names.size());
  for (const std::string_view name : names) result.push_back(shown[name]);
  return result;
}

}  // namespace branchline::symbols
