#include "files/kcore.h"

#include <elf.h>
#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "files/kallsyms.h"

namespace branchline::files {
namespace {

using Range = history::KernelCore::Range;

constexpr const char* kKcore = "/proc/kcore";
constexpr uint64_t kPageSize = 4096;

uint64_t page_end(uint64_t address) { return (address + kPageSize - 1) / kPageSize * kPageSize; }

void read_at(const Descriptor& file, void* out, size_t size, uint64_t offset) {
  for (auto* at = static_cast<uint8_t*>(out); size > 0;) {
    const ssize_t got = pread(file.get(), at, size, static_cast<off_t>(offset));
    if (got < 0) throw system_error(kKcore);
    if (got == 0) throw Error("{}: it ends early", kKcore);
    at += got;
    size -= got;
    offset += got;
  }
}

}  // namespace

std::vector<Range> plan_kcore(std::string_view kallsyms) {
  // kallsyms gives no sizes, and what is not mapped reads as zeros.
  constexpr uint64_t kLongestFunction = 256 << 10;
  std::vector<Range> ranges;
  const auto add = [&](uint64_t start, uint64_t end) {
    const Range pages{start / kPageSize * kPageSize, page_end(end)};
    if (start != 0 && pages.start < pages.end) ranges.push_back(pages);
  };
  const auto text = find_in_kallsyms(kallsyms, "_stext");
  const auto text_end = find_in_kallsyms(kallsyms, "_etext");
  if (text && text_end) add(*text, *text_end);
  for (const std::string_view line : split(kallsyms, '\n')) {
    const auto symbol = line.ends_with(']') ? parse_kallsyms_line(line) : std::nullopt;
    if (symbol && symbol->is_code()) add(symbol->address, symbol->address + kLongestFunction);
  }

  std::ranges::sort(ranges, {}, &Range::start);
  std::vector<Range> joined;
  for (const Range range : ranges) {
    if (joined.empty() || joined.back().end < range.start) joined.push_back(range);
    joined.back().end = std::max(joined.back().end, range.end);
  }
  return joined;
}

std::vector<uint8_t> copy_running_kernel(std::string_view kallsyms) {
  const Descriptor file(open(kKcore, O_RDONLY | O_CLOEXEC));
  if (!file) throw system_error(kKcore);
  Elf64_Ehdr header;
  read_at(file, &header, sizeof header, 0);
  if (header.e_ident[EI_CLASS] != ELFCLASS64) throw Error("{}: not a 64-bit kernel", kKcore);
  std::vector<Elf64_Phdr> segments(header.e_phnum);
  read_at(file, segments.data(), segments.size() * sizeof(Elf64_Phdr), header.e_phoff);

  std::vector<Elf64_Phdr> parts;
  for (Range range : plan_kcore(kallsyms)) {
    const auto holder = std::ranges::find_if(segments, [&](const Elf64_Phdr& segment) {
      return segment.p_type == PT_LOAD && range.start - segment.p_vaddr < segment.p_filesz;
    });
    if (holder == segments.end()) continue;
    const uint64_t skipped = range.start - holder->p_vaddr;
    const uint64_t size = std::min(range.end - range.start, holder->p_filesz - skipped);
    parts.push_back(
        {PT_LOAD, PF_R | PF_X, holder->p_offset + skipped, range.start, 0, size, size, kPageSize});
  }
  if (parts.empty()) throw Error("/proc/kallsyms hides its addresses (kernel.kptr_restrict)");

  const size_t table_size = parts.size() * sizeof(Elf64_Phdr);
  std::vector<uint8_t> copy(page_end(sizeof header + table_size));
  for (Elf64_Phdr& part : parts) {
    const uint64_t offset = copy.size();
    copy.resize(offset + part.p_filesz);
    read_at(file, &copy[offset], part.p_filesz, part.p_offset);
    part.p_offset = offset;
  }
  header.e_phoff = sizeof header;
  header.e_phnum = parts.size();
  std::memcpy(copy.data(), &header, sizeof header);
  std::memcpy(&copy[sizeof header], parts.data(), table_size);
  return copy;
}

}  // namespace branchline::files
