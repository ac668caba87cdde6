#pragma once

// For reading the parts of a counts file. All throw Error.

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "base/error.h"

namespace branchline::query::counts {

inline void require(bool holds, std::string_view problem) {
  if (!holds) throw Error("{}", problem);
}

// protozero only asserts that a field has the type that it is read as.
inline uint64_t take_number(protozero::pbf_reader& in) {
  require(in.wire_type() == protozero::pbf_wire_type::varint, "a field is not a number");
  return in.get_uint64();
}

inline std::string_view take_bytes(protozero::pbf_reader& in) {
  require(in.wire_type() == protozero::pbf_wire_type::length_delimited, "a field has no length");
  const protozero::data_view view = in.get_view();
  return {view.data(), view.size()};
}

// To skip it would lose it in the next merge.
inline Error unknown_field(std::string_view owner, const protozero::pbf_reader& in) {
  return Error("{} has the unknown field {}", owner, in.tag());
}

}  // namespace branchline::query::counts
