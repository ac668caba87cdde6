#include "history/history.h"

#include <gtest/gtest.h>

#include <array>
#include <random>

#include "history/address_space.h"

namespace branchline::history {
namespace {

TEST(AddressSpace, EveryStateAgreesWithAPageTable) {
  constexpr uint64_t kPages = 64;
  struct Page {
    const File* file = nullptr;
    uint64_t offset = 0;
  };
  struct State {
    const AddressSpace* space = nullptr;
    std::array<Page, kPages> pages;
  };

  const std::array<File, 3> files{};
  std::mt19937 random(1);
  AddressSpaceEditor editor;
  std::vector<State> states(1);
  for (int edit = 0; edit < 2000; ++edit) {
    // Now and then go on from an old state, as a forked process does.
    State state = edit % 16 == 0 ? states[random() % states.size()] : states.back();
    const uint64_t start = random() % kPages;
    const uint64_t end = std::min(kPages, start + random() % 9);
    const Mapping mapping = {start, end, random() % 4, edit % 7 == 0 ? nullptr : &files[edit % 3]};
    state.space = editor.overlay(state.space, mapping);
    for (uint64_t page = start; page < end; ++page) {
      state.pages[page] = {mapping.file, mapping.file_offset + page - start};
    }
    states.push_back(state);
  }

  for (const State& state : states) {
    for (uint64_t page = 0; page < kPages; ++page) {
      const Mapping found = AddressSpace::find(state.space, page);
      ASSERT_EQ(found.file, state.pages[page].file);
      if (found.file == nullptr) continue;
      ASSERT_EQ(found.file_offset + page - found.start, state.pages[page].offset);
    }
  }
}

TEST(History, ProcessMadeByHand) {
  History history;
  const History::PlacedFile file = {"/bin/demo", 0x1000, 0x100, 0x40};
  history.add_process(5, "demo", {&file, 1});

  const Thread thread = history.thread(-1, 5, 0);
  EXPECT_EQ(thread.pid, 5);
  EXPECT_EQ(thread.comm, "demo");
  EXPECT_EQ(thread.valid_until, kNever);
  EXPECT_EQ(thread.memory.find_user(0x10ff).file_offset, 0x40U);
  EXPECT_EQ(thread.memory.find_user(0x1100).file, nullptr);

  const Thread unknown = history.thread(5, 6, 0);
  EXPECT_EQ(unknown.comm, ":6");
  EXPECT_EQ(unknown.memory.version, thread.memory.version);
  EXPECT_EQ(history.thread(-1, 6, 0).memory.find_user(0x1000).file, nullptr);
  EXPECT_EQ(history.thread(-1, 0, 0).comm, "swapper");
}

}  // namespace
}  // namespace branchline::history
