// What GCC reads with -fauto-profile: version 2 of the format for GCC 12 to 15, and then version 3.

#include <algorithm>
#include <array>

#include "base/error.h"
#include "output/profile/formats.h"
#include "output/profile/samples.h"

namespace branchline::output::profile {
namespace {

constexpr unsigned kOldestGcc = 12;                       // before it, strings were padded to words
constexpr uint64_t kLargestGccCount = uint64_t{1} << 50;  // of 60 bits, it keeps 10 for sums

class GcovWriter {
 public:
  explicit GcovWriter(bool is_version_3) : is_version_3_(is_version_3) {}

  std::string file(const SampleProfile& profile) {
    constexpr uint32_t kMagic = 0x67636461;
    constexpr uint32_t kFunctions = 0xac000000, kModules = 0xae000000;
    index_of("");
    add<uint32_t>(kFunctions, 0, profile.size());
    for (const auto& [name, samples] : profile) {
      add<uint64_t>(samples.entries);
      if (is_version_3_) add<uint64_t>(0);  // when it first ran, which counts do not tell
      add_function(name, samples);
    }
    add<uint32_t>(kModules, 0, 0);

    const std::string body = std::exchange(bytes_, {});
    add<uint32_t>(kMagic, is_version_3_ ? 3 : 2, 0);
    if (is_version_3_) add_summary(profile);
    add_names();
    return bytes_ + body;
  }

 private:
  template <typename Word>
  void add(auto... values) {
    for (const Word word : {static_cast<Word>(values)...}) {
      bytes_.append(reinterpret_cast<const char*>(&word), sizeof word);
    }
  }

  size_t index_of(std::string_view name) {
    const auto [entry, is_new] = indexes_.try_emplace(name, names_.size());
    if (is_new) names_.push_back(name);
    return entry->second;
  }

  void add_line(const Samples::Line& line) {
    add<uint32_t>(line.offset << 16 | (line.discriminator & 0xffff));
  }

  void add_function(std::string_view name, const Samples& samples) {
    constexpr uint32_t kCallTarget = 7;
    add<uint32_t>(index_of(name), samples.lines.size(), samples.inlined.size());
    for (const auto& [line, body] : samples.lines) {
      add_line(line);
      add<uint32_t>(body.callees.size());
      add<uint64_t>(body.count);
      counts_.push_back(body.count);
      for (const auto& [callee, count] : body.callees) {
        add<uint32_t>(kCallTarget);
        add<uint64_t>(index_of(callee), count);
      }
    }
    for (const auto& [call, callee] : samples.inlined) {
      add_line(call.first);
      add_function(call.second, callee);
    }
  }

  // For each share of the total, in millionths: the least count among the hottest lines that make
  // up that share, and their number. GCC takes its threshold for hot code from there.
  void add_summary(const SampleProfile& profile) {
    constexpr uint32_t kSummary = 0xa8000000;
    constexpr std::array kShares = {10000,  100000, 200000, 300000, 400000, 500000, 600000, 700000,
                                    800000, 900000, 950000, 990000, 999000, 999900, 999990, 999999};
    std::ranges::sort(counts_, std::greater());
    uint64_t total = 0;
    for (const uint64_t count : counts_) total += count;
    uint64_t most_entries = 0;
    for (const auto& [name, samples] : profile)
      most_entries = std::max(most_entries, samples.entries);
    add<uint32_t>(kSummary);
    add<uint64_t>(total, counts_.empty() ? 0 : counts_[0], most_entries, counts_.size(),
                  profile.size(), kShares.size());
    uint64_t sum = 0;
    size_t taken = 0;
    for (const int share : kShares) {
      while (taken < counts_.size() && sum < total * (share / 1e6)) sum += counts_[taken++];
      add<uint32_t>(share);
      add<uint64_t>(taken != 0 ? counts_[taken - 1] : 0, taken);
    }
  }

  void add_names() {
    constexpr uint32_t kNames = 0xaa000000, kAnyFile = UINT32_MAX;
    add<uint32_t>(kNames, 0);
    // Version 3 may give each name a file, but GCC merges namesakes all the same.
    if (is_version_3_) add<uint32_t>(0);
    add<uint32_t>(names_.size());
    for (const std::string_view name : names_) {
      add<uint32_t>(name.size() + 1);
      bytes_.append(name).push_back('\0');
      if (is_version_3_) add<uint32_t>(kAnyFile);
    }
  }

  bool is_version_3_;
  std::string bytes_;
  std::vector<std::string_view> names_;
  std::map<std::string_view, size_t> indexes_;
  std::vector<uint64_t> counts_;
};

}  // namespace

std::string gcc_bytes(const Executed& executed, Warnings& warnings) {
  const Survey survey(executed);
  const unsigned version = survey.gcc_version();
  if (version != 0 && version < kOldestGcc) {
    throw Error(
        "{} was built with GCC {}, which cannot read this profile; use --format autofdo and "
        "create_gcov for it",
        executed.target.name(), version);
  }
  const Compiler reader{Compiler::Family::kGcc, std::max(version, kOldestGcc)};
  return GcovWriter(reader.reads_gcov_3())
      .file(sample_profile(executed, survey, reader, kLargestGccCount, warnings));
}

}  // namespace branchline::output::profile
