#include "emulate/processes.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>

#include "base/error.h"
#include "base/proc_maps.h"

namespace branchline::emulate {
namespace {

constexpr uint64_t kPageSize = 4096;

constexpr uint64_t page_start(uint64_t address) { return address / kPageSize * kPageSize; }

void read_build_id(Elf* elf, const GElf_Phdr& notes, Mapping& mapping) {
  Elf_Data* data = elf_getdata_rawchunk(elf, notes.p_offset, notes.p_filesz,
                                        notes.p_align == 8 ? ELF_T_NHDR8 : ELF_T_NHDR);
  GElf_Nhdr note;
  size_t name = 0;
  size_t body = 0;
  for (size_t at = 0; data != nullptr && (at = gelf_getnote(data, at, &note, &name, &body)) != 0;) {
    const auto* bytes = static_cast<const uint8_t*>(data->d_buf);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof ELF_NOTE_GNU &&
        std::memcmp(bytes + name, ELF_NOTE_GNU, sizeof ELF_NOTE_GNU) == 0) {
      mapping.build_id.assign(bytes + body, bytes + body + note.n_descsz);
    }
  }
}

// QEMU maps code without permission to execute, so the kernel joins it to its neighbours.
void narrow_to_segment(const GElf_Phdr& segment, uint64_t address, Mapping& mapping) {
  const uint64_t base = mapping.start - mapping.offset;
  const uint64_t first = page_start(segment.p_offset);
  const uint64_t last = page_start(segment.p_offset + segment.p_filesz + kPageSize - 1);
  if (address - base < first || address - base >= last) return;
  mapping.end = base + std::min(last, mapping.end - base);
  mapping.offset = std::max(first, mapping.offset);
  mapping.start = base + mapping.offset;
}

void read_elf(uint64_t address, Mapping& mapping) {
  const int descriptor = open(mapping.source.c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC);
  if (descriptor < 0) return;
  elf_version(EV_CURRENT);
  Elf* elf = elf_begin(descriptor, ELF_C_READ, nullptr);
  mapping.is_elf = elf_kind(elf) == ELF_K_ELF;
  GElf_Phdr segment;
  for (int index = 0; gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
    if (segment.p_type == PT_NOTE) read_build_id(elf, segment, mapping);
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) {
      narrow_to_segment(segment, address, mapping);
    }
  }
  elf_end(elf);
  close(descriptor);
}

}  // namespace

Mapping find_code(int32_t tid, uint64_t address) {
  std::ifstream maps(fmt::format("/proc/{}/maps", tid));
  for (std::string line; std::getline(maps, line);) {
    Mapping mapping;
    int path_column = 0;
    std::sscanf(line.c_str(), "%" SCNx64 "-%" SCNx64 " %*s %" SCNx64 " %x:%x %" SCNu64 " %n",
                &mapping.start, &mapping.end, &mapping.offset, &mapping.device_major,
                &mapping.device_minor, &mapping.inode, &path_column);
    if (address < mapping.start || address >= mapping.end) continue;
    if (line[path_column] == '/') {
      mapping.path = path_in_maps(line.substr(path_column));
      mapping.source = fmt::format("/proc/{}/map_files/{:x}-{:x}", tid, mapping.start, mapping.end);
      // Only a privileged user may follow that link.
      if (!mapping.path.ends_with(" (deleted)") || access(mapping.source.c_str(), R_OK) != 0) {
        mapping.source = mapping.path;
      }
      read_elf(address, mapping);
    } else {
      mapping.offset = mapping.start;  // as the kernel gives it for anonymous memory
    }
    return mapping;
  }
  // The process was killed while it waited for us.
  return {.start = page_start(address), .end = page_start(address) + kPageSize};
}

Mapping code_in(int32_t tid, AddressRange range, MapSource source) {
  Mapping mapping{.start = range.start, .end = range.end, .offset = range.start};
  if (source.descriptor < 0) return mapping;
  mapping.source = fmt::format("/proc/{}/fd/{}", tid, source.descriptor);
  std::error_code error;
  mapping.path = std::filesystem::read_symlink(mapping.source, error);
  struct stat status{};
  if (error || stat(mapping.source.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) {
    return find_code(tid, range.start);
  }
  mapping.offset = source.offset;
  mapping.device_major = major(status.st_dev);
  mapping.device_minor = minor(status.st_dev);
  mapping.inode = status.st_ino;
  read_elf(range.start, mapping);
  return mapping;
}

bool is_asleep(int32_t tid) {
  std::ifstream status(fmt::format("/proc/{}/status", tid));
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:")) return !line.starts_with("State:\tR");
  }
  return false;
}

bool has_ended(int32_t pid) {
  std::ifstream status(fmt::format("/proc/{}/status", pid));
  // A process whose first thread has exited is shown as a zombie too.
  for (std::string line; std::getline(status, line);) {
    if (line.starts_with("State:") && !line.starts_with("State:\tZ")) return false;
    if (line.starts_with("Threads:") && line != "Threads:\t1") return false;
  }
  return true;
}

}  // namespace branchline::emulate
