#pragma once

#include <cstdint>
#include <memory>

#include "base/contents.h"
#include "files/binary.h"

// Compressed forms of ELF files. One that is damaged, or that expands past the limits, is as good
// as missing.
namespace branchline::files {

constexpr uint64_t kLargestExpanded = uint64_t{4} << 30;
constexpr uint64_t kMostElfExpansion = 256;  // times its size, for one that exceeds 16 MiB

// The ELF file inside an xz, gzip or zstd file. Anything else comes back as it is.
std::shared_ptr<const Contents> expand(std::shared_ptr<const Contents> contents);

// MiniDebugInfo: the symbols that are not in the dynamic table, in a file inside the section
// .gnu_debugdata. Null if there is none.
std::unique_ptr<Binary> embedded_symbols(const Binary& binary);

// The same file, with any section that zstd compressed written out. libelf knows only zlib before
// version 0.189.
std::unique_ptr<Binary> with_zstd_sections_expanded(std::unique_ptr<Binary> binary);

}  // namespace branchline::files
