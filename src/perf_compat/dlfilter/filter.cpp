#include "perf_compat/dlfilter/filter.h"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace branchline::perf_compat::dlfilter {
namespace {

// A bare name is looked for here, then among perf's own filters, then by the dynamic linker.
std::string path_of(const std::string& name) {
  if (name.find('/') != std::string::npos) return name;
  std::vector<std::string> folders = {".", "/usr/lib/perf-core/dlfilters",
                                      "/usr/libexec/perf-core/dlfilters"};
  if (const char* perf = std::getenv("PERF_EXEC_PATH")) {
    folders.insert(folders.begin() + 1, std::string(perf) + "/dlfilters");
  }
  for (const std::string& folder : folders) {
    std::string path = fmt::format("{}/{}", folder, name);
    if (access(path.c_str(), R_OK) == 0) return path;
  }
  return name;
}

abi::Sample describe(const samples::Sample& sample) {
  const auto mode = static_cast<uint8_t>(sample.mode);
  return {.instruction_latency = sample.instruction_latency,
          .pipeline_cycles = sample.pipeline_cycles,
          .ip = sample.ip,
          .pid = sample.pid,
          .tid = sample.tid,
          .time = sample.time,
          .addr = sample.addr,
          .id = sample.id,
          .stream_id = sample.stream_id,
          .period = sample.period,
          .weight = sample.weight,
          .transaction = sample.transaction,
          .instructions = sample.cycles != 0 ? sample.instructions : 0,
          .cycles = sample.cycles,
          .cpu = sample.cpu,
          .flags = sample.flags,
          .data_src = sample.data_src,
          .phys_addr = sample.phys_addr,
          .data_page_size = sample.data_page_size,
          .code_page_size = sample.code_page_size,
          .cgroup = sample.cgroup,
          .mode = mode,
          .has_code_address = sample.event->has_code_address(),
          .misc = sample.misc,
          .raw_size = static_cast<uint32_t>(sample.raw.size()),
          .raw = sample.raw.data(),
          .branch_count = sample.branches.size(),
          .branches = sample.branches.data(),
          .callchain_size = sample.callchain.size(),
          .callchain = sample.callchain.data(),
          .event = sample.event->name.c_str()};
}

}  // namespace

class Filter::Sieve final : public samples::Consumer {
 public:
  Sieve(Filter& filter, std::unique_ptr<Consumer> next) : filter_(filter), next_(std::move(next)) {}

  void begin(unsigned worker) override { worker_ = worker; }
  void sample(const samples::Sample& sample) override {
    if (filter_.keeps(sample)) pass([&] { next_->sample(sample); });
  }
  void error(const perfdata::AuxtraceError& error) override {
    pass([&] { next_->error(error); });
  }
  void record(const perfdata::Record& record, const samples::Sample& sample) override {
    pass([&] { next_->record(record, sample); });
  }

 private:
  template <typename Deliver>
  void pass(Deliver deliver) {
    next_->begin(worker_);
    deliver();
    next_->finish();
  }

  Filter& filter_;
  std::unique_ptr<Consumer> next_;
  unsigned worker_ = 0;
};

Filter::Filter(const std::string& name, std::vector<std::string> arguments,
               samples::SampleSession& session)
    : name_(name),
      context_(session, std::move(arguments)),
      library_(dlopen(path_of(name).c_str(), RTLD_NOW), dlclose) {
  if (!library_) throw Error("cannot load the filter {}: {}", name, dlerror());
  const auto find = [this](const char* symbol) { return dlsym(library_.get(), symbol); };
  if (void* services = find("perf_dlfilter_fns"))
    *static_cast<abi::Services*>(services) = Context::kServices;
  early_ = reinterpret_cast<abi::Judge*>(find("filter_event_early"));
  late_ = reinterpret_cast<abi::Judge*>(find("filter_event"));
  stop_ = reinterpret_cast<abi::Stop*>(find("stop"));
  auto* start = reinterpret_cast<abi::Start*>(find("start"));
  if (const int status = start != nullptr ? start(&data_, &context_) : 0; status != 0) {
    throw Error("the filter {} failed to start, with status {}", name, status);
  }
}

Filter::~Filter() {
  if (stop_ != nullptr) stop_(data_, &context_);
}

bool Filter::keeps(const samples::Sample& sample) {
  const abi::Sample described = describe(sample);
  const auto passes = [&](abi::Judge* judge) {
    if (judge == nullptr) return true;
    context_.set_sample(&sample);
    const int status = judge(data_, &described, &context_);
    context_.set_sample(nullptr);
    if (status < 0) throw Error("the filter {} failed, with status {}", name_, status);
    return status == 0;
  };
  return passes(early_) && !sample.hidden && passes(late_);
}

samples::Needs Filter::in_front_of(samples::Needs needs) {
  needs.make_consumer = [this, make_next = std::move(needs.make_consumer)] {
    return std::make_unique<Sieve>(*this, make_next());
  };
  needs.cycles = needs.in_order = true;
  needs.hidden_samples = early_ != nullptr;
  return needs;
}

}  // namespace branchline::perf_compat::dlfilter
