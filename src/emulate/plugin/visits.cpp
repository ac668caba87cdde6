#include "emulate/plugin/visits.h"

#include <array>
#include <atomic>
#include <cerrno>
#include <optional>
#include <utility>

#include "emulate/plugin/known_code.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/registers.h"
#include "emulate/plugin/signals.h"
#include "emulate/plugin/startup.h"
#include "perfdata/clock_reading.h"

// Each passes QEMU's two arguments on to NAME_with_state, with the host register in which generated
// code keeps the processor's state.
#if defined(__x86_64__)
#define BRANCHLINE_PASS_STATE "mov %rbp, %rdx; jmp "
#elif defined(__aarch64__)
#define BRANCHLINE_PASS_STATE "hint 34; mov x2, x19; b "  // the hint is BTI C
#else
#error "the plugin needs an x86-64 or AArch64 host"
#endif
#define BRANCHLINE_CALLBACK(name)                                                   \
  asm(".pushsection .text; .balign 16; .globl " #name "; .hidden " #name "; " #name \
      ": " BRANCHLINE_PASS_STATE #name "_with_state; .popsection");                 \
  extern "C" [[gnu::visibility("hidden")]] void name(unsigned, void*);              \
  extern "C" [[gnu::used, gnu::visibility("hidden")]] void name##_with_state(unsigned, void*, void*)

BRANCHLINE_CALLBACK(on_block);
BRANCHLINE_CALLBACK(on_untraced_block);

namespace branchline::emulate::plugin {
namespace {

// A callback's data has a tag above its visit or address: a hash of the block's address, or else
// kSwitchesStack. So one look in a small table tells that a block needs no more than logging.
constexpr unsigned kTagShift = 48;
constexpr uint64_t kSwitchesStack = 4093;  // a prime
std::array<std::atomic<bool>, kSwitchesStack + 1> watched_tags;

constexpr uint64_t tag_for(uint64_t address) { return address % kSwitchesStack; }

const Guest* guest = nullptr;

// Whether the thread's next block needs a look, whatever its tag.
[[gnu::tls_model("initial-exec")]] constinit thread_local bool watches_next = true;

struct StackSwitch {
  uint64_t block;
  uint64_t from;
};
thread_local std::optional<StackSwitch> begun_switch;
thread_local std::optional<int64_t> missing_result;

// One thread adds at a time. The code that has them is never unmapped.
std::array<WatchedFunction, 32> functions;
std::atomic<size_t> function_count = 0;

const WatchedFunction* function_at(uint64_t address) {
  for (const WatchedFunction& function : std::span(functions.data(), function_count.load())) {
    if (function.address == address) return &function;
  }
  return nullptr;
}

void send_call_of(const WatchedFunction& function) {
  // Go passes the first argument where C returns a result.
  const Register& first = function.notice == Notice::kJoins ? guest->first_argument : guest->result;
  send(function.notice, function.address, read_register(first), perfdata::read_monotonic_clock());
}

bool is_watched(uint64_t data) {
  return watches_next | watched_tags[data >> kTagShift].load(std::memory_order_relaxed);
}

// Returns the signal that has brought the thread here, if any.
std::optional<Signal> look_at_thread(uint64_t address, void* state) {
  watches_next = false;
  note_processor_state(state);
  static std::atomic<bool> started = false;
  if (!started && !started.exchange(true)) correct_initial_stack(*guest);
  const auto result = std::exchange(missing_result, std::nullopt);
  if (result && static_cast<int64_t>(read_register(guest->result)) == -ENOSYS) {
    write_register(guest->result, *result);
  }
  return is_handler(address) ? take_signal(*guest) : std::nullopt;
}

[[gnu::noinline]] void look_before_visit(uint64_t data, void* state) {
  const uint64_t address = address_of_visit(data);
  const std::optional<Signal> signal = look_at_thread(address, state);
  join_log();
  if (const auto begun = std::exchange(begun_switch, std::nullopt)) {
    const uint64_t to = signal ? signal->stack : read_register(guest->stack_pointer);
    send_before_visit(Notice::kStackSwitch, begun->block, begun->from, to);
  }
  if (signal) send(Notice::kSignal, signal->address, signal->number);
  if (is_handler(address)) announce_next_code(address);
  if (const WatchedFunction* function = function_at(address)) send_call_of(*function);
  if (data >> kTagShift == kSwitchesStack && watched_tags[kSwitchesStack]) {
    begun_switch = {address, read_register(guest->stack_pointer)};
    watches_next = true;
  }
}

void on_mark(unsigned /*cpu*/, void* visit) {
  own_ring->current = reinterpret_cast<uintptr_t>(visit);
}

}  // namespace

void watch_visits(const Guest& guest_in_use) { guest = &guest_in_use; }

void instrument(QemuBlock* translated, const StoredBlock& block) {
  const auto call_first = [&](QemuExecuted callback, uint64_t tag, uint64_t data) {
    qemu_plugin_register_vcpu_tb_exec_cb(translated, callback, kQemuReadsRegisters,
                                         reinterpret_cast<void*>(tag << kTagShift | data));
  };
  const uint64_t tag = tag_for(block.address);
  if (block.place == 0) {
    if (block.address >> kTagShift == 0) call_first(on_untraced_block, tag, block.address);
    return;
  }
  const bool keeps_tag =
      !block.switches_stack || is_handler(block.address) || function_at(block.address) != nullptr;
  call_first(on_block, keeps_tag ? tag : kSwitchesStack, visit(block.place, 0));
  for (const unsigned mark : block.marks) {
    if (mark == 0) continue;
    qemu_plugin_register_vcpu_insn_exec_cb(qemu_plugin_tb_get_insn(translated, mark), on_mark,
                                           kQemuNoRegisters,
                                           reinterpret_cast<void*>(visit(block.place, mark)));
  }
}

void watch_handler(uint64_t address) {
  add_handler(address);
  watched_tags[tag_for(address)] = true;
}

void watch_function(const WatchedFunction& function) {
  if (function_count == functions.size() || function_at(function.address) != nullptr) return;
  functions[function_count] = function;
  ++function_count;
  watched_tags[tag_for(function.address)] = true;
}

void watch_stack_switches() { watched_tags[kSwitchesStack] = true; }

void replace_missing_call(int64_t result) {
  missing_result = result;
  watches_next = true;
}

}  // namespace branchline::emulate::plugin

void on_block_with_state(unsigned /*cpu*/, void* data, void* state) {
  using namespace branchline::emulate::plugin;
  const auto visit = reinterpret_cast<uintptr_t>(data);
  if (is_watched(visit)) [[unlikely]] {
    look_before_visit(visit, state);
  }
  replace_visit(visit);
}

// The program must run as it should, even once the recorder has gone.
void on_untraced_block_with_state(unsigned /*cpu*/, void* data, void* state) {
  using namespace branchline::emulate::plugin;
  const auto tagged = reinterpret_cast<uintptr_t>(data);
  if (!is_watched(tagged)) return;
  look_at_thread(tagged & ((uint64_t{1} << kTagShift) - 1), state);
  join_log();
}
