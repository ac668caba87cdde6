#include "emulate/launch.h"

#include <elf.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"

namespace branchline::emulate {
namespace {

bool is_executable(const std::string& path) {
  struct stat status{};
  return stat(path.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
         access(path.c_str(), X_OK) == 0;
}

void require_executable(const std::string& path) {
  if (access(path.c_str(), X_OK) != 0) throw system_error("cannot run " + path);
  if (!is_executable(path)) throw Error("cannot run {}: not a regular file", path);
}

// As much of a file as the kernel looks at.
std::string read_start(const std::string& path) {
  require_executable(path);
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!file) throw system_error("cannot read " + path);
  std::string start(256, '\0');
  start.resize(std::max<ssize_t>(read(file.get(), start.data(), start.size()), 0));
  return start;
}

const Architecture* architecture_of(std::string_view start) {
  Elf64_Ehdr header;
  if (start.size() < sizeof header || !start.starts_with(ELFMAG)) return nullptr;
  std::memcpy(&header, start.data(), sizeof header);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) return nullptr;
  if (header.e_type != ET_EXEC && header.e_type != ET_DYN) return nullptr;
  for (const Architecture* architecture : kArchitectures) {
    if (header.e_machine == architecture->elf_machine) return architecture;
  }
  return nullptr;
}

// In QEMU's option lists a comma is written twice.
std::string escaped(std::string_view value) {
  std::string text;
  for (const char letter : value) text.append(letter == ',' ? 2 : 1, letter);
  return text;
}

bool disturbs_qemu(std::string_view variable) {
  constexpr std::string_view kStarts[] = {
      "LD_", "QEMU_", "G_", "GLIBC_TUNABLES=", "MALLOC_", kHiddenPrefix};
  return std::ranges::any_of(kStarts, [&](auto start) { return variable.starts_with(start); });
}

// QEMU gives the stack its limit, but only 8 MiB where there is none.
bool has_unlimited_stack() {
  rlimit limit{};
  return getrlimit(RLIMIT_STACK, &limit) == 0 && limit.rlim_cur == RLIM_INFINITY;
}

}  // namespace

bool is_native(const Architecture& architecture) {
  utsname host{};
  uname(&host);
  return architecture.name == host.machine;
}

std::string search_path(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  const char* variable = std::getenv("PATH");
  const std::string folders = variable != nullptr ? variable : "/usr/local/bin:/usr/bin:/bin";
  for (size_t start = 0; start <= folders.size();) {
    const size_t end = std::min(folders.find(':', start), folders.size());
    std::string path = (end == start ? "." : folders.substr(start, end - start)) + "/" + name;
    if (is_executable(path)) return path;
    start = end + 1;
  }
  return {};
}

std::string find_executable(const std::string& name) {
  std::string path = search_path(name);
  if (path.empty()) throw Error("cannot run {}: not found in PATH", name);
  require_executable(path);
  return path;
}

std::vector<char*> pointers_to(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& text : strings) pointers.push_back(text.data());
  pointers.push_back(nullptr);
  return pointers;
}

Program resolve_program(const std::string& path, std::vector<std::string> arguments) {
  constexpr int kMaxInterpreters = 4;
  constexpr size_t kNameLength = 15;
  Program program{path.substr(path.rfind('/') + 1, kNameLength), path, std::move(arguments)};
  if (program.arguments.empty()) program.arguments.emplace_back();
  for (int depth = 0; depth <= kMaxInterpreters; ++depth) {
    const std::string start = read_start(program.path);
    program.architecture = architecture_of(start);
    if (program.architecture != nullptr) return program;
    if (!start.starts_with("#!")) {
      throw Error("cannot emulate {}: neither an x86-64 or AArch64 program nor a #! script",
                  program.path);
    }
    const std::string_view line = trim(std::string_view(start).substr(2, start.find('\n') - 2));
    const std::string_view interpreter = line.substr(0, line.find_first_of(" \t"));
    const std::string_view option = trim(line.substr(interpreter.size()));
    if (interpreter.empty()) throw Error("cannot run {}: its #! line is empty", program.path);
    program.arguments[0] = program.path;
    if (!option.empty()) program.arguments.emplace(program.arguments.begin(), option);
    program.arguments.emplace(program.arguments.begin(), interpreter);
    program.path = interpreter;
  }
  throw Error("cannot run {}: too many levels of #! interpreters", path);
}

void exec_emulated(const Emulator& emulator, const Program& program,
                   const std::vector<std::string>& environment) {
  const std::string plugin = fmt::format(
      "file={0},plugin={0},qemu={1},channel={2},name={3},architecture={4},sysroot={5},"
      "program={6},descriptor={7}",
      escaped(emulator.plugin), escaped(emulator.qemu), escaped(emulator.channel),
      escaped(program.name), emulator.architecture->name, escaped(emulator.sysroot),
      escaped(program.path), program.descriptor);
  const std::string cpu(emulator.architecture->qemu_cpu);
  std::vector<std::string> command = {emulator.qemu, "-cpu", cpu, "-plugin", plugin};
  command.insert(command.end(), {"-L", emulator.sysroot, "-0", program.arguments[0]});
  if (has_unlimited_stack()) command.insert(command.end(), {"-s", "1024M"});
  std::vector<std::string> inherited = environment;
  for (std::string& variable : inherited) {
    if (disturbs_qemu(variable)) variable.insert(0, kHiddenPrefix);
  }
  command.insert(command.end(), {"--", program.path});
  command.insert(command.end(), program.arguments.begin() + 1, program.arguments.end());
  execve(emulator.qemu.c_str(), pointers_to(command).data(), pointers_to(inherited).data());
}

}  // namespace branchline::emulate
