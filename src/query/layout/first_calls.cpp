#include "query/layout/first_calls.h"

#include <algorithm>
#include <array>
#include <memory>
#include <protozero/buffer_string.hpp>
#include <protozero/varint.hpp>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "engine/pipeline.h"

namespace branchline::query::layout {
namespace {

// A target's number, and an offset in it.
using Arrival = std::pair<uint32_t, uint64_t>;

// The offsets of each target, in the order in which they first came.
class Arrivals {
 public:
  void add(const Arrival& arrival) {
    if (arrival.first >= targets_.size()) targets_.resize(arrival.first + 1);
    auto& [seen, offsets] = targets_[arrival.first];
    if (seen.insert(arrival.second).second) offsets.push_back(arrival.second);
  }

  std::vector<FirstCalls> by_target() const {
    std::vector<FirstCalls> all;
    all.reserve(targets_.size());
    for (const auto& [seen, offsets] : targets_) all.emplace_back(offsets);
    return all;
  }

 private:
  std::vector<std::pair<std::unordered_set<uint64_t>, std::vector<uint64_t>>> targets_;
};

// A job gets its windows in order, so it need not tell of a place twice. It may, though.
class ArrivalJob final : public engine::WindowJob {
 public:
  ArrivalJob(Session& session, const counts::TargetOf& target_of, Arrivals& all)
      : session_(session), trace_(*session.source().trace()), target_of_(target_of), all_(all) {}

  void prepare(const engine::Window& /*window*/) override {}

  void process(const engine::Window& window, unsigned /*worker*/) override {
    for (const auto& item : window.items) take(std::get<engine::Run>(item));
  }

  void finish() override {
    for (const Arrival& arrival : found_) all_.add(arrival);
    found_.clear();
  }

 private:
  struct Told {
    uint64_t address = 0;
    uint64_t memory = 0;
  };
  static constexpr unsigned kToldBits = 14;

  void take(const engine::Run& run) {
    const Filter& filter = session_.options().filter;
    if (!filter.keeps_thread(run.context->thread)) return;
    const history::Memory& memory = run.context->thread.memory;
    const bool any_time = filter.times.empty() || trace_.timeless;
    for (const trace::Step& step : run.steps) {
      if (step.kind != trace::Step::Kind::kBranch || step.to == 0) continue;
      Told& told = told_[step.to * 0x9e3779b97f4a7c15 >> (64 - kToldBits)];
      if (told.address == step.to && told.memory == memory.version) [[likely]]
        continue;
      if (!any_time && !filter.keeps_time(trace_.scale.to_nanoseconds(step.time))) continue;
      told = {step.to, memory.version};
      note(step.to, memory);
    }
  }

  void note(uint64_t address, const history::Memory& memory) {
    const history::Mapping mapping =
        address >= trace_.kernel_start ? memory.find_kernel(address) : memory.find_user(address);
    if (mapping.file == nullptr) return;
    auto& [image, target] = files_[mapping.file];
    if (image == nullptr) {
      image = &session_.images().image(*mapping.file);
      target = target_of_(*image);
    }
    if (target != counts::kNoTarget)
      found_.emplace_back(target, image->offset_of(mapping, address));
  }

  Session& session_;
  const input::TraceSource& trace_;
  const counts::TargetOf& target_of_;
  Arrivals& all_;
  std::array<Told, size_t{1} << kToldBits> told_{};
  std::unordered_map<const history::File*, std::pair<const symbols::Image*, uint32_t>> files_;
  std::vector<Arrival> found_;
};

}  // namespace

FirstCalls::FirstCalls(const std::vector<uint64_t>& offsets) {
  for (const uint64_t offset : offsets) ranks_.emplace(offset, uint64_t{ranks_.size()});
}

std::vector<uint64_t> FirstCalls::offsets() const {
  std::vector<std::pair<uint64_t, uint64_t>> ranked;
  ranked.reserve(ranks_.size());
  for (const auto& [offset, rank] : ranks_) ranked.emplace_back(rank, offset);
  std::ranges::sort(ranked);
  std::vector<uint64_t> offsets;
  offsets.reserve(ranked.size());
  for (const auto& [rank, offset] : ranked) offsets.push_back(offset);
  return offsets;
}

void FirstCalls::add(const FirstCalls& other) {
  for (const auto& [offset, rank] : other.ranks_) {
    uint64_t& known = ranks_.try_emplace(offset, rank).first->second;
    known = std::min(known, rank);
  }
}

std::string FirstCalls::encoded() const {
  std::string bytes;
  uint64_t previous = 0;
  for (const auto& [offset, rank] : ranks_) {
    protozero::add_varint_to_buffer(&bytes, offset - std::exchange(previous, offset));
    protozero::add_varint_to_buffer(&bytes, rank);
  }
  return bytes;
}

FirstCalls FirstCalls::decoded(std::string_view bytes) {
  FirstCalls calls;
  uint64_t offset = 0;
  const char* const end = bytes.data() + bytes.size();
  for (const char* at = bytes.data(); at != end;) {
    offset += protozero::decode_varint(&at, end);
    calls.ranks_.emplace_hint(calls.ranks_.end(), offset, protozero::decode_varint(&at, end));
  }
  return calls;
}

std::vector<FirstCalls> find_first_calls(Session& session, const counts::TargetOf& target_of,
                                         engine::Statistics& statistics) {
  constexpr size_t kStepsPerWindow = 1 << 15;
  const SessionOptions& options = session.options();
  Arrivals all;
  statistics = engine::run_pipeline(
      session.source(), session.images(),
      {.request = {.depth = trace::Depth::kBranches},
       .selection = selection_for(options.filter, *session.source().trace()),
       .jobs = options.jobs,
       .chunk_size = options.chunk_size,
       .window_size = kStepsPerWindow,
       .make_job = [&] { return std::make_unique<ArrivalJob>(session, target_of, all); },
       .on_progress = options.on_progress});
  return all.by_target();
}

}  // namespace branchline::query::layout
