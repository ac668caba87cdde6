#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// The code that was in place before the recording began, of which the kernel reports nothing.
namespace branchline::record {

struct CodeMap {
  uint64_t start;
  uint64_t size;
  uint64_t offset;
  std::string path;
  uint32_t protection;  // PROT_*
  uint32_t flags;       // MAP_*
  uint32_t major;
  uint32_t minor;
  uint64_t inode;
  std::string build_id;  // as bytes; set only for the kernel and its modules
};

// Empty if the process has ended, or is not ours to look at.
std::vector<CodeMap> read_code_maps(int32_t process, bool with_data = false);
// The kernel's text, then its modules. Empty if their addresses are hidden from this user.
std::vector<CodeMap> read_kernel_maps();

// False for the names of anonymous memory and of devices.
bool names_file(std::string_view path);
// Where a mapped file can be opened, though it may be in a container. Empty if nowhere.
std::string path_of_mapped(int32_t process, const CodeMap& map);

// Calls `visit` with each line of /proc/kallsyms, for as long as it returns true.
void read_kernel_symbols(
    const std::function<bool(uint64_t address, char type, std::string_view name)>& visit);

// Nothing if there is no such thread, as when it has just ended.
std::optional<int32_t> process_of(int32_t thread);

}  // namespace branchline::record
