#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "files/binary.h"

namespace branchline::files {

// Where link_module() puts a module's start.
constexpr uint64_t kModuleAddress = 0x1000'0000;

bool is_module(const Binary& binary);

// Makes an ELF program of a kernel module, so that its symbols and its DWARF can be read like any
// other's. The code is laid out as the kernel does it, without the part that is freed after
// loading. Throws Error, with the name, if it is damaged or not for x86-64 or AArch64.
std::string link_module(std::unique_ptr<Binary> module, std::string_view name);

}  // namespace branchline::files
