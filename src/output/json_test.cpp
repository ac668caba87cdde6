#include "output/json.h"

#include <gtest/gtest.h>

#include <cstdint>
#include <vector>

namespace branchline::output {
namespace {

TEST(Json, AnyBytesStayText) {
  CompactJson json;
  json.member("name", "</script>\"\\\n\xff\xc3\xa9");
  EXPECT_EQ(json.finish(), R"({"name":"\u003c/script>\"\\\\x0a\\xffé"})"
                           "\n");
}

TEST(Json, KeepsEachKindOfValue) {
  CompactJson json;
  json.member("numbers", std::vector<uint64_t>{0, UINT64_MAX});
  json.objects("rows", std::vector{-1, 2}, [&](int tid) {
    json.member("tid", tid);
    json.member("share", if_known(tid > 0, 0.5));
  });
  json.member("ok", true);
  EXPECT_EQ(json.finish(), R"({"numbers":[0,18446744073709551615],)"
                           R"("rows":[{"tid":-1,"share":null},{"tid":2,"share":0.5}],"ok":true})"
                           "\n");
}

}  // namespace
}  // namespace branchline::output
