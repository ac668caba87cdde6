#include "record/mapped_files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/stat.h>

#include <array>
#include <utility>

#include "files/binary.h"

namespace branchline::record {
namespace {

constexpr size_t kMostHeldOpen = 256;

Descriptor open_regular(const std::string& path, struct stat& status) {
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return Descriptor();
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

std::shared_ptr<const Contents> read_memory(int32_t process, const CodeMap& map) {
  constexpr uint64_t kLargestVdso = 1 << 20;
  const Descriptor memory(open(fmt::format("/proc/{}/mem", process).c_str(), O_RDONLY | O_CLOEXEC));
  std::vector<uint8_t> bytes(std::min(map.size, kLargestVdso));
  const ssize_t size = pread(memory.get(), bytes.data(), bytes.size(), map.start);
  return size == static_cast<ssize_t>(bytes.size()) ? Contents::copy(bytes) : nullptr;
}

}  // namespace

MappedFiles::MappedFiles(bool fills_cache) : fills_cache_(fills_cache && cache_.has_home()) {}

std::string MappedFiles::build_id_of(int32_t process, const CodeMap& map) {
  const std::string& path = map.path;
  if (path == "[vdso]") return vdso_id(process, map);
  if (!path.starts_with('/') || path.starts_with("//")) return map.build_id;
  if (!map.build_id.empty() && !fills_cache_) return map.build_id;
  const auto [entry, is_new] =
      known_.try_emplace({path, map.major, map.minor, map.inode, map.build_id});
  if (is_new) entry->second = examine(process, map);
  return entry->second;
}

std::string MappedFiles::examine(int32_t process, const CodeMap& map) {
  if (cache_.has(map.build_id, "elf")) return map.build_id;
  struct Way {
    std::string path;
    bool by_name;
  };
  // As the process sees it, which may be in a container; and even if it has been deleted.
  const std::array<Way, 4> ways = {{
      {fmt::format("/proc/{}/map_files/{:x}-{:x}", process, map.start, map.start + map.size),
       false},
      {fmt::format("/proc/{}/exe", process), false},
      {fmt::format("/proc/{}/root{}", process, map.path), true},
      {map.path, true},
  }};
  for (const Way& way : ways) {
    struct stat status = {};
    Descriptor file = open_regular(way.path, status);
    if (!file) continue;
    // An overlay may show another inode than the record has, so a file that has not changed since
    // the start is taken at its name.
    const bool is_the_file =
        status.st_ino == map.inode || (way.by_name && status.st_ctime < started_);
    if (map.build_id.empty() && !is_the_file) continue;
    const auto binary = files::Binary::of(Contents::map(file.get(), 0, status.st_size));
    if (binary == nullptr || !binary->fits(map.build_id)) continue;
    const std::string& id = map.build_id.empty() ? binary->build_id() : map.build_id;
    if (fills_cache_ && !id.empty() && !cache_.has(id, "elf")) {
      held_.push_back(
          {map.path, id, held_.size() < kMostHeldOpen ? std::move(file) : Descriptor()});
    }
    return id;
  }
  return map.build_id;
}

// All 64-bit processes have ours. The other kind lies below 4 GiB.
std::string MappedFiles::vdso_id(int32_t process, const CodeMap& map) {
  const bool is_32_bit = map.start >> 32 == 0;
  Vdso& vdso = is_32_bit ? vdso_32_bit_ : vdso_;
  if (vdso.build_id.empty()) {
    vdso.contents = is_32_bit ? read_memory(process, map) : files::own_vdso();
    if (const auto binary = files::Binary::of(vdso.contents)) vdso.build_id = binary->build_id();
  }
  return vdso.build_id;
}

void MappedFiles::fill_cache(Warnings& warnings) {
  if (!fills_cache_) return;
  for (const Held& held : std::exchange(held_, {})) {
    struct stat status = {};
    const Descriptor again = held.file ? Descriptor() : open_regular(held.path, status);
    cache_.keep_binary(held.path, held.build_id, (held.file ? held.file : again).get(), warnings);
  }
  for (const Vdso* vdso : {&vdso_, &vdso_32_bit_}) {
    if (vdso->build_id.empty()) continue;
    cache_.keep_bytes("[vdso]", vdso->build_id, "vdso", vdso->contents->bytes(), warnings);
  }
  if (kernel_id_.empty() || cache_.has(kernel_id_, "kallsyms")) return;
  if (const auto symbols = Contents::open("/proc/kallsyms")) {
    cache_.keep_bytes("[kernel.kallsyms]", kernel_id_, "kallsyms", symbols->bytes(), warnings);
  }
}

}  // namespace branchline::record
