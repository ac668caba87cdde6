#include "base/md5.h"

#include <gtest/gtest.h>

#include <string>

namespace branchline {
namespace {

// The digests are md5sum's.
TEST(Md5, GivesTheStartOfTheDigest) {
  EXPECT_EQ(md5_prefix(""), 0x04b2008fd98c1dd4U);
  EXPECT_EQ(md5_prefix("main"), 0xdb956436e78dd5faU);
  EXPECT_EQ(md5_prefix(std::string(55, 'x')), 0x2f515ce220443604U);
  EXPECT_EQ(md5_prefix(std::string(56, 'x')), 0x8ef017bad5728a66U);
  EXPECT_EQ(md5_prefix(std::string(200, '\xe9')), 0xe073116da35099cfU);
}

}  // namespace
}  // namespace branchline
