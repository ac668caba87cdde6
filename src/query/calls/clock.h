#pragma once

#include <cstdint>

namespace branchline::input {
class Source;
}

namespace branchline::query::calls {

// What the trace's times are worth.
enum class Clock : uint8_t { kReal, kSimulated, kNone };
Clock clock_of(const input::Source& source);

}  // namespace branchline::query::calls
