#include "emulate/plugin/known_code.h"

#include <pthread.h>
#include <sys/mman.h>

#include <atomic>
#include <mutex>

#include "emulate/plugin/log.h"
#include "emulate/plugin/visits.h"
#include "emulate/range_map.h"

namespace branchline::emulate::plugin {
namespace {

struct Nothing {};

std::mutex mutex;
// Never destroyed, since other threads still run while one exits.
auto& known = *new RangeMap<Nothing>;
auto& anonymous = *new RangeMap<Nothing>;
std::atomic<bool> jit_dump_mapped = false;

// The more it is told, the less the recorder must look up: /proc/PID/maps grows with each mapping.
void announce(uint64_t address, uint64_t end, MapSource source) {
  const Ring* answer = ask(Notice::kMapped, address, end, source.word());
  if (answer == nullptr) return;
  known.put(answer->code, {});
  for (const WatchedFunction& function : answer->functions) {
    if (function.address != 0) watch_function(function);
  }
  if (answer->is_jit_dump) jit_dump_mapped = true;
}

void announce_unless_known(uint64_t address, bool is_next) {
  if (!is_recording()) return;
  const std::lock_guard lock(mutex);
  if (known.find(address) != nullptr) return;
  if (is_next) send(Notice::kAboutToRun, address);
  if (const auto* entry = anonymous.find(address)) {
    announce(entry->range.start, entry->range.end, {});
  } else {
    announce(address, 0, {});
  }
}

}  // namespace

void watch_code() {
  const auto unlock = [] { mutex.unlock(); };
  pthread_atfork([] { mutex.lock(); }, unlock, unlock);
}

void note_mapping(AddressRange range, int protection, int flags, int descriptor, uint64_t offset) {
  forget_mapping(range);
  const std::lock_guard lock(mutex);
  if ((flags & MAP_ANONYMOUS) != 0) {
    if ((flags & MAP_SHARED) == 0) anonymous.put(range, {});
  } else if ((protection & PROT_EXEC) != 0) {
    announce(range.start, range.end, {descriptor, offset});
  }
}

void forget_mapping(AddressRange range) {
  const std::lock_guard lock(mutex);
  known.erase(range);
  anonymous.erase(range);
}

void announce_code(uint64_t address) { announce_unless_known(address, false); }
void announce_next_code(uint64_t address) { announce_unless_known(address, true); }

bool has_jit_dump() { return jit_dump_mapped; }

}  // namespace branchline::emulate::plugin
