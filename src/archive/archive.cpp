#include "archive/archive.h"

#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <zstd.h>

#include <algorithm>
#include <atomic>
#include <cerrno>
#include <utility>

#include "base/error.h"
#include "base/fields.h"
#include "base/task_pool.h"

namespace branchline::archive {
namespace {

using namespace layout;

constexpr uint64_t kLargestPage = 64 << 10;
constexpr uint64_t kMostInMemory = 8 << 20;  // a small archive needs no writable folder
constexpr size_t kMostWorkers = 16;          // more only wait for the file system
constexpr const char* kTemporary = "a temporary file ($TMPDIR)";

bool has_checksum(Bytes frame) {
  constexpr uint8_t kChecksumFlag = 4;
  return frame.size() > 4 && load<uint32_t>(frame.data()) == ZSTD_MAGICNUMBER &&
         (frame[4] & kChecksumFlag) != 0;
}

class BlockDecompressor {
 public:
  // Null, or what is wrong with the block.
  const char* run(Bytes stored, size_t size, std::vector<uint8_t>& out) {
    if (!context_) throw std::bad_alloc();
    if (!has_checksum(stored)) return "not a zstd frame with a checksum";
    out.resize(size);
    const size_t result =
        ZSTD_decompressDCtx(context_.get(), out.data(), size, stored.data(), stored.size());
    if (ZSTD_isError(result) != 0) return ZSTD_getErrorName(result);
    return result == size ? nullptr : "shorter than the index says";
  }

 private:
  std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context_{ZSTD_createDCtx(), ZSTD_freeDCtx};
};

void write_at(int file, Bytes bytes, uint64_t offset, const std::string& name) {
  while (!bytes.empty()) {
    const ssize_t written = pwrite(file, bytes.data(), bytes.size(), offset);
    if (written < 0 && errno != EINTR) throw system_error("cannot write " + name);
    if (written <= 0) continue;
    bytes = bytes.subspan(written);
    offset += written;
  }
}

Descriptor open_scratch(uint64_t size) {
  Descriptor file(size <= kMostInMemory ? memfd_create("branchline", MFD_CLOEXEC) : -1);
  if (!file) file = Descriptor(open_temporary_file());
  if (!file) throw system_error(fmt::format("cannot create {}", kTemporary));
  return file;
}

}  // namespace

bool Archive::starts_like_one(Bytes bytes) {
  // Without the line end, so that a transfer as text gets its own message.
  return as_text(bytes).starts_with(kHeaderStart.substr(0, kHeaderStart.size() - 2));
}

Archive::Archive(InputFile input) : input_(std::move(input)) {
  const uint64_t offset = find_index();
  decompress_index(offset);
  Fields in(index_, "the archive is damaged: its index", name().c_str(), offset, false);
  read_files(in, offset);
  read_members(in);
}

void Archive::fail(uint64_t offset, std::string_view problem) const {
  throw file_error(name(), offset, fmt::format("the archive is damaged: {}", problem));
}

uint64_t Archive::find_index() const {
  const Bytes bytes = input_.bytes();
  if (bytes.size() >= kHeaderSize) {
    if (!as_text(bytes).starts_with(kHeaderStart)) fail(0, "it was copied as text");
    const auto version = load<uint32_t>(&bytes[kHeaderStart.size()]);
    if (version == 0) fail(kHeaderStart.size(), "it has version 0");
    if (version > kVersion) {
      throw Error(
          "{}: is an archive of version {}, which needs a newer branchline; this one reads up to "
          "version {}",
          name(), version, kVersion);
    }
  }
  if (bytes.size() < kHeaderSize + kTrailerSize || !as_text(bytes).ends_with(kTrailerEnd) ||
      !as_text(bytes.last(kTrailerSize)).starts_with(kTrailerStart)) {
    fail(bytes.size(), "its end is missing; 'zstd -dc' gives what is left, the recording first");
  }
  const uint64_t trailer = bytes.size() - kTrailerSize;
  const auto offset = load<uint64_t>(&bytes[trailer + kTrailerStart.size()]);
  if (offset < kHeaderSize || offset >= trailer) fail(trailer, "its index lies outside it");
  return offset;
}

void Archive::decompress_index(uint64_t offset) {
  const Bytes stored = input_.bytes().first(input_.bytes().size() - kTrailerSize).subspan(offset);
  const uint64_t size = ZSTD_getFrameContentSize(stored.data(), stored.size());
  if (size >= ZSTD_CONTENTSIZE_ERROR) fail(offset, "its index is not where the trailer says");
  if (size > std::min(kLargestIndex, kMostExpansion * stored.size())) {
    fail(offset, fmt::format("an index of {} bytes is over the limit", size));
  }
  if (const char* problem = BlockDecompressor().run(stored, size, index_)) {
    fail(offset, fmt::format("its index is unreadable ({})", problem));
  }
}

// Blocks lie end to end, so none can be used twice.
void Archive::read_files(Fields& in, uint64_t end) {
  const uint32_t count = in.u32();
  if (count > kMostFiles) in.fail(fmt::format("has {} files; the limit is {}", count, kMostFiles));
  uint64_t offset = kHeaderSize;
  while (files_.size() < count) {
    File& file = files_.emplace_back();
    file.modified = static_cast<std::time_t>(in.u64());
    for (uint32_t left = in.u32(); left > 0; --left) {
      const Block block{offset, in.u32(), in.u32()};
      if (block.size == 0 ||
          block.size > std::min(kLargestBlock, kMostExpansion * block.stored_size)) {
        in.fail(fmt::format("has a block of {} bytes stored in {}, which is over the limit",
                            block.size, block.stored_size));
      }
      if (block.stored_size > end - offset) in.fail("has more blocks than the archive");
      offset += block.stored_size;
      file.blocks.push_back(block);
      file.size += block.size;
      file.stored_size += block.stored_size;
    }
  }
  if (offset != end) in.fail("has fewer blocks than the archive");
}

void Archive::read_members(Fields& in) {
  const uint32_t count = in.u32();
  if (count > kMostMembers) {
    in.fail(fmt::format("has {} members; the limit is {}", count, kMostMembers));
  }
  const auto text = [&] { return as_text(in.bytes(in.u32())); };
  enum class Use : uint8_t { kNone, kRecording, kOther };
  std::vector<Use> uses(files_.size());
  uint64_t parts = 0;
  while (members_.size() < count) {
    const FileKey key{text(), text(), text()};
    const uint32_t number = in.u32();
    if (number >= files_.size()) in.fail("names a file that is not there");
    File& file = files_[number];
    const Use use = key.role == role::kRecording ? Use::kRecording : Use::kOther;
    if (uses[number] != Use::kNone && (use == Use::kRecording || uses[number] != use)) {
      in.fail("uses a file of the recording twice");
    }
    if (use == Use::kRecording && ++parts > kMostRecordingParts) {
      in.fail(fmt::format("has a recording of more than {} files", kMostRecordingParts));
    }
    if (use == Use::kOther && uses[number] == Use::kNone) {
      file.scratch_offset = scratch_size_;
      scratch_size_ += (file.size + kLargestPage - 1) / kLargestPage * kLargestPage;
    }
    if (use == Use::kRecording) recording_size_ += file.size;
    uses[number] = use;
    by_key_.try_emplace(key, members_.size());
    if (!key.build_id.empty())
      by_build_id_.try_emplace({key.role, {}, key.build_id}, members_.size());
    members_.push_back({key, number, file.size, file.stored_size});
  }
  if (parts == 0) in.fail("has no recording");
}

std::vector<const Archive::Member*> Archive::recording_parts() const {
  std::vector<const Member*> parts;
  for (const Member& member : members_) {
    if (member.key.role == role::kRecording) parts.push_back(&member);
  }
  return parts;
}

const Archive::Member* Archive::find(const FileKey& key) const {
  if (const auto exact = by_key_.find(key); exact != by_key_.end()) return &members_[exact->second];
  const auto renamed = by_build_id_.find({key.role, {}, key.build_id});
  return renamed != by_build_id_.end() ? &members_[renamed->second] : nullptr;
}

std::vector<uint8_t> Archive::start_of(const Member& member) const {
  const std::vector<Block>& blocks = files_[member.file].blocks;
  std::vector<uint8_t> bytes;
  if (blocks.empty()) return bytes;
  const Bytes stored = input_.bytes().subspan(blocks[0].offset, blocks[0].stored_size);
  if (BlockDecompressor().run(stored, blocks[0].size, bytes) != nullptr) bytes.clear();
  return bytes;
}

void Archive::decompress(const File& file, int target, uint64_t offset,
                         const std::string& target_name) const {
  // A file in memory reports no blocks at all.
  struct statvfs disk = {};
  if (fstatvfs(target, &disk) == 0 && disk.f_blocks != 0 &&
      disk.f_bavail * disk.f_frsize < file.size) {
    throw Error("{}: no room for {} bytes in {}", name(), file.size, target_name);
  }
  const std::vector<Block>& blocks = file.blocks;
  std::vector<uint64_t> places;
  places.reserve(blocks.size());
  for (const Block& block : blocks) places.push_back(std::exchange(offset, offset + block.size));

  // Workers take blocks in order and finish what they took, so the first damage is always found.
  std::atomic<size_t> next = 0;
  std::vector<const char*> problems(blocks.size());
  const auto work = [&](size_t, unsigned) {
    BlockDecompressor decompressor;
    std::vector<uint8_t> buffer;
    for (size_t i = 0; (i = next++) < blocks.size();) {
      const Bytes stored = input_.bytes().subspan(blocks[i].offset, blocks[i].stored_size);
      problems[i] = decompressor.run(stored, blocks[i].size, buffer);
      input_.release(stored);
      if (problems[i] != nullptr) {
        next = blocks.size();
        return;
      }
      write_at(target, buffer, places[i], target_name);
    }
  };
  TaskPool pool(std::min({size_t{available_cores()}, kMostWorkers, blocks.size()}));
  pool.for_each(pool.workers(), work);
  for (size_t i = 0; i < blocks.size(); ++i) {
    if (problems[i] == nullptr) continue;
    fail(blocks[i].offset, fmt::format("a block is unreadable ({})", problems[i]));
  }
}

int Archive::scratch() const {
  const std::lock_guard lock(scratch_mutex_);
  if (!scratch_) scratch_ = open_scratch(scratch_size_);
  return scratch_.get();
}

std::shared_ptr<const Contents> Archive::open(const Member& member) const {
  File& file = files_[member.file];
  const bool has_place = member.key.role != role::kRecording;
  const Descriptor own = has_place ? Descriptor() : open_scratch(file.size);
  const int target = has_place ? scratch() : own.get();
  const std::lock_guard lock(file.mutex);
  if (!file.in_scratch) decompress(file, target, file.scratch_offset, kTemporary);
  file.in_scratch = has_place;
  auto contents = Contents::map(target, file.scratch_offset, file.size);
  if (contents == nullptr) throw system_error(name());
  return contents;
}

InputFile Archive::open_as_input(const Member& member, std::string name) const {
  const File& file = files_[member.file];
  // By the whole recording's size, since a directory may have thousands of small files.
  const Descriptor target = open_scratch(recording_size_);
  decompress(file, target.get(), 0, kTemporary);
  return {target.get(), file.size, std::move(name), file.modified};
}

void Archive::extract(const Member& member, int file, const std::string& target) const {
  const File& source = files_[member.file];
  decompress(source, file, 0, target);
  // --header shows it as the time of capture.
  const timespec times[] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = source.modified}};
  if (source.modified != 0) futimens(file, times);
}

}  // namespace branchline::archive
