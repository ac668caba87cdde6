#include "query/fleet/result_cache.h"

#include <link.h>
#include <sys/utsname.h>

#include <cstdlib>
#include <span>

#include "base/error.h"
#include "base/fingerprint.h"
#include "files/debuginfod.h"
#include "index/packing.h"

namespace branchline::query::fleet {
namespace {

// Storing an entry lists its folder, so there are many small ones.
constexpr uint64_t kShards = 256;
constexpr index::Cache::Limits kShardLimits = {.bytes = 16 << 20, .entries = 512};

// These decide which paths are tried, and whether the running kernel's code is taken.
uint64_t surroundings() {
  Fingerprint print;
  for (const char* name : {"HOME", "DEBUGINFOD_URLS"}) {
    const char* const value = std::getenv(name);
    print.add(value != nullptr ? value : "");
  }
  utsname machine{};
  uname(&machine);
  return print.add(machine.release).add(machine.version).value();
}

// Its notes if they have a build ID, or else all that is read-only.
int add_first_object(dl_phdr_info* program, size_t /*size*/, void* print) {
  constexpr std::string_view kBuildIdNote("\3\0\0\0GNU\0", 8);  // its type and owner
  for (const uint32_t type : {PT_NOTE, PT_LOAD}) {
    for (const ElfW(Phdr) & segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != type || (segment.p_flags & PF_W) != 0) continue;
      const std::string_view bytes(
          reinterpret_cast<const char*>(program->dlpi_addr + segment.p_vaddr), segment.p_filesz);
      static_cast<Fingerprint*>(print)->add(bytes);
      if (type == PT_NOTE && bytes.find(kBuildIdNote) != bytes.npos) return 1;
    }
  }
  return 1;
}

}  // namespace

// From memory, since the file may have been replaced, or may be only a launcher.
const std::string& program_id() {
  static const std::string id = [] {
    Fingerprint print;
    dl_iterate_phdr(add_first_object, &print);
    return std::to_string(print.value());
  }();
  return id;
}

std::optional<std::filesystem::path> ResultCache::usual_folder() {
  const std::optional<index::Cache> cache = index::Cache::of_user();
  return cache ? std::optional(cache->folder() / "fleet") : std::nullopt;
}

ResultCache::ResultCache(std::filesystem::path folder, uint64_t question, uint64_t version)
    : folder_(std::move(folder)),
      question_(question),
      version_(Fingerprint().add(version).add(program_id()).add(surroundings()).value()) {}

// A result names the recording as the user did.
index::Key ResultCache::key_of(const std::string& recording) const {
  const std::string path = std::filesystem::absolute(recording);
  return {path, Fingerprint().add(question_).add(path).add(recording).value(), version_};
}

index::Cache ResultCache::shard_of(const index::Key& key) const {
  return {folder_ / fmt::format("{:02x}", key.slot % kShards), kShardLimits};
}

std::optional<ResultCache::Entry> ResultCache::load(const std::string& recording) {
  const index::Key key = key_of(recording);
  const std::optional<std::string> bytes = shard_of(key).load(key);
  if (!bytes) return std::nullopt;
  Entry entry;
  std::vector<files::debuginfod::Question> unanswered;
  index::Unpacker{*bytes}(entry.stamps, unanswered, entry.result);
  for (const auto& [path, stamp] : entry.stamps) {
    const auto [now, is_new] = stamps_.try_emplace(path);
    if (is_new) now->second = InputWatch::stamp_of(path);
    if (now->second != stamp) return std::nullopt;
  }
  for (const auto& [kind, build_id] : unanswered) {
    if (!files::debuginfod::fetch(kind, build_id).empty()) return std::nullopt;
  }
  return entry;
}

void ResultCache::store(const std::string& recording, const Entry& entry) const {
  const index::Key key = key_of(recording);
  shard_of(key).store(key,
                      index::pack(entry.stamps, files::debuginfod::unanswered(), entry.result));
}

}  // namespace branchline::query::fleet
