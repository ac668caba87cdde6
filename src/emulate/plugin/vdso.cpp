#include "emulate/plugin/vdso.h"

#include <elf.h>

#include <span>
#include <string_view>

#include "base/bytes.h"

namespace branchline::emulate::plugin {
namespace {

uint64_t vdso_start = 0;
uint64_t vdso_size = 0;

// 0 if QEMU does not tell.
uint64_t stack_pointer() {
  GlibArray* const registers = qemu_plugin_get_registers();
  GlibArray* const value = g_byte_array_new();
  for (const QemuRegister& one :
       std::span(static_cast<const QemuRegister*>(registers->data), registers->size)) {
    const std::string_view name = one.name;
    if (value->size == 0 && (name == "rsp" || name == "sp")) {
      qemu_plugin_read_register(one.handle, value);
    }
  }
  const uint64_t pointer =
      value->size == sizeof pointer ? load<uint64_t>(static_cast<uint8_t*>(value->data)) : 0;
  g_array_unref(value);
  g_array_unref(registers);
  return pointer;
}

void note_extent(uint64_t start) {
  const auto* header = reinterpret_cast<const Elf64_Ehdr*>(start);
  const auto* segments = reinterpret_cast<const Elf64_Phdr*>(start + header->e_phoff);
  for (const Elf64_Phdr& segment : std::span(segments, header->e_phnum)) {
    if (segment.p_type == PT_LOAD) vdso_size = segment.p_vaddr + segment.p_memsz;
  }
  vdso_start = start;
}

// The stack holds a count, the arguments, the environment, and then the auxiliary vector.
void on_start(unsigned /*cpu*/, void* /*data*/) {
  static bool started = false;
  if (started) return;
  started = true;
  auto* word = reinterpret_cast<uint64_t*>(stack_pointer());
  if (word == nullptr) return;
  word += 1 + word[0] + 1;
  while (*word != 0) ++word;
  for (auto* entry = reinterpret_cast<Elf64_auxv_t*>(word + 1); entry->a_type != AT_NULL; ++entry) {
    if (entry->a_type != AT_SYSINFO_EHDR) continue;
    note_extent(entry->a_un.a_val);
    entry->a_type = AT_IGNORE;
  }
}

}  // namespace

void hide_vdso(QemuBlock* first) {
  if (&qemu_plugin_get_registers == nullptr) return;
  qemu_plugin_register_vcpu_tb_exec_cb(first, on_start, kQemuReadsRegisters, nullptr);
}

bool is_in_vdso(uint64_t address) { return address - vdso_start < vdso_size; }

}  // namespace branchline::emulate::plugin
