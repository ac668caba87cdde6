#pragma once

#include <array>
#include <cstdint>

#include "emulate/architecture.h"

namespace branchline::emulate::plugin {

// System calls that the plugin treats alike have one name.
enum class SystemCall : uint8_t {
  kOther,
  kQuick,  // it never waits, unless for a lock of QEMU's own
  kMmap,
  kMunmap,
  kMremap,
  kSigaction,
  kClone,
  kFork,
  kVfork,
  kExecve,
  kExecveat,
  kExit,
  kExitGroup,
  kPrctl,
  kSetrlimit,
  kPrlimit,
  kSocketPair,
  kEpollControl,
  // The first argument of these is a descriptor.
  kRead,
  kReceiveFrom,
  kReceiveMessage,
  kAccept,
  kWrite,
  kSendTo,
  kSendMessage,
  kConnect,
  kClose,
  // These wait for any of several.
  kPoll,
  kPpoll,
  kSelect,
  kEpollWait,
  kEpollWait2,

  kFutex,
  kWait4,
  kWaitid,
  kSigwait,
  kKill,    // the first argument is its target
  kTgkill,  // the second is
};

struct Call {
  SystemCall kind = SystemCall::kOther;
  std::array<uint64_t, 6> arguments{};
  const Architecture* architecture = nullptr;
  int64_t number = 0;
};

SystemCall system_call_of(const Architecture& architecture, int64_t number);

}  // namespace branchline::emulate::plugin
