#include "emulate/shared_channel.h"

#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/shm.h>
#include <sys/stat.h>

#include "base/error.h"

namespace branchline::emulate {

// The limit on a file's size holds even for one in memory, but not for a System V segment.
SharedChannel::SharedChannel() {
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  void* memory = file_size.rlim_cur >= sizeof(Channel) ? map_file() : map_segment();
  if (memory == MAP_FAILED) throw system_error("cannot make memory to share with QEMU");
  channel_ = static_cast<Channel*>(memory);
  channel_->recorder = getpid();
}

SharedChannel::~SharedChannel() {
  channel_->closed = true;
  munmap(channel_, sizeof(Channel));
}

void* SharedChannel::map_file() {
  file_ = Descriptor(memfd_create("branchline", MFD_CLOEXEC));
  if (!file_ || ftruncate(file_.get(), sizeof(Channel)) != 0) return MAP_FAILED;
  name_ = fmt::format("/proc/{}/fd/{}", getpid(), file_.get());
  return mmap(nullptr, sizeof(Channel), PROT_READ | PROT_WRITE, MAP_SHARED, file_.get(), 0);
}

void* SharedChannel::map_segment() {
  const int id = shmget(IPC_PRIVATE, sizeof(Channel), SHM_NORESERVE | S_IRUSR | S_IWUSR);
  if (id < 0) return MAP_FAILED;
  name_ = std::to_string(id);
  void* memory = shmat(id, nullptr, 0);
  shmctl(id, IPC_RMID, nullptr);  // it goes with its last user, and until then others can attach
  return memory;
}

}  // namespace branchline::emulate
