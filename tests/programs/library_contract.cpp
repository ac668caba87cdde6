// Checks what libbranchline promises about stopping, exceptions, threads, lifetimes and misuse.
// The argument is a recording of calls.c. It prints "ok", and nothing on standard error.

#include <algorithm>
#include <atomic>
#include <branchline/branchline.hpp>
#include <cassert>
#include <cstdio>
#include <cstring>
#include <thread>

using namespace branchline;

static_assert(BRANCHLINE_ENTER == 0 && BRANCHLINE_STOPPED == 1 && BRANCHLINE_NO_MEMORY == -4);

template <typename Action>
int status_thrown_by(Action action) {
  try {
    action();
  } catch (const Error& error) {
    assert(*error.what() != '\0');
    return error.status();
  }
  return BRANCHLINE_OK;
}

struct Collector {
  static inline std::atomic<int> alive = 0;
  std::vector<uint64_t> times;
  uint64_t stop_at;

  explicit Collector(uint64_t time) : stop_at(time) { ++alive; }
  Collector(const Collector&) = delete;
  ~Collector() { --alive; }
  bool operator()(const Branch& branch) {
    times.push_back(branch.time);
    return branch.time < stop_at;
  }
};

std::vector<uint64_t> collect(Recording& recording, uint64_t stop_at, bool expected) {
  const auto caller = std::this_thread::get_id();
  std::vector<uint64_t> all;
  const bool finished =
      recording.walk_parallel([&] { return Collector(stop_at); },
                              [&](Collector& part) {
                                assert(std::this_thread::get_id() == caller);
                                all.insert(all.end(), part.times.begin(), part.times.end());
                                part.times.clear();
                              });
  assert(finished == expected && Collector::alive == 0);
  return all;
}

void check_stopping(Recording& recording) {
  const auto caller = std::this_thread::get_id();
  std::vector<uint64_t> all;
  assert(recording.walk([&](const Branch& branch) {
    assert(std::this_thread::get_id() == caller);
    all.push_back(branch.time);
  }));
  int seen = 0;
  assert(!recording.walk([&](const Range&) { return ++seen < 10; }) && seen == 10);
  assert(!recording.walk_calls([&](const Call&) { return ++seen < 20; }) && seen == 20);

  const uint64_t late = all[all.size() * 3 / 4];
  const std::vector<uint64_t> part = collect(recording, late, false);
  assert(!part.empty() && part.back() < late && std::equal(part.begin(), part.end(), all.begin()));
  assert(!recording.walk_parallel([] { return Collector(~0ULL); },
                                  [&](Collector&) { return ++seen < 22; }));
  assert(seen == 22 && collect(recording, ~0ULL, true) == all);
}

void check_exceptions(Recording& recording) {
  const auto thrown_by = [](auto action) {
    try {
      action();
    } catch (int number) {
      return number;
    }
    return 0;
  };
  const auto thrower = [] { return [](const Range&) { throw 2; }; };
  const auto idle = [](auto&) {};
  assert(thrown_by([&] { recording.walk([](const Branch&) { throw 1; }); }) == 1);
  assert(thrown_by([&] { recording.walk_parallel(thrower, idle); }) == 2);
  assert(thrown_by([&] { recording.walk_parallel([]() -> Collector { throw 3; }, idle); }) == 3);
  assert(thrown_by([&] { recording.walk_calls([](const Call&) { throw 4; }); }) == 4);
  assert(status_thrown_by([&] {
           recording.walk([&](const Branch&) { recording.walk([](const Gap&) {}); });
         }) == BRANCHLINE_BAD_ARGUMENT);
}

// Threads and symbols outlive the walk, on any thread, and are their own keys.
void check_lifetimes(Recording& recording) {
  Branch kept{};
  const Symbol* symbol = nullptr;
  recording.walk([&](const Branch& branch) {
    kept = branch;
    symbol = &resolve(branch.thread, branch.to);
    return std::strcmp(symbol->name, "fibonacci") != 0;
  });
  assert(symbol->start == kept.to && std::strcmp(kept.thread->name, "calls") == 0);
  std::thread([&] { assert(&resolve(kept.thread, kept.to + symbol->size - 1) == symbol); }).join();
  assert(&resolve(kept.thread, kept.to + symbol->size) != symbol);
  assert(*resolve(kept.thread, 1).file == '\0' && resolve(kept.thread, 1).size == 0);
  assert(!recording.walk_calls([&](const Call& call) { return call.function != symbol->name; }));
}

void check_misuse(Recording& recording) {
  branchline_recording* const handle = recording.handle();
  branchline_recording* opened = handle;
  const Symbol* symbol = nullptr;
  struct {
    branchline_visitor known{sizeof *this, nullptr, nullptr, nullptr};
    const void* future = nullptr;
  } newer;
  const branchline_visitor unsized{};
  branchline_consumer consumer{sizeof consumer, nullptr, nullptr, nullptr};
  for (const int status :
       {branchline_open(nullptr, nullptr, &opened), branchline_open("perf.data", nullptr, nullptr),
        branchline_walk(nullptr, &newer.known, nullptr), branchline_walk(handle, nullptr, nullptr),
        branchline_walk(handle, &unsized, nullptr),
        branchline_walk_parallel(handle, &newer.known, nullptr, nullptr),
        branchline_walk_parallel(handle, &newer.known, &consumer, nullptr),
        branchline_walk_calls(handle, nullptr, nullptr), branchline_resolve(nullptr, 0, &symbol)}) {
    assert(status == BRANCHLINE_BAD_ARGUMENT);
  }
  assert(opened == nullptr);

  assert(branchline_walk(handle, &newer.known, nullptr) == BRANCHLINE_OK);
  consumer.create = [](void*) -> void* { return nullptr; };
  assert(branchline_walk_parallel(handle, &newer.known, &consumer, nullptr) ==
         BRANCHLINE_NO_MEMORY);
  newer.future = &newer;
  assert(branchline_walk(handle, &newer.known, nullptr) == BRANCHLINE_BAD_ARGUMENT);
  assert(status_thrown_by([] { Recording("/nonexistent"); }) == BRANCHLINE_FAILED);
}

int main(int, char** argv) {
  for (const char* jobs : {"jobs=1", "jobs=3"}) {
    Recording recording(argv[1], {jobs});
    check_stopping(recording);
    check_exceptions(recording);
    check_lifetimes(recording);
    check_misuse(recording);
  }
  std::puts("ok");
}
