#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "record/flight/doorbell.h"
#include "record/flight/places.h"

namespace branchline::record {

// Hardware breakpoints on the places of --trigger, in each recorded process. A hit wakes the
// recorder, and the program goes on.
class Breakpoints {
 public:
  // `threads` are those that the recording was opened on.
  Breakpoints(const std::vector<std::string>& names, std::vector<int32_t> threads,
              Doorbell& doorbell)
      : places_(names), threads_(std::move(threads)), doorbell_(doorbell) {}

  // Follows the process's maps as they are now. `make_room` is called before any breakpoint is set.
  // Throws Error.
  void update(int32_t pid, const std::function<void()>& make_room);
  // Whether the process has a breakpoint for each name.
  bool is_complete(int32_t pid) const;
  void inherit(int32_t child, int32_t parent);
  // After an exec, or the end.
  void forget(int32_t pid) { processes_.erase(pid); }
  std::vector<int32_t> processes() const;

  // Null if the event is no longer wanted in that process.
  const std::string* name_of(int32_t pid, uint64_t id) const;
  const Places& places() const { return places_; }

 private:
  // A child shares those that it has inherited.
  struct Breakpoint {
    size_t name;
    std::vector<Doorbell::Opened> events;
  };
  using Armed = std::map<uint64_t, std::shared_ptr<const Breakpoint>>;  // by address

  std::map<uint64_t, size_t> find_in(int32_t pid);
  std::vector<int32_t> threads_of(int32_t pid) const;

  Places places_;
  std::vector<int32_t> threads_;
  Doorbell& doorbell_;
  std::map<int32_t, Armed> processes_;
};

}  // namespace branchline::record
