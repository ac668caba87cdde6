#pragma once

#include <cstdint>

namespace branchline::engine {
class Source;
}

namespace branchline::analysis::calls {

// What the trace's times are worth.
enum class Clock : uint8_t { kReal, kSimulated, kNone };
Clock clock_of(const engine::Source& source);

}  // namespace branchline::analysis::calls
