#pragma once

#include <string>
#include <unordered_map>
#include <vector>

#include "perf_compat/dlfilter/abi.h"
#include "perf_compat/samples/sample_session.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::dlfilter {

// Answers a filter's questions about the sample that it is judging.
class Context {
 public:
  Context(samples::SampleSession& session, std::vector<std::string> arguments);
  Context(const Context&) = delete;

  // Each takes a Context as its first argument.
  static const abi::Services kServices;

  // Null between samples.
  void set_sample(const samples::Sample* sample) { sample_ = sample; }

 private:
  const symbols::Location& ip();
  abi::Location describe(const symbols::Location& location);
  const char* terminated(std::string_view lasting);

  const abi::Location* resolve_ip();
  const abi::Location* resolve_addr();
  char** arguments(int* count);
  int32_t resolve_address(uint64_t address, abi::Location* location);
  const uint8_t* instruction(uint32_t* length);
  const char* source_line(uint32_t* line);
  const perf_event_attr* attr();
  int32_t object_code(uint64_t address, void* buffer, uint32_t size);

  symbols::Resolver resolver_;
  uint64_t kernel_start_;
  std::vector<std::string> arguments_;
  std::vector<char*> argument_pointers_;
  const samples::Sample* sample_ = nullptr;
  abi::Location ip_{};
  abi::Location addr_{};
  // Filters keep these pointers from sample to sample, and compare them.
  std::unordered_map<const char*, std::string> texts_;
};

}  // namespace branchline::perf_compat::dlfilter
