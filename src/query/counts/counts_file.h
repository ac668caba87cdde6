#pragma once

#include <string>
#include <string_view>

#include "query/counts/binary_counts.h"

// The stored form of counts, which docs/counts.md describes. Equal counts give equal bytes. What
// reads them throws Error, with the name, if they are cut, damaged or of a later version.
namespace branchline::query::counts {

// By its first bytes. A pipe is never one, since to look would take them away.
bool is_counts_file(const std::string& path);
CountSet read_counts(const std::string& path);
std::string counts_bytes(const CountSet& counts);

// The message inside such a file, without the header and the compression.
std::string encode_counts(const CountSet& counts);
CountSet decode_counts(std::string_view message, std::string_view name);

}  // namespace branchline::query::counts
