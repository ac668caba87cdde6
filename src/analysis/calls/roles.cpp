#include "analysis/calls/roles.h"

#include <algorithm>
#include <unordered_map>

namespace branchline::analysis::calls {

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
      {"setcontext", kSwitchesStack},
      {"gogo", kSwitchesStack},
      {"Fork", kForks},
      {"fork", kForks},
      {"libc_fork", kForks},
      {"vfork", kForks},
      {"libc_vfork", kForks},
      {"runtime.mcall", kParksGoroutine},
      {"runtime.morestack", kParksGoroutine},
  };
  if (name.ends_with(".abi0")) name.remove_suffix(5);
  if (name.starts_with("__GI_")) name.remove_prefix(5);  // glibc's own alias
  name.remove_prefix(std::min(name.find_first_not_of('_'), name.size()));
  const auto found = roles.find(name);
  return found != roles.end() ? found->second : kPlain;
}

}  // namespace branchline::analysis::calls
