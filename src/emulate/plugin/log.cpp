#include "emulate/plugin/log.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/descriptor.h"
#include "base/text.h"

namespace branchline::emulate::plugin {

constinit thread_local Ring* own_ring = nullptr;

namespace {

constexpr long kPatienceMilliseconds = 100;

Channel* channel = nullptr;
Ring unread_ring;  // for threads that are not recorded

// Once the recorder has gone, its name for the channel may stand for something else.
void* map_channel(const std::string& name) {
  if (const auto id = parse_unsigned(name)) {
    shmid_ds segment{};
    const bool fits = shmctl(*id, IPC_STAT, &segment) == 0 && segment.shm_segsz == sizeof(Channel);
    return fits ? shmat(*id, nullptr, 0) : MAP_FAILED;
  }
  struct stat status{};
  if (stat(name.c_str(), &status) != 0 || status.st_size != sizeof(Channel)) return MAP_FAILED;
  const Descriptor file(open(name.c_str(), O_RDWR | O_CLOEXEC));
  return mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
}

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

void put_message(Notice notice, uint64_t first, uint64_t second, uint64_t third) {
  const uint64_t header = Message::header_for(notice, channel->next_ticket++);
  for (const uint64_t word : {header, first, second, third}) put(*own_ring, word);
}

}  // namespace

void open_log(const std::string& channel_name, const std::string& name) {
  void* memory = map_channel(channel_name);
  if (memory == MAP_FAILED) return;
  madvise(memory, sizeof(Channel), MADV_DONTDUMP);
  channel = static_cast<Channel*>(memory);
  own_ring = claim_ring();
  send_name(Notice::kExec, name);
}

bool is_recording() { return channel != nullptr && !channel->closed; }

bool can_open_log(const std::string& channel_name) {
  if (!is_recording()) return false;
  const auto id = parse_unsigned(channel_name);
  shmid_ds segment{};
  return (id ? shmctl(*id, IPC_STAT, &segment) : access(channel_name.c_str(), R_OK | W_OK)) == 0;
}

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

uint64_t address_of_visit(uint64_t visit) { return channel->block_of(visit).address; }

void pair_sockets(uint32_t first, uint32_t second) {
  auto& peers = channel->socket_peers;
  peers[first % std::size(peers)] = uint64_t{first} << 32 | second;
  peers[second % std::size(peers)] = uint64_t{second} << 32 | first;
}

uint32_t peer_of_socket(uint32_t inode) {
  const uint64_t pair = channel->socket_peers[inode % std::size(channel->socket_peers)];
  return pair >> 32 == inode ? static_cast<uint32_t>(pair) : 0;
}

void join_log() {
  if (own_ring != nullptr) return;
  own_ring = claim_ring();
  if (is_recording()) put_message(Notice::kThreadStart, 0, 0, 0);
}

bool wait_for_recorder(Ring& ring, uint64_t unread_words) {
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

void send(Notice notice, uint64_t first, uint64_t second, uint64_t third) {
  if (!is_recording()) return;
  join_log();
  replace_visit(0);
  put_message(notice, first, second, third);
}

void send_before_visit(Notice notice, uint64_t first, uint64_t second, uint64_t third) {
  if (own_ring->current == 0) return;
  const uint64_t visit = std::exchange(own_ring->current, 0);
  send(notice, first, second, third);
  own_ring->current = visit;
}

const Ring* ask(Notice notice, uint64_t first, uint64_t second, uint64_t third) {
  send(notice, first, second, third);
  return is_recording() && wait_for_recorder(*own_ring, 0) ? own_ring : nullptr;
}

void send_name(Notice notice, const std::string& name) {
  uint64_t words[2] = {};
  name.copy(reinterpret_cast<char*>(words), sizeof words - 1);
  send(notice, words[0], words[1]);
}

void send_exit(bool ends_process) {
  if (!is_recording()) return;
  send(Notice::kExit, ends_process ? 1 : 0);
  own_ring = &unread_ring;
  channel->work.ring();
}

void send_forked(int32_t parent_tid) {
  own_ring = claim_ring();
  send(Notice::kFork, parent_tid, getpid());
}

}  // namespace branchline::emulate::plugin
