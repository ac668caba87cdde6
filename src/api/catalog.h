#pragma once

#include <branchline/branchline.h>

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <shared_mutex>
#include <string>
#include <string_view>
#include <tuple>

#include "base/input_watch.h"
#include "history/history.h"
#include "symbols/image.h"

namespace branchline::api {

// The threads, symbols and names that a program has been given. Each exists once, and lasts as
// long as the catalog. Safe to use from any thread.
class Catalog {
 public:
  Catalog(symbols::ImageStore& images, uint64_t kernel_start, Warnings& warnings)
      : images_(images), kernel_start_(kernel_start), warnings_(warnings) {}

  const char* name(std::string_view text);
  const branchline_thread& thread(const history::Thread& thread);
  // `thread` must have come from a catalog.
  static const branchline_symbol& resolve(const branchline_thread& thread, uint64_t address);
  // Names the files whose symbols a walk has missed. Call it once the workers have finished.
  void warn_about_missing();

 private:
  struct Thread : branchline_thread {
    Catalog* catalog;
    history::Memory memory;
    uint64_t space;  // numbers `memory` among those of all catalogs, past and present
  };

  const char* intern(std::string_view text);
  const branchline_symbol& look_up(const history::Memory& memory, uint64_t address);

  symbols::ImageStore& images_;
  uint64_t kernel_start_;
  Warnings& warnings_;
  InputWatch* watch_ = InputWatch::current();
  std::shared_mutex loading_;  // shared while an image may be loading
  std::mutex mutex_;
  std::set<std::string, std::less<>> names_;
  std::map<uint64_t, uint64_t> spaces_;  // by Memory::version
  std::map<std::tuple<int32_t, int32_t, const char*, uint64_t>, Thread> threads_;
  std::map<std::tuple<const char*, const char*, uint64_t, uint64_t, uint64_t>, branchline_symbol>
      symbols_;
};

// Spares one worker the catalog's lock while the thread stays the same.
class LatestThread {
 public:
  const branchline_thread* get(Catalog& catalog, const history::Thread& thread) {
    const Key key(thread.pid, thread.tid, thread.comm.data(), thread.memory.version);
    if (entry_ == nullptr || key != key_) [[unlikely]] {
      entry_ = &catalog.thread(thread);
      key_ = key;
    }
    return entry_;
  }

 private:
  using Key = std::tuple<int32_t, int32_t, const char*, uint64_t>;

  Key key_;
  const branchline_thread* entry_ = nullptr;
};

}  // namespace branchline::api
