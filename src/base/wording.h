#pragma once

// How commands write times, shares, counts and JSON text.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

namespace branchline {

using Write = std::function<void(std::string_view)>;

// "1000.000012345"
std::string seconds_text(uint64_t nanoseconds);
double percent(uint64_t part, uint64_t whole);
// "1 gap", "2 gaps"
std::string counted(uint64_t count, std::string_view noun);

// At most `size` bytes of a printable text, and no broken character.
std::string_view cut(std::string_view text, size_t size);

// Passes `text` on and empties it, once it has grown large.
void write_if_large(std::string& text, const Write& write);

}  // namespace branchline
