#include "symbols/demangle.h"

#define HAVE_DECL_BASENAME 1  // or libiberty's declaration clashes with glibc's
#include <libiberty/demangle.h>

#include <cstdlib>
#include <memory>

#include "base/text.h"

namespace branchline::symbols {
namespace {

constexpr std::string_view kOcamlPrefix = "caml";

bool is_ocaml(std::string_view name) {
  if (!name.starts_with(kOcamlPrefix) || name == kOcamlPrefix) return false;
  return name[kOcamlPrefix.size()] >= 'A' && name[kOcamlPrefix.size()] <= 'Z';
}

// OCaml writes "__" for a dot, and "$" with two hexadecimal digits for other characters.
std::string demangle_ocaml(std::string_view name) {
  std::string out;
  for (name.remove_prefix(kOcamlPrefix.size()); !name.empty();) {
    const auto code =
        name[0] == '$' && name.size() > 2 ? parse_unsigned(name.substr(1, 2), 16) : std::nullopt;
    if (code) {
      out += static_cast<char>(*code);
      name.remove_prefix(3);
    } else if (name.starts_with("__")) {
      out += '.';
      name.remove_prefix(2);
    } else {
      out += name[0];
      name.remove_prefix(1);
    }
  }
  return out;
}

std::string demangle_with(std::string_view name, int for_rust, int for_cpp) {
  if (is_ocaml(name)) return demangle_ocaml(name);
  std::string plain(name);
  // cplus_demangle() tries these two, but also links code that exits when memory runs out.
  std::unique_ptr<char, decltype(&std::free)> result(
      rust_demangle(plain.c_str(), DMGL_AUTO | for_rust), &std::free);
  if (result == nullptr) result.reset(cplus_demangle_v3(plain.c_str(), DMGL_AUTO | for_cpp));
  return result != nullptr ? result.get() : plain;
}

}  // namespace

std::string demangle(std::string_view name) { return demangle_with(name, 0, 0); }

std::string demangle_in_full(std::string_view name) {
  return demangle_with(name, DMGL_VERBOSE, DMGL_PARAMS | DMGL_ANSI | DMGL_RET_DROP) +
         (is_deleting_destructor(name) ? " [deleting]" : "");
}

bool is_deleting_destructor(std::string_view name) {
  return name.find("D0E") != name.npos &&
         is_gnu_v3_mangled_dtor(std::string(name).c_str()) == gnu_v3_deleting_dtor;
}

}  // namespace branchline::symbols
