#pragma once

#include <string>
#include <string_view>

namespace branchline::code {

// A C++, Rust or OCaml name as perf shows it, without parameters. Other names stay as they are.
std::string demangle(std::string_view name);

}  // namespace branchline::code
