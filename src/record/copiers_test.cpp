#include "record/copiers.h"

#include <gtest/gtest.h>
#include <sys/mman.h>

#include <algorithm>
#include <numeric>

namespace branchline::record {
namespace {

TEST(Copiers, PutEachPieceInItsPlaceAndReleaseEachBufferOnce) {
  constexpr size_t kBuffers = 9;
  constexpr size_t kHead = 8;
  const std::vector<EventSet::Buffer> buffers(kBuffers);
  Copiers copiers(std::vector<ThreadCpus>(kBuffers - 1), buffers);
  std::vector<uint32_t> words(5 << 20);
  std::iota(words.begin(), words.end(), 1);
  const Bytes all(reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof words[0]);

  // Small and large pieces at odd places, each in two parts.
  size_t end = 0;
  for (size_t buffer = 0; buffer < kBuffers; ++buffer) {
    const Bytes piece = all.subspan(end, 1001 + buffer * 500'000);
    const Bytes rest = piece.subspan(kHead);
    copiers.add(buffer, {end,
                         {piece.begin(), piece.begin() + kHead},
                         {.first = rest.first(333), .second = rest.subspan(333)}});
    end += piece.size();
  }
  const Descriptor file(memfd_create("copy", MFD_CLOEXEC));
  std::vector<int> releases(kBuffers);
  ASSERT_TRUE(copiers.run(file.get(), end, [&](size_t buffer) { ++releases[buffer]; }));

  EXPECT_EQ(releases, std::vector<int>(kBuffers, 1));
  std::vector<uint8_t> written(end);
  ASSERT_EQ(pread(file.get(), written.data(), end, 0), static_cast<ssize_t>(end));
  EXPECT_TRUE(std::ranges::equal(written, all.first(end)));
}

}  // namespace
}  // namespace branchline::record
