#include "emulate/plugin/registers.h"

#include <array>
#include <map>
#include <span>
#include <string>

#include "emulate/plugin/memory.h"
#include "emulate/plugin/qemu.h"

namespace branchline::emulate::plugin {
namespace {

using Handles = std::map<std::string, void*, std::less<>>;

thread_local uint64_t* own_state = nullptr;

bool qemu_shows_registers() { return &qemu_plugin_get_registers != nullptr; }

Handles list_handles() {
  Handles handles;
  GlibArray* const registers = qemu_plugin_get_registers();
  for (const QemuRegister& one :
       std::span(static_cast<const QemuRegister*>(registers->data), registers->size)) {
    handles.emplace(one.name, one.handle);
  }
  g_array_unref(registers);
  return handles;
}

uint64_t ask_qemu(std::string_view name) {
  // Never destroyed, since other threads still run while one exits.
  static const Handles& handles = *new Handles(list_handles());
  const auto found = handles.find(name);
  if (found == handles.end()) return 0;
  GlibArray* const bytes = g_byte_array_new();
  qemu_plugin_read_register(found->second, bytes);
  const uint64_t value =
      bytes->size == sizeof value ? load<uint64_t>(static_cast<uint8_t*>(bytes->data)) : 0;
  g_array_unref(bytes);
  return value;
}

}  // namespace

void note_processor_state(void* state) {
  if (state == own_state || qemu_shows_registers()) return;
  constexpr size_t kEnough = 512;
  const auto address = reinterpret_cast<uintptr_t>(state);
  if (read_value<std::array<uint8_t, kEnough>>(address)) own_state = static_cast<uint64_t*>(state);
}

uint64_t read_register(const Register& which) {
  if (qemu_shows_registers()) return ask_qemu(which.name);
  return own_state != nullptr ? own_state[which.word] : 0;
}

bool can_write_registers() { return own_state != nullptr; }

void write_register(const Register& which, uint64_t value) { own_state[which.word] = value; }

}  // namespace branchline::emulate::plugin
