#include "record/existing.h"

#include <sys/mman.h>
#include <sys/stat.h>

#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <memory>

#include "base/proc_maps.h"
#include "base/text.h"
#include "record/host.h"
#include "symbols/kernel_symbols.h"

namespace branchline::record {
namespace {

using File = std::unique_ptr<std::FILE, int (*)(std::FILE*)>;

// Writing all of kallsyms takes the kernel a tenth of a second, and its start comes early. So take
// the size from the map of physical memory, if this user may read it.
CodeMap kernel_text() {
  uint64_t size = 0;
  const std::string memory = read_text("/proc/iomem");
  for (const std::string_view line : split(memory, '\n')) {
    uint64_t first = 0;
    uint64_t last = 0;
    if (line.ends_with(": Kernel code") &&
        std::sscanf(std::string(line).c_str(), "%" SCNx64 "-%" SCNx64, &first, &last) == 2 &&
        last != 0) {
      size = last + 1 - first;
    }
  }
  CodeMap text{};
  uint64_t first_function = 0;
  read_kernel_symbols([&](uint64_t address, char /*type*/, std::string_view name) {
    if (name != "_text" && name != "_stext" && name != "_etext") return true;
    if (text.path.empty() || name == "_text") {
      text = {address, 0, address, fmt::format("[kernel.kallsyms]{}", name)};
    }
    if (name == "_stext") first_function = address;
    if (name == "_etext") text.size = address - text.start;
    if (first_function != 0 && size != 0) text.size = first_function + size - text.start;
    return address != 0 && text.size == 0;
  });
  return text;
}

}  // namespace

std::vector<CodeMap> read_code_maps(int32_t process, bool with_data) {
  std::vector<CodeMap> maps;
  const std::string text = read_text(fmt::format("/proc/{}/maps", process));
  for (const std::string_view view : split(text, '\n')) {
    const std::string line(view);
    CodeMap map{};
    char access[5] = {};
    int path_start = 0;
    const int found = std::sscanf(
        line.c_str(), "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n", &map.start,
        &map.size, access, &map.offset, &map.major, &map.minor, &map.inode, &path_start);
    if (found != 7 || (access[2] != 'x' && !with_data)) continue;
    map.size -= map.start;
    map.path = path_in_maps(line.substr(path_start));
    if (map.path.empty()) map.path = "//anon";
    map.protection = (access[2] == 'x' ? PROT_EXEC : 0) | (access[0] == 'r' ? PROT_READ : 0) |
                     (access[1] == 'w' ? PROT_WRITE : 0);
    map.flags = access[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    maps.push_back(std::move(map));
  }
  return maps;
}

std::vector<CodeMap> read_kernel_maps() {
  std::vector<CodeMap> maps = {kernel_text()};
  if (maps[0].start == 0) return {};
  maps[0].build_id = symbols::build_id_in_notes(symbols::kKernelNotes);

  // Each line has a name, a size, three more fields and an address.
  const std::string modules = read_text("/proc/modules");
  for (const std::string_view line : split(modules, '\n')) {
    const auto fields = split(line, ' ');
    if (fields.size() < 6) continue;
    CodeMap module{parse_unsigned(fields[5]).value_or(0), parse_unsigned(fields[1]).value_or(0), 0,
                   fmt::format("[{}]", fields[0])};
    module.build_id = symbols::build_id_in_notes(
        fmt::format("/sys/module/{}/notes/.note.gnu.build-id", fields[0]));
    if (module.start != 0) maps.push_back(std::move(module));
  }
  return maps;
}

bool names_file(std::string_view path) {
  return path.starts_with('/') && !path.starts_with("//") && !path.starts_with("/dev/");
}

// A server's program may have been replaced since it started. An overlay may show another inode.
std::string path_of_mapped(int32_t process, const CodeMap& map) {
  if (!names_file(map.path)) return {};
  const std::string folder = fmt::format("/proc/{}/", process);
  std::string contained = folder + "root" + map.path;
  struct stat status{};
  for (const std::string& path :
       {contained, folder + "exe",
        fmt::format("{}map_files/{:x}-{:x}", folder, map.start, map.start + map.size)}) {
    if (stat(path.c_str(), &status) == 0 && status.st_ino == map.inode) return path;
  }
  if (stat(contained.c_str(), &status) == 0) return contained;
  return stat(map.path.c_str(), &status) == 0 ? map.path : "";
}

void read_kernel_symbols(
    const std::function<bool(uint64_t address, char type, std::string_view name)>& visit) {
  const File file(std::fopen("/proc/kallsyms", "re"), std::fclose);
  char line[1024];
  while (file && std::fgets(line, sizeof line, file.get()) != nullptr) {
    char* rest = nullptr;
    const uint64_t address = std::strtoull(line, &rest, 16);
    if (std::strlen(rest) < 4) continue;
    if (!visit(address, rest[1], {rest + 3, std::strcspn(rest + 3, "\t\n")})) return;
  }
}

std::optional<int32_t> process_of(int32_t thread) {
  const std::string status = read_text(fmt::format("/proc/{}/status", thread));
  return parse_unsigned(field_of(status, "Tgid"));
}

}  // namespace branchline::record
