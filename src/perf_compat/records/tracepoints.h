#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "perfdata/recording.h"
#include "perfdata/sample.h"

struct tep_event;  // NOLINT(readability-identifier-naming): libtraceevent's
struct tep_handle;

namespace branchline::perf_compat {

// Prints the payloads of tracepoint samples, by the formats in a recording.
class Tracepoints {
 public:
  struct Function {
    std::string name;  // empty if there is none
    uint64_t start = 0;
  };
  // Finds the kernel function at an address. Called with a lock held.
  using FunctionFinder = std::function<Function(uint64_t address)>;

  Tracepoints(const perfdata::Recording& recording, FunctionFinder find_function);
  Tracepoints(const Tracepoints&) = delete;

  // The `trace` field. Nothing for a sample of another kind. Safe to call from any thread.
  void append_payload(std::string& out, const perfdata::Sample& sample) const;

  // Of the fields that are the tracepoint's own.
  std::vector<std::string> field_names(const perfdata::Event& event) const;

 private:
  static char* resolve(void* self, unsigned long long* address, char** module);

  std::unique_ptr<tep_handle, void (*)(tep_handle*)> handle_;
  std::vector<tep_event*> formats_;  // by Event::index
  FunctionFinder find_function_;
  Function found_;  // keeps the name that the library is printing
};

}  // namespace branchline::perf_compat
