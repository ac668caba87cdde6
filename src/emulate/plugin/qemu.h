#pragma once

#include <cstddef>
#include <cstdint>

// The part of QEMU's plugin interface that we use, from its version 1 (QEMU 7.2) to 5 (QEMU 10.2).
// Debian ships no header for it.
extern "C" {

// Only its start.
struct QemuInfo {
  const char* target;
  int oldest_version;
  int version;
};
struct QemuBlock;
struct QemuInstruction;
using QemuPluginId = uint64_t;
using QemuExecuted = void (*)(unsigned cpu, void* data);
constexpr int kQemuNoRegisters = 0;
constexpr int kQemuReadsRegisters = 1;

void qemu_plugin_register_vcpu_exit_cb(QemuPluginId, void (*)(QemuPluginId, unsigned cpu));
void qemu_plugin_register_vcpu_tb_trans_cb(QemuPluginId, void (*)(QemuPluginId, QemuBlock*));
void qemu_plugin_register_vcpu_tb_exec_cb(QemuBlock*, QemuExecuted, int flags, void* data);
void qemu_plugin_register_vcpu_insn_exec_cb(QemuInstruction*, QemuExecuted, int flags, void* data);
void qemu_plugin_register_vcpu_syscall_cb(QemuPluginId,
                                          void (*)(QemuPluginId, unsigned cpu, int64_t number,
                                                   uint64_t, uint64_t, uint64_t, uint64_t, uint64_t,
                                                   uint64_t, uint64_t, uint64_t));
void qemu_plugin_register_vcpu_syscall_ret_cb(QemuPluginId,
                                              void (*)(QemuPluginId, unsigned cpu, int64_t number,
                                                       int64_t result));

size_t qemu_plugin_tb_n_insns(const QemuBlock*);
uint64_t qemu_plugin_tb_vaddr(const QemuBlock*);
QemuInstruction* qemu_plugin_tb_get_insn(const QemuBlock*, size_t index);
// Before version 3 it takes only the instruction, and returns the address of QEMU's own copy.
// From then on it copies the bytes, and returns how many.
uintptr_t qemu_plugin_insn_data(const QemuInstruction*, void* bytes, size_t room);
size_t qemu_plugin_insn_size(const QemuInstruction*);
// Null in QEMU 10.0.2, whose build leaves it out by mistake.
[[gnu::weak]] uint64_t qemu_plugin_start_code();

// These came with version 2, and are null before.
struct GlibArray {
  void* data;
  unsigned size;
};
struct QemuRegister {
  void* handle;
  const char* name;
  const char* feature;
};
[[gnu::weak]] GlibArray* qemu_plugin_get_registers();
[[gnu::weak]] int qemu_plugin_read_register(void* handle, GlibArray* bytes);

// From the GLib that QEMU has loaded.
[[gnu::weak]] GlibArray* g_byte_array_new();
[[gnu::weak]] void g_array_unref(GlibArray*);
}
