// The QEMU plugin. It describes each block when QEMU translates it and logs each visit to one;
// the recorder, in its own process, does the rest.

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <utility>
#include <vector>

#include "base/error.h"
#include "emulate/plugin/checkpoints.h"
#include "emulate/plugin/death.h"
#include "emulate/plugin/ended_threads.h"
#include "emulate/plugin/known_code.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/qemu.h"
#include "emulate/plugin/signals.h"
#include "emulate/plugin/startup.h"
#include "emulate/plugin/system_calls.h"
#include "emulate/plugin/vdso.h"
#include "emulate/plugin/visits.h"

namespace branchline::emulate::plugin {
namespace {

constexpr uint64_t kPageSize = 4096;

const Guest* guest = nullptr;
int qemu_version = 0;  // of its plugin interface
int program_descriptor = -1;

struct Translation {
  Block block{};
  std::vector<uint16_t> offsets;
  std::vector<uint16_t> marks;
  bool switches_stack = false;
};

// Without a mark on its last instruction, the address that follows such a block would not tell
// whether the block was finished.
bool needs_closing_mark(const Block& block) {
  switch (block.kind) {
    case BranchKind::kConditional:
    case BranchKind::kJump: return block.target >= block.address && block.target < block.end();
    default: return true;
  }
}

Bytes bytes_of(const QemuInstruction* instruction, std::span<uint8_t> room) {
  const uintptr_t result = qemu_plugin_insn_data(instruction, room.data(), room.size());
  if (qemu_version >= 3) return room.first(result);
  return {reinterpret_cast<const uint8_t*>(result), qemu_plugin_insn_size(instruction)};
}

Translation describe_block(const QemuBlock* translated) {
  Translation result;
  Block& block = result.block;
  block.address = qemu_plugin_tb_vaddr(translated);
  unsigned quarter_cycles = 0;
  const size_t count = qemu_plugin_tb_n_insns(translated);
  for (size_t index = 0; index < count; ++index) {
    std::array<uint8_t, 32> room;
    const Bytes bytes = bytes_of(qemu_plugin_tb_get_insn(translated, index), room);
    const auto whole = guest->describe(bytes, block.end());
    // An instruction that crosses a page is listed here cut short, and runs in the next block.
    const bool near_page_end = block.end() % kPageSize + guest->longest_instruction > kPageSize;
    if (!whole && index > 0 && near_page_end) break;

    const Instruction instruction = whole.value_or(Instruction{});
    if (instruction.can_fault) result.marks.push_back(index);
    if (instruction.switches_stack) result.switches_stack = true;
    result.offsets.push_back(block.size);
    block.last_offset = block.size;
    block.size += bytes.size();
    block.kind = instruction.kind;
    block.target = instruction.target;
    quarter_cycles += instruction.quarter_cycles;
  }
  block.instructions = result.offsets.size();
  block.cycles = std::max(1U, (quarter_cycles + 1) / 4);
  if (!result.marks.empty()) block.last_mark = result.marks.back();
  if (needs_closing_mark(block) && block.last_mark + 1 != block.instructions) {
    block.last_mark = block.instructions - 1;
    result.marks.push_back(block.last_mark);
  }
  return result;
}

// No decoder could read this code, so the trace shows it as a system call without instructions.
Translation describe_signal_return(uint64_t address) {
  return {.block = {.address = address, .kind = BranchKind::kKernelEntry}, .offsets = {0}};
}

void start_program() {
  keep_ignoring_signals();
  watch_for_death();
  // As in the kernel's records, the program comes before its loader.
  if (&qemu_plugin_start_code != nullptr) announce_code(qemu_plugin_start_code());
  if (program_descriptor >= 0) close(program_descriptor);
}

void on_translation(QemuPluginId /*id*/, QemuBlock* translated) {
  const uint64_t address = qemu_plugin_tb_vaddr(translated);
  const KernelCode kernel_code =
      is_in_vdso(address) ? KernelCode::kSignalReturn : guest->kernel_code(address);
  if (kernel_code == KernelCode::kSkipped) return;
  static bool started = false;  // QEMU translates under a lock
  if (!std::exchange(started, true)) start_program();
  if (!is_recording()) return instrument(translated, {.address = address});
  const bool is_own = kernel_code == KernelCode::kNo;
  // How the thread has come to a handler is not known until that runs.
  if (is_own && !is_handler(address)) {
    announce_next_code(address);
    checkpoint_if_new(address);
  }

  const auto [block, offsets, marks, switches_stack] =
      is_own ? describe_block(translated) : describe_signal_return(address);
  instrument(translated, {address, store_block(block, offsets), switches_stack, marks});
}

void install(QemuPluginId id, const QemuInfo& info, std::span<char*> arguments) {
  qemu_version = info.version;
  std::map<std::string, std::string> options;
  for (const std::string argument : arguments) {
    const size_t equals = argument.find('=');
    options[argument.substr(0, equals)] = argument.substr(equals + 1);
  }
  open_log(options["channel"], options["name"]);
  note_ignored_signals();
  disguise_qemu(options["name"]);
  program_descriptor = std::stoi(options["descriptor"]);
  const bool is_x86 = options["architecture"] == kX86.name;
  guest = is_x86 ? &kX86Guest : &kAArch64Guest;
  if (qemu_version == 1) free_ended_threads(id);
  watch_code();
  watch_visits(*guest);
  watch_system_calls(id, *guest,
                     {is_x86 ? &kX86 : &kAArch64, options["qemu"], options["plugin"],
                      options["channel"], options["sysroot"]},
                     options["program"]);
  qemu_plugin_register_vcpu_tb_trans_cb(id, on_translation);
}

}  // namespace
}  // namespace branchline::emulate::plugin

extern "C" {

// No one number is accepted by both QEMU 7.2 and QEMU 9, which read it after loading us.
[[gnu::visibility("default")]] int qemu_plugin_version =
    &qemu_plugin_get_registers != nullptr ? 2 : 1;

[[gnu::visibility("default")]] int qemu_plugin_install(QemuPluginId id, const QemuInfo* info,
                                                       int count, char** arguments) {
  try {
    branchline::emulate::plugin::install(id, *info, {arguments, arguments + count});
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "branchline: %s\n", error.what());  // QEMU has no way to pass it on
    return 1;
  }
}
}
