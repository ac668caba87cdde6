#include "output/profile/llvm.h"

#include <array>

#include "base/text.h"
#include "output/profile/cold_code.h"
#include "output/profile/context_budget.h"
#include "output/profile/llvm_files.h"

namespace branchline::output::profile {
namespace {

constexpr std::array kLlvmContextSettings = {kMaxContexts};

using LlvmWriter = Profile(const Request&, const Executed&, LlvmProfile&&);

Profile as_llvm_text(const Request&, const Executed&, LlvmProfile&& profile) {
  return {llvm_text(profile)};
}

Profile as_extbinary(const Request& request, const Executed& executed, LlvmProfile&& profile) {
  if (request.ran.is_complete()) {
    list_cold_code(executed, profile);
  } else {
    request.warnings.add(fmt::format("the profile of {} lists no functions as cold, since {}",
                                     request.target.name(),
                                     request.ran.is_sampled() ? "samples do not tell what never ran"
                                                              : "part of the trace is missing"));
  }
  return {llvm_extbinary(profile)};
}

template <LlvmWriter kWrite>
Profile without_contexts(const Request& request) {
  const Executed executed(request.ran, request.target);
  return kWrite(request, executed, flat_llvm_profile(executed, request.warnings));
}

template <LlvmWriter kWrite>
Profile with_contexts(const Request& request) {
  const Executed executed(request.ran, request.target);
  const auto contexts = request.ran.contexts.trimmed(context_budget(request.settings));
  return kWrite(request, executed, llvm_profile_by_context(executed, contexts, request.warnings));
}

}  // namespace

const Format kLlvm = {.name = "llvm",
                      .help = "for clang -fprofile-sample-use",
                      .extension = "prof",
                      .needs = always < needs::kCode | needs::kCallees >,
                      .write = without_contexts<as_llvm_text>};

const Format kLlvmBinary = {.name = "llvm-extbinary",
                            .help = "the same in binary, with the functions that never ran",
                            .extension = "prof",
                            .is_text = false,
                            .needs = always < needs::kCode | needs::kCallees >,
                            .write = without_contexts<as_extbinary>};

const Format kLlvmContexts = {.name = "llvm-cs",
                              .help = "for clang -fprofile-sample-use, by calling context",
                              .extension = "prof",
                              .settings = kLlvmContextSettings,
                              .needs = always < needs::kCode | needs::kContexts >,
                              .write = with_contexts<as_llvm_text>};

const Format kLlvmContextsBinary = {.name = "llvm-cs-extbinary",
                                    .help = "the same in binary, with the functions that never ran",
                                    .extension = "prof",
                                    .is_text = false,
                                    .settings = kLlvmContextSettings,
                                    .needs = always < needs::kCode | needs::kContexts >,
                                    .write = with_contexts<as_extbinary>};

}  // namespace branchline::output::profile
