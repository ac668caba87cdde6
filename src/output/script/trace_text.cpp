#include "output/script/trace_text.h"

#include <algorithm>

#include "analysis/trace_events.h"
#include "base/text.h"
#include "output/records/notation.h"

namespace branchline::output::script {
namespace {

using namespace code::branch;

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

void append_frequency(std::string& out, uint32_t flags, uint32_t kilohertz) {
  const unsigned ratio = flags & 0xff;
  const unsigned nominal = flags >> 16 & 0xff;
  append(out, " cbr: {:2} freq: {:4} MHz ", ratio, (kilohertz + 500) / 1000);
  if (nominal != 0) append(out, "({:3}%) ", (1000 * ratio / nominal + 5) / 10);
}

}  // namespace

void append_flags(std::string& out, code::BranchFlags flags) {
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

void append_synthesized(std::string& out, const analysis::Sample& sample) {
  using enum analysis::Synthesized;
  constexpr size_t kWidth = 34;
  analysis::SynthesizedPayload payload{};
  if (sample.raw.empty() || sample.event->attr.config > static_cast<uint64_t>(kPsb)) return;
  std::memcpy(&payload, sample.raw.data(), std::min(sample.raw.size(), sizeof payload));
  const uint32_t flags = payload.flags;
  const uint64_t value = payload.value;
  const auto bits = [value](int shift, uint64_t mask) { return value >> shift & mask; };

  std::string text;
  switch (static_cast<analysis::Synthesized>(sample.event->attr.config)) {
    case kPtwrite:
      append(text, " IP: {} payload: {} {} ", flags & 1, hex(value), spelled_by(value));
      break;
    case kMwait:
      append(text, " hints: {} extensions: {} ", hex(bits(0, 0xff)), hex(bits(32, 3)));
      break;
    case kPowerEntry:
      append(text, " hw: {} cstate: {} sub-cstate: {} ", bits(7, 1), bits(12, 15), bits(8, 15));
      break;
    case kStopped: append(text, " IP: {} ", flags & 1); break;
    case kPowerExit:
      append(text, " deepest cstate: {} last cstate: {} wake reason: {} ", bits(0, 15), bits(4, 15),
             hex(bits(8, 15)));
      break;
    case kCbr: append_frequency(text, flags, value); break;
    case kPsb: append(text, " psb offs: {}", hex(value)); break;
  }
  append_left(out, text, kWidth);
}

void append_ipc(std::string& out, const analysis::Sample& sample) {
  if (sample.cycles == 0 || sample.instructions == 0) return;
  const uint64_t hundredths = 100 * sample.instructions / sample.cycles;
  append(out, " \t IPC: {}.{:02} ({}/{}) ", hundredths / 100, hundredths % 100, sample.instructions,
         sample.cycles);
}

}  // namespace branchline::output::script
