#include "symbols/name_pattern.h"

#include <algorithm>
#include <map>

#include "base/text.h"
#include "symbols/demangle.h"
#include "symbols/identifiers.h"
#include "symbols/source_lines.h"

namespace branchline::symbols {
namespace {

constexpr size_t kNowhere = std::string_view::npos;
constexpr std::string_view kGoWrapper = ".abi0";

void replace_all(std::string& text, std::string_view old, std::string_view with) {
  for (size_t at = 0; (at = text.find(old, at)) != kNowhere; at += with.size()) {
    text.replace(at, old.size(), with);
  }
}

// The end of the brackets that open at `at`.
size_t after_brackets(std::string_view text, size_t at) {
  const size_t kind = std::string_view("<([{").find(text[at]);
  if (kind == kNowhere) return kNowhere;
  const char open = text[at];
  for (size_t depth = 0; at < text.size(); ++at) {
    if (text[at] == open) ++depth;
    if (text[at] == ">)]}"[kind] && --depth == 0) return at + 1;
  }
  return kNowhere;
}

// "const T&" becomes "T const&", as the demangler has it.
void move_const_back(std::string& text) {
  constexpr std::string_view kConst = "const ";
  for (size_t at = 0; (at = text.find(kConst, at + 1)) != kNowhere;) {
    const size_t before = text.find_last_not_of(' ', at - 1);
    if (before == kNowhere || std::string_view("(<,").find(text[before]) == kNowhere) continue;
    size_t end = at;
    while (end < text.size() && std::string_view("*&,()>").find(text[end]) == kNowhere) {
      end = text[end] == '<' ? after_brackets(text, end) : end + 1;
    }
    if (end >= text.size()) return;
    text.insert(end, " const").erase(at, kConst.size());
  }
}

// The standard ones of a 64-bit program. Symbols have only the types themselves.
void expand_typedefs(std::string& text) {
  static const std::map<std::string_view, std::string_view> types = {
      {"size_t", "unsigned long"}, {"ssize_t", "long"},
      {"ptrdiff_t", "long"},       {"uintptr_t", "unsigned long"},
      {"intptr_t", "long"},        {"uint64_t", "unsigned long"},
      {"int64_t", "long"},         {"uint32_t", "unsigned"},
      {"int32_t", "int"},          {"uint16_t", "unsigned short"},
      {"int16_t", "short"},        {"uint8_t", "unsigned char"},
      {"int8_t", "signed char"}};
  constexpr std::string_view kStd = "std::";
  for (size_t end = 0; (end = text.find("_t", end + 1)) != kNowhere;) {
    size_t start = end;
    while (start != 0 && is_word(text[start - 1])) --start;
    const auto type = types.find(std::string_view(text).substr(start, end + 2 - start));
    if (start == 0 || type == types.end() || is_word(text[end + 2])) continue;
    if (std::string_view(text).substr(0, start).ends_with(kStd)) start -= kStd.size();
    text.replace(start, end + 2 - start, type->second);
    end = start;
  }
}

// One spelling for all that mean the same, without spaces.
std::string canonical(std::string_view spelling) {
  std::string text(spelling);
  move_const_back(text);
  expand_typedefs(text);
  std::erase(text, ' ');
  // Go's "(*T).method" may be typed "T.method".
  if (const size_t open = text.find("(*");
      open == 0 || (open != kNowhere && text[open - 1] == '.')) {
    if (const size_t close = text.find(").", open); close != kNowhere) {
      text.erase(close, 1).erase(open, 2);
    }
  }
  for (const auto& [old, with] : std::initializer_list<std::pair<const char*, const char*>>{
           {"std::__cxx11::", "std::"},
           {"std::__1::", "std::"},
           {"std::basic_string<char,std::char_traits<char>,std::allocator<char>>", "std::string"},
           {"std::basic_string_view<char,std::char_traits<char>>", "std::string_view"},
           {"std::basic_ostream<char,std::char_traits<char>>", "std::ostream"},
           {"unsignedint", "unsigned"},
           {"longint", "long"},
           {"shortint", "short"},
           {"(void)", "()"}}) {
    replace_all(text, old, with);
  }
  return text;
}

// Where the parameters start in "f(int) const".
size_t parameters_in(std::string_view text) {
  const size_t close = text.rfind(')');
  if (close == kNowhere) return kNowhere;
  const auto is_qualifier = [](char letter) {
    return is_word(letter) || letter == ' ' || letter == '&';
  };
  if (!std::ranges::all_of(text.substr(close + 1), is_qualifier)) return kNowhere;
  for (size_t at = close + 1, depth = 0; at-- != 0;) {
    if (text[at] == ')') ++depth;
    if (text[at] != '(' || --depth != 0) continue;
    return at == 0 || trim(text.substr(0, at)).ends_with("operator") ? kNowhere : at;
  }
  return kNowhere;
}

// `name` may have brackets that `typed` lacks: template arguments, ABI tags, anonymous namespaces.
bool is_spelling_of(std::string_view typed, std::string_view name) {
  size_t at = 0;
  while (at < name.size()) {
    if (!typed.empty() && typed[0] == name[at]) {
      typed.remove_prefix(1);
      ++at;
      continue;
    }
    const size_t end = name[at] != '{' ? after_brackets(name, at) : kNowhere;
    if (end == kNowhere || name.substr(at, end - at) == "[]") return false;
    const bool is_scope = name[at] == '(' && (at == 0 || name[at - 1] == ':');
    at = is_scope && name.substr(end).starts_with("::") ? end + 2 : end;
  }
  return typed.empty();
}

bool is_suffix_of(std::string_view typed, std::string_view name) {
  if (is_spelling_of(typed, name)) return true;
  for (size_t at = 0; at < name.size();) {
    if (const size_t end = after_brackets(name, at); end != kNowhere) {
      at = end;
      continue;
    }
    const bool is_cpp = name.substr(at).starts_with("::");
    const bool separates = is_cpp || name[at] == '.' || name[at] == '/';
    at += is_cpp ? 2 : 1;
    if (separates && is_spelling_of(typed, name.substr(at))) return true;
  }
  return false;
}

// The function that "_ZThn8_N1A1fEv" or "_ZTv0_n24_N1A1fEv" adjusts `this` for, or nothing.
std::string target_of_thunk(std::string_view name) {
  if (!name.starts_with("_ZTh") && !name.starts_with("_ZTv")) return {};
  size_t end = name.find('_', 4);
  if (name[3] == 'v' && end != kNowhere) end = name.find('_', end + 1);
  return end != kNowhere ? "_Z" + std::string(name.substr(end + 1)) : "";
}

// A function as its source names it.
struct SourceName {
  std::string name;
  std::optional<std::string> parameters;
  std::vector<std::string> other_names;
};

// Rust's "<T as Trait>::f" is also "T::f" and "Trait::f", and "<T>::f" is "T::f".
std::vector<std::string> paths_of_method(std::string_view name) {
  constexpr std::string_view kAs = " as ";
  const size_t end = name.starts_with('<') ? after_brackets(name, 0) : kNowhere;
  if (end == kNowhere) return {};
  const std::string_view inside = name.substr(1, end - 2);
  const auto path = [&](std::string_view owner) {
    return canonical(std::string(owner).append(name.substr(end)));
  };
  for (size_t at = 0; at < inside.size();) {
    if (inside.substr(at).starts_with(kAs)) {
      return {path(inside.substr(0, at)), path(inside.substr(at + kAs.size()))};
    }
    at = inside[at] == '<' ? after_brackets(inside, at) : at + 1;
  }
  return {path(inside)};
}

SourceName of_compiled(std::string_view linkage_name, bool with_parameters) {
  std::string plain(without_suffixes(linkage_name));
  if (std::string target = target_of_thunk(plain); !target.empty()) plain = std::move(target);
  if (plain.starts_with("_ZT") || plain.starts_with("_ZG")) return {};  // "TLS wrapper for x"
  const std::string demangled = printable(demangle(plain));
  SourceName source = {.name = canonical(demangled), .other_names = paths_of_method(demangled)};
  if (!with_parameters) return source;
  std::string full = printable(demangle_in_full(plain));
  if (is_deleting_destructor(plain)) full.erase(std::min(full.rfind(" ["), full.size()));
  if (const size_t at = parameters_in(full); at != kNowhere) {
    source.parameters = canonical(full.substr(at));
  }
  return source;
}

// V8 writes "JS:*f app.js:1:2", CPython "py::f:/app.py", Java "int a.B.f(int)" or "La/B;f(I)I", and
// .NET "void [app] A.B::F(int32)[Tier1]".
SourceName of_generated(std::string_view name) {
  if (name.starts_with("py::")) return {printable(name.substr(4, name.find(':', 4) - 4))};
  const size_t kind = std::ranges::find_if_not(name, is_word) - name.begin();
  if (name.substr(kind).starts_with(':') && !name.substr(kind).starts_with("::")) {
    name.remove_prefix(std::min(name.find_first_not_of("~^+*'", kind + 1), name.size()));
    return {canonical(printable(name.substr(0, name.rfind(' '))))};
  }
  const size_t open = std::min(name.find('('), name.size());
  std::string_view head = name.substr(0, open);
  head.remove_prefix(head.rfind(' ') + 1);
  if (head.starts_with('L') && head.find(';') != kNowhere) head.remove_prefix(1);
  SourceName source = {canonical(printable(head))};
  replace_all(source.name, ";::", ".");
  std::ranges::replace_if(source.name, [](char it) { return it == '/' || it == ';'; }, '.');
  if (open != name.size()) {
    source.parameters = canonical(name.substr(open, after_brackets(name, open) - open));
  }
  return source;
}

// With virtual bases, the constructor or destructor of a complete object ("C1", "D1") may call the
// variant for a base ("C2", "D2").
bool builds_on_base_variant(std::string_view caller, std::string_view callee) {
  const size_t at = std::ranges::mismatch(caller, callee).in1 - caller.begin();
  return caller.starts_with("_Z") && caller.size() == callee.size() && at < caller.size() &&
         at != 0 && (caller[at - 1] == 'C' || caller[at - 1] == 'D') && caller[at] == '1' &&
         callee[at] == '2' && caller.substr(at + 1) == callee.substr(at + 1) &&
         demangle(caller) == demangle(callee);
}

// "(*T).f" for a method of T, and "f[int]" for the code that types of one shape share.
bool wraps_in_go(std::string_view caller, std::string_view callee) {
  const auto has = [](std::string_view name, const char* part) {
    return name.find(part) != kNowhere;
  };
  if (has(callee, "[go.shape.") && has(caller, "[") && !has(caller, "[go.shape.")) {
    return caller.substr(0, caller.find('[')) == callee.substr(0, callee.find('['));
  }
  return has(caller, ".(*") && !has(callee, ".(*") && canonical(caller) == canonical(callee);
}

bool is_generated(const Identity& function) {
  const history::File& file = function.image->file();
  return file.kind == history::File::Kind::kJit || file.kind == history::File::Kind::kJitDump ||
         file.short_name.starts_with("jitted-");  // from perf inject
}

bool has_qualifiers(const Identity& function, std::string_view typed) {
  if (typed.empty()) return true;
  for (const std::string& qualifier : function.qualifiers()) {
    const std::string one = '@' + qualifier;
    if (!typed.starts_with(one) || (typed.size() > one.size() && typed[one.size()] != '@'))
      continue;
    typed.remove_prefix(one.size());
  }
  // Symbols give the source file only of static functions, and never a header.
  const std::optional<uint64_t> start = parse_unsigned(function.place);
  if (typed.empty() || !start) return typed.empty();
  const auto frames = function.image->source_lines().frames_at(*start);
  const std::string_view file = frames.empty() ? "" : frames.back().declared_file;
  return !file.empty() && typed.substr(1) == printable(file.substr(file.rfind('/') + 1));
}

}  // namespace

std::string_view without_suffixes(std::string_view name) {
  if (const size_t at = name.find('@'); at != 0) name = name.substr(0, at);
  while (true) {
    if (name.ends_with(kGoWrapper) || name.ends_with(".localalias")) {
      name = name.substr(0, name.rfind('.'));
      continue;
    }
    const size_t dot = name.find_last_not_of("0123456789");
    if (dot == kNowhere || dot + 1 == name.size() || name[dot] != '.') return name;
    const std::string_view rest = name.substr(0, dot);
    const std::string_view word = rest.substr(std::min(rest.rfind('.'), rest.size()));
    constexpr std::string_view kClones[] = {".constprop",  ".isra",   ".part",   ".lto_priv",
                                            ".clone",      ".llvm",   ".__uniq", ".specialized",
                                            ".localalias", ".argprom"};
    // A number alone keeps statics apart in one object. In Go, it is a closure within a closure.
    if (std::ranges::count(kClones, word) == 0 && !word.empty()) return name;
    name = rest.substr(0, rest.size() - word.size());
  }
}

bool carries_on(std::string_view caller, std::string_view callee) {
  const auto is_part = [](std::string_view name) { return name.find(".part.") != kNowhere; };
  if (is_part(callee) && !is_part(caller)) return true;
  if (!target_of_thunk(caller).empty()) return true;
  if (is_deleting_destructor(caller) && !is_deleting_destructor(callee)) return true;
  if (builds_on_base_variant(caller, callee) || wraps_in_go(caller, callee)) return true;
  // Go's wrappers between its two calling conventions lose their suffix when stripped.
  const auto unwrapped = [](std::string_view name) {
    return name.substr(0, name.size() - (name.ends_with(kGoWrapper) ? kGoWrapper.size() : 0));
  };
  return unwrapped(caller) == unwrapped(callee) && caller.find('.') != kNowhere;
}

NamePattern::NamePattern(std::string_view typed) {
  if (typed.size() > 2 && typed.front() == '\'' && typed.back() == '\'') {
    typed = typed.substr(1, typed.size() - 2);
  }
  add_reading(typed, "");
  for (size_t at = 0; (at = typed.find('@', at + 1)) != kNowhere;) {
    add_reading(typed.substr(0, at), typed.substr(at));
  }
  const size_t colon = typed.find(':');
  if (colon != kNowhere && !typed.substr(colon).starts_with("::")) {
    const std::string_view file = typed.substr(0, colon);
    add_reading(typed.substr(colon + 1), '@' + std::string(file.substr(file.rfind('/') + 1)));
  }
}

void NamePattern::add_reading(std::string_view text, std::string_view qualifiers) {
  Reading reading = {std::string(text), std::string(qualifiers)};
  reading.has_all_scopes = text.starts_with("::");
  if (reading.has_all_scopes) text.remove_prefix(2);
  const size_t open = parameters_in(text);
  reading.name = canonical(text.substr(0, open));
  if (open != kNowhere) reading.parameters = canonical(text.substr(open));
  if (!reading.name.empty()) readings_.push_back(std::move(reading));
}

bool NamePattern::matches(std::string_view linkage_name, const Identity& function) const {
  const bool is_mangled = linkage_name.starts_with("_Z") || linkage_name.starts_with("_R");
  const auto names_it = [&](const Reading& reading) {
    if (reading.text == printable(linkage_name) ||
        reading.text == printable(demangle(linkage_name))) {
      return true;
    }
    if (is_mangled && reading.text.find_first_of("(:") != kNowhere &&
        reading.text == printable(demangle_in_full(linkage_name))) {
      return true;
    }
    const SourceName source = is_generated(function) && !is_mangled
                                  ? of_generated(linkage_name)
                                  : of_compiled(linkage_name, reading.parameters.has_value());
    if (reading.parameters && source.parameters &&
        !source.parameters->starts_with(*reading.parameters)) {
      return false;
    }
    const auto fits = [&](std::string_view name) {
      return (reading.has_all_scopes ? is_spelling_of : is_suffix_of)(reading.name, name);
    };
    return fits(source.name) || std::ranges::any_of(source.other_names, fits);
  };
  return std::ranges::any_of(readings_, [&](const Reading& reading) {
    return names_it(reading) && has_qualifiers(function, reading.qualifiers);
  });
}

}  // namespace branchline::symbols
