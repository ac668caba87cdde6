#include "emulate/plugin/memory.h"

#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "base/error.h"

namespace branchline::emulate::plugin {
namespace {

template <typename T>
T required(uint64_t address) {
  if (const auto value = read_value<T>(address)) return *value;
  throw Error("cannot read the program's memory");
}

}  // namespace

size_t read_memory(uint64_t address, void* to, size_t size) {
  const iovec local{to, size};
  const iovec remote{reinterpret_cast<void*>(address), size};
  return std::max<ssize_t>(process_vm_readv(gettid(), &local, 1, &remote, 1, 0), 0);
}

std::string read_string(uint64_t address) {
  using Piece = std::array<char, 256>;  // aligned, so that it lies within one page
  std::string text;
  for (;;) {
    const size_t skipped = address % sizeof(Piece);
    const auto piece = required<Piece>(address - skipped);
    const size_t length = strnlen(&piece[skipped], piece.size() - skipped);
    text.append(&piece[skipped], length);
    if (skipped + length < piece.size()) return text;
    address += length;
  }
}

std::vector<std::string> read_strings(uint64_t list) {
  std::vector<std::string> strings;
  for (; list != 0; list += sizeof(uint64_t)) {
    const auto address = required<uint64_t>(list);
    if (address == 0) break;
    strings.push_back(read_string(address));
  }
  return strings;
}

}  // namespace branchline::emulate::plugin
