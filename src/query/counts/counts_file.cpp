#include "query/counts/counts_file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <array>
#include <memory>
#include <protozero/pbf_reader.hpp>
#include <protozero/pbf_writer.hpp>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/input_file.h"
#include "base/text.h"
#include "query/counts/places.h"
#include "query/counts/stored_fields.h"

namespace branchline::query::counts {
namespace {

using protozero::pbf_reader;
using protozero::pbf_writer;

constexpr std::string_view kCountsMagic = "BLCOUNTS";
constexpr uint32_t kCountsVersion = 1;
constexpr size_t kCountsHeaderSize = kCountsMagic.size() + sizeof kCountsVersion;
constexpr size_t kLargestMessage = size_t{1} << 30;
constexpr size_t kLongestBuildId = 20;

constexpr uint32_t kBinaryField = 1;
enum BinaryField : uint32_t {
  kBuildIdField = 1,
  kChecksumField,
  kAnchorField,
  kPathField,
  kSourcesField,
  kLacksField,
  kCalleeField,
  kContextsField,
  kFirstCallsField,
  kFirstListField = 16,
};
enum CalleeField : uint32_t { kCallerField = 1, kNameField, kCallsField };

std::string encode_edges(const Edges& edges) {
  std::string bytes;
  uint64_t previous = 0;
  for (const auto [from, to, count] : edges) {
    protozero::add_varint_to_buffer(&bytes, from - std::exchange(previous, from));
    protozero::add_varint_to_buffer(&bytes,
                                    protozero::encode_zigzag64(static_cast<int64_t>(to - from)));
    protozero::add_varint_to_buffer(&bytes, count);
  }
  return bytes;
}

void decode_edges(std::string_view bytes, bool are_ranges, Edges& edges) {
  const auto is_valid = [&](uint64_t offset) {
    return target_at(offset) == 0 || (offset == kOutside && !are_ranges);
  };
  const char* const end = bytes.data() + bytes.size();
  uint64_t from = 0;
  for (const char* at = bytes.data(); at != end;) {
    from += protozero::decode_varint(&at, end);
    const uint64_t to = from + protozero::decode_zigzag64(protozero::decode_varint(&at, end));
    const uint64_t count = protozero::decode_varint(&at, end);
    require(is_valid(from) && is_valid(to) && count != 0 && (!are_ranges || from <= to),
            "a branch or a range is impossible");
    require(edges.empty() || std::pair(edges.back().from, edges.back().to) < std::pair(from, to),
            "a list is out of order");
    edges.push_back({from, to, count});
  }
}

std::string encode_binary(const CountSet::Key& key, const BinaryCounts& counts) {
  std::string bytes;
  pbf_writer out(bytes);
  const auto add = [&](uint32_t field, const std::string& value) {
    if (!value.empty()) out.add_bytes(field, value);
  };
  add(kBuildIdField, key.build.id);
  if (key.build.id.empty()) out.add_uint64(kChecksumField, key.build.checksum);
  add(kAnchorField, key.anchor);
  add(kPathField, counts.path);
  out.add_uint64(kSourcesField, counts.sources);
  out.add_uint64(kLacksField, counts.lacks);
  for (const auto& [from, names] : counts.callees) {
    for (const auto& [name, count] : names) {
      pbf_writer callee(out, kCalleeField);
      callee.add_uint64(kCallerField, from);
      callee.add_bytes(kNameField, name);
      callee.add_uint64(kCallsField, count);
    }
  }
  if (!counts.contexts.empty()) add(kContextsField, counts.contexts.encoded());
  add(kFirstCallsField, counts.first_calls.encoded());
  for (unsigned list = 0; list < BranchCounts::kLists; ++list)
    add(kFirstListField + list, encode_edges(counts.list(list)));
  return bytes;
}

void decode_callee(std::string_view bytes, BinaryCounts& counts) {
  uint64_t from = 0;
  std::string name;
  uint64_t count = 0;
  for (pbf_reader in(bytes.data(), bytes.size()); in.next();) {
    switch (in.tag()) {
      case kCallerField: from = take_number(in); break;
      case kNameField: name = take_bytes(in); break;
      case kCallsField: count = take_number(in); break;
      default: throw unknown_field("a callee", in);
    }
  }
  require(!name.empty() && name.find_first_of(" :") == name.npos, "a callee's name is impossible");
  require(counts.callees[from].emplace(name, count).second, "a callee is listed twice");
}

uint8_t take_bits(pbf_reader& in, unsigned known) {
  const uint64_t bits = take_number(in);
  require((bits & ~uint64_t{known}) == 0, "an unknown bit is set");
  return bits;
}

void decode_binary(std::string_view bytes, CountSet& all) {
  CountSet::Key key;
  BinaryCounts counts;
  for (pbf_reader in(bytes.data(), bytes.size()); in.next();) {
    switch (const uint32_t field = in.tag()) {
      case kBuildIdField: key.build.id = Build::with_id(take_bytes(in)).id; break;
      case kChecksumField: key.build.checksum = take_number(in); break;
      case kAnchorField: key.anchor = take_bytes(in); break;
      case kPathField: counts.path = take_bytes(in); break;
      case kSourcesField:
        counts.sources = take_bits(
            in, BinaryCounts::kTrace | BinaryCounts::kBranchStacks | BinaryCounts::kOperations);
        break;
      case kLacksField:
        counts.lacks = take_bits(
            in, BinaryCounts::kContexts | BinaryCounts::kFirstCalls | BinaryCounts::kWholeRun);
        break;
      case kCalleeField: decode_callee(take_bytes(in), counts); break;
      case kContextsField:
        counts.contexts = contexts::ContextCounts::decoded(take_bytes(in));
        break;
      case kFirstCallsField:
        counts.first_calls = layout::FirstCalls::decoded(take_bytes(in));
        break;
      default:
        const uint32_t list = field - kFirstListField;
        if (list >= BranchCounts::kLists) throw unknown_field("a binary", in);
        decode_edges(take_bytes(in), list <= BranchCounts::kRangeMarks, counts.list(list));
    }
  }
  require(counts.sources != 0, "a binary has no source");
  require(
      key.build.id.size() <= kLongestBuildId && (key.build.id.empty() || key.build.checksum == 0),
      "a build ID is impossible");
  counts.check_size();
  all.add(key, std::move(counts));
}

Error damaged_counts(std::string_view name, std::string_view problem) {
  return Error("{}: the counts file is damaged: {}", name, problem);
}

Error cut_counts(std::string_view name) { return Error("{}: the counts file is cut short", name); }

// Room grows with what comes out, so a false size costs nothing.
std::string unpack_message(Bytes frame, std::string_view name) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  if (context == nullptr) throw std::bad_alloc();
  std::string message;
  ZSTD_inBuffer in{frame.data(), frame.size(), 0};
  ZSTD_outBuffer out{};
  for (size_t wanted = 1; wanted != 0;) {
    if (out.pos == out.size) {
      if (out.size > kLargestMessage) throw Error("{}: it holds more than 1 GiB of counts", name);
      message.resize(std::min(2 * (out.size + frame.size()) + 1, kLargestMessage + 1));
      out = {message.data(), message.size(), out.pos};
    } else if (in.pos == in.size) {
      throw cut_counts(name);
    }
    wanted = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(wanted) != 0) throw damaged_counts(name, ZSTD_getErrorName(wanted));
  }
  if (in.pos != in.size) throw damaged_counts(name, "more bytes follow its end");
  message.resize(out.pos);
  return message;
}

}  // namespace

bool is_counts_file(const std::string& path) {
  struct stat status{};
  if (path == "-" || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return false;
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, kCountsMagic.size()> start{};
  const ssize_t size = file ? read(file.get(), start.data(), start.size()) : 0;
  return size > 0 && kCountsMagic.starts_with(std::string_view(start.data(), size));
}

CountSet read_counts(const std::string& path) {
  const InputFile file(path);
  const Bytes bytes = file.bytes();
  if (!kCountsMagic.starts_with(as_text(bytes).substr(0, kCountsMagic.size())))
    throw Error("{}: not a counts file", path);
  if (bytes.size() <= kCountsHeaderSize) throw cut_counts(path);
  const auto version = load<uint32_t>(&bytes[kCountsMagic.size()]);
  if (version != kCountsVersion) {
    throw Error("{}: the counts file has version {}, and this release reads only version {}", path,
                version, kCountsVersion);
  }
  return decode_counts(unpack_message(bytes.subspan(kCountsHeaderSize), path), path);
}

std::string counts_bytes(const CountSet& counts) {
  const std::string message = encode_counts(counts);
  if (message.size() > kLargestMessage) {
    throw Error("a counts file holds at most 1 GiB before compression; choose with --binary");
  }
  const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                     ZSTD_freeCCtx);
  if (context == nullptr) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(context.get(), ZSTD_c_checksumFlag, 1);
  std::string bytes(kCountsMagic);
  bytes.append(reinterpret_cast<const char*>(&kCountsVersion), sizeof kCountsVersion);
  const size_t room = ZSTD_compressBound(message.size());
  bytes.resize(kCountsHeaderSize + room);
  const size_t size = ZSTD_compress2(context.get(), &bytes[kCountsHeaderSize], room, message.data(),
                                     message.size());
  if (ZSTD_isError(size) != 0) throw Error("cannot compress counts: {}", ZSTD_getErrorName(size));
  bytes.resize(kCountsHeaderSize + size);
  return bytes;
}

std::string encode_counts(const CountSet& counts) {
  std::string message;
  pbf_writer out(message);
  for (const auto& [key, binary] : counts.binaries)
    out.add_bytes(kBinaryField, encode_binary(key, binary));
  return message;
}

CountSet decode_counts(std::string_view message, std::string_view name) {
  CountSet counts;
  try {
    for (pbf_reader in(message.data(), message.size()); in.next();) {
      require(in.tag() == kBinaryField, "it has an unknown field");
      decode_binary(take_bytes(in), counts);
    }
  } catch (const protozero::exception&) {
    throw damaged_counts(name, "a field is malformed");
  } catch (const Error& error) {
    throw damaged_counts(name, error.what());
  }
  return counts;
}

}  // namespace branchline::query::counts
