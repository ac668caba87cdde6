#pragma once

#include <string>
#include <string_view>

namespace branchline::symbols {

// A C++, Rust or OCaml name as perf shows it, without parameters. Other names stay as they are.
std::string demangle(std::string_view name);

// The same with what tells its namesakes apart: parameters, the kind of clone, Rust's hash.
std::string demangle_in_full(std::string_view name);

// C++: the destructor that also frees the object.
bool is_deleting_destructor(std::string_view name);

}  // namespace branchline::symbols
