#pragma once

#include <cstddef>
#include <cstdint>

// The part of QEMU's plugin interface (version 1) that we use. Debian ships no header for it.
extern "C" {

struct QemuInfo;
struct QemuBlock;
struct QemuInstruction;
using QemuPluginId = uint64_t;
using QemuExecuted = void (*)(unsigned cpu, void* data);
constexpr int kQemuNoRegisters = 0;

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
const void* qemu_plugin_insn_data(const QemuInstruction*);
size_t qemu_plugin_insn_size(const QemuInstruction*);
uint64_t qemu_plugin_start_code();
const char* qemu_plugin_path_to_binary();
}
