// The sprint, the hot loop and the general code give the same steps, counts and states.
// --gtest_repeat=N --gtest_shuffle tries other seeds, and --gtest_random_seed repeats one.

#include <fmt/core.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <filesystem>
#include <fstream>
#include <future>
#include <latch>
#include <map>
#include <tuple>

#include "formats/pt/protocol.h"
#include "formats/pt/random_trace_test.h"
#include "perfdata/record.h"
#include "symbols/image.h"
#include "trace/block_cache.h"
#include "trace/timeline.h"

namespace branchline::formats::pt {
namespace {

using trace::Depth;
using trace::Request;
using trace::Step;
using Path = Request::Path;
using Row = std::array<uint64_t, 8>;

constexpr uint64_t kNowhere = ~uint64_t{0};

uint64_t offset_of(uint64_t address) {
  return address == 0 ? kNowhere : address & RandomTrace::kOffsetMask;
}

// A program's trace, with two processes that take turns at it.
class Specimen {
 public:
  explicit Specimen(uint32_t seed, size_t pads_before_deferred = 0)
      : random_(seed),
        program_(random_),
        path_(std::filesystem::temp_directory_path() / fmt::format("paths-test-{}", getpid())),
        trace(program_, seed % 5 == 0 ? path_ : "", seed % 7 != 0, 12000, random_,
              pads_before_deferred),
        is_damaged(seed % 2 == 0) {
    std::ofstream(path_, std::ios::binary)
        .write(reinterpret_cast<const char*>(program_.bytes.data()), std::ssize(program_.bytes));
    map_code();
    if (is_damaged) damage();
    lay_out_stream();
  }
  Specimen(const Specimen&) = delete;
  ~Specimen() { unlink(path_.c_str()); }

 private:
  void map_code() {
    const uint64_t size = program_.bytes.size();
    for (const int32_t pid : {1, 2}) {
      const history::History::PlacedFile files[] = {{path_, RandomTrace::kProgram, size, 0},
                                                    {path_, RandomTrace::kLibrary, size, 0}};
      history_.add_process(pid, "random", files);
    }
    const uint64_t record[] = {0, RandomTrace::kKernel, size, 'k'};
    history_.add_kernel_function(RandomTrace::kKernel, program_.bytes);
    history_.apply({.type = perfdata::RecordType::kKsymbol,
                    .bytes = {reinterpret_cast<const uint8_t*>(record), sizeof record},
                    .file = ""},
                   {}, 0);
  }

  void damage() {
    const std::vector<uint8_t> patches[] = {{0x02, 0xf3}, {0x01},       {0x06},       {0x04},
                                            {0x99, 0x21}, {0x99, 0x02}, {0x02, 0x83}, {0x59, 7}};
    std::vector<uint8_t>& bytes = trace.bytes;
    for (size_t left = 1 + random_() % 30; left != 0; --left) {
      const auto at = bytes.begin() + random_() % bytes.size();
      if (random_() % 2 == 0) {
        *at ^= 1 << random_() % 8;
      } else {
        const std::vector<uint8_t>& patch = patches[random_() % std::size(patches)];
        bytes.insert(at, patch.begin(), patch.end());
      }
    }
  }

  void lay_out_stream() {
    stream.spans = {{.bytes = trace.bytes, .reference = trace.time, .owner = {1, 1}}};
    stream.first_thread = {1, 1};
    timeline.set_timeless(!trace.config.tsc);
    const uint64_t slice = 1 + (trace.time - RandomTrace::kStart) / (1 + random_() % 40);
    for (uint64_t time = RandomTrace::kStart; time < trace.time;) {
      const int32_t pid = 1 + random_() % 2;
      stream.switches.push_back({time += random_() % (2 * slice), {pid, pid}});
    }
    const size_t chunk = 300 << random_() % 8;
    for (size_t offset = 0; offset < trace.bytes.size();) {
      ends.push_back(stream.position_of(offset += 1 + random_() % (2 * chunk)));
    }
  }

  std::mt19937 random_;
  RandomProgram program_;
  std::string path_;
  history::History history_;
  Warnings warnings_;

 public:
  RandomTrace trace;
  bool is_damaged;
  symbols::ImageStore images{{}, warnings_};
  trace::Timeline timeline{history_};
  trace::Stream stream;
  std::vector<trace::Position> ends;  // of its chunks
};

// All that a consumer could learn from a specimen.
class Outcome final : public trace::BranchRangeSink {
 public:
  Outcome(Specimen& specimen, Request request, Path path, trace::SharedBlocks* shared = nullptr)
      : request_(request),
        is_timed_(specimen.trace.config.tsc),
        own_(specimen.images, 1),
        blocks_(shared != nullptr ? *shared : own_) {
    request.path = path;
    const auto protocol = make_protocol(specimen.trace.config);
    const auto decoder = protocol->make_decoder(request, specimen.timeline, blocks_);
    trace::Batch batch;
    for (const trace::Position end : specimen.ends) {
      batch.clear();
      seams.push_back(seams.empty() ? decoder->start(specimen.stream, {}, end, batch)
                                    : decoder->resume(specimen.stream, *seams.back(), end, batch));
      take(batch);
    }
    if (table_ != nullptr) table_->spell_out(0, hits_, *this);
  }

  void add_range(const trace::Block& first, const trace::Block& last, bool after_return,
                 uint64_t count) override {
    counts[{after_return ? 'R' : 'r', first.offset, last.offset + last.last_offset}] += count;
  }
  void add_branch(const trace::Block& source, const trace::Block& target, uint64_t count) override {
    counts[{'b', source.offset + source.last_offset, target.offset}] += count;
  }

  std::vector<Row> steps;
  std::map<std::tuple<int, uint64_t, uint64_t>, uint64_t> counts;
  std::vector<std::unique_ptr<trace::Seam>> seams;
  uint64_t instructions = 0;
  uint64_t errors = 0;
  uint64_t tuned_bytes = 0;

 private:
  void take(const trace::Batch& batch) {
    tuned_bytes += batch.tuned_bytes;
    if (batch.path_table != nullptr) table_ = batch.path_table;
    for (const auto [path, count] : batch.hits.items()) {
      hits_.resize(std::max<size_t>(hits_.size(), path + 1));
      hits_[path] += count;
    }
    for (size_t index = 0; index < batch.segments.size(); ++index) {
      const auto& [first, context] = batch.segments[index];
      for (const Step& step : batch.steps().first(batch.end_of_segment(index)).subspan(first)) {
        take(step, batch, context.thread.tid);
      }
    }
  }

  void take(Step step, const trace::Batch& batch, int32_t tid) {
    if (!is_timed_) step.time = 0;
    if (step.kind == Step::Kind::kEvent) {
      const trace::Event& event = batch.events[step.to];
      const bool is_error = event.kind == trace::Event::Kind::kError;
      steps.push_back({'e', step.from, is_timed_ || !is_error ? event.payload : 0, step.time,
                       step.flags, uint64_t(event.kind), uint64_t(event.error), uint64_t(tid)});
      if (!is_error) return;
      ++errors;
      arrival_ = {};
    } else if (step.kind == Step::Kind::kTrail) {
      std::vector<Step> blocks;
      batch.unfold(step, SIZE_MAX, blocks);
      const uint64_t before = instructions;
      for (const Step& block : blocks) take(block, batch, tid);
      EXPECT_EQ(instructions - before, step.count);
    } else if (request_.depth == Depth::kCounts) {
      const uint64_t runs = step.kind == Step::Kind::kRepeat ? step.to : 1;
      instructions += runs * step.count;
      if (step.count == 0) return;
      // Ranges are cut where the time moves, so what is compared is where each count changes.
      add_change(tid, step.address_of(step.last + 1 - step.count), runs);
      add_change(tid, step.from + step.block->instruction(step.last).size(), -runs);
    } else if (request_.adds_up_branches) {
      take_branch_range(step);
    } else {
      list(step, tid);
    }
  }

  void add_change(int32_t tid, uint64_t address, uint64_t change) {
    const std::tuple key(tid, offset_of(address), uint64_t{0});
    counts[key] += change;
    if (counts[key] == 0) counts.erase(key);
  }

  void take_branch_range(const Step& step) {
    constexpr isa::BranchFlags kReturns = isa::branch::kReturn | isa::branch::kTraceBegin;
    if (step.kind == Step::Kind::kBranch) {
      if (arrival_.to != 0 && step.from != 0) {
        const char kind = (arrival_.flags & kReturns) != 0 ? 'R' : 'r';
        ++counts[{kind, offset_of(arrival_.to), offset_of(step.from)}];
      }
      ++counts[{'b', offset_of(step.from), offset_of(step.to)}];
    }
    if (step.kind == Step::Kind::kBranch || step.kind == Step::Kind::kCounted) arrival_ = step;
  }

  void list(const Step& step, int32_t tid) {
    instructions += step.count;
    // Only the last of several times in a row has any effect.
    const auto kind = static_cast<uint64_t>(step.kind);
    if (step.kind == Step::Kind::kProgress && !steps.empty() && steps.back()[0] == kind) {
      steps.pop_back();
    }
    const uint64_t block = step.block != nullptr ? step.block->offset : kNowhere;
    steps.push_back({kind, step.from, step.to, step.time, step.flags,
                     uint64_t{step.count} << 32 | step.last << 1 | (step.marks & Step::kContinued),
                     block, uint64_t(tid)});
  }

  Request request_;
  bool is_timed_;  // if not, nothing shows the estimates
  trace::SharedBlocks own_;
  trace::BlockCache blocks_;
  const trace::PathTable* table_ = nullptr;
  std::vector<uint64_t> hits_;
  Step arrival_{};
};

void expect_same(Outcome& tuned, Outcome& general) {
  const auto [ours, theirs] = std::ranges::mismatch(tuned.steps, general.steps);
  ASSERT_EQ(ours == tuned.steps.end(), theirs == general.steps.end());
  if (ours != tuned.steps.end()) {
    ASSERT_EQ(*ours, *theirs) << "step " << ours - tuned.steps.begin();
  }
  ASSERT_EQ(tuned.counts, general.counts);
  for (size_t chunk = 0; chunk < tuned.seams.size(); ++chunk) {
    ASSERT_TRUE(general.seams[chunk]->confirm(*tuned.seams[chunk], *tuned.seams[chunk]))
        << "the state after chunk " << chunk;
  }
}

TEST(Paths, AgreeOnTraceOfEveryMix) {
  constexpr uint32_t kSpecimens = 60;
  const Request requests[] = {
      {.depth = Depth::kEvents},
      {.depth = Depth::kCalls},
      {.depth = Depth::kBranches},
      {.depth = Depth::kBranches, .adds_up_branches = true},
      {.depth = Depth::kCounts},
      {.depth = Depth::kInstructions, .trail_length = Request::kLongTrail},
      {.depth = Depth::kInstructions, .progress = true, .trail_length = Request::kLongTrail},
  };
  const uint32_t first =
      GTEST_FLAG_GET(shuffle) ? kSpecimens * testing::UnitTest::GetInstance()->random_seed() : 0;
  uint64_t sound_bytes = 0;
  uint64_t tuned_bytes = 0;
  uint64_t errors = 0;
  for (uint32_t seed = first; seed < first + kSpecimens; ++seed) {
    Specimen specimen(seed);
    for (const Request& request : requests) {
      SCOPED_TRACE(fmt::format("seed {}, request {}", seed, &request - requests));
      Outcome general(specimen, request, Path::kGeneral);
      errors += general.errors;
      EXPECT_EQ(general.tuned_bytes, 0);
      if (!specimen.is_damaged) {
        ASSERT_EQ(general.errors, 0);
        // The trace does not show the last direct branches, and the first steps may have no time.
        if (request.depth >= Depth::kInstructions) {
          ASSERT_NEAR(general.instructions, specimen.trace.instructions, 2500);
        }
      }
      for (const Path path : {Path::kHotLoop, Path::kFastest}) {
        SCOPED_TRACE(path == Path::kHotLoop ? "hot loop" : "sprint");
        Outcome tuned(specimen, request, path);
        ASSERT_NO_FATAL_FAILURE(expect_same(tuned, general));
        sound_bytes += specimen.is_damaged ? 0 : specimen.trace.bytes.size();
        tuned_bytes += specimen.is_damaged ? 0 : tuned.tuned_bytes;
      }
    }
  }
  EXPECT_GT(errors, kSpecimens);
  EXPECT_GT(tuned_bytes, sound_bytes / 10 * 9);
}

// Two workers on one trace meet each block together, so one often decodes it under the other's
// eyes.
TEST(Paths, AgreeWhileAnotherWorkerDecodesTheBlocks) {
  const Request request{.depth = Depth::kBranches};
  for (uint32_t seed = 1; seed < 40; seed += 2) {
    Specimen specimen(seed, 4000);  // the search for a deferred TIP gives the other one time
    Outcome alone(specimen, request, Path::kGeneral);
    for (int round = 0; round < 10; ++round) {
      trace::SharedBlocks shared(specimen.images, 2);
      std::latch ready(2);
      const auto decode = [&] {
        ready.arrive_and_wait();
        return std::make_unique<Outcome>(specimen, request, Path::kHotLoop, &shared);
      };
      auto other = std::async(std::launch::async, decode);
      // Each worker's memory holds parts of the shared blocks, so both live until both are done.
      const std::array outcomes{decode(), other.get()};
      for (const auto& outcome : outcomes) {
        ASSERT_TRUE(outcome->steps == alone.steps) << "seed " << seed;
      }
    }
  }
}

}  // namespace
}  // namespace branchline::formats::pt
