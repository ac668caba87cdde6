#include "base/fields.h"

#include "base/error.h"

namespace branchline {

std::string_view text_of(Bytes bytes) {
  const std::string_view text = as_text(bytes);
  return text.substr(0, text.find('\0'));
}

std::string_view Fields::terminated_string() {
  const std::string_view text = text_of(rest_);
  bytes(text.size() + 1);
  return text;
}

std::string_view Fields::sized_string() { return text_of(bytes(u32())); }

void Fields::fail(std::string_view problem) const {
  throw file_error(file_ != nullptr ? file_ : "", offset_, fmt::format("{} {}", what_, problem));
}

void Fields::fail_short() const { fail("is too short for its contents"); }

}  // namespace branchline
