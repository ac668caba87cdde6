#include "emulate/idle_flusher.h"

#include <gtest/gtest.h>

#include <chrono>
#include <filesystem>
#include <memory>

#include "emulate/intel_pt.h"

namespace branchline::emulate {
namespace {

class IdleFlusherTest : public testing::Test {
 protected:
  void SetUp() override { file_.begin(1); }
  void TearDown() override { std::filesystem::remove(settings_.path); }

  Task& start_in_user(int32_t tid) {
    Task& task = machine_.start({1, tid});
    machine_.enter_user(task);
    return task;
  }

  bool is_written_after_a_second() {
    flusher_.check(now_ += std::chrono::seconds(1));
    return !machine_.has_unwritten();
  }

 private:
  FileSettings settings_{.path = testing::TempDir() + "branchline-idle-flusher.data"};
  std::unique_ptr<Protocol> protocol_ = make_intel_pt("intel_pt//u", settings_);
  TraceFile file_{settings_, *protocol_};
  Machine machine_{settings_, *protocol_, file_};
  IdleFlusher::Time now_;
  IdleFlusher flusher_{machine_, now_};
};

TEST_F(IdleFlusherTest, WritesOnlyOnceASlowThreadStandsStill) {
  Task& task = start_in_user(1);
  for (int second = 0; second < 3; ++second) {
    ++task.clock;
    EXPECT_FALSE(is_written_after_a_second());
  }
  EXPECT_TRUE(is_written_after_a_second());
}

TEST_F(IdleFlusherTest, SeesAThreadThatRunsBehindAnother) {
  Task& behind = start_in_user(1);
  start_in_user(2).clock += 1000;
  for (int second = 0; second < 3; ++second) {
    ++behind.clock;
    EXPECT_FALSE(is_written_after_a_second());
  }
}

}  // namespace
}  // namespace branchline::emulate
