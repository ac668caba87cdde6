#pragma once

#include <cstdint>
#include <map>
#include <tuple>
#include <vector>

#include "perf_compat/samples/sample.h"
#include "perf_compat/sqlite/schema.h"
#include "perf_compat/sqlite/tasks.h"

namespace branchline::perf_compat::sqlite {

// An address, by the ids of its rows.
struct AddressIds {
  uint64_t address = 0;
  uint64_t dso = 0;
  uint64_t symbol = 0;
  uint64_t offset = 0;
  bool is_thunk = false;  // in one of the kernel's retpolines
};

// The tree of functions that calls and call chains go through.
class CallPaths {
 public:
  struct Path {
    Path* parent = nullptr;
    uint64_t symbol = 0;
    uint64_t address = 0;  // only if there is no symbol
    bool in_kernel = false;
    bool is_thunk = false;
    uint64_t id = 0;
  };

  CallPaths(Table& table, uint64_t kernel_start) : table_(table), kernel_start_(kernel_start) {}

  Path* root() { return &root_; }
  Path* below(Path* parent, const AddressIds& place);
  // Writes its row, and those above it, if that has not been done.
  uint64_t id_of(Path* path);
  bool in_kernel(uint64_t address) const { return address >= kernel_start_; }

 private:
  Table& table_;
  uint64_t kernel_start_;
  Path root_;
  std::map<std::tuple<const Path*, uint64_t, uint64_t>, Path> paths_;
};

// Pairs one thread's calls with their returns, by the rules that perf's viewer was made for, and
// writes a row as each call ends.
class CallStack {
 public:
  struct Branch {
    const samples::Sample& sample;
    uint64_t id;  // of its row
    AddressIds from;
    AddressIds to;
  };

  CallStack(Table& calls, CallPaths& paths) : calls_(calls), paths_(paths) {}

  void take(const Branch& branch, Tasks::Ids task);
  // Ends the calls that are still open.
  void abandon();

 private:
  // The bits of the column `flags`.
  static constexpr uint8_t kNoCall = 1, kNoReturn = 2, kNotACall = 4;

  // The thread's totals at a branch.
  struct Mark {
    uint64_t sample = 0;
    uint64_t time = 0;
    uint64_t branches = 0;
    uint64_t instructions = 0;
    uint64_t cycles = 0;
  };
  struct Frame {
    CallPaths::Path* path;
    uint64_t return_address;
    uint8_t flags;
    bool is_untraced;  // it ends when trace begins again
    Mark start;
    uint64_t id = 0;
  };

  void enter(const AddressIds& place, uint64_t return_address, uint8_t flags,
             bool is_untraced = false);
  void leave(uint8_t flags = 0);
  void leave_kernel();
  void take_return(const Branch& branch);
  void take_stray_return(const Branch& branch);
  void take_retpoline(const AddressIds& target);

  Table& calls_;
  CallPaths& paths_;
  Tasks::Ids task_;
  uint64_t epoch_ = 0;
  Mark now_;
  std::vector<Frame> frames_;
  bool called_own_middle_ = false;  // at the last branch
};

}  // namespace branchline::perf_compat::sqlite
