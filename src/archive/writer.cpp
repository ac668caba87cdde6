#include "archive/writer.h"

#include <zstd.h>

#include <algorithm>

#include "base/error.h"

namespace branchline::archive {
namespace {

using namespace layout;

constexpr size_t kBlockSize = 4 << 20;
constexpr int kIndexLevel = 3;

template <typename T>
void put(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof value);
}

void pad_to(std::string& stored, size_t size) {
  if (stored.size() >= size) return;
  const size_t padding = size - stored.size();
  put<uint32_t>(stored, kPaddingMagic);
  put<uint32_t>(stored, padding);
  stored.append(padding, '\0');
}

}  // namespace

ArchiveWriter::ArchiveWriter(Sink sink, unsigned jobs) : sink_(std::move(sink)), pool_(jobs) {
  while (contexts_.size() < jobs) contexts_.emplace_back(nullptr, ZSTD_freeCCtx);
  std::string header(kHeaderStart);
  put(header, kVersion);
  write(header);
}

void ArchiveWriter::write(std::string_view bytes) {
  sink_(bytes);
  size_ += bytes.size();
}

std::string ArchiveWriter::compress(std::string_view bytes, int level, unsigned worker) {
  Context& context = contexts_[worker];
  if (!context) context.reset(ZSTD_createCCtx());
  if (!context) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_compressionLevel, level);
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string stored(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size =
      ZSTD_compress2(context.get(), stored.data(), stored.size(), bytes.data(), bytes.size());
  if (ZSTD_isError(size) != 0) throw Error("cannot compress: {}", ZSTD_getErrorName(size));
  stored.resize(size);
  pad_to(stored, (bytes.size() + kMostExpansion - 1) / kMostExpansion);
  return stored;
}

void ArchiveWriter::write_oldest() {
  const Block& block = pending_.front();
  pool_.wait(block.task);
  write(block.stored);
  File& file = files_[block.file];
  ++file.block_count;
  put<uint32_t>(file.blocks, block.stored.size());
  put<uint32_t>(file.blocks, block.bytes.size());
  pending_.pop_front();
}

uint32_t ArchiveWriter::add_file(Bytes bytes, int level, std::time_t modified,
                                 const std::function<void(Bytes)>& done) {
  if (files_.size() == kMostFiles) throw Error("an archive holds at most {} files", kMostFiles);
  const uint32_t number = files_.size();
  files_.push_back({modified});
  while (!bytes.empty()) {
    if (pending_.size() >= size_t{2} * pool_.workers()) write_oldest();
    const Bytes part = bytes.first(std::min(bytes.size(), kBlockSize));
    bytes = bytes.subspan(part.size());
    Block& block = pending_.emplace_back();
    block.file = number;
    block.bytes.assign(reinterpret_cast<const char*>(part.data()), part.size());
    done(part);
    block.task = pool_.submit([this, &block, level](unsigned worker) {
      block.stored = compress(block.bytes, level, worker);
    });
  }
  return number;
}

void ArchiveWriter::add_member(const FileKey& key, uint32_t file) {
  if (++member_count_ > kMostMembers) {
    throw Error("an archive holds at most {} members", kMostMembers);
  }
  for (const std::string_view text : {key.role, key.name, key.build_id}) {
    put<uint32_t>(members_, text.size());
    members_ += text;
  }
  put(members_, file);
}

uint64_t ArchiveWriter::finish() {
  while (!pending_.empty()) write_oldest();
  std::string index;
  put<uint32_t>(index, files_.size());
  for (const File& file : files_) {
    put<int64_t>(index, file.modified);
    put(index, file.block_count);
    index += file.blocks;
  }
  put(index, member_count_);
  index += members_;
  if (index.size() > kLargestIndex) {
    throw Error("an archive's index holds at most {} bytes", kLargestIndex);
  }
  std::string end = compress(index, kIndexLevel, 0);
  end += kTrailerStart;
  put(end, size_);
  end += kTrailerEnd;
  write(end);
  return size_;
}

}  // namespace branchline::archive
