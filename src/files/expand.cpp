#include "files/expand.h"

#define ZLIB_CONST
#include <elf.h>
#include <lzma.h>
#include <zlib.h>
#include <zstd.h>

#include <algorithm>
#include <optional>
#include <string_view>
#include <vector>

namespace branchline::files {
namespace {

using namespace std::string_view_literals;

constexpr uint32_t kZstdSection = 2;  // ELFCOMPRESS_ZSTD
constexpr uint64_t kLargestXzState = 256 << 20;

enum class Progress { kMore, kEnd, kDamaged };
using Room = std::span<uint8_t>;

uint64_t limit_for(Bytes packed) {
  return std::clamp<uint64_t>(kMostElfExpansion * packed.size(), 16 << 20, kLargestExpanded);
}

// Appends to `out` until the stream ends, and says whether it did. `step` takes what it has read
// and written off the two spans. No stated size is trusted, so the room grows with the output.
template <typename Step>
bool drain(Bytes in, std::vector<uint8_t>& out, uint64_t limit, Step step) {
  constexpr size_t kRoom = 1 << 18;
  while (out.size() <= limit) {
    out.resize(out.size() + kRoom);
    Room room = Room(out).last(kRoom);
    const size_t before = in.size();
    const Progress progress = step(in, room);
    out.resize(out.size() - room.size());
    if (progress != Progress::kMore) return progress == Progress::kEnd;
    if (room.size() == kRoom && in.size() == before) break;
  }
  return false;
}

// liblzma and zlib name their fields alike.
template <typename Stream, typename Run>
auto step_of(Stream& stream, Run run) {
  return [&stream, run](Bytes& in, Room& room) {
    stream.next_in = in.data();
    stream.avail_in = std::min<size_t>(in.size(), 1 << 30);
    stream.next_out = room.data();
    stream.avail_out = room.size();
    const Progress progress = run();
    in = in.subspan(stream.next_in - in.data());
    room = room.last(stream.avail_out);
    return progress;
  };
}

bool append_xz(Bytes in, std::vector<uint8_t>& out, uint64_t limit) {
  lzma_stream stream = LZMA_STREAM_INIT;
  if (lzma_stream_decoder(&stream, kLargestXzState, 0) != LZMA_OK) return false;
  const std::unique_ptr<lzma_stream, void (*)(lzma_stream*)> owner(&stream, lzma_end);
  return drain(in, out, limit, step_of(stream, [&] {
                 const lzma_ret result = lzma_code(&stream, LZMA_RUN);
                 if (result == LZMA_STREAM_END) return Progress::kEnd;
                 return result == LZMA_OK ? Progress::kMore : Progress::kDamaged;
               }));
}

bool append_gzip(Bytes in, std::vector<uint8_t>& out, uint64_t limit) {
  constexpr int kWithGzipHeader = MAX_WBITS + 16;
  z_stream stream = {};
  if (inflateInit2(&stream, kWithGzipHeader) != Z_OK) return false;
  const std::unique_ptr<z_stream, int (*)(z_stream*)> owner(&stream, inflateEnd);
  return drain(in, out, limit, step_of(stream, [&] {
                 const int result = inflate(&stream, Z_NO_FLUSH);
                 if (result == Z_STREAM_END) return Progress::kEnd;
                 return result == Z_OK ? Progress::kMore : Progress::kDamaged;
               }));
}

// Linkers that compress in parallel write several frames.
bool append_zstd(Bytes packed, std::vector<uint8_t>& out, uint64_t limit) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  return context != nullptr && drain(packed, out, limit, [&](Bytes& in, Room& room) {
           ZSTD_inBuffer source = {in.data(), in.size(), 0};
           ZSTD_outBuffer target = {room.data(), room.size(), 0};
           const size_t result = ZSTD_decompressStream(context.get(), &target, &source);
           in = in.subspan(source.pos);
           room = room.subspan(target.pos);
           if (ZSTD_isError(result) != 0) return Progress::kDamaged;
           return result == 0 && in.empty() ? Progress::kEnd : Progress::kMore;
         });
}

bool starts_with(Bytes bytes, std::string_view magic) {
  return bytes.size() >= magic.size() && std::memcmp(bytes.data(), magic.data(), magic.size()) == 0;
}

std::shared_ptr<const Contents> elf_inside(Bytes packed) {
  const auto append = starts_with(packed, "\xfd\x37zXZ\0"sv)      ? append_xz
                      : starts_with(packed, "\x1f\x8b\x08"sv)     ? append_gzip
                      : starts_with(packed, "\x28\xb5\x2f\xfd"sv) ? append_zstd
                                                                  : nullptr;
  if (append == nullptr) return nullptr;
  // A process may have mapped a large compressed file of data, so look at the start first.
  std::vector<uint8_t> out;
  bool whole = append(packed, out, SELFMAG);
  if (!starts_with(out, ELFMAG)) return nullptr;
  if (!whole) {
    out.clear();
    whole = append(packed, out, limit_for(packed));
  }
  return whole ? Contents::copy(out) : nullptr;
}

// Appends the sections to a copy of the file, and points their headers there.
template <typename FileHeader, typename SectionHeader, typename CompressionHeader>
std::unique_ptr<Binary> expand_sections(const Binary& binary) {
  const Bytes original = binary.bytes();
  const uint64_t table = load<FileHeader>(original.data()).e_shoff;
  if (table > original.size() ||
      binary.sections().size() > (original.size() - table) / sizeof(SectionHeader)) {
    return nullptr;
  }
  std::vector<uint8_t> out;
  for (const Binary::Section& section : binary.sections()) {
    if ((section.flags & SHF_COMPRESSED) == 0) continue;
    const std::string_view text = binary.contents(section);
    const Bytes packed(reinterpret_cast<const uint8_t*>(text.data()), text.size());
    if (packed.size() < sizeof(CompressionHeader)) continue;
    const auto stated = load<CompressionHeader>(packed.data());
    if (stated.ch_type != kZstdSection) continue;

    if (out.empty()) out.assign(original.begin(), original.end());
    out.resize((out.size() + 7) / 8 * 8);
    const uint64_t place = table + section.index * sizeof(SectionHeader);
    auto header = load<SectionHeader>(&out[place]);
    header.sh_offset = out.size();
    if (!append_zstd(packed.subspan(sizeof stated), out, limit_for(original))) return nullptr;
    header.sh_size = out.size() - header.sh_offset;
    header.sh_flags &= ~SHF_COMPRESSED;
    header.sh_addralign = 1;
    std::memcpy(&out[place], &header, sizeof header);
  }
  return out.empty() ? nullptr : Binary::of(Contents::copy(out));
}

}  // namespace

std::shared_ptr<const Contents> expand(std::shared_ptr<const Contents> contents) {
  auto inside = contents != nullptr ? elf_inside(contents->bytes()) : nullptr;
  return inside != nullptr ? std::move(inside) : std::move(contents);
}

std::unique_ptr<Binary> embedded_symbols(const Binary& binary) {
  const Binary::Section* section = binary.section(".gnu_debugdata");
  if (section == nullptr) return nullptr;
  const std::string_view packed = binary.contents(*section);
  return Binary::of(elf_inside({reinterpret_cast<const uint8_t*>(packed.data()), packed.size()}));
}

std::unique_ptr<Binary> with_zstd_sections_expanded(std::unique_ptr<Binary> binary) {
  if (binary == nullptr || binary->sections().empty() || binary->bytes()[EI_DATA] != ELFDATA2LSB) {
    return binary;
  }
  auto expanded = binary->is_64_bit()
                      ? expand_sections<Elf64_Ehdr, Elf64_Shdr, Elf64_Chdr>(*binary)
                      : expand_sections<Elf32_Ehdr, Elf32_Shdr, Elf32_Chdr>(*binary);
  return expanded != nullptr ? std::move(expanded) : std::move(binary);
}

}  // namespace branchline::files
