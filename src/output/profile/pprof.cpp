// The numbers of the fields are those of pprof's profile.proto.

#include "output/profile/pprof.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <array>
#include <map>
#include <protozero/pbf_writer.hpp>
#include <unordered_map>

#include "base/error.h"
#include "base/text.h"
#include "output/profile/context_budget.h"
#include "output/profile/executed.h"
#include "symbols/demangle.h"
#include "symbols/source_lines.h"

namespace branchline::output::profile {
namespace {

using protozero::pbf_writer;
using query::contexts::ContextCounts;
using query::contexts::ContextTree;

enum ProfileField : uint32_t {
  kSampleType = 1,
  kSample,
  kMapping,
  kLocation,
  kFunction,
  kString,
  kPeriodType = 11,
  kPeriod,
  kDefaultSampleType = 14,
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

class PprofBuilder {
 public:
  PprofBuilder(const Target& target, bool has_times) : target_(target), has_times_(has_times) {
    string_id("");
    const std::string unit = message({string_id("instructions"), string_id("count")});
    profile_.add_message(kSampleType, unit);
    if (has_times) {
      profile_.add_message(kSampleType, message({string_id("time"), string_id("nanoseconds")}));
      profile_.add_uint64(kDefaultSampleType, string_id("instructions"));
    }
    profile_.add_message(kPeriodType, unit);
    profile_.add_uint64(kPeriod, 1);
  }

  // `stack` has locations, innermost first.
  void add_sample(std::span<const uint64_t> stack, uint64_t instructions, uint64_t time) {
    const std::array values = {std::min<uint64_t>(instructions, INT64_MAX),
                               std::min<uint64_t>(time, INT64_MAX)};
    pbf_writer sample(profile_, kSample);
    sample.add_packed_uint64(1, stack.begin(), stack.end());
    sample.add_packed_uint64(2, values.begin(), values.begin() + (has_times_ ? 2 : 1));
  }

  uint64_t location_at(uint64_t offset) {
    const auto [entry, is_new] = placed_.try_emplace(offset);
    if (!is_new) return entry->second;
    std::vector<symbols::SourceFrame> frames = target_.source_lines().frames_at(offset);
    if (const auto* symbol = target_.functions().at(offset).function) {
      if (frames.empty()) frames.push_back({.at = target_.source_lines().line_at(offset)});
      frames.back().name = symbol->name;  // DWARF may lack the scope and the parameters
    }
    return entry->second = add_location(mapping_id(offset), target_.address_of(offset), frames);
  }

  // For a function of another file. The name must outlive the builder.
  uint64_t location_named(std::string_view name) {
    const auto [entry, is_new] = named_.try_emplace(name);
    if (is_new) entry->second = add_location(0, 0, std::array{symbols::SourceFrame{name}});
    return entry->second;
  }

  const std::string& bytes() const { return bytes_; }

 private:
  uint64_t add_location(uint64_t mapping, uint64_t address,
                        std::span<const symbols::SourceFrame> frames) {
    constexpr uint32_t kLine = 4;
    std::string location = message({++locations_, mapping, address});
    for (const symbols::SourceFrame& frame : frames) {
      pbf_writer(location).add_message(kLine, message({function_id(frame), frame.at.line}));
    }
    profile_.add_message(kLocation, location);
    return locations_;
  }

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

  uint64_t mapping_id(uint64_t offset) {
    for (const files::Segment& segment : target_.image().segments()) {
      if (offset - segment.file_offset >= segment.file_size) continue;
      const auto [entry, is_new] = mappings_.try_emplace(&segment, mappings_.size() + 1);
      if (!is_new) return entry->second;
      const uint64_t has_lines = target_.source_lines().empty() ? 0 : 1;
      profile_.add_message(
          kMapping,
          message({entry->second, segment.address, segment.address + segment.file_size,
                   segment.file_offset, string_id(target_.image().file().path),
                   string_id(hex_digits(target_.build_id())), !target_.symbols().empty() ? 1U : 0U,
                   has_lines, has_lines, has_lines}));
      return entry->second;
    }
    return 0;
  }

  const Target& target_;
  bool has_times_;
  std::string bytes_;
  pbf_writer profile_{bytes_};
  std::unordered_map<std::string, uint64_t> strings_;
  std::map<std::pair<std::string_view, std::string_view>, uint64_t> functions_;
  std::map<const files::Segment*, uint64_t> mappings_;
  std::unordered_map<uint64_t, uint64_t> placed_;
  std::unordered_map<std::string_view, uint64_t> named_;
  uint64_t locations_ = 0;
};

// Makes a sample of each instruction in each context.
class PprofSamples {
 public:
  PprofSamples(const Executed& executed, const ContextCounts& contexts, PprofBuilder& builder)
      : target_(executed.target),
        contexts_(contexts),
        builder_(builder),
        left_(executed.instructions) {}

  // Trace tells when a function was entered and left, so its instructions share that time evenly.
  void add_context(ContextTree::Node node) {
    const query::contexts::Tally& tally = contexts_.tally(node);
    if (tally.code.empty()) return;
    std::vector<std::pair<uint64_t, uint64_t>> own;
    long double total = 0;
    for (const auto& [start, end, count] : tally.code) {
      auto at = std::ranges::lower_bound(left_, std::pair<uint64_t, uint64_t>(start, 0));
      for (; at != left_.end() && at->first < end; ++at) {
        own.emplace_back(at->first, count);
        at->second -= std::min(at->second, count);
        total += count;
      }
    }
    std::vector<uint64_t> stack = stack_of(node);
    // A stub runs in the context of the function that called it.
    const uint64_t function = contexts_.tree().call(node).function;
    const bool may_call_stubs = function != kOutside && !target_.is_in_plt(function);
    long double passed = 0;
    uint64_t time = 0;
    for (const auto& [offset, count] : own) {
      passed += count;
      const uint64_t before =
          std::exchange(time, static_cast<uint64_t>(passed / total * tally.time));
      const bool is_stub = may_call_stubs && target_.is_in_plt(offset);
      stack[1] = builder_.location_at(is_stub ? function : offset);
      if (is_stub) stack[0] = builder_.location_at(offset);
      builder_.add_sample(std::span(stack).subspan(is_stub ? 0 : 1), count, time - before);
    }
  }

  // That of inputs without contexts.
  void add_rest() {
    for (const auto& [offset, count] : left_) {
      if (count != 0) builder_.add_sample(std::array{builder_.location_at(offset)}, count, 0);
    }
  }

 private:
  // Its first two places are left for a stub and the instruction.
  std::vector<uint64_t> stack_of(ContextTree::Node node) {
    const ContextTree& tree = contexts_.tree();
    std::vector<uint64_t> stack = {0, 0};
    for (; tree.parent(node) != ContextTree::kRoot; node = tree.parent(node)) {
      const query::contexts::Call& caller = tree.call(tree.parent(node));
      const std::string_view name = caller.name;
      const uint64_t site = tree.call(node).site;
      const uint64_t place = site != kOutside ? site : caller.function;
      stack.push_back(place != kOutside
                          ? builder_.location_at(place)
                          : builder_.location_named(name.substr(0, name.find('@', 1))));
    }
    return stack;
  }

  const Target& target_;
  const ContextCounts& contexts_;
  PprofBuilder& builder_;
  std::vector<std::pair<uint64_t, uint64_t>> left_;  // by offset: the count that has no sample yet
};

Profile pprof_of(const Request& request) {
  const Executed executed(request.ran, request.target);
  const ContextCounts contexts = request.ran.contexts.trimmed(context_budget(request.settings));
  const std::vector<ContextTree::Node> order = contexts.tree().in_order();
  PprofBuilder builder(request.target, std::ranges::any_of(order, [&](ContextTree::Node node) {
                         return contexts.tally(node).time != 0;
                       }));
  PprofSamples samples(executed, contexts, builder);
  for (const ContextTree::Node node : order) samples.add_context(node);
  samples.add_rest();
  return {gzip(builder.bytes())};
}

constexpr std::array kPprofSettings = {kMaxContexts};

}  // namespace

const Format kPprof = {.name = "pprof",
                       .help = "instructions and time by function and line, with callers",
                       .extension = "pb.gz",
                       .is_text = false,
                       .settings = kPprofSettings,
                       .needs = always < needs::kCode | needs::kContextsIfAny >,
                       .write = pprof_of};

}  // namespace branchline::output::profile
