#pragma once

#include <optional>

#include "perf_compat/samples/consumer.h"
#include "query/filter.h"
#include "query/symbol_filter.h"
#include "symbols/resolver.h"

namespace branchline::perf_compat::samples {

// Applies the filters on threads and code to the samples on their way to a consumer. Each worker
// has one.
class SampleFilter {
 public:
  SampleFilter(const query::Filter& filter, query::ChosenFunctions& chosen,
               symbols::ImageStore& images, bool passes_hidden)
      : filter_(filter), code_filter_(filter, chosen), passes_hidden_(passes_hidden) {
    if (filter.looks_at_code()) resolver_.emplace(images);
  }

  void open(Consumer& consumer) { consumer_ = &consumer; }
  Consumer& consumer() const { return *consumer_; }

  // For the samples that follow.
  void set_thread(const history::Thread& thread) { thread_hidden_ = !filter_.keeps_thread(thread); }

  // Whether the thread's own samples may go straight to the consumer.
  bool passes_all() const { return !thread_hidden_ && !resolver_; }

  void pass(Sample& sample) {
    sample.hidden = thread_hidden_ || sample.mode >= perfdata::CpuMode::kGuestKernel ||
                    (resolver_ && !code_filter_.keeps(resolver_->resolve(sample.thread->memory,
                                                                         sample.ip, sample.mode)));
    if (!sample.hidden || passes_hidden_) consumer_->sample(sample);
  }

 private:
  const query::Filter& filter_;
  query::SymbolFilter code_filter_;
  bool passes_hidden_;
  std::optional<symbols::Resolver> resolver_;
  Consumer* consumer_ = nullptr;
  bool thread_hidden_ = false;
};

}  // namespace branchline::perf_compat::samples
