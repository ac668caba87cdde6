#include "emulate/wakes.h"

#include <gtest/gtest.h>

namespace branchline::emulate {
namespace {

using Kind = Condition::Kind;

constexpr uint64_t kMillisecond = 1'000'000;
constexpr TaskId kWaiter{1, 1};
constexpr TaskId kWaker{1, 2};
constexpr Condition kFutex{Kind::kFutex, 8};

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
  void finish(const PendingCall& call) { wakes_.finish(call, Ending::kWoken); }
  void wake(Condition brought, When when, When last_wait = {}) {
    finish(begin_wake(brought, when, last_wait));
  }

  uint64_t end_at(uint64_t real_time, Ending ending = Ending::kWoken) const {
    const CallEnd end{ending, (real_time - 100) * kMillisecond, real_time * kMillisecond};
    return wakes_.end_of(call_, end) / cycles(1);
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

TEST_F(WakesTest, TrafficOnAnySocketCountsOnlyIfItIsRecent) {
  wait_for(Kind::kTraffic);
  wake({Kind::kTraffic, 77}, {110, 400});
  EXPECT_EQ(end_at(410), 110);
  EXPECT_EQ(end_at(500), 500);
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

TEST_F(WakesTest, AJoinEndsAfterTheThreadUnlessThatIsFarAhead) {
  constexpr Condition kEnd{Kind::kThreadEnd, kWaker.tid};
  wait_for(kEnd);
  wake(kEnd, {305, 300}, {305, 300});
  EXPECT_EQ(end_at(300), 305);
  wake(kEnd, {5000, 300}, {5000, 300});
  EXPECT_EQ(end_at(300), 300);
}

}  // namespace
}  // namespace branchline::emulate
