#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

// Reads the program's memory. Its addresses are our own, but it may have passed a bad one.
namespace branchline::emulate::plugin {

// Returns how many of the bytes could be read.
size_t read_memory(uint64_t address, void* to, size_t size);

template <typename T>
std::optional<T> read_value(uint64_t address) {
  T value{};
  if (read_memory(address, &value, sizeof value) != sizeof value) return std::nullopt;
  return value;
}

// These two throw Error. A list ends in a null pointer, as argv does.
std::string read_string(uint64_t address);
std::vector<std::string> read_strings(uint64_t list);

}  // namespace branchline::emulate::plugin
