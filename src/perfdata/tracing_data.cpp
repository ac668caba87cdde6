#include "perfdata/tracing_data.h"

#include <bit>

#include "base/text.h"

namespace branchline::perfdata {
namespace {

// The rest of the first line that has `key`.
std::string_view value_after(std::string_view text, std::string_view key) {
  const size_t start = text.find(key);
  if (start == std::string_view::npos) return {};
  text.remove_prefix(start + key.size());
  return trim(text.substr(0, text.find('\n')));
}

void read_formats(Fields& in, std::string_view system, TracingData& data) {
  for (uint32_t count = in.u32(); count > 0; --count) {
    const std::string_view text = text_of(in.bytes(in.u64()));
    if (const auto id = parse_unsigned(value_after(text, "\nID:"))) {
      data.formats[*id] = {system, value_after(text, "name:"), text};
    }
  }
}

}  // namespace

TracingData read_tracing_data(Fields in) {
  constexpr std::string_view kSignature = "\x17\x08\x44tracing";
  if (text_of(in.bytes(kSignature.size())) != kSignature) in.fail("is not tracing data");
  in.terminated_string();  // version

  TracingData data;
  data.big_endian = in.u8() != 0;
  in.set_swapped(data.big_endian != (std::endian::native == std::endian::big));
  data.long_size = in.u8();
  data.page_size = in.u32();
  for (int header = 0; header < 2; ++header) {  // these describe ftrace's own ring buffer
    in.terminated_string();
    in.bytes(in.u64());
  }
  read_formats(in, "ftrace", data);
  for (uint32_t systems = in.u32(); systems > 0; --systems) {
    read_formats(in, in.terminated_string(), data);
  }
  data.kallsyms = text_of(in.bytes(in.u32()));
  data.printk_formats = text_of(in.bytes(in.u32()));
  return data;
}

}  // namespace branchline::perfdata
