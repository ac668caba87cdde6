#include "input/kernel_code.h"

#include <linux/perf_event.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <utility>

#include "base/error.h"
#include "base/input_watch.h"
#include "base/text.h"
#include "files/binary.h"
#include "files/kallsyms.h"
#include "files/kcore.h"
#include "perfdata/bpf_programs.h"
#include "symbols/kernel_symbols.h"

namespace branchline::input {
namespace {

namespace fs = std::filesystem;
using perfdata::RecordType;

constexpr std::string_view kKernelName = "[kernel.kallsyms]";
constexpr std::string_view kBpfPrefix = "bpf_prog_";

// Each boot puts the kernel elsewhere, and the addresses in its code are of that boot.
bool is_same_boot(const Contents& kallsyms, const perfdata::Mmap& kernel) {
  const std::string_view anchor = kernel.path.substr(kKernelName.size());
  return anchor.empty() || kernel.file_offset == 0 ||
         files::find_in_kallsyms(kallsyms.text(), anchor) == kernel.file_offset;
}

// What `perf buildid-cache --kcore` saved: a folder for each time, named by its date.
std::vector<fs::path> cached_copies(const std::string& symfs, const std::string& build_id) {
  const char* home = std::getenv("HOME");
  const fs::path root = !symfs.empty() ? symfs : home != nullptr ? home : ".";
  std::vector<fs::path> folders;
  std::error_code error;
  const fs::path copies = root / ".debug/[kernel.kcore]" / hex_digits(build_id);
  InputWatch::note_search(copies);
  for (fs::directory_iterator entry(copies, error), end; entry != end; entry.increment(error)) {
    folders.push_back(entry->path());
  }
  std::ranges::sort(folders, std::greater());
  return folders;
}

}  // namespace

std::string KernelCode::build_id_of(const perfdata::Mmap& kernel) const {
  if (!kernel.build_id.empty()) return std::string(as_text(kernel.build_id));
  for (const perfdata::BuildId& entry : recording_.features().build_ids) {
    if (entry.mode == perfdata::CpuMode::kKernel &&
        (entry.path == kKernelName || entry.path.find("vmlinux") != std::string::npos)) {
      return std::string(as_text(entry.id));
    }
  }
  return {};
}

KernelCode::Copy KernelCode::find_copy(const perfdata::Mmap& kernel, bool is_traced) const {
  const auto open = [&](const fs::path& folder, bool is_meant) -> Copy {
    Copy copy{Contents::open_stored(folder / "kcore"), Contents::open_stored(folder / "kallsyms")};
    if (copy.kcore == nullptr) return {};
    if (copy.kallsyms != nullptr && is_same_boot(*copy.kallsyms, kernel)) return copy;
    if (is_meant) {
      recording_.warn(printable(fmt::format(
          "{} is not used: {}", (folder / "kcore").string(),
          copy.kallsyms ? "the kallsyms beside it is of another boot" : "it has no kallsyms")));
    }
    return {};
  };
  Copy copy;
  const fs::path named = search_.kallsyms;
  if (named.filename() == "kallsyms") copy = open(named.parent_path(), true);
  if (!copy.kcore && !recording_.kcore_dir().empty()) copy = open(recording_.kcore_dir(), true);
  if (copy.kcore || !is_traced || !named.empty() || !search_.vmlinux.empty()) return copy;

  const std::string build_id = build_id_of(kernel);
  if (build_id.empty()) return {};
  for (const fs::path& folder : cached_copies(search_.symfs, build_id)) {
    if (copy = open(folder, false); copy.kcore) return copy;
  }
  if (!search_.symfs.empty() || access("/proc/kcore", R_OK) != 0 ||
      !symbols::is_running_kernel(build_id)) {
    return {};
  }
  const auto kallsyms = Contents::open("/proc/kallsyms");
  if (kallsyms == nullptr || !is_same_boot(*kallsyms, kernel)) return {};
  try {
    return {Contents::copy(files::copy_running_kernel(kallsyms->text())), kallsyms};
  } catch (const Error& error) {
    recording_.warn(fmt::format("the running kernel's code cannot be read: {}", error.what()));
    return {};
  }
}

void KernelCode::open_core(const perfdata::Mmap& kernel, bool is_traced) {
  std::optional<Copy> found;
  const auto get = [&](std::string_view role, std::string_view name, auto Copy::* part) {
    return search_.provider.get({role, name, build_id_of(kernel)}, [&] {
      if (!found) found = find_copy(kernel, is_traced);
      return *found.*part;
    });
  };
  copy_.kcore = get(archive::role::kKcore, "", &Copy::kcore);
  if (copy_.kcore == nullptr) return;
  copy_.kallsyms = get(archive::role::kKallsyms, "kcore", &Copy::kallsyms);
  if (copy_.kallsyms == nullptr) return;

  core_ = {copy_.kcore->bytes(), {}, copy_.kallsyms->text()};
  const auto binary = files::Binary::view(core_.bytes);
  bool is_cut = false;
  for (files::Segment segment : binary ? binary->segments() : std::vector<files::Segment>()) {
    const uint64_t room = core_.bytes.size() - std::min(core_.bytes.size(), segment.file_offset);
    is_cut = is_cut || segment.file_size > room;
    segment.file_size = std::min({segment.file_size, room, ~segment.address});
    if (segment.file_size == 0) continue;
    segments_.push_back(segment);
    core_.ranges.push_back({segment.address, segment.address + segment.file_size});
  }
  const std::string name = printable(copy_.kcore->path().empty() ? "kcore" : copy_.kcore->path());
  if (segments_.empty()) return recording_.warn(name + " is not used: it holds no kernel's code");
  if (is_cut) recording_.warn(name + " is cut short, so some of the kernel's code is missing");
  history_.use_kernel_core(core_);
}

Bytes KernelCode::compiled_code(const perfdata::Ksymbol& symbol) {
  if (!bpf_functions_) {
    bpf_functions_.emplace();
    try {
      for (const auto& [address, tag, code] : perfdata::read_bpf_functions(recording_.features())) {
        (*bpf_functions_)[{address, std::string(kBpfPrefix) + hex_digits(as_text(tag))}] = code;
      }
    } catch (const Error& error) {
      recording_.warn(fmt::format("{}, so BPF programs have no code", error.what()));
    }
  }
  const std::string name(symbol.name.substr(0, kBpfPrefix.size() + size_t{2} * BPF_TAG_SIZE));
  const auto found = bpf_functions_->find({symbol.address, name});
  return found != bpf_functions_->end() ? found->second : Bytes();
}

// The copy's bytes are this function's only if it was there when the copy was made.
Bytes KernelCode::copied_code(const perfdata::Ksymbol& symbol) {
  if (segments_.empty()) return {};
  if (!copied_functions_) {
    copied_functions_.emplace();
    for (const std::string_view line : split(core_.kallsyms, '\n')) {
      const auto listed = line.ends_with(']') ? files::parse_kallsyms_line(line) : std::nullopt;
      if (listed) copied_functions_->emplace(listed->address, listed->name);
    }
  }
  if (!copied_functions_->contains({symbol.address, symbol.name})) return {};
  for (const files::Segment& segment : segments_) {
    const uint64_t skipped = symbol.address - segment.address;
    if (skipped >= segment.file_size) continue;
    return core_.bytes.subspan(segment.file_offset + skipped,
                               std::min<uint64_t>(symbol.length, segment.file_size - skipped));
  }
  return {};
}

void KernelCode::before(const perfdata::Record& record, const std::function<bool()>& is_traced) {
  if (record.type == RecordType::kKsymbol) {
    const perfdata::Ksymbol symbol = perfdata::read_ksymbol(record);
    if ((symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER) != 0) return;
    const Bytes code = compiled_code(symbol);
    history_.add_kernel_function(symbol.address, !code.empty() ? code : copied_code(symbol));
  } else if ((record.type == RecordType::kMmap || record.type == RecordType::kMmap2) &&
             record.mode() == perfdata::CpuMode::kKernel) {
    const perfdata::Mmap mmap = perfdata::read_mmap(record);
    if (mmap.path.starts_with(kKernelName) && !std::exchange(has_searched_, true)) {
      open_core(mmap, is_traced());
    }
  }
}

}  // namespace branchline::input
