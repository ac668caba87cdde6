#include "emulate/plugin/checkpoints.h"

#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "emulate/plugin/known_code.h"
#include "emulate/plugin/log.h"
#include "perfdata/clock_reading.h"

namespace branchline::emulate::plugin {
namespace {

constexpr uint64_t kPageSize = 4096;

// As of its last checkpoint.
struct Page {
  size_t hash = 0;
  std::unordered_set<uint64_t> translated;
};

// QEMU translates under a lock. Never destroyed, since other threads still run while one exits.
auto& pages = *new std::unordered_map<uint64_t, Page>;

}  // namespace

void checkpoint_if_new(uint64_t address) {
  if (!has_jit_dump()) return;
  const uint64_t start = address / kPageSize * kPageSize;
  const size_t hash =
      std::hash<std::string_view>()({reinterpret_cast<const char*>(start), kPageSize});
  Page& page = pages[start];
  // A second translation means that the page was written, even if with the same bytes.
  if (page.hash == hash && page.translated.insert(address).second) return;
  page = {hash, {address}};
  send(Notice::kAboutToRun, address);
  ask(Notice::kCheckpoint, perfdata::read_monotonic_clock(), perfdata::read_ticks());
}

}  // namespace branchline::emulate::plugin
