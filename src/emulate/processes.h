#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "emulate/channel.h"

// What /proc tells about the emulated processes. Their addresses are QEMU's own.
namespace branchline::emulate {

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  uint64_t offset = 0;
  uint32_t device_major = 0;
  uint32_t device_minor = 0;
  uint64_t inode = 0;
  std::string path = "//anon";
  std::string source;  // where the file can be opened for now, even if it has been deleted
  std::vector<uint8_t> build_id;
  bool is_elf = false;
};

// The code around `address`: an ELF file's executable segment, or else the whole mapping.
Mapping find_code(int32_t tid, uint64_t address);

// The same for a mapping whose place is known, without a search.
Mapping code_in(int32_t tid, AddressRange range, MapSource source);

bool has_ended(int32_t pid);
// Whether the thread waits in the kernel, or is stopped.
bool is_asleep(int32_t tid);

}  // namespace branchline::emulate
