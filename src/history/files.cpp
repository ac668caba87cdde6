#include "history/files.h"

#include <fmt/core.h>
#include <sys/mman.h>

#include <algorithm>
#include <utility>

#include "perfdata/recorder_notes.h"

namespace branchline::history {
namespace {

using Kind = File::Kind;

constexpr std::string_view kKernelName = "[kernel.kallsyms]";
constexpr uint32_t kHugePageFlag = 0x40000;  // MAP_HUGETLB on x86 and Arm

std::string_view base_name(std::string_view path) {
  while (path.size() > 1 && path.ends_with('/')) path.remove_suffix(1);
  return path.substr(path.rfind('/') + 1);
}

bool has_no_file(const perfdata::Mmap& mmap) {
  const std::string_view path = mmap.path;
  return path == "//anon" || path == "[heap]" || path.starts_with("[stack") ||
         path.starts_with("/dev/zero") || path.starts_with("/anon_hugepage") ||
         path.starts_with("/SYSV") || (mmap.flags & kHugePageFlag) != 0;
}

// Old recorders spell it "[kernel.kallsyms._text]".
bool names_kernel(std::string_view path) {
  return path.starts_with(kKernelName.substr(0, kKernelName.size() - 1));
}

// "/lib/modules/snd-pcm.ko.xz" is "[snd_pcm]", as in kallsyms.
std::string module_name(std::string_view path) {
  std::string name(base_name(path));
  if (name.starts_with('[') || name.find('.') == std::string::npos) return name;
  for (const std::string_view suffix : {".ko", ".ko.gz", ".ko.xz", ".ko.zst"}) {
    if (name.ends_with(suffix)) name = '[' + name.substr(0, name.size() - suffix.size()) + ']';
  }
  std::replace(name.begin(), name.end(), '-', '_');
  return name;
}

}  // namespace

void Files::add_build_id(std::string_view path, std::string_view build_id, bool kernel) {
  listed_ids_[std::string(path)] = build_id;
  if (!kernel) return;
  const std::string name = module_name(path);
  if (name.starts_with('[') && !names_kernel(name)) {
    listed_modules_.emplace(name, path);
  } else if (listed_kernel_.empty()) {
    listed_kernel_ = path;
  }
}

File& Files::add(Kind kind, std::string_view path) {
  File& file = files_.emplace_back();
  file.index = files_.size() - 1;
  file.path = file.long_name = path;
  file.short_name = base_name(path);
  file.kernel = kind == Kind::kKernel || kind == Kind::kModule || kind == Kind::kKernelSymbol ||
                kind == Kind::kPatch;
  file.kind = kind;
  return file;
}

File& Files::intern(Kind kind, std::string_view path, std::string_view build_id) {
  if (build_id.find_first_not_of('\0') == std::string_view::npos) {
    const auto listed = listed_ids_.find(path);
    build_id = listed != listed_ids_.end() ? listed->second : std::string_view();
  }
  if (const auto known = interned_.find({kind, path, build_id}); known != interned_.end()) {
    return *known->second;
  }
  File& file = add(kind, path);
  file.build_id = build_id;
  interned_[{kind, file.path, file.build_id}] = &file;
  return file;
}

// A program that was rebuilt while it was recorded is two files, even without build IDs.
File& Files::program(const perfdata::Mmap& mmap) {
  File& last = intern(Kind::kProgram, mmap.path, as_text(mmap.build_id));
  const bool has_checksum = perfdata::MapChecksum::is_one(mmap.inode_generation);
  if (!last.build_id.empty()) {
    // A file that is patched keeps its build ID.
    if (has_checksum && last.stamp.checksum == 0) last.stamp.checksum = mmap.inode_generation;
    if (!has_checksum || last.stamp.checksum == mmap.inode_generation) return last;
    File*& patched = stamped_[{last.path, mmap.inode_generation}];
    if (patched == nullptr) patched = &add(Kind::kProgram, mmap.path);
    patched->build_id = last.build_id;
    patched->stamp.checksum = mmap.inode_generation;
    return *patched;
  }
  if (mmap.inode == 0 || (mmap.prot & PROT_EXEC) == 0 || mmap.path.ends_with(" (deleted)")) {
    return last;
  }
  const File::Stamp stamp{mmap.major, mmap.minor, mmap.inode,
                          has_checksum ? mmap.inode_generation : 0};
  // /proc and the kernel's records may name different layers of an overlay.
  const bool is_comparable = stamp.major == last.stamp.major && stamp.minor == last.stamp.minor;
  if (last.stamp.inode != 0 && !has_checksum && !is_comparable) return last;
  File*& file = stamped_[{last.path, has_checksum ? stamp.checksum : stamp.inode}];
  if (file == nullptr) file = last.stamp.inode == 0 ? &last : &add(Kind::kProgram, mmap.path);
  last.stamp.is_replaced = true;
  file->stamp = stamp;
  return *(interned_[{Kind::kProgram, last.path, {}}] = file);
}

Mapping Files::user_mapping(const perfdata::Mmap& mmap, int32_t pid) {
  Mapping mapping = {mmap.start, mmap.start + mmap.length, mmap.start, nullptr};
  File* file = nullptr;
  if (mmap.path == "[vdso]") {
    mapping.file_offset = 0;
    file = &intern(Kind::kVdso, mmap.path, as_text(mmap.build_id));
  } else if (!has_no_file(mmap)) {
    mapping.file_offset = mmap.file_offset;
    file = &program(mmap);
  } else if ((mmap.prot & PROT_EXEC) != 0 && pid != 0) {
    file = &intern(Kind::kJit, fmt::format("/tmp/perf-{}.map", pid), {});
    file->short_name = fmt::format("[JIT] tid {}", pid);
  } else {
    file = &intern(Kind::kMemory, mmap.path, {});
  }
  if (file->pid == -1) file->pid = pid;
  mapping.file = file;
  return mapping;
}

File& Files::kernel(const perfdata::Mmap& mmap) {
  const std::string_view path = listed_kernel_.empty() ? kKernelName : listed_kernel_;
  File& file = intern(Kind::kKernel, path, as_text(mmap.build_id));
  if (path.find("vmlinux") != std::string_view::npos) file.short_name = "[kernel.vmlinux]";
  // The offset is 0 if the kernel hid its addresses from the recorder.
  if (mmap.file_offset != 0 && mmap.path.starts_with(kKernelName)) {
    file.anchor_symbol = mmap.path.substr(kKernelName.size());
    file.anchor_address = mmap.file_offset;
  }
  if (core_ != nullptr) {
    file.core = core_;
    file.contents = core_->bytes;
  }
  kernel_ = &file;
  return file;
}

// A module is known by its path only if the build-ID table lists it.
File& Files::module(const perfdata::Mmap& mmap) {
  const std::string name = module_name(mmap.path);
  const auto listed = listed_modules_.find(name);
  const bool is_listed = listed != listed_modules_.end();
  File& file =
      intern(Kind::kModule, is_listed ? listed->second : mmap.path, as_text(mmap.build_id));
  file.short_name = name;
  if (!is_listed) file.long_name = name;
  file.host_kernel = kernel_;
  file.anchor_address = mmap.start;
  return file;
}

Mapping Files::kernel_mapping(const perfdata::Mmap& mmap) {
  const uint64_t end = mmap.start + mmap.length;
  if (names_kernel(mmap.path)) {
    // Some recorders leave the kernel's extent at zero.
    const bool unbounded = mmap.start == 0 && end == 0;
    return {mmap.start, unbounded ? ~uint64_t{0} : end, mmap.start, &kernel(mmap)};
  }
  if (mmap.path.starts_with('/') || mmap.path.starts_with('[')) {
    return {mmap.start, end, 0, &module(mmap)};
  }
  // With page-table isolation, each CPU maps the kernel's entry code at a second address.
  if (mmap.path == "__entry_SYSCALL_64_trampoline") {
    return {mmap.start, end, mmap.file_offset, kernel_};
  }
  return {};
}

Mapping Files::kernel_symbol_mapping(const perfdata::Ksymbol& symbol) {
  const auto [address, code] = std::exchange(function_, {});
  const bool has_code = address == symbol.address && !code.empty();
  // Two loads of one program have the same name, but not the same bytes.
  File& file = has_code ? add(Kind::kKernelSymbol, symbol.name)
                        : intern(Kind::kKernelSymbol, symbol.name, {});
  if (has_code) file.contents = code;
  return {symbol.address, symbol.address + symbol.length, 0, &file};
}

const File& Files::jit_dump(std::string_view path, Bytes contents, uint16_t machine) {
  File& file = add(Kind::kJitDump, path);
  file.contents = contents;
  file.machine = machine;
  return file;
}

const File& Files::patch_file(Patch patch) {
  const auto [entry, is_new] = patches_.try_emplace(std::move(patch));
  if (is_new) {
    File& file = add(Kind::kPatch, entry->first.original->path);
    file.patch = &entry->first;
    entry->second = &file;
  }
  return *entry->second;
}

}  // namespace branchline::history
