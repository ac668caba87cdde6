#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace branchline::symbols {
class Image;
}

// Finds the code that a typed name means, as `latency` does, for filters and triggers.
namespace branchline::record {

struct CodeRange {
  uint64_t start;  // an offset in a file, or an address in the kernel
  uint64_t size;
};

struct NamedFunction {
  CodeRange body{};
  std::vector<CodeRange> parts;  // that the compiler has split off
  bool is_global = false;
  bool is_exact = false;  // whether the name is its symbol's, mangled or not
};

// By start. "*" is all of the code. These two throw Error if they cannot read the symbols.
std::vector<NamedFunction> find_in_file(const std::string& path, std::string_view name);
std::vector<NamedFunction> find_in_kernel(std::string_view name);

std::vector<NamedFunction> find_in_image(const symbols::Image& image, std::string_view name);

}  // namespace branchline::record
