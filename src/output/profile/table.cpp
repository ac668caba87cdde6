#include <array>

#include "output/profile/format.h"
#include "output/profile/formats.h"
#include "output/profile/layout.h"
#include "output/profile/llvm.h"
#include "output/profile/pprof.h"
#include "output/profile/scale.h"

namespace branchline::output::profile {
namespace {

using WriteAddresses = std::string(const Counts&, const Target&, TaskPool&);

// For a reader that looks at the binary itself.
template <WriteAddresses kWrite>
Profile by_address(const Request& request) {
  return {kWrite(request.ran, request.target, request.pool)};
}

// For such a reader that makes a compiler's profile.
template <WriteAddresses kWrite>
Profile for_converter(const Request& request) {
  const Target& target = request.target;
  if (!target.has_lines()) {
    request.warnings.add(target.name() +
                         " has no line information, and the reader of this profile needs it; "
                         "build it with -g");
  }
  request.ran.fit(kLargestLlvmCount, target, request.warnings);
  return by_address<kWrite>(request);
}

// We walk the code and look its lines up.
template <std::string kWrite(const Executed&, Warnings&)>
Profile by_line(const Request& request) {
  return {kWrite(Executed(request.ran, request.target), request.warnings)};
}

constexpr Format kAutofdo = {.name = "autofdo",
                             .help = "for create_gcov and create_llvm_prof, with --profiler=text",
                             .extension = "txt",
                             .uses_lines = false,
                             .write = for_converter<autofdo_text>};
constexpr Format kOldAutofdo = {
    .name = "autofdo-0.19",
    .help = "the same for AutoFDO 0.19, if lld or mold linked the binary",
    .extension = "txt",
    .uses_lines = false,
    .write = for_converter<old_autofdo_text>};
constexpr Format kGcc = {.name = "gcc",
                         .help = "for gcc -fauto-profile",
                         .extension = "afdo",
                         .is_text = false,
                         .needs = always<(needs::kCode | needs::kCallees)>,
                         .write = by_line<gcc_bytes>};
constexpr Format kProfgen = {.name = "llvm-profgen",
                             .help = "for llvm-profgen --unsymbolized-profile",
                             .extension = "ranges",
                             .uses_lines = false,
                             .write = for_converter<profgen_text>};
constexpr Format kBolt = {.name = "bolt",
                          .help = "for llvm-bolt and perf2bolt, with --pa",
                          .extension = "branches",
                          .uses_lines = false,
                          .write = by_address<bolt_text>};
constexpr Format kLcov = {.name = "lcov",
                          .help = "coverage of lines, functions and branches",
                          .extension = "info",
                          .needs = always<(needs::kCode | needs::kTrace)>,
                          .write = by_line<lcov_text>};

}  // namespace

std::span<const Format* const> all_formats() {
  static constexpr std::array kFormats = {
      &kLlvm,    &kLlvmBinary, &kLlvmContexts, &kLlvmContextsBinary, &kProfgen, &kGcc,
      &kAutofdo, &kOldAutofdo, &kBolt,         &kPropeller,          &kOrder,   &kLcov,
      &kPprof,
  };
  return kFormats;
}

}  // namespace branchline::output::profile
