#include "emulate/plugin/log.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <mutex>
#include <vector>

#include "base/error.h"
#include "perfdata/clock_reading.h"

namespace branchline::emulate::plugin {
namespace {

constexpr long kPatienceMilliseconds = 100;

Channel* channel = nullptr;
Ring unread_ring;  // for threads that are not recorded

// The default model for a library would cost a call at each use.
[[gnu::tls_model("initial-exec")]] thread_local Ring* own_ring = nullptr;

std::mutex known_code_mutex;
// Never destroyed, since other threads still run while one exits.
auto& known_code = *new std::vector<AddressRange>;
std::atomic<bool> jit_dump_mapped = false;

Ring* claim_ring() {
  if (!is_recording()) return &unread_ring;
  const int32_t tid = gettid();
  for (uint32_t index = 0; index < kMaxThreads; ++index) {
    Ring& ring = channel->rings[index];
    int32_t nobody = 0;
    if (!ring.tid.compare_exchange_strong(nobody, tid)) continue;
    ring.pid = getpid();
    ring.current = 0;
    uint32_t used = channel->rings_used;
    while (used <= index && !channel->rings_used.compare_exchange_weak(used, index + 1)) {
    }
    return &ring;
  }
  ++channel->untraced_threads;
  return &unread_ring;
}

[[gnu::noinline]] void start_thread() {
  own_ring = claim_ring();
  send(Notice::kThreadStart);
}

// Returns whether the recorder is still there.
[[gnu::noinline]] bool wait_for_recorder(Ring& ring, uint64_t unread_words) {
  if (&ring == &unread_ring || !is_recording()) return false;
  channel->work.ring();
  for (;;) {
    const uint32_t seen = ring.drained.count();
    if (ring.head - ring.tail <= unread_words) return true;
    if (kill(channel->recorder, 0) != 0 && errno == ESRCH) channel->closed = true;
    if (!is_recording()) return false;
    ring.drained.wait(seen, kPatienceMilliseconds);
  }
}

inline void put(Ring& ring, uint64_t word) {
  const uint64_t head = ring.head.load(std::memory_order_relaxed);
  ring.words[head % kRingWords] = word;
  ring.head.store(head + 1, std::memory_order_release);
  if ((head + 1) % kRingBatch == 0) [[unlikely]] {
    wait_for_recorder(ring, kRingWords - kRingBatch);
  }
}

// Logs the visit that has ended, and starts the next.
inline void replace_visit(uint64_t next) {
  if (own_ring == nullptr) [[unlikely]] {
    start_thread();
  }
  Ring& ring = *own_ring;
  const uint64_t ended = ring.current;
  ring.current = next;
  if (ended != 0) put(ring, ended);
}

}  // namespace

void open_log(const std::string& channel_path, const std::string& name) {
  const int descriptor = open(channel_path.c_str(), O_RDWR);
  if (descriptor < 0) throw system_error("cannot open " + channel_path);
  void* memory = mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
  close(descriptor);
  if (memory == MAP_FAILED) throw system_error("cannot map " + channel_path);
  madvise(memory, sizeof(Channel), MADV_DONTDUMP);
  channel = static_cast<Channel*>(memory);

  const auto unlock = [] { known_code_mutex.unlock(); };
  pthread_atfork([] { known_code_mutex.lock(); }, unlock, unlock);
  own_ring = claim_ring();
  send_name(Notice::kExec, name);
}

bool is_recording() { return !channel->closed; }

uint64_t store_block(const Block& block, std::span<const uint16_t> offsets) {
  constexpr uint64_t kUnit = alignof(Block);
  const uint64_t size = (sizeof block + offsets.size_bytes() + kUnit - 1) / kUnit * kUnit;
  const uint64_t place = kUnit + channel->block_bytes.fetch_add(size);  // never 0: that is no visit
  if (place >= kBlockSpace) {
    channel->closed = true;
    return 0;
  }
  std::memcpy(channel->blocks + place, &block, sizeof block);
  std::memcpy(channel->blocks + place + sizeof block, offsets.data(), offsets.size_bytes());
  return place;
}

void on_block(unsigned /*cpu*/, void* visit) { replace_visit(reinterpret_cast<uintptr_t>(visit)); }

void on_mark(unsigned /*cpu*/, void* visit) {
  own_ring->current = reinterpret_cast<uintptr_t>(visit);
}

void send(Notice notice, uint64_t first, uint64_t second) {
  replace_visit(0);
  const uint64_t header = Message::header_for(notice, channel->next_ticket++);
  for (const uint64_t word : {header, first, second}) put(*own_ring, word);
}

void send_name(Notice notice, const std::string& name) {
  uint64_t words[2] = {};
  name.copy(reinterpret_cast<char*>(words), sizeof words - 1);
  send(notice, words[0], words[1]);
}

void send_exit() {
  send(Notice::kExit);
  own_ring = nullptr;
  channel->work.ring();
}

void send_forked(int32_t parent_tid) {
  own_ring = claim_ring();
  send(Notice::kFork, parent_tid, getpid());
}

void announce_code(Notice notice, uint64_t address) {
  const std::lock_guard lock(known_code_mutex);
  const auto holds = [&](AddressRange code) { return address >= code.start && address < code.end; };
  if (std::any_of(known_code.begin(), known_code.end(), holds)) return;
  send(notice, address);
  if (!wait_for_recorder(*own_ring, 0)) return;
  known_code.push_back(own_ring->code);
  if (own_ring->is_jit_dump) jit_dump_mapped = true;
}

bool has_jit_dump() { return jit_dump_mapped; }

void send_checkpoint(uint64_t address) {
  send(Notice::kAboutToRun, address);
  send(Notice::kCheckpoint, perfdata::read_monotonic_clock(), perfdata::read_ticks());
  wait_for_recorder(*own_ring, 0);
}

void forget_code(AddressRange range) {
  const std::lock_guard lock(known_code_mutex);
  std::erase_if(known_code, [&](AddressRange code) {
    return code.start < range.end && range.start < code.end;
  });
}

}  // namespace branchline::emulate::plugin
