#include <gtest/gtest.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <vector>

#include "base/error.h"
#include "perfdata/cursor.h"
#include "perfdata/records.h"
#include "perfdata/writer.h"

namespace branchline::perfdata {
namespace {

class ReaderTest : public testing::Test {
 protected:
  ReaderTest() {
    perf_event_attr attr{};
    attr.size = sizeof attr;
    attr.sample_type = PERF_SAMPLE_TIME;
    attr.sample_id_all = 1;
    writer.add_event("cycles", attr, {1});
    writer.begin();
  }
  ~ReaderTest() override { unlink(path.c_str()); }

  std::string path = testing::TempDir() + "reader_test." + std::to_string(getpid());
  Writer writer{path};
  std::vector<std::string> warned;
  Warnings warnings{[this](const std::string& text) { warned.push_back(text); }};
};

TEST_F(ReaderTest, TraceStaysReadableAfterItsCursorAndItsRelease) {
  std::vector<uint8_t> trace(100'000);
  std::iota(trace.begin(), trace.end(), 0);
  writer.write_auxtrace({.index = 3}, trace);
  writer.finish();

  const Recording recording(path, warnings);
  const Record record = *FileCursor(recording).next();
  recording.release(record.payload);
  EXPECT_EQ(read_auxtrace(record).index, 3);
  EXPECT_TRUE(std::ranges::equal(record.payload, trace));
}

TEST_F(ReaderTest, ReleaseLeavesOtherMemoryAlone) {
  writer.finish_round();
  writer.finish();
  const std::vector<uint8_t> ours(1 << 20, 7);
  Recording(path, warnings).release(ours);
  EXPECT_EQ(std::ranges::count(ours, 7), ours.size());
}

TEST_F(ReaderTest, CutTraceKeepsItsStart) {
  writer.write_auxtrace({}, std::vector<uint8_t>(800));
  const uint64_t end = writer.size();
  writer.finish();
  ASSERT_EQ(truncate(path.c_str(), end - 300), 0);

  const Recording recording(path, warnings);
  FileCursor cursor(recording);
  EXPECT_EQ(read_auxtrace(*cursor.next()).size, 500);
  EXPECT_EQ(cursor.next(), nullptr);
  EXPECT_EQ(warned.size(), 1);
}

TEST_F(ReaderTest, OneCompressedRecordMayExpandPastTheBuffer) {
  constexpr size_t kSamples = 100'000;
  Payload plain;
  for (size_t i = 0; i < kSamples; ++i) {
    plain.add(RecordHeader{RecordType::kSample, 0, 16}, uint64_t{3 - i % 3});
  }
  std::vector<uint8_t> packed(60'000);
  packed.resize(
      ZSTD_compress(packed.data(), packed.size(), plain.bytes().data(), plain.bytes().size(), 1));
  const uint64_t size = packed.size();
  packed.resize((size + 7) / 8 * 8);
  writer.write(RecordType::kCompressed2, 0, Payload().add(size).add_bytes(packed));
  writer.finish();

  const Recording recording(path, warnings);
  OrderedCursor cursor(recording);
  RecordArena arena;
  std::vector<Record> kept;
  while (const Record* record = cursor.next()) kept.push_back(arena.keep(*record));
  EXPECT_EQ(kept.size(), kSamples);
  EXPECT_TRUE(std::ranges::is_sorted(
      kept, {}, [&](const Record& record) { return recording.sample(record).time; }));
  EXPECT_EQ(recording.sample(kept.front()).time, 1);
  EXPECT_EQ(recording.sample(kept.back()).time, 3);
}

TEST(Records, ACountBeyondTheRecordIsAnError) {
  const uint64_t words[] = {0, uint64_t{1} << 59, 0, 0, 0, 0};
  const Record record{.bytes = {reinterpret_cast<const uint8_t*>(words), sizeof words}};
  EXPECT_THROW(read_id_index(record), Error);
  EXPECT_THROW(read_thread_map(record), Error);
}

}  // namespace
}  // namespace branchline::perfdata
