#pragma once

#include <memory>
#include <string>
#include <vector>

#include "perf_compat/dlfilter/context.h"
#include "perf_compat/samples/sample_session.h"

namespace branchline::perf_compat::dlfilter {

// A shared object that was built for perf script --dlfilter.
class Filter {
 public:
  // Loads and starts it. Throws Error if either fails.
  Filter(const std::string& name, std::vector<std::string> arguments,
         samples::SampleSession& session);
  ~Filter();

  // The same, but with only the samples that the filter keeps. They come on one thread and in
  // order, and each is finished before the filter sees the next, since filters print too.
  samples::Needs in_front_of(samples::Needs needs);

 private:
  class Sieve;

  bool keeps(const samples::Sample& sample);

  std::string name_;
  Context context_;
  std::unique_ptr<void, int (*)(void*)> library_;
  abi::Judge* early_ = nullptr;
  abi::Judge* late_ = nullptr;
  abi::Stop* stop_ = nullptr;
  void* data_ = nullptr;
};

}  // namespace branchline::perf_compat::dlfilter
