#include "index/store.h"

#include <dlfcn.h>
#include <link.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "base/error.h"
#include "base/fingerprint.h"
#include "base/input_file.h"
#include "base/input_watch.h"
#include "base/own_program.h"

namespace branchline::index {
namespace {

namespace fs = std::filesystem;

// Empty unless this is in a library.
std::string own_library() {
  Dl_info unused;
  void* map = nullptr;
  dladdr1(reinterpret_cast<void*>(&own_library), &unused, &map, RTLD_DL_LINKMAP);
  return map != nullptr ? static_cast<link_map*>(map)->l_name : "";
}

void add_options(Fingerprint& print, const input::SourceOptions& options,
                 const files::ImageOptions& search) {
  for (const bool flag :
       {options.raw, options.ignore_time, options.trusts_timestamps, search.demangle}) {
    print.add(flag ? 1 : 0);
  }
  print.add(options.cpuid).add(search.symfs).add(search.kallsyms).add(search.vmlinux);
  for (const input::RawImage& image : options.images) {
    print.add(image.path).add(image.address.value_or(-1)).add(image.file_offset.value_or(-1));
  }
}

// Dates can be too coarse to show a change, and the path may lead to a newer file by now.
void add_samples(Fingerprint& print, Bytes bytes, const input::Source& source) {
  constexpr size_t kSamples = 8;
  constexpr size_t kSampleSize = 16 << 10;
  print.add(bytes.size());
  for (size_t at = 0; at < bytes.size(); at += std::max(bytes.size() / kSamples, kSampleSize)) {
    const Bytes sample = bytes.subspan(at, std::min(kSampleSize, bytes.size() - at));
    print.add(as_text(sample));
    if (source.recording() != nullptr) source.recording()->release(sample);
  }
}

void add_input(Fingerprint& print, fs::path path, const input::Source& source) {
  std::set<fs::path> files{path};
  std::error_code failure;
  // One buffer of a snapshot is described by the files beside it.
  if (source.recording() == nullptr && source.raw_trace().empty() &&
      !fs::is_directory(path, failure)) {
    path = path.parent_path();
  }
  for (fs::recursive_directory_iterator at(path, failure), end; at != end; at.increment(failure)) {
    if (!at->is_directory(failure)) files.insert(at->path());
  }
  for (const fs::path& file : files) {
    if (!fs::is_directory(file, failure)) print.add(file.native()).add_status_of(file);
  }
  add_samples(print, source.raw_trace(), source);
  if (source.recording() == nullptr) return;
  for (const auto& part : source.recording()->parts())
    add_samples(print, part.input.bytes(), source);
}

// JIT dumps and the kernel's code, which may turn up or change later, shape the history itself.
void add_history(Fingerprint& print, const input::Source& source) {
  const history::History& history = source.history();
  print.add(source.record_count()).add(history.file_count());
  for (uint32_t index = 0; index < history.file_count(); ++index) {
    const history::File& file = history.file(index);
    print.add(file.path).add(as_text(file.contents));
  }
}

}  // namespace

Store::Store(const input::Source& source, const input::SourceOptions& options,
             symbols::ImageStore& images)
    : source_(source), images_(images), cache_(Cache::of_user()) {
  std::error_code failure;
  const fs::path path = fs::canonical(options.path, failure);
  if (!cache_ || failure || is_pipe(options.path)) return;
  Fingerprint print;
  // The program and the library cannot read each other's, so each has its own slot.
  const std::string library = own_library();
  add_options(print.add(library).add(path.native()), options, source.search());
  const uint64_t slot = print.value();
  add_input(print.add_status_of(library.empty() ? own_program() : library), path, source);
  add_history(print, source);
  key_ = {path, slot, print.value()};
}

bool Store::still_finds(const FoundFile& found) const {
  const symbols::Image& image = images_.image(source_.history().file(found.file));
  // The warnings about it are then the same as after a whole pass.
  if (found.lacks_symbols) image.symbols();
  return image.fingerprint(found.with_symbols) == found.fingerprint;
}

std::optional<Index> Store::load() const {
  const std::optional<std::string> bytes = key_ ? cache_->load(*key_) : std::nullopt;
  if (!bytes) return std::nullopt;
  Index index = Index::unpack(*bytes);
  const auto holds = [this](const FoundFile& found) { return still_finds(found); };
  if (!std::ranges::all_of(index.files, holds)) return std::nullopt;
  return index;
}

void Store::require_place() const {
  if (!cache_) throw Error("there is no cache folder: set XDG_CACHE_HOME, or HOME to your own");
  if (!key_) throw Error("a pipe cannot have an index; save the recording in a file");
}

uint64_t Store::save(Index& index) const {
  require_place();
  InputWatch::verify();
  index.files.clear();
  for (const auto [image, with_symbols, lacks_symbols] : images_.uses()) {
    index.files.push_back(
        {image->file().index, with_symbols, lacks_symbols, image->fingerprint(with_symbols)});
  }
  return cache_->store(*key_, index.pack());
}

}  // namespace branchline::index
