#include "perf_compat/records/tracepoints.h"

#include <traceevent/event-parse.h>

#include <algorithm>
#include <mutex>

#include "base/text.h"

namespace branchline::perf_compat {
namespace {

using namespace perfdata;

// libtraceevent keeps state in globals.
std::mutex library_mutex;

// Each line is `0xADDRESS : "text"`.
void register_strings(tep_handle* handle, std::string_view lines) {
  for (const std::string_view line : split(lines, '\n')) {
    const size_t colon = line.find(':');
    const auto address = parse_unsigned(line.substr(0, colon), 16);
    if (colon == std::string_view::npos || !address) continue;
    std::string_view text = trim(line.substr(colon + 1));
    text = text.substr(0, text.find('\0'));
    if (text.starts_with('"')) text.remove_prefix(1);
    if (text.ends_with('"')) text.remove_suffix(1);
    // The library removes a final \n, and looks for it before the start of a shorter text.
    const std::string quoted = fmt::format("\"{}{}\"", text, text.size() < 2 ? "\\n" : "");
    tep_register_print_string(handle, quoted.c_str(), *address);
  }
}

// The library follows offsets in the format and in the payload without checking all of them.
bool holds_fields(const tep_event& format, Bytes payload) {
  for (const tep_format_field* field : {format.format.common_fields, format.format.fields}) {
    for (; field != nullptr; field = field->next) {
      const uint64_t end =
          uint64_t{static_cast<uint32_t>(field->offset)} + static_cast<uint32_t>(field->size);
      if (end > payload.size()) return false;
      if ((field->flags & TEP_FIELD_IS_DYNAMIC) == 0) continue;
      const uint64_t place = tep_read_number(format.tep, &payload[field->offset], field->size);
      const uint64_t base = (field->flags & TEP_FIELD_IS_RELATIVE) != 0 ? end : 0;
      if (base + (place & UINT16_MAX) + (place >> 16) > payload.size()) return false;
    }
  }
  return true;
}

// Formats may use tabs and newlines.
void append_printable_lines(std::string& out, std::string_view text) {
  while (!text.empty()) {
    const size_t end = std::min(text.find_first_of("\t\n"), text.size());
    out += printable(text.substr(0, end));
    out += text.substr(end, 1);
    text.remove_prefix(std::min(end + 1, text.size()));
  }
}

}  // namespace

Tracepoints::Tracepoints(const Recording& recording, FunctionFinder find_function)
    : handle_(nullptr, tep_free),
      formats_(recording.events().size()),
      find_function_(std::move(find_function)) {
  const TracingData& data = recording.features().tracing_data;
  if (data.formats.empty()) return;

  const std::lock_guard lock(library_mutex);
  tep_set_loglevel(TEP_LOG_NONE);
  handle_.reset(tep_alloc());
  tep_handle* handle = handle_.get();
  if (handle == nullptr) throw std::bad_alloc();
  tep_set_file_bigendian(handle, data.big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
  tep_set_long_size(handle, data.long_size);
  tep_set_page_size(handle, static_cast<int>(data.page_size));
  tep_set_function_resolver(handle, resolve, this);
  register_strings(handle, data.printk_formats);

  for (const Event& event : recording.events()) {
    const auto found = data.formats.find(event.attr.config);
    if (event.attr.type != PERF_TYPE_TRACEPOINT || found == data.formats.end()) continue;
    const TracingData::Format& format = found->second;
    // A format whose print statement cannot be parsed is still kept, and prints its raw fields.
    tep_parse_event(handle, format.text.data(), format.text.size(),
                    std::string(format.system).c_str());
    formats_[event.index] = tep_find_event(handle, static_cast<int>(event.attr.config));
  }
}

std::vector<std::string> Tracepoints::field_names(const Event& event) const {
  std::vector<std::string> names;
  const tep_event* format = formats_.at(event.index);
  if (format == nullptr) return names;
  for (const tep_format_field* field = format->format.fields; field != nullptr;
       field = field->next) {
    names.emplace_back(field->name);
  }
  return names;
}

char* Tracepoints::resolve(void* self, unsigned long long* address, char** module) {
  auto& tracepoints = *static_cast<Tracepoints*>(self);
  Function& found = tracepoints.found_ = tracepoints.find_function_(*address);
  if (found.name.empty()) return nullptr;
  *address = found.start;
  *module = nullptr;
  return found.name.data();
}

void Tracepoints::append_payload(std::string& out, const Sample& sample) const {
  const Event& event = *sample.event;
  if (event.attr.type != PERF_TYPE_TRACEPOINT || sample.raw.empty()) return;
  const tep_event* format = formats_.at(event.index);
  if (format == nullptr) return;

  const std::lock_guard lock(library_mutex);
  // The copy ends any string that lacks its terminator.
  std::vector<uint8_t> payload(sample.raw.size() + 8);
  std::copy(sample.raw.begin(), sample.raw.end(), payload.begin());
  tep_record record{};
  record.cpu = sample.cpu;
  record.size = static_cast<int>(sample.raw.size());
  record.data = payload.data();
  // The library picks the format by the payload's first field.
  if (!holds_fields(*format, sample.raw) || tep_data_type(handle_.get(), &record) != format->id) {
    out += "[damaged payload]";
    return;
  }
  trace_seq text{};
  trace_seq_init(&text);
  tep_print_event(handle_.get(), &text, &record, "%s", TEP_PRINT_INFO);
  append_printable_lines(out, {text.buffer, text.len});
  trace_seq_destroy(&text);
}

}  // namespace branchline::perf_compat
