#include "emulate/wakes.h"

#include <gtest/gtest.h>

namespace branchline::emulate {
namespace {

using Kind = Condition::Kind;

constexpr uint64_t kMillisecond = 1'000'000;
constexpr TaskId kWaiter{1, 1};
constexpr TaskId kWaker{1, 2};
constexpr Condition kFutex{Kind::kFutex, 8};
constexpr Condition kPipe{Kind::kBytes, 77};

// All times are in milliseconds. The waiter's call begins at 100 on both clocks.
class WakesTest : public testing::Test {
 protected:
  static uint64_t cycles(uint64_t time) { return cycles_in(time * kMillisecond); }

  void wait_for(Condition awaited) { call_ = wakes_.begin(kWaiter, {awaited}, cycles(100), {}); }

  struct When {
    uint64_t time;
    uint64_t real_time;
  };
  PendingCall begin_wake(Condition brought, When when, When last_wait = {}) {
    return wakes_.begin(kWaker, {{}, brought, when.real_time * kMillisecond}, cycles(when.time),
                        {cycles(last_wait.time), last_wait.real_time * kMillisecond});
  }
  void finish(const PendingCall& call, uint32_t bytes = 0) {
    wakes_.finish(call, {.bytes = bytes});
  }
  void write(uint32_t bytes, When when) { finish(begin_wake(kPipe, when), bytes); }
  void wake(Condition brought, When when, When last_wait = {}) {
    finish(begin_wake(brought, when, last_wait));
  }

  void find(Condition found) { call_.found.push_back(found); }
  void end_process(int32_t pid, uint64_t time) { wakes_.end_process(pid, cycles(time)); }

  uint64_t end_at(uint64_t real_time, Ending ending = Ending::kWoken) {
    return wakes_
               .finish(call_, {.ending = ending,
                               .length = (real_time - 100) * kMillisecond,
                               .real_time = real_time * kMillisecond})
               .time /
           cycles(1);
  }
  uint64_t end_at_once(uint32_t bytes, bool blocks = true) {
    return wakes_.finish(call_, {.blocks = blocks, .bytes = bytes}).time / cycles(1);
  }

 private:
  Wakes wakes_;
  PendingCall call_{};
};

TEST_F(WakesTest, AWaitEndsWhenItsWakerGetsThere) {
  wait_for(kFutex);
  wake(kFutex, {110, 400});
  EXPECT_EQ(end_at(401), 110);
  EXPECT_EQ(end_at(401, Ending::kTimedOut), 401);
}

TEST_F(WakesTest, AWakeForSomethingElseOrFromBeforeDoesNotCount) {
  wake(kFutex, {90, 99});
  wait_for(kFutex);
  wake({Kind::kFutex, 16}, {110, 400});
  EXPECT_EQ(end_at(401), 401);
}

TEST_F(WakesTest, AWakeThatBeganFirstCountsIfItEndedLater) {
  const PendingCall waking = begin_wake(kFutex, {110, 99});
  wait_for(kFutex);
  finish(waking);
  EXPECT_EQ(end_at(130), 110);
}

TEST_F(WakesTest, APollIsEndedOnlyByWhatItFinds) {
  wait_for(Kind::kAnyStream);
  write(1, {110, 400});
  find({Kind::kBytes, 78});
  EXPECT_EQ(end_at(401), 401);

  wait_for(Kind::kAnyStream);
  write(1, {120, 400});
  find(kPipe);
  EXPECT_EQ(end_at(700), 110);
}

TEST_F(WakesTest, ABlockingReadDoesNotEndBeforeItsBytesAreWritten) {
  for (const uint64_t time : {90, 200, 300, 400}) write(4, {time, 50});
  wait_for(kPipe);
  EXPECT_EQ(end_at_once(3), 100);
  EXPECT_EQ(end_at_once(2), 200);
  EXPECT_EQ(end_at_once(7, false), 100);
  EXPECT_EQ(end_at_once(4), 400);
  EXPECT_EQ(end_at_once(4), 100);  // from outside
}

TEST_F(WakesTest, BytesCanBeReadBeforeTheirWriteReturns) {
  const PendingCall writing = begin_wake(kPipe, {200, 50});
  wait_for(kPipe);
  EXPECT_EQ(end_at_once(8), 200);
  finish(writing, 8);
  write(1, {300, 60});
  EXPECT_EQ(end_at_once(1), 300);
}

TEST_F(WakesTest, AStreamEndsWithItsLastWriter) {
  constexpr Condition kClosed{Kind::kClosed, kPipe.value()};
  wake(kClosed, {300, 50});
  wake(kClosed, {200, 60});
  wait_for(kPipe);
  find(kClosed);
  EXPECT_EQ(end_at_once(0), 300);
  EXPECT_EQ(end_at(900), 900);  // that one was not traced
}

TEST_F(WakesTest, AParentWaitsForTheChildThatItGets) {
  end_process(5, 300);
  end_process(6, 400);
  wait_for({Kind::kChildEnd, kWaiter.pid});
  find({Kind::kProcessEnd, 5});
  EXPECT_EQ(end_at_once(0), 300);
}

TEST_F(WakesTest, ALockDoesNotPassOnASleepersLead) {
  wait_for({Kind::kLock, kFutex.value()});
  wake(kFutex, {5001, 130}, {5000, 99});
  EXPECT_EQ(end_at(130), 101);
}

TEST_F(WakesTest, ALockThatIsHeldThroughASleepTakesThatLong) {
  wait_for({Kind::kLock, kFutex.value()});
  wake(kFutex, {5001, 330}, {5000, 300});
  EXPECT_EQ(end_at(330), 301);
}

TEST_F(WakesTest, AJoinEndsAfterTheThreadHoweverFarAheadThatIs) {
  constexpr Condition kEnd{Kind::kThreadEnd, kWaker.tid};
  wait_for(kEnd);
  wake(kEnd, {5000, 300}, {5000, 300});
  EXPECT_EQ(end_at(300), 5000);
}

}  // namespace
}  // namespace branchline::emulate
