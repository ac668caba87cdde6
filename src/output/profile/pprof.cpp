// The numbers of the fields are those of pprof's profile.proto.

#define ZLIB_CONST
#include <zlib.h>

#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/formats.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::output::profile {
namespace {

using protozero::pbf_writer;

enum ProfileField : uint32_t {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kString,
  kPeriodType = 11,
  kPeriod,
};

std::string gzip(const std::string& bytes) {
  constexpr int kWithGzipHeader = 16;
  constexpr int kDefaultMemoryLevel = 8;
  z_stream stream{};
  if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, MAX_WBITS + kWithGzipHeader,
                   kDefaultMemoryLevel, Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
  std::string packed(deflateBound(&stream, bytes.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream.avail_in = bytes.size();
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = packed.size();
  const int status = deflate(&stream, Z_FINISH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  if (status != Z_STREAM_END) throw Error("cannot compress the profile");
  return packed;
}

// Most of its messages are numbers in consecutive fields.
std::string message(std::initializer_list<uint64_t> numbers) {
  std::string bytes;
  pbf_writer writer(bytes);
  uint32_t field = 0;
  for (const uint64_t number : numbers) writer.add_uint64(++field, number);
  return bytes;
}

class Builder {
 public:
  explicit Builder(const Target& target) : target_(target) {
    string_id("");
    const std::string unit = message({string_id("instructions"), string_id("count")});
    profile_.add_message(kSampleType, unit);
    profile_.add_message(kPeriodType, unit);
    profile_.add_uint64(kPeriod, 1);
  }

  void add_instruction(uint64_t offset, uint64_t count) {
    constexpr uint32_t kLine = 4;
    const uint64_t mapping = mapping_id(offset);
    std::string location = message({++locations_, mapping, target_.address_of(offset)});
    std::vector<symbols::SourceFrame> frames = target_.source_lines().frames_at(offset);
    if (const auto* symbol = target_.functions().at(offset).function) {
      if (frames.empty()) frames.push_back({.at = target_.source_lines().line_at(offset)});
      frames.back().name = symbol->name;  // DWARF may lack the scope and the parameters
    }
    for (const symbols::SourceFrame& frame : frames) {
      pbf_writer(location).add_message(kLine, message({function_id(frame), frame.at.line}));
    }
    profile_.add_message(kLocation, location);
    profile_.add_message(kSample, message({locations_, count}));
  }

  const std::string& bytes() const { return bytes_; }

 private:
  uint64_t string_id(const std::string& text) {
    const auto [entry, is_new] = strings_.try_emplace(text, strings_.size());
    if (is_new) profile_.add_string(kString, printable(text));
    return entry->second;
  }

  uint64_t function_id(const symbols::SourceFrame& frame) {
    const auto [entry, is_new] =
        functions_.try_emplace({frame.name, frame.at.file}, functions_.size() + 1);
    if (is_new) {
      profile_.add_message(kFunction,
                           message({entry->second, string_id(symbols::demangle(frame.name)),
                                    string_id(std::string(frame.name)),
                                    string_id(std::string(frame.at.file)), frame.declared_line}));
    }
    return entry->second;
  }

  // Offsets only rise, so a segment is never come back to.
  uint64_t mapping_id(uint64_t offset) {
    if (offset < mapping_end_) return mappings_;
    for (const files::Segment& segment : target_.image().segments()) {
      if (offset - segment.file_offset >= segment.file_size) continue;
      const uint64_t has_lines = target_.source_lines().empty() ? 0 : 1;
      profile_.add_message(
          kMapping,
          message({++mappings_, segment.address, segment.address + segment.file_size,
                   segment.file_offset, string_id(target_.image().file().path),
                   string_id(hex_digits(target_.build_id())), !target_.symbols().empty() ? 1U : 0U,
                   has_lines, has_lines, has_lines}));
      mapping_end_ = segment.file_offset + segment.file_size;
      return mappings_;
    }
    return 0;
  }

  const Target& target_;
  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::unordered_map<std::string, uint64_t> strings_;
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> functions_;
  uint64_t locations_ = 0;
  uint64_t mappings_ = 0;
  uint64_t mapping_end_ = 0;
};

}  // namespace

std::string pprof_bytes(const Executed& executed, Warnings&) {
  Builder builder(executed.target);
  for (const auto& [offset, count] : executed.instructions) {
    builder.add_instruction(offset, count);
  }
  return gzip(builder.bytes());
}

}  // namespace branchline::output::profile
