// QEMU does not tell its plugins of a fatal signal. It passes the signal on to itself with kill(),
// in the thread that got it, and has no other use for that function: the program's own calls go
// straight to the kernel. So the plugin takes the place of kill() in QEMU's table of imports.

#include "emulate/plugin/death.h"

#include <link.h>
#include <sys/mman.h>
#include <unistd.h>

#include <csignal>
#include <span>
#include <string_view>
#include <utility>

#include "emulate/plugin/log.h"

namespace branchline::emulate::plugin {
namespace {

int tell_and_kill(pid_t pid, int signal) {
  if (pid == getpid() && signal != SIGSTOP) send(Notice::kDies, signal);
  return kill(pid, signal);
}

// The loader has relocated the table's addresses, or has not, depending on the C library.
template <typename Item>
const Item* table_at(uint64_t address, uint64_t base) {
  return reinterpret_cast<const Item*>(address < base ? base + address : address);
}

void replace_import(const Elf64_Dyn* dynamic, uint64_t base) {
  uint64_t values[DT_NUM] = {};
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    if (dynamic->d_tag < DT_NUM) values[dynamic->d_tag] = dynamic->d_un.d_val;
  }
  const auto* symbols = table_at<Elf64_Sym>(values[DT_SYMTAB], base);
  const auto* names = table_at<char>(values[DT_STRTAB], base);
  const auto page = static_cast<uint64_t>(getpagesize());
  for (const auto& [table, size] : {std::pair(DT_JMPREL, DT_PLTRELSZ), {DT_RELA, DT_RELASZ}}) {
    for (const Elf64_Rela& entry :
         std::span(table_at<Elf64_Rela>(values[table], base), values[size] / sizeof(Elf64_Rela))) {
      if (std::string_view(names + symbols[ELF64_R_SYM(entry.r_info)].st_name) != "kill") continue;
      const uint64_t slot = base + entry.r_offset;
      if (mprotect(reinterpret_cast<void*>(slot / page * page), page, PROT_READ | PROT_WRITE) ==
          0) {
        *reinterpret_cast<decltype(&tell_and_kill)*>(slot) = tell_and_kill;
      }
    }
  }
}

}  // namespace

void watch_for_death() {
  const auto visit = [](dl_phdr_info* program, size_t /*size*/, void* /*state*/) {
    for (const Elf64_Phdr& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != PT_DYNAMIC) continue;
      replace_import(reinterpret_cast<const Elf64_Dyn*>(program->dlpi_addr + segment.p_vaddr),
                     program->dlpi_addr);
    }
    return 1;  // QEMU itself comes first
  };
  dl_iterate_phdr(visit, nullptr);
}

}  // namespace branchline::emulate::plugin
