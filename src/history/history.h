#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>

#include "base/bytes.h"

namespace branchline::perfdata {
struct Features;
struct Record;
struct Sample;
}  // namespace branchline::perfdata

namespace branchline::history {

// A point in the recording: the number of records delivered so far, in perf's order, and of the
// changes to JIT code that came between them.
using Moment = uint64_t;
constexpr Moment kNever = ~Moment{0};

struct KernelCore;
struct Patch;

// A mapped file, interned by path and build ID. `index` counts from 0.
struct File {
  enum class Kind {
    kProgram,  // any file that a process mapped
    kVdso,
    kJit,     // executable anonymous memory; `path` is the perf map that may name its functions
    kMemory,  // other memory without a file
    kKernel,
    kModule,
    kKernelSymbol,  // one function that the kernel generated, such as a BPF program
    kJitDump,       // each of its functions is mapped on its own
    kPatch,         // kernel code around a change
  };

  uint32_t index;
  std::string path;
  std::string build_id;  // raw bytes; empty if unknown
  bool kernel;           // in the kernel's address space
  Kind kind = Kind::kProgram;
  std::string long_name;   // as `script` shows it
  std::string short_name;  // as `report` shows it
  // For the kernel: a symbol and its address when recorded, which reveal how it was relocated.
  // For a module: only the address at which it starts.
  std::string anchor_symbol;
  uint64_t anchor_address = 0;
  const File* host_kernel = nullptr;  // for a module
  int32_t pid = -1;                   // of the process that first mapped it
  // The bytes, if they were found while the history was made. Nothing is searched for then.
  Bytes contents;
  uint16_t machine = 0;              // EM_*, if `contents` do not tell
  const KernelCore* core = nullptr;  // for a kernel whose `contents` are a kcore
  const Patch* patch = nullptr;

  // What its MMAP2 says in place of a build ID. Whatever is unknown is 0.
  struct Stamp {
    uint32_t major = 0;
    uint32_t minor = 0;
    uint64_t inode = 0;
    uint64_t checksum = 0;     // see perfdata::MapChecksum
    bool is_replaced = false;  // the recording later has another file at this path
  } stamp;
};

struct Mapping {
  uint64_t start;
  uint64_t end;
  // Of `start`. For the kernel and for anonymous memory it equals `start`.
  uint64_t file_offset;
  const File* file;
};

struct Layers;

// What a thread could address at one moment, the kernel included.
struct Memory {
  const Layers* user = nullptr;
  const Layers* kernel = nullptr;
  // Two views with the same version give the same answers, so it serves as a key for caches.
  // A forked process shares its parent's version until either maps something.
  uint64_t version = 0;

  // A mapping as it stands at this moment, cut by those that later overlapped it. `file` is null
  // if nothing is mapped there.
  Mapping find_user(uint64_t address) const;
  Mapping find_kernel(uint64_t address) const;
  // Where the bytes are, which is a patch if the kernel has changed them.
  Mapping find_kernel_code(uint64_t address) const;
};

// A thread at one moment.
struct Thread {
  int32_t pid = -1;
  int32_t tid = -1;
  // Tells apart threads that reused one tid. Equal for the whole life of a thread.
  uint64_t identity = 0;
  std::string_view comm;  // printable, interned; ":TID" until the thread is named
  // The same, except that a thread's first name also covers the time before it, as in `report`.
  std::string_view backdated_comm;
  Memory memory;
  // The next moment at which the thread's name or maps change, or its tid is reused.
  Moment valid_until = kNever;
};

// The threads and address spaces of a recording at every moment. As in perf, nothing is ever
// unmapped, maps survive exec, and threads outlive their exit.
//
// One thread fills it. Once that has stopped, any number may read it.
class History {
 public:
  History();
  ~History();

  // An entry of the header's build-ID table. It applies to files that are mapped afterwards.
  void add_build_id(std::string_view path, std::string_view build_id, bool kernel);
  void add_build_ids(const perfdata::Features& features);  // the whole table

  // Takes each record in delivery order. `sample` is the parsed sample or sample_id, and `moment`
  // the first at which the record is in force: 1 for the first record.
  void apply(const perfdata::Record& record, const perfdata::Sample& sample, Moment moment);

  // Code that is in no record. The bytes must outlive the history.
  // Each of the first two applies to the MMAP or KSYMBOL record that comes next.
  void use_kernel_core(const KernelCore& core);
  void add_kernel_function(uint64_t address, Bytes code);
  const File& add_jit_dump(std::string_view path, Bytes contents, uint16_t machine);
  // Lays functions over a process's maps, in order. If that changes anything it returns true, and
  // `moment` is no record's.
  bool load_functions(int32_t pid, std::span<const Mapping> functions, Moment moment);
  // Gives each address that has neither a file nor a function the first of these to cover it.
  void anticipate_functions(int32_t pid, std::span<const Mapping> functions);
  Moment next_record(Moment after) const;

  // For trace that comes without records: a process of one thread, there from moment 0.
  struct PlacedFile {
    std::string path;
    uint64_t start;
    uint64_t size;
    uint64_t file_offset;
  };
  void add_process(int32_t pid, std::string_view comm, std::span<const PlacedFile> files);

  // `pid` may be -1. It matters only if the records have not told the thread's process.
  Thread thread(int32_t pid, int32_t tid, Moment moment) const;

  uint32_t file_count() const;
  const File& file(uint32_t index) const;

 private:
  class Tables;
  std::unique_ptr<Tables> tables_;
};

}  // namespace branchline::history
