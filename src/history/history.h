#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace branchline::history {

// A point in the recording: the number of records delivered so far, in perf's order.
using Moment = uint64_t;

// A mapped file, interned by path and build ID. `index` counts from 0.
struct File {
  uint32_t index;
  std::string path;
  std::string build_id;  // raw bytes; empty if unknown
  bool kernel;           // the kernel or a module
};

struct Mapping {
  uint64_t start;
  uint64_t end;
  uint64_t file_offset;  // of `start`
  const File* file;
};

class AddressSpace;

// What a thread could address at one moment, the kernel included.
struct Memory {
  const AddressSpace* user = nullptr;
  const AddressSpace* kernel = nullptr;
  Moment moment = 0;
  // Two views with the same version give the same answers, so it serves as a key for caches.
  uint64_t version = 0;

  // A mapping as it stands at this moment, cut by those that later overlapped it. `file` is null
  // if nothing is mapped there.
  Mapping find_user(uint64_t address) const;
  Mapping find_kernel(uint64_t address) const;
};

// A thread at one moment.
struct Thread {
  int32_t pid = -1;
  int32_t tid = -1;
  // Tells apart threads that reused one tid. Equal for the whole life of a thread.
  uint64_t identity = 0;
  std::string_view comm;  // printable, interned; ":TID" until the thread is named
  Memory memory;
};

}  // namespace branchline::history
