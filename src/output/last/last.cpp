#include "output/last/last.h"

#include <algorithm>
#include <iterator>
#include <optional>

#include "base/text.h"
#include "output/function_names.h"
#include "output/json.h"

namespace branchline::output::last {
namespace {

using namespace query::calls;
using query::Crash;
using query::FinalFrame;
using Account = query::LastCalls::Account;
using Ending = query::LastCalls::Ending;
using Item = query::LastCalls::Item;

// x86 and Arm number them alike.
std::string signal_name(int signal) {
  static constexpr std::string_view kNames[] = {
      "HUP",  "INT",  "QUIT", "ILL",    "TRAP",   "ABRT",  "BUS",  "FPE",  "KILL", "USR1", "SEGV",
      "USR2", "PIPE", "ALRM", "TERM",   "STKFLT", "CHLD",  "CONT", "STOP", "TSTP", "TTIN", "TTOU",
      "URG",  "XCPU", "XFSZ", "VTALRM", "PROF",   "WINCH", "IO",   "PWR",  "SYS"};
  const bool is_listed = signal > 0 && signal <= std::ssize(kNames);
  return is_listed ? fmt::format("SIG{}", kNames[signal - 1]) : fmt::format("signal {}", signal);
}

std::string place_text(std::string_view file, uint32_t line) {
  return line == 0 ? "" : fmt::format("  at {}:{}", printable(file), line);
}

std::string frame_text(const FinalFrame& frame, const FunctionNames& names) {
  if (frame.function == nullptr) return "[unknown]: trace cannot tell which frames a longjmp left";
  return fmt::format("{}{}{}", names(frame.function->name), frame.is_inlined ? " (inlined)" : "",
                     place_text(frame.file, frame.line));
}

void append_crash(std::string& out, const Crash& crash, const FunctionNames& names) {
  append(out, "{} {} {} of {}.\n", crash.comm, crash.pid,
         crash.is_inferred ? "seems to have died" : "died",
         crash.signal != 0 ? signal_name(crash.signal) : "an unknown signal");
  if (crash.is_inferred) out += "  That is inferred: it ended without a call of exit.\n";
  if (crash.thread == nullptr) return;
  const history::Thread& who = crash.thread->who;
  append(out, "  Thread: {} {}/{}{}\n", who.comm, who.pid, who.tid,
         crash.is_thread_inferred ? " (inferred from how the threads stopped)" : "");
  append(out, "  Place:  {:#x} in {}\n", crash.address, frame_text(crash.place, names));
  if (!crash.source_frame) return;
  const FinalFrame& shown = *crash.source_frame;
  if (shown.function != crash.place.function || shown.line != crash.place.line) {
    append(out, "  From:   {}\n", frame_text(shown, names));
  }
  for (const auto& [number, text] : crash.source) {
    append(out, "  {} {:>6} | {}\n", number == shown.line ? "=>" : "  ", number, text);
  }
  if (crash.is_source_newer) out += "  That file has changed since, so its lines may have moved.\n";
}

// Innermost first, as debuggers have it. A run of equal lines, as after endless recursion, is cut.
void append_stack(std::string& out, const Ending& ending, const FunctionNames& names) {
  constexpr size_t kMostEqual = 8;
  const Thread& thread = *ending.thread;
  const SystemCall call = thread.absence.call;
  append(out, "  Final stack, from {:#x}{}:\n", ending.address,
         call.is_known() ? ", in the system call " + call.name() : "");
  size_t number = 0;
  size_t equal = 0;
  std::string previous;
  const auto end_run = [&] {
    if (equal > kMostEqual) append(out, "         ... {} more of the same\n", equal - kMostEqual);
    equal = 0;
  };
  for (const FinalFrame& frame : ending.stack) {
    const std::string line = frame_text(frame, names);
    if (line != previous) end_run();
    if (++equal <= kMostEqual) append(out, "    #{:<3} {}\n", number, line);
    previous = line;
    ++number;
  }
  end_run();
  if (thread.stack.callers_unknown) out += "         [unknown]: trace cannot tell the callers\n";
  if (thread.stack.follows_gap) out += "         [gap]: earlier frames are not known\n";
}

void append_items(std::string& out, const std::vector<Item>& items, bool lines,
                  const FunctionNames& names, Clock clock) {
  constexpr uint32_t kDeepestIndent = 40;
  if (items.empty()) {
    out += lines ? "  No source lines: build the program with -g.\n" : "  No calls.\n";
    return;
  }
  uint32_t shallowest = ~uint32_t{0};
  for (const Item& item : items) {
    if (item.function->is_code()) shallowest = std::min(shallowest, item.depth);
  }
  append(out, "  Last {}, oldest first:\n", counted(items.size(), lines ? "line" : "call"));
  for (const Item& item : items) {
    const uint32_t indent = std::min(item.depth - std::min(item.depth, shallowest), kDeepestIndent);
    append(out, "    {:>14}  {:{}}{}{}\n",
           clock == Clock::kNone ? std::to_string(item.time) : seconds_text(item.time), "",
           2 * indent, names(item.function->name),
           item.origin != nullptr ? place_text(item.origin->file, item.origin->line) : "");
  }
}

FunctionNames names_in(const Account& account) {
  std::vector<const Function*> functions;
  for (const Crash& crash : account.crashes) {
    functions.push_back(crash.place.function);
    if (crash.source_frame) functions.push_back(crash.source_frame->function);
  }
  for (const Ending& ending : account.endings) {
    for (const Item& item : ending.items) functions.push_back(item.function);
    for (const FinalFrame& frame : ending.stack) functions.push_back(frame.function);
  }
  return FunctionNames(functions);
}

void add_line(IndentedJson& json, std::string_view file, uint32_t line) {
  json.member("file", if_known(line != 0, file));
  json.member("line", if_known(line != 0, line));
}

void add_frame(IndentedJson& json, const FinalFrame& frame) {
  json.member("function", frame.function != nullptr ? frame.function->name : "[unknown]");
  add_line(json, frame.file, frame.line);
  json.member("inlined", frame.is_inlined);
}

void add_crash(IndentedJson& json, const Crash& crash) {
  const Thread* const thread = crash.thread;
  json.member("pid", crash.pid);
  json.member("comm", crash.comm);
  json.member("signal", if_known(crash.signal != 0, crash.signal));
  json.member("signal_name", if_known(crash.signal != 0, signal_name(crash.signal)));
  json.member("inferred", crash.is_inferred);
  json.member("tid", thread != nullptr ? std::optional(thread->who.tid) : std::nullopt);
  if (thread == nullptr) return;
  json.member("tid_inferred", crash.is_thread_inferred);
  json.member("address", fmt::format("{:#x}", crash.address));
  json.object("place", [&] { add_frame(json, crash.place); });
  if (!crash.source_frame) return;
  json.object("source", [&] {
    add_frame(json, *crash.source_frame);
    json.member("changed", crash.is_source_newer);
    json.objects("lines", crash.source, [&](const Crash::Line& line) {
      json.member("line", line.number);
      json.member("text", line.text);
    });
  });
}

}  // namespace

std::string as_text(const Account& account, Clock clock) {
  const FunctionNames names = names_in(account);
  std::string out;
  for (const Crash& crash : account.crashes) {
    append_crash(out, crash, names);
    out += '\n';
  }
  if (clock != Clock::kReal) append(out, "{}\n\n", clock_caveat(clock));
  if (account.endings.empty()) out += "No thread ran in this part of the trace.\n";
  for (const Ending& ending : account.endings) {
    const history::Thread& who = ending.thread->who;
    append(out, "{}{} {}/{}\n", &ending == account.endings.data() ? "" : "\n", who.comm, who.pid,
           who.tid);
    append_items(out, ending.items, account.has_lines, names, clock);
    append_stack(out, ending, names);
  }
  return out;
}

std::string as_json(const Account& account, Clock clock) {
  IndentedJson json;
  json.member("times", clock_name(clock));
  json.member("unit", clock == Clock::kNone ? "instructions" : "ns");
  json.objects("crashes", account.crashes, [&](const Crash& crash) { add_crash(json, crash); });
  json.objects("threads", account.endings, [&](const Ending& ending) {
    const Thread& thread = *ending.thread;
    json.member("pid", thread.who.pid);
    json.member("tid", thread.who.tid);
    json.member("comm", thread.who.comm);
    json.objects("last", ending.items, [&](const Item& item) {
      json.member("time", item.time);
      json.member("depth", item.depth);
      json.member("function", item.function->name);
      if (item.origin != nullptr) add_line(json, item.origin->file, item.origin->line);
    });
    json.member("address", fmt::format("{:#x}", ending.address));
    json.member("system_call",
                if_known(thread.absence.away == Away::kSystemCall, thread.absence.call.name()));
    json.objects("stack", ending.stack, [&](const FinalFrame& frame) { add_frame(json, frame); });
    json.member("callers_unknown", thread.stack.callers_unknown || thread.stack.follows_gap);
  });
  return json.finish();
}

}  // namespace branchline::output::last
