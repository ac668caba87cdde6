#include "query/calls/roles.h"

#include <algorithm>
#include <unordered_map>

namespace branchline::query::calls {
namespace {

// What compilers put in the place of an indirect branch or a return, and linkers in that of a far
// branch.
bool is_thunk(std::string_view name) {
  constexpr std::string_view kPrefixes[] = {"__x86_indirect_",      "__x86_return_thunk",
                                            "__llvm_retpoline_",    "__llvm_lvi_thunk_",
                                            "__llvm_slsblr_thunk_", "__call_indirect_x",
                                            "__AArch64ADRPThunk_",  "__AArch64AbsLongThunk_"};
  return std::ranges::any_of(kPrefixes, [&](auto prefix) { return name.starts_with(prefix); }) ||
         (name.starts_with("__") && name.ends_with("_veneer"));
}

}  // namespace

Role role_of(std::string_view name) {
  using enum Role;
  static const std::unordered_map<std::string_view, Role> roles = {
      {"setjmp", kSetsJump},
      {"sigsetjmp", kSetsJump},
      {"getcontext", kSetsJump},
      {"longjmp", kUnwinds},
      {"siglongjmp", kUnwinds},
      {"longjmp_chk", kUnwinds},
      {"libc_siglongjmp", kUnwinds},
      {"Unwind_RaiseException", kUnwinds},
      {"Unwind_Resume", kUnwinds},
      {"Unwind_Resume_or_Rethrow", kUnwinds},
      {"Unwind_ForcedUnwind", kUnwinds},
      {"swapcontext", kSwitchesStack},
      {"jump_fcontext", kSwitchesStack},
      {"ontop_fcontext", kSwitchesStack},
      {"setcontext", kReplacesStack},
      {"start_context", kEndsCoroutine},
      {"startcontext", kEndsCoroutine},
      {"runtime.goexit", kEndsCoroutine},
      {"Fork", kForks},
      {"fork", kForks},
      {"libc_fork", kForks},
      {"vfork", kForks},
      {"libc_vfork", kForks},
      {"execve", kExecs},
      {"execveat", kExecs},
      {"fexecve", kExecs},
      {"runtime.mcall", kParksGoroutine},
      {"runtime.morestack", kGrowsStack},
      {"runtime.save_g", kSavesGoroutine},
      {"runtime.newstack", kKeepsGoroutine},
      {"runtime.recovery", kKeepsGoroutine},
      {"runtime.goschedImpl", kSchedules},
      {"runtime.preemptPark", kSchedules},
      {"gogo", kResumesGoroutine},
      {"runtime.asyncPreempt", kPreempts},
  };
  if (is_thunk(name)) return kStub;
  if (name.ends_with(".abi0")) name.remove_suffix(5);
  if (name.starts_with("__GI_")) name.remove_prefix(5);  // glibc's own alias
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  const auto found = roles.find(name);
  return found != roles.end() ? found->second : kPlain;
}

}  // namespace branchline::query::calls
