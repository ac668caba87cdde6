#include "emulate/plugin/vdso.h"

#include <span>

namespace branchline::emulate::plugin {
namespace {

uint64_t vdso_start = 0;
uint64_t vdso_size = 0;

void note_extent(uint64_t start) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(start);
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(start + header->e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type == PT_LOAD) vdso_size = segment.p_vaddr + segment.p_memsz;
  }
  vdso_start = start;
}

}  // namespace

void hide_vdso(Elf64_auxv_t* auxiliary_vector) {
  for (Elf64_auxv_t* entry = auxiliary_vector; entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type != AT_SYSINFO_EHDR) continue;
    note_extent(entry->a_un.a_val);
    entry->a_type = AT_IGNORE;
  }
}

bool is_in_vdso(uint64_t address) { return address - vdso_start < vdso_size; }

}  // namespace branchline::emulate::plugin
