#include "query/counts/sample_counter.h"

#include <deque>
#include <memory>

#include "symbols/fetch.h"

namespace branchline::query::counts {
namespace {

class SampleJob final : public engine::WindowJob {
 public:
  using Process = std::function<void(const engine::Window&, unsigned worker)>;

  explicit SampleJob(Process process) : process_(std::move(process)) {}

  void prepare(const engine::Window& /*window*/) override {}
  void process(const engine::Window& window, unsigned worker) override { process_(window, worker); }
  void finish() override {}

 private:
  Process process_;
};

}  // namespace

isa::Exit exit_at(const symbols::Image& image, uint64_t offset) {
  if (image.file().kernel || offset >= image.bytes().size()) return isa::Exit::kInvalid;
  const auto instruction =
      isa::decode_instruction(image.bytes().subspan(offset),
                              symbols::instruction_set_for(image, isa::InstructionSet::kOfImage));
  return instruction ? instruction->exit : isa::Exit::kInvalid;
}

void SampleCounter::flush(size_t slot) {
  const auto& [triple, callee, offset] = placed_[slot];
  if (triple.start == kOutside && triple.from == kOutside) return;
  triples_.add(triple, recent_[slot].count);
  if (callee != nullptr)
    departures_.add({triple.start, offset, callee->file().index, 0}, recent_[slot].count);
}

void SampleCounter::replace(size_t slot, const Seen& seen) {
  if (recent_.empty()) {
    tally_.found.has_branches = true;
    recent_.resize(size_t{1} << kRecentBits);
    placed_.resize(recent_.size());
  }
  flush(slot);
  const auto marks = static_cast<uint8_t>(seen.memory_and_marks);
  const Region arrival = tally_.places.region_of(seen.to);
  const uint64_t from = tally_.places.region_of(seen.from).place_of(seen.from);
  const uint64_t to = arrival.place_of(seen.to);
  const bool has_range = arrival.contains(seen.end) && seen.end >= seen.to;
  const bool departs =
      with_departures_ && (marks & kCounted) != 0 && from != kOutside && !in_one_target(from, to);
  recent_[slot] = {seen, 1};
  placed_[slot] = {{from, to, has_range ? arrival.place_of(seen.end) : kOutside, marks},
                   departs ? arrival.image : nullptr,
                   arrival.offset_of(seen.to)};
}

void SampleCounter::tally_range(uint64_t source, const Edge& range, uint8_t own_marks) {
  const auto exit_of = [this](uint64_t place) {
    return exit_at(tally_.places.image_of(target_at(place)), offset_at(place));
  };
  uint8_t marks = 0;
  if ((own_marks & kUnseen) == 0 &&
      (!in_one_target(source, range.from) || exit_of(source) == isa::Exit::kReturn)) {
    marks |= BranchRange::kAfterReturn;
  }
  if ((own_marks & kInterrupted) != 0 && exit_of(range.to) != isa::Exit::kFar)
    marks |= BranchRange::kCutShort;
  tally_.add_range(range, marks);
}

void SampleCounter::fill_tally() {
  for (size_t slot = 0; slot < recent_.size(); ++slot) flush(slot);
  for (const auto& [triple, count] : triples_.slots()) {
    if (count == 0) continue;
    const Edge branch{triple.start, triple.from, count};
    const auto has = [marks = triple.marks](unsigned all) { return (marks & all) == all; };
    if (has(kCounted)) tally_.add(BranchCounts::kTaken, branch);
    if (has(kCounted | kMispredicted)) tally_.add(BranchCounts::kMispredicted, branch);
    if (has(kLone)) tally_.add(BranchCounts::kLoneTaken, branch);
    if (has(kNotTaken)) tally_.add(BranchCounts::kLoneNotTaken, branch);
    if (triple.to != kOutside)
      tally_range(branch.from, {branch.to, triple.to, count}, triple.marks);
  }
  for (const auto& [departure, count] : departures_.slots()) {
    if (count == 0) continue;
    const history::File& file = session_.source().history().file(departure.to);
    tally_.add_departure(departure.start, session_.images().image(file), departure.from, count);
  }
}

Branches count_samples(Session& session, const BranchQuery& query, engine::Plan plan,
                       const std::function<void(const engine::Window&, SampleCounter&)>& take) {
  const SessionOptions& options = session.options();
  std::deque<SampleCounter> counters;
  while (counters.size() < options.jobs) counters.emplace_back(session, query);
  Branches all;
  plan.jobs = options.jobs;
  plan.chunk_size = options.chunk_size;
  plan.on_progress = options.on_progress;
  plan.make_job = [&] {
    return std::make_unique<SampleJob>(
        [&](const engine::Window& window, unsigned worker) { take(window, counters[worker]); });
  };
  plan.on_end = [&](TaskPool& pool) {
    std::vector<SampleCounter*> busy;
    std::vector<Tally*> tallies;
    for (SampleCounter& counter : counters) {
      if (counter.has_counts()) busy.push_back(&counter);
      tallies.push_back(&counter.tally());
    }
    pool.for_each(busy.size(), [&](size_t index, unsigned) { busy[index]->fill_tally(); });
    all = add_up(tallies, pool);
  };
  const engine::Statistics statistics =
      engine::run_pipeline(session.source(), session.images(), plan);
  all.statistics = statistics;
  return all;
}

}  // namespace branchline::query::counts
