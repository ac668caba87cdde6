#include "formats/spe/format.h"

#include <algorithm>
#include <array>
#include <cstdlib>

#include "base/error.h"
#include "base/text.h"
#include "formats/spe/listing.h"
#include "formats/spe/protocol.h"
#include "input/streams.h"

namespace branchline::formats::spe {
namespace {

// Version 1 of the AUXTRACE_INFO record has no version: only the PMU's type, and one more word.
constexpr size_t kVersion1Words = 2;
// Version 2 has a header, and then a block for each CPU.
enum HeaderWord : uint8_t { kVersion, kHeaderSize, kPmuType, kCpuCount, kHeaderWords };
enum CpuWord : uint8_t { kMagic, kCpu, kValueCount, kMidr };

// Returns the PMU's type.
uint64_t read_info(const perfdata::Recording& recording, const input::Survey& survey,
                   Config& config) {
  std::span<const uint64_t> words = survey.info->words;
  const auto refuse = [&](std::string_view problem) {
    return file_error(recording.name(), survey.info->offset,
                      fmt::format("the SPE description {}", problem));
  };
  if (words.size() == kVersion1Words) {
    const std::string cpuid(recording.features().cpuid);
    config.usual_coding = source_coding_of(std::strtoull(cpuid.c_str(), nullptr, 16), 1);
    return words[0];
  }
  if (words.size() < kHeaderWords) throw refuse("is too short");
  const auto header = words;
  if (header[kVersion] != 2) throw refuse(fmt::format("has unknown version {}", header[kVersion]));
  if (header[kHeaderSize] < kHeaderWords || header[kHeaderSize] > words.size()) {
    throw refuse("has an impossible size");
  }
  words = words.subspan(header[kHeaderSize]);
  for (uint64_t count = header[kCpuCount]; count != 0; --count) {
    if (words.size() <= kMidr || words[kValueCount] == 0 ||
        words[kValueCount] > words.size() - kMidr) {
      throw refuse("ends before its last CPU");
    }
    config.codings[static_cast<int32_t>(words[kCpu])] = source_coding_of(words[kMidr], 2);
    words = words.subspan(kMidr + words[kValueCount]);
  }
  // A thread's buffer does not tell its CPU, which matters only if the cores differ.
  const auto& codings = config.codings;
  const auto like_first = [&](const auto& cpu) { return cpu.second == codings.begin()->second; };
  if (!codings.empty() && std::all_of(codings.begin(), codings.end(), like_first)) {
    config.usual_coding = codings.begin()->second;
  }
  return header[kPmuType];
}

input::TraceSource read_source(const perfdata::Recording& recording, const input::Survey& survey,
                               bool ignore_time) {
  Config config;
  input::TraceSource source{.content = input::TraceSource::Content::kOperations};
  source.event =
      input::traced_event(recording, survey, read_info(recording, survey, config), "SPE");
  source.per_cpu = true;
  const auto has_time = [](const perfdata::Event& event) { return event.has(PERF_SAMPLE_TIME); };
  source.timeless =
      ignore_time || std::none_of(recording.events().begin(), recording.events().end(), has_time);
  if (const auto& clock = survey.time_conversion;
      clock && clock->multiplier != 0 && clock->shift < 64) {
    source.scale = {clock->shift, clock->multiplier, clock->zero};
    if (clock->extended && clock->is_short) {
      config.counter_start = clock->cycles;
      config.counter_mask = clock->mask;
    }
  }

  source.streams =
      input::build_streams(survey, source, {.switch_source = input::SwitchSource::kCpuWide});
  // Until a record or a packet says otherwise, a CPU runs the thread that its buffer names.
  std::map<int32_t, int32_t> first_tids;
  for (const auto& [index, queue] : survey.queues) first_tids.emplace(queue.cpu, queue.tid);
  for (trace::Stream& stream : source.streams) {
    if (stream.cpu >= 0) stream.first_thread.tid = first_tids[stream.cpu];
    for (trace::Span& span : stream.spans) {
      if (span.owner.tid == -1) span.owner = stream.first_thread;
      span.moment = survey.record_count;  // perf leaves untimed records to the end
    }
  }
  source.protocol = make_protocol(std::move(config));
  return source;
}

input::FoundTrace open(const perfdata::Recording& recording, const input::Survey& survey,
                       const input::SourceOptions& options, Warnings& /*warnings*/) {
  input::FoundTrace found{.list_packets = list_packets};
  if (options.decode) found.source = read_source(recording, survey, options.ignore_time);
  return found;
}

// Version 1, of two words, is in the layout of perf 6.1, and version 2 in that of later releases.
void append_description(std::string& out, input::Description words, bool /*swapped*/) {
  static constexpr std::array kHeader = {"Header version", "Header size", "PMU type v2",
                                         "CPU number"};
  static constexpr std::array kPerCpu = {"Magic",    "CPU #",        "Num of params", "MIDR",
                                         "PMU Type", "Min Interval", "Event Filter"};
  static constexpr std::array kInHex = {true, false, false, true, false, false, true};
  constexpr size_t kFixedWords = 3;  // the last of them counts the rest
  if (words.size() == 2) append(out, "  PMU Type           {}\n", words[0]);
  if (words.size() < kHeader.size()) return;
  for (size_t i = 0; i < kHeader.size(); ++i) append(out, "  {:<19}:{}\n", kHeader[i], words[i]);
  words = words.subspan(std::min(words[1], words.size()));
  while (words.size() >= kFixedWords) {
    const size_t size = kFixedWords + std::min(words[kFixedWords - 1], words.size() - kFixedWords);
    for (size_t i = 0; i < std::min(size, kPerCpu.size()); ++i) {
      append(out, "    {:<17}:{}\n", kPerCpu[i],
             kInHex[i] ? fmt::format("{:#x}", words[i])
                       : std::to_string(static_cast<int64_t>(words[i])));
    }
    words = words.subspan(size);
  }
}

}  // namespace

constinit const input::Format kFormat = {
    .type = perfdata::AuxtraceType::kArmSpe,
    .architecture = files::Origin::Architecture::kArm,
    .open = open,
    .append_description = append_description,
    .machine = [](input::Description /*words*/) { return std::string_view("aarch64"); },
};

}  // namespace branchline::formats::spe
