#pragma once

#include <optional>
#include <string>
#include <string_view>

// What stands between this process and the hardware: a hypervisor, a container, the kernel's build.
namespace branchline::record {

// Each is a few words, or empty if there is none.
std::string find_hypervisor();
std::string find_container();
bool has_seccomp_filter();

bool has_cpu_flag(std::string_view flag);
std::string kernel_release();

class KernelConfig {
 public:
  KernelConfig();

  bool is_known() const { return !text_.empty(); }
  // For a name without CONFIG_: 'y', 'm' or 'n'. Nothing if the configuration is not known.
  std::optional<char> option(std::string_view name) const;

 private:
  std::string text_;
};

}  // namespace branchline::record
