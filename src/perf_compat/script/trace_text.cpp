#include "perf_compat/script/trace_text.h"

#include <algorithm>

#include "base/text.h"
#include "perf_compat/records/notation.h"
#include "perf_compat/records/synthesized.h"

namespace branchline::perf_compat::script {
namespace {

using namespace isa::branch;

std::string_view name_of(unsigned flags) {
  switch (flags) {
    case kBranch: return "jmp";
    case kBranch | kConditional: return "jcc";
    case kBranch | kCall: return "call";
    case kBranch | kReturn: return "return";
    case kBranch | kCall | kInterrupt: return "int";
    case kBranch | kReturn | kInterrupt: return "iret";
    case kBranch | kCall | kSystemCall: return "syscall";
    case kBranch | kReturn | kSystemCall: return "sysret";
    case kBranch | kAsync: return "async";
    case kBranch | kCall | kAsync | kInterrupt: return "hw int";
    case kBranch | kAbort: return "tx abrt";
    case kBranch | kTraceBegin: return "tr strt";
    case kBranch | kTraceEnd: return "tr end";
    case kBranch | kCall | kVmEntry: return "vmentry";
    case kBranch | kCall | kVmExit: return "vmexit";
    default: return {};
  }
}

// Empty if the flags have no name, even with "tr strt" or "tr end" before it.
std::string full_name_of(unsigned flags) {
  if (!name_of(flags).empty()) return std::string(name_of(flags));
  for (const auto& [edge, prefix] : {std::pair(kTraceBegin, "tr strt "), {kTraceEnd, "tr end  "}}) {
    const std::string_view name = name_of(flags & ~edge);
    if (!name.empty()) return prefix + std::string(name);
  }
  return {};
}

// A value that spells a short text is shown as that too.
std::string_view spelled_by(const uint64_t& value) {
  std::string_view text(reinterpret_cast<const char*>(&value), sizeof value);
  text = text.substr(0, text.find_last_not_of('\0') + 1);
  const auto is_printable = [](char letter) { return letter >= ' ' && letter <= '~'; };
  return std::all_of(text.begin(), text.end(), is_printable) ? text : "";
}

}  // namespace

void append_flags(std::string& out, isa::BranchFlags flags) {
  std::string text = full_name_of(flags & ~kInTransaction);
  if (!text.empty()) {
    text = fmt::format("{:<15}{:>6}", text, (flags & kInTransaction) != 0 ? "(x)" : "");
  } else {
    constexpr std::string_view kLetters = "bcrosyiABExgh";
    for (size_t bit = 0; bit < kLetters.size(); ++bit) {
      if ((flags >> bit & 1) != 0) text += kLetters[bit];
    }
  }
  append(out, "  {:<21} ", text);
}

void append_synthesized(std::string& out, const samples::Sample& sample) {
  using enum samples::Synthesized;
  constexpr size_t kWidth = 34;
  const auto fields = SynthesizedFields::of(sample);
  if (!fields) return;
  std::string text;
  switch (fields->kind) {
    case kPtwrite:
      append(text, " IP: {} payload: {} {} ", fields->exact_ip(), hex(fields->value),
             spelled_by(fields->value));
      break;
    case kMwait:
      append(text, " hints: {} extensions: {} ", hex(fields->hints()), hex(fields->extensions()));
      break;
    case kPowerEntry:
      append(text, " hw: {} cstate: {} sub-cstate: {} ", fields->by_hardware(), fields->cstate(),
             fields->sub_cstate());
      break;
    case kStopped: append(text, " IP: {} ", fields->exact_ip()); break;
    case kPowerExit:
      append(text, " deepest cstate: {} last cstate: {} wake reason: {} ", fields->deepest_cstate(),
             fields->last_cstate(), hex(fields->wake_reason()));
      break;
    case kCbr:
      append(text, " cbr: {:2} freq: {:4} MHz ", fields->ratio(), fields->megahertz());
      if (const auto share = fields->percent_of_nominal()) append(text, "({:3}%) ", *share);
      break;
    case kPsb: append(text, " psb offs: {}", hex(fields->value)); break;
  }
  append_left(out, text, kWidth);
}

void append_ipc(std::string& out, const samples::Sample& sample) {
  if (sample.cycles == 0 || sample.instructions == 0) return;
  const uint64_t hundredths = 100 * sample.instructions / sample.cycles;
  append(out, " \t IPC: {}.{:02} ({}/{}) ", hundredths / 100, hundredths % 100, sample.instructions,
         sample.cycles);
}

}  // namespace branchline::perf_compat::script
