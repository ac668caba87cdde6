#include "perf_compat/dlfilter/context.h"

#include <algorithm>

#include "symbols/fetch.h"
#include "symbols/source_lines.h"

namespace branchline::perf_compat::dlfilter {
namespace {

template <auto kMethod, typename... Arguments>
auto call(void* context, Arguments... arguments) {
  return (static_cast<Context*>(context)->*kMethod)(arguments...);
}

}  // namespace

const abi::Services Context::kServices = {
    .resolve_ip = call<&Context::resolve_ip>,
    .resolve_addr = call<&Context::resolve_addr>,
    .arguments = call<&Context::arguments, int*>,
    .resolve_address = call<&Context::resolve_address, uint64_t, abi::Location*>,
    .instruction = call<&Context::instruction, uint32_t*>,
    .source_line = call<&Context::source_line, uint32_t*>,
    .attr = call<&Context::attr>,
    .object_code = call<&Context::object_code, uint64_t, void*, uint32_t>,
    .release = [](void*, abi::Location*) {},  // our locations own nothing
};

Context::Context(samples::SampleSession& session, std::vector<std::string> arguments)
    : resolver_(session.images()),
      kernel_start_(session.kernel_start()),
      arguments_(std::move(arguments)) {
  for (std::string& argument : arguments_) argument_pointers_.push_back(argument.data());
  argument_pointers_.push_back(nullptr);
}

const char* Context::terminated(std::string_view lasting) {
  return texts_.try_emplace(lasting.data(), lasting).first->second.c_str();
}

const symbols::Location& Context::ip() {
  return resolver_.resolve(sample_->thread->memory, sample_->ip, sample_->mode);
}

abi::Location Context::describe(const symbols::Location& location) {
  abi::Location answer{.relative_address = location.relative_address,
                       .in_kernel = location.address >= kernel_start_};
  if (const symbols::Image* image = location.image) {
    answer.dso = terminated(image->long_name());
    answer.is_64_bit = image->is_64_bit();
    answer.build_id_size = image->file().build_id.size();
    answer.build_id = image->file().build_id.data();
  }
  if (const symbols::Symbol* symbol = location.symbol) {
    answer.symbol = terminated(symbol->name);
    answer.symbol_offset = location.symbol_offset;
    answer.symbol_start = symbol->start;
    answer.symbol_end = symbol->start + symbol->size;
    answer.binding = symbol->binding;
  }
  return answer;
}

const abi::Location* Context::resolve_ip() {
  if (sample_ == nullptr) return nullptr;
  ip_ = describe(ip());
  ip_.filtered = sample_->hidden;
  ip_.comm = terminated(sample_->thread->comm);
  return &ip_;
}

const abi::Location* Context::resolve_addr() {
  if (sample_ == nullptr || !sample_->event->has_code_address()) return nullptr;
  addr_ = describe(resolver_.resolve_target(sample_->thread->memory, sample_->addr, sample_->mode));
  return &addr_;
}

char** Context::arguments(int* count) {
  if (count == nullptr) return nullptr;
  *count = static_cast<int>(arguments_.size());
  return argument_pointers_.data();
}

// The filter's structure may be of an older or a newer version, and says how large it is.
int32_t Context::resolve_address(uint64_t address, abi::Location* location) {
  if (sample_ == nullptr || location == nullptr) return -1;
  abi::Location answer =
      describe(resolver_.resolve_target(sample_->thread->memory, address, sample_->mode));
  answer.size = location->size;
  std::memcpy(static_cast<void*>(location), &answer, std::min<size_t>(answer.size, sizeof answer));
  return 0;
}

const uint8_t* Context::instruction(uint32_t* length) {
  if (length == nullptr) return nullptr;
  Bytes bytes = sample_ != nullptr ? sample_->instruction : Bytes();
  if (sample_ != nullptr && bytes.empty() && sample_->ip != 0)
    bytes = symbols::instruction_at(ip()).bytes;
  *length = bytes.size();
  return bytes.empty() ? nullptr : bytes.data();
}

const char* Context::source_line(uint32_t* line) {
  if (sample_ == nullptr || line == nullptr) return nullptr;
  const symbols::Location& location = ip();
  const symbols::SourceLine source =
      location.image != nullptr ? location.image->source_lines().line_at(location.relative_address)
                                : symbols::SourceLine();
  *line = source.line;
  return source.file.empty() ? nullptr : terminated(source.file);
}

const perf_event_attr* Context::attr() {
  return sample_ != nullptr ? &sample_->event->attr : nullptr;
}

int32_t Context::object_code(uint64_t address, void* buffer, uint32_t size) {
  if (sample_ == nullptr) return -1;
  const symbols::Location& location =
      resolver_.resolve_target(sample_->thread->memory, address, sample_->mode);
  if (location.image == nullptr) return -1;
  const Bytes file = location.image->bytes();
  const uint64_t offset = location.image->offset_of(location.mapping, address);
  if (offset >= file.size()) return -1;
  size = std::min<uint64_t>({size, file.size() - offset, location.mapping.end - address});
  std::memcpy(buffer, &file[offset], size);
  return static_cast<int32_t>(size);
}

}  // namespace branchline::perf_compat::dlfilter
