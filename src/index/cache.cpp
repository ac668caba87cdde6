#include "index/cache.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/fingerprint.h"
#include "base/write_all.h"
#include "index/packing.h"

namespace branchline::index {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kEnding = ".index";

// A zstd frame follows it.
struct Header {
  std::string recording;
  uint64_t version = 0;
  uint64_t checksum = 0;  // of the frame

  void fields(auto& io) { io(recording, version, checksum); }
};

// Returns what follows the header, or nothing if that is cut short.
std::optional<std::string_view> read_header(std::string_view file, Header& header) {
  try {
    Unpacker unpacker(file);
    unpacker(header);
    return unpacker.rest();
  } catch (const protozero::exception&) {
    return std::nullopt;
  }
}

// Empty unless it is a regular file. It is not mapped, since someone may cut it short meanwhile.
std::string read_start(const fs::path& path, uint64_t most) {
  std::error_code failure;
  const uint64_t size = fs::file_size(path, failure);
  if (failure) return {};
  std::string bytes(std::min(size, most), '\0');
  std::ifstream(path, std::ios::binary).read(bytes.data(), std::ssize(bytes));
  return bytes;
}

bool is_own_folder(const char* path, mode_t forbidden = 0) {
  struct stat status = {};
  return stat(path, &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & forbidden) == 0;
}

void make_private_folders(const fs::path& path) {
  if (mkdir(path.c_str(), S_IRWXU) != 0 && errno == ENOENT && path.has_relative_path()) {
    make_private_folders(path.parent_path());
    mkdir(path.c_str(), S_IRWXU);
  }
}

std::string compress(std::string_view bytes) {
  std::string frame(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(frame.data(), frame.size(), bytes.data(), bytes.size(), 1);
  if (ZSTD_isError(size) != 0) throw Error("cannot compress: {}", ZSTD_getErrorName(size));
  frame.resize(size);
  return frame;
}

}  // namespace

// Under sudo, HOME may still be the user's, who could not remove root's files.
std::optional<Cache> Cache::of_user() {
  const char* const chosen = std::getenv("XDG_CACHE_HOME");
  if (chosen != nullptr && *chosen == '/') return Cache(fs::path(chosen) / "branchline", {});
  const char* const home = std::getenv("HOME");
  if (home == nullptr || *home != '/' || !is_own_folder(home)) return std::nullopt;
  return Cache(fs::path(home) / ".cache/branchline", {});
}

fs::path Cache::path_of(const Key& key) const {
  return folder_ / fmt::format("{:016x}{}", key.slot, kEnding);
}

// What another user can write could make stacks wrong.
bool Cache::is_private() const { return is_own_folder(folder_.c_str(), S_IWGRP | S_IWOTH); }

std::optional<std::string> Cache::load(const Key& key) const {
  if (!is_private()) return std::nullopt;
  const fs::path path = path_of(key);
  const std::string file = read_start(path, limits_.bytes);
  Header header;
  const std::optional<std::string_view> frame = read_header(file, header);
  if (!frame || header.version != key.version ||
      header.checksum != Fingerprint().add(*frame).value()) {
    return std::nullopt;
  }
  std::string bytes(ZSTD_getFrameContentSize(frame->data(), frame->size()), '\0');
  if (ZSTD_decompress(bytes.data(), bytes.size(), frame->data(), frame->size()) != bytes.size()) {
    return std::nullopt;
  }
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return bytes;
}

uint64_t Cache::store(const Key& key, std::string_view bytes) const {
  const std::string frame = compress(bytes);
  const std::string file =
      pack(Header{key.recording, key.version, Fingerprint().add(frame).value()}) + frame;
  // Writing past the process's limit would raise a signal in the library's host.
  rlimit limit{};
  getrlimit(RLIMIT_FSIZE, &limit);
  if (file.size() > std::min<uint64_t>(limits_.bytes, limit.rlim_cur)) {
    throw Error("{}: an index of {} bytes is too large to keep", folder_.native(), file.size());
  }
  make_private_folders(folder_);
  if (access(folder_.c_str(), W_OK) != 0) throw system_error("cannot write " + folder_.native());
  if (!is_private()) throw Error("{}: is not a folder that only you can write", folder_.native());

  const fs::path path = path_of(key);
  make_room(file.size(), path);
  std::string staged = path.native() + ".partial-XXXXXX";
  const Descriptor out(mkostemp(staged.data(), O_CLOEXEC));
  if (out && write_all(out.get(), file) && rename(staged.c_str(), path.c_str()) == 0) {
    return file.size();
  }
  const int failure = errno;
  if (out) unlink(staged.c_str());
  errno = failure;
  throw system_error("cannot write " + path.native());
}

void Cache::make_room(uint64_t size, const fs::path& replaced) const {
  size_t count = 1;
  for (const Entry& entry : entries()) {
    if (entry.path == replaced) continue;
    size += entry.size;
    if (size > limits_.bytes || ++count > limits_.entries) unlink(entry.path.c_str());
  }
}

// What a killed command left half written counts too, and so goes in time.
std::vector<Cache::Entry> Cache::entries() const {
  constexpr size_t kDigits = 16;
  std::vector<Entry> entries;
  std::error_code failure;
  for (fs::directory_iterator at(folder_, failure), end; at != end; at.increment(failure)) {
    if (at->path().filename().native().find(kEnding) != kDigits) continue;
    std::error_code gone;
    const uint64_t size = at->file_size(gone);
    if (!gone) entries.push_back({at->path(), size, at->last_write_time(gone)});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  return entries;
}

std::string Cache::recording_of(const Entry& entry) {
  constexpr uint64_t kLongestHeader = 8192;
  Header header;
  return read_header(read_start(entry.path, kLongestHeader), header) ? header.recording : "";
}

void Cache::clear() const {
  for (const Entry& entry : entries()) {
    if (unlink(entry.path.c_str()) != 0 && errno != ENOENT) {
      throw system_error("cannot remove " + entry.path.native());
    }
  }
}

}  // namespace branchline::index
