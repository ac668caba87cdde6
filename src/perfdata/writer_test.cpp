#include "perfdata/writer.h"

#include <gtest/gtest.h>

#include "perfdata/limits.h"

namespace branchline::perfdata {
namespace {

TEST(WriterTest, RefusesMoreRingsThanReadersTake) {
  Writer writer("/dev/null");
  writer.add_event("trace", {}, {1});
  writer.begin();
  for (uint32_t ring = 0; ring < kMostRings; ++ring) writer.write_auxtrace({.index = ring}, {});
  writer.write_auxtrace({.index = 0}, {});
  EXPECT_THROW(writer.write_auxtrace({.index = kMostRings}, {}), Error);
}

}  // namespace
}  // namespace branchline::perfdata
