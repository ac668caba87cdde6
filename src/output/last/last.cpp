#include "output/last/last.h"

#include <algorithm>
#include <utility>

#include "base/text.h"

namespace branchline::output::last {
namespace {

using namespace query::calls;
using Item = query::LastCalls::Item;
using Past = query::LastCalls::Past;

std::string place_text(std::string_view file, uint32_t line) {
  return line == 0 ? "" : fmt::format("  at {}:{}", printable(file), line);
}

// Innermost first, as debuggers have it. A run of equal lines, as after endless recursion, is cut.
void append_stack(std::string& out, const Thread& thread, Functions& functions, bool inlined) {
  constexpr size_t kMostEqual = 8;
  size_t number = 0;
  size_t equal = 0;
  std::string previous;
  const auto end_run = [&] {
    if (equal > kMostEqual) append(out, "         ... {} more of the same\n", equal - kMostEqual);
    equal = 0;
  };
  const auto add = [&](const std::string& line) {
    if (line != previous) end_run();
    if (++equal <= kMostEqual) append(out, "    #{:<3} {}\n", number, line);
    previous = line;
    ++number;
  };
  uint64_t address = thread.address;
  const Veil& veil = thread.stack.veil;
  for (size_t shown = veil.place_of(thread.stack.frames.size()); shown-- != 0;) {
    const Frame* frame = &thread.stack.frames[veil.index_at(shown)];
    if (veil.starts_at(shown)) {
      add("[unknown]: trace cannot tell which frames a longjmp left");
      address = frame->return_address - 1;
      continue;
    }
    // An instruction that faults has not run, and may lie in another copy than the last that did.
    const Origin& origin = functions.origin_at(thread.who.memory, address, inlined, true);
    std::string place = place_text(origin.file, origin.line);
    for (const Inlined* copy = origin.inlined; copy != nullptr; copy = copy->outer) {
      add(copy->function->name + " (inlined)" +
          std::exchange(place, place_text(copy->call_file, copy->call_line)));
    }
    add(frame->function->name + place);
    address = frame->return_address - (frame->kind <= Frame::Kind::kLocalCall ? 1 : 0);
  }
  end_run();
  if (thread.stack.callers_unknown) out += "         [unknown]: trace cannot tell the callers\n";
  if (thread.stack.follows_gap) out += "         [gap]: earlier frames are not known\n";
}

void append_items(std::string& out, const Past& past, bool lines, Clock clock) {
  constexpr uint32_t kDeepestIndent = 40;
  if (past.ring.empty()) {
    out += lines ? "  No source lines: build the program with -g.\n" : "  No calls.\n";
    return;
  }
  uint32_t shallowest = ~uint32_t{0};
  for (const Item& item : past.ring) {
    if (item.function->is_code()) shallowest = std::min(shallowest, item.depth);
  }
  append(out, "  Last {}, oldest first:\n", counted(past.ring.size(), lines ? "line" : "call"));
  for (size_t i = 0; i < past.ring.size(); ++i) {
    const Item& item = past.ring[(past.next + i) % past.ring.size()];
    const uint32_t indent = std::min(item.depth - std::min(item.depth, shallowest), kDeepestIndent);
    append(out, "    {:>14}  {:{}}{}{}\n",
           clock == Clock::kNone ? std::to_string(item.time) : seconds_text(item.time), "",
           2 * indent, item.function->name,
           item.origin != nullptr ? place_text(item.origin->file, item.origin->line) : "");
  }
}

}  // namespace

std::string as_text(const query::LastCalls& last, Functions& functions, bool inlined, Clock clock) {
  const std::vector<const Past*> order = last.pasts(clock != Clock::kNone);
  std::string out(clock_caveat(clock));
  if (!out.empty()) out += '\n';
  if (order.empty()) out += "No thread ran in this part of the trace.\n";
  for (const Past* past : order) {
    const history::Thread& who = past->end.who;
    append(out, "{}{} {}/{}\n", out.empty() ? "" : "\n", who.comm, who.pid, who.tid);
    append_items(out, *past, last.has_lines(), clock);
    append(out, "  Final stack, from {:#x}:\n", past->end.address);
    append_stack(out, past->end, functions, inlined);
  }
  return out;
}

}  // namespace branchline::output::last
