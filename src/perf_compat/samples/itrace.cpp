#include "perf_compat/samples/itrace.h"

#include <algorithm>
#include <optional>

#include "base/error.h"
#include "base/text.h"
#include "trace/operation.h"

namespace branchline::perf_compat::samples {
namespace {

constexpr unsigned kDefaultCallchain = 16;
constexpr unsigned kDefaultBranchStack = 64;

void skip_separators(std::string_view& text) {
  text.remove_prefix(std::min(text.find_first_not_of(" ,"), text.size()));
}

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

std::optional<uint64_t> take_number(std::string_view& text) {
  skip_separators(text);
  const std::string_view digits = text.substr(0, text.find_first_not_of("0123456789"));
  if (digits.empty()) return std::nullopt;
  text.remove_prefix(digits.size());
  const auto number = parse_unsigned(digits);
  if (!number) throw UsageError("{} is too large", digits);
  return number;
}

void take_period(std::string_view& text, Itrace& itrace) {
  itrace.period = Itrace().period;
  itrace.unit = Itrace::Unit::kNanoseconds;
  const auto number = take_number(text);
  if (!number) return;
  skip_separators(text);
  uint64_t scale = 1;
  if (take(text, "i")) {
    itrace.unit = Itrace::Unit::kInstructions;
  } else if (take(text, "t")) {
    itrace.unit = Itrace::Unit::kTicks;
  } else if (take(text, "ms")) {
    scale = 1'000'000;
  } else if (take(text, "us")) {
    scale = 1'000;
  } else if (!take(text, "ns") && !text.empty()) {
    throw UsageError("the period {} needs a unit: i, t, ms, us or ns", *number);
  }
  if (__builtin_mul_overflow(*number, scale, &itrace.period)) {
    throw UsageError("the period {} is too large", *number);
  }
}

unsigned take_size(std::string_view& text, char letter, unsigned usual) {
  const uint64_t size = take_number(text).value_or(usual);
  if (size == 0 || size > Itrace::kLongestStack) {
    throw UsageError("the size after '{}' must be from 1 to {}", letter, Itrace::kLongestStack);
  }
  return size;
}

void take_error_flags(std::string_view& text, Itrace& itrace) {
  while (text.starts_with('+') || text.starts_with('-')) {
    const bool wanted = text[0] == '+';
    text.remove_prefix(1);
    if (take(text, "o")) {
      itrace.overflow_errors = wanted;
    } else if (take(text, "l")) {
      itrace.lost_data_errors = wanted;
    } else {
      throw UsageError("'e' takes the flags -o (no overflows) and -l (no lost data)");
    }
  }
}

}  // namespace

void Itrace::add(std::string_view letters) {
  using enum trace::Operation::Trait;
  for (skip_separators(letters); !letters.empty(); skip_separators(letters)) {
    const char letter = letters[0];
    letters.remove_prefix(1);
    switch (letter) {
      case 'i':
        instructions = true;
        take_period(letters, *this);
        break;
      case 'e':
        errors = true;
        take_error_flags(letters, *this);
        break;
      case 's': {
        const auto count = take_number(letters);
        if (!count) throw UsageError("'s' needs the number of events to skip");
        skip = *count;
        break;
      }
      case 'b': branches = true; break;
      case 'c': branches = calls = true; break;
      case 'r': branches = returns = true; break;
      case 'x': transactions = true; break;
      case 'w': ptwrites = true; break;
      case 'o': aux_output = true; break;
      case 'p': power = true; break;
      case 'f': traits |= 1 << kFirstLevelMiss | 1 << kFirstLevelAccess; break;
      case 'm': traits |= 1 << kLastLevelMiss | 1 << kLastLevelAccess; break;
      case 't': traits |= 1 << kTlbMiss | 1 << kTlbAccess; break;
      case 'a': traits |= 1 << kRemoteAccess; break;
      case 'M': traits |= 1 << kMemoryAccess; break;
      case 'G': adds_callchains = true; [[fallthrough]];
      case 'g':
        chose_callchain_size = !letters.empty() && letters[0] >= '0' && letters[0] <= '9';
        callchain_size = take_size(letters, letter, kDefaultCallchain);
        break;
      case 'L': adds_branch_stacks = true; [[fallthrough]];
      case 'l': branch_stack_size = take_size(letters, letter, kDefaultBranchStack); break;
      case 'q': ++quickness; break;
      case 'A': approximate_ipc = true; break;
      case 'T': trusts_timestamps = true; break;
      case 'Z': ignore_time = true; break;
      case 'd':
      case 'I': throw UsageError("'{}' is not supported", letter);
      default: throw UsageError("unknown letter '{}'", letter);
    }
  }
}

}  // namespace branchline::perf_compat::samples
