// A header lists the sections. All numbers in those are ULEB128.

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <protozero/varint.hpp>
#include <unordered_map>

#include "output/profile/llvm_files.h"

namespace branchline::output::profile {
namespace {

void put_numbers(std::string& bytes, std::initializer_list<uint64_t> numbers) {
  for (const uint64_t number : numbers) protozero::write_varint(std::back_inserter(bytes), number);
}

// Tells clang which counts are hot: for each share of all counts, the least that it takes in.
class Summary {
 public:
  explicit Summary(const LlvmProfile& profile) {
    SampleProfile merged;
    if (profile.has_contexts) {
      for (const auto& [name, samples] : profile.functions) merge_contexts(name, samples, merged);
    }
    for (const auto& [name, samples] : profile.has_contexts ? merged : profile.functions) {
      ++functions_;
      most_entries_ = std::max(most_entries_, samples.entries);
      add(samples);
    }
    std::ranges::sort(counts_, std::greater());
  }

  std::string bytes() const {
    constexpr uint64_t kWhole = 1'000'000;
    constexpr std::array<uint64_t, 16> kShares = {10000,  100000, 200000, 300000, 400000, 500000,
                                                  600000, 700000, 800000, 900000, 950000, 990000,
                                                  999000, 999900, 999990, 999999};
    std::string bytes;
    put_numbers(bytes, {total_, counts_.empty() ? 0 : counts_[0], most_entries_, counts_.size(),
                        functions_, kShares.size()});
    size_t taken = 0;
    uint64_t sum = 0;
    uint64_t least = 0;
    for (const uint64_t share : kShares) {
      const uint64_t wanted = total_ / kWhole * share + total_ % kWhole * share / kWhole;
      while (taken != counts_.size() && (sum < wanted || (taken != 0 && counts_[taken] == least))) {
        sum += least = counts_[taken++];
      }
      put_numbers(bytes, {share, least, taken});
    }
    return bytes;
  }

 private:
  // Or else a function would look the colder, the more contexts it has.
  static void merge_contexts(std::string_view name, const Samples& samples, SampleProfile& merged) {
    Samples& sum = merged[name];
    sum.entries += samples.entries;
    for (const auto& [line, body] : samples.lines) sum.lines[line].count += body.count;
    for (const auto& [call, callee] : samples.inlined) merge_contexts(call.second, callee, merged);
  }

  void add(const Samples& samples) {
    for (const auto& [line, body] : samples.lines) {
      counts_.push_back(body.count);
      total_ += body.count;
    }
    for (const auto& [call, callee] : samples.inlined) add(callee);
  }

  std::vector<uint64_t> counts_;
  uint64_t total_ = 0;
  uint64_t functions_ = 0;
  uint64_t most_entries_ = 0;
};

class Extbinary {
 public:
  explicit Extbinary(const LlvmProfile& profile) : profile_(profile) {
    for (const auto& [name, samples] : profile.functions) add_record(name, samples, {}, 0);
  }

  std::string bytes() const {
    constexpr uint64_t kMagic = 0x5350524f46343204;
    constexpr uint64_t kVersion = 103;
    struct Section {
      uint64_t type;
      uint64_t flags;
      std::string bytes;
    };
    const bool has_contexts = profile_.has_contexts;
    const bool has_unique_names = names_.find(".__uniq.") != names_.npos;
    std::string never_ran;
    for (const std::string_view name : profile_.never_ran) never_ran.append(name) += '\0';
    std::vector<Section> sections = {
        {kSummary, has_contexts ? kHasContexts : 0, Summary(profile_).bytes()},
        {kNames, has_unique_names ? kHasUniqueNames : 0, counted(name_numbers_.size(), names_)},
        {kContexts, 0, counted(has_contexts ? records_ : 0, contexts_)},
        {kOffsets, has_contexts ? kCalleesFollowCallers : 0, counted(records_, offsets_)},
        {kRecords, 0, bodies_},
        {kSymbols, 0, std::move(never_ran)},
        {kMetadata, (profile_.has_probes ? kHasProbes : 0) | (has_contexts ? kHasAttributes : 0),
         profile_.has_probes || has_contexts ? metadata_ : ""}};

    std::string bytes;
    put_numbers(bytes, {kMagic, kVersion});
    const auto put_word = [&bytes](uint64_t word) {
      for (int shift = 0; shift < 64; shift += 8) bytes += static_cast<char>(word >> shift);
    };
    put_word(sections.size());
    uint64_t offset = bytes.size() + sections.size() * 4 * sizeof(uint64_t);
    for (const Section& section : sections) {
      for (const uint64_t word :
           {section.type, section.flags << 32, offset, section.bytes.size()}) {
        put_word(word);
      }
      offset += section.bytes.size();
    }
    for (const Section& section : sections) bytes += section.bytes;
    return bytes;
  }

 private:
  enum Type : uint8_t {
    kSummary = 1,
    kNames,
    kSymbols,
    kOffsets,
    kMetadata,
    kContexts,
    kRecords = 32
  };
  // Each type has flags of its own.
  static constexpr uint64_t kHasContexts = 2;
  static constexpr uint64_t kHasUniqueNames = 4;
  static constexpr uint64_t kCalleesFollowCallers = 1;
  static constexpr uint64_t kHasProbes = 1;
  static constexpr uint64_t kHasAttributes = 2;

  static std::string counted(uint64_t count, const std::string& items) {
    std::string bytes;
    put_numbers(bytes, {count});
    return bytes + items;
  }

  uint64_t number_of(std::string_view name) {
    name = name.substr(0, name.find('\0'));
    const auto [entry, is_new] = name_numbers_.try_emplace(name, name_numbers_.size());
    if (is_new) names_.append(name) += '\0';
    return entry->second;
  }

  // A function, or a context with the frames of its callers.
  void add_record(std::string_view name, const Samples& samples, const std::string& callers,
                  uint64_t depth) {
    const uint64_t key = profile_.has_contexts ? records_ : number_of(name);
    ++records_;
    put_numbers(offsets_, {key, bodies_.size()});
    put_numbers(bodies_, {samples.entries});
    add_body(key, samples);
    if (!profile_.has_contexts) return;
    contexts_ += counted(depth + 1, callers);
    put_numbers(contexts_, {number_of(name), 0, 0});
    for (const auto& [call, callee] : samples.inlined) {
      std::string frames = callers;
      put_numbers(frames, {number_of(name), call.first.offset, call.first.discriminator});
      add_record(call.second, callee, frames, depth + 1);
    }
  }

  void add_body(uint64_t key, const Samples& samples) {
    put_numbers(bodies_, {key, samples.total, samples.lines.size()});
    for (const auto& [line, body] : samples.lines) {
      put_numbers(bodies_, {line.offset, line.discriminator, body.count, body.callees.size()});
      for (const auto& [name, count] : body.callees) put_numbers(bodies_, {number_of(name), count});
    }
    put_numbers(metadata_, {key});
    if (profile_.has_probes) put_numbers(metadata_, {samples.checksum});
    if (profile_.has_contexts) {
      put_numbers(bodies_, {0});
      return put_numbers(metadata_, {samples.was_inlined ? 1U : 0U});
    }
    put_numbers(bodies_, {samples.inlined.size()});
    put_numbers(metadata_, {samples.inlined.size()});
    for (const auto& [call, callee] : samples.inlined) {
      put_numbers(bodies_, {call.first.offset, call.first.discriminator});
      put_numbers(metadata_, {call.first.offset, call.first.discriminator});
      add_body(number_of(call.second), callee);
    }
  }

  const LlvmProfile& profile_;
  std::unordered_map<std::string_view, uint64_t> name_numbers_;
  uint64_t records_ = 0;
  std::string names_;
  std::string contexts_;
  std::string offsets_;
  std::string bodies_;
  std::string metadata_;
};

}  // namespace

std::string llvm_extbinary(const LlvmProfile& profile) { return Extbinary(profile).bytes(); }

}  // namespace branchline::output::profile
