#include "query/counts/binary_counts.h"

#include <elf.h>
#include <lzma.h>

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace branchline::query::counts {

Build Build::with_id(std::string_view build_id) {
  constexpr std::string_view kZeros("\0\0\0\0", 4);
  while (build_id.size() > kZeros.size() && build_id.ends_with(kZeros))
    build_id.remove_suffix(kZeros.size());
  return {std::string(build_id)};
}

// The checksum leaves out the ELF header, so that stripping does not change it.
Build Build::of(const files::Binary& binary) {
  if (!binary.build_id().empty()) return with_id(binary.build_id());
  const Bytes file = binary.bytes();
  Build build;
  for (const files::Segment& segment : binary.segments()) {
    const uint64_t end = std::min<uint64_t>(segment.file_offset + segment.file_size, file.size());
    const uint64_t start = std::max<uint64_t>(segment.file_offset, sizeof(Elf64_Ehdr));
    if (segment.executable && start < end)
      build.checksum = lzma_crc64(&file[start], end - start, build.checksum);
  }
  return build;
}

std::string Build::name() const {
  return id.empty() ? fmt::format("code-{:016x}", checksum) : hex_digits(id);
}

std::string Build::described() const {
  return id.empty() ? "no build ID" : "build ID " + hex_digits(id);
}

// It leaves room to add two such sets, so no sum can wrap round unseen.
void BinaryCounts::check_size(uint64_t weight) const {
  constexpr int kBits = 62;
  uint64_t room = (uint64_t{1} << kBits) / weight;
  const auto take = [&](uint64_t count) {
    if (count > room)
      throw Error("the counts of {} add up to more than 2^{}", printable(path), kBits);
    room -= count;
  };
  for (unsigned number = 0; number < kLists; ++number) {
    for (const Edge& edge : list(number)) take(edge.count);
  }
  for (const auto& [from, names] : callees) {
    for (const auto& [name, count] : names) take(count);
  }
}

void BinaryCounts::add(BinaryCounts other) {
  path = sources == 0 ? other.path : std::min(path, other.path);
  sources |= other.sources;
  lacks |= other.lacks;
  for (const auto& [from, names] : other.callees) {
    for (const auto& [name, count] : names) callees[from][name] += count;
  }
  contexts.add(other.contexts);
  first_calls.add(other.first_calls);
  BranchCounts::add(std::move(other));
  check_size();
}

void BinaryCounts::multiply(uint64_t weight) {
  if (weight == 1) return;
  check_size(weight);
  for (unsigned number = 0; number < kLists; ++number) {
    for (Edge& edge : list(number)) edge.count *= weight;
  }
  for (auto& [from, names] : callees) {
    for (auto& [name, count] : names) count *= weight;
  }
  contexts.multiply(weight);
  first_calls.multiply(weight);
}

void CountSet::add(const Key& key, BinaryCounts counts) {
  const auto known = binaries.find(key);
  if (known != binaries.end()) return known->second.add(std::move(counts));
  binaries.emplace(key, std::move(counts));
}

void CountSet::add(CountSet other) {
  for (auto& [key, counts] : other.binaries) add(key, std::move(counts));
}

void CountSet::multiply(uint64_t weight) {
  for (auto& [key, counts] : binaries) counts.multiply(weight);
}

bool CountSet::has(const Build& build) const {
  const auto first = binaries.lower_bound({build});
  return first != binaries.end() && first->first.build == build;
}

}  // namespace branchline::query::counts
