#include "record/pmu.h"

#include <algorithm>
#include <array>
#include <bit>

#include "base/error.h"
#include "base/option_values.h"
#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

constexpr std::array<std::string_view, 5> kWordNames = {"config", "config1", "config2", "config3",
                                                        "config4"};

uint64_t word_of(const Attr& attr, size_t word) {
  return std::array<uint64_t, kWordNames.size()>{
      attr.config, attr.config1, attr.config2, attr.later_configs[0], attr.later_configs[1]}[word];
}

void set_word(Attr& attr, size_t word, uint64_t value) {
  switch (word) {
    case 0: attr.config = value; break;
    case 1: attr.config1 = value; break;
    case 2: attr.config2 = value; break;
    default: attr.later_configs.at(word - 3) = value;
  }
}

}  // namespace

std::string_view TermField::word_name() const { return kWordNames[word]; }

uint64_t TermField::most() const {
  return mask == 0 ? 0 : UINT64_MAX >> (64 - std::popcount(mask));
}

// The bits of a field need not be next to each other.
uint64_t TermField::get(const Attr& attr) const {
  uint64_t value = 0;
  for (uint64_t rest = mask, bit = 1; rest != 0; rest &= rest - 1, bit <<= 1) {
    if ((word_of(attr, word) & rest & -rest) != 0) value |= bit;
  }
  return value;
}

void TermField::set(Attr& attr, uint64_t value) const {
  uint64_t bits = word_of(attr, word) & ~mask;
  for (uint64_t rest = mask; rest != 0; rest &= rest - 1, value >>= 1) {
    if ((value & 1) != 0) bits |= rest & -rest;
  }
  set_word(attr, word, bits);
}

std::vector<Pmu> Pmu::all() {
  const std::string devices = sysfs_path("bus/event_source/devices/");
  std::vector<Pmu> pmus;
  for (const std::string& name : list_folder(devices)) {
    Pmu pmu;
    pmu.name_ = name;
    pmu.folder_ = devices + name + "/";
    const auto type = pmu.number("type", 10);
    if (!type) continue;
    pmu.type_ = *type;
    pmus.push_back(std::move(pmu));
  }
  return pmus;
}

std::vector<Pmu> Pmu::matching(std::string_view name) {
  std::vector<Pmu> pmus;
  const std::string prefix = fmt::format("{}_", name);
  for (Pmu& pmu : all()) {
    if (pmu.name_ == name) return {std::move(pmu)};
    if (pmu.name_.starts_with(prefix) && parse_unsigned(pmu.name_.substr(prefix.size()))) {
      pmus.push_back(std::move(pmu));
    }
  }
  return pmus;
}

std::optional<Pmu> Pmu::find(std::string_view name) {
  const std::vector<Pmu> pmus = matching(name);
  return pmus.empty() ? std::nullopt : std::optional(pmus.front());
}

std::string Pmu::text(std::string_view file) const {
  return read_text(folder_ + std::string(file));
}

std::optional<uint64_t> Pmu::number(std::string_view file, int base) const {
  return parse_unsigned(text(file), base);
}

std::vector<std::string> Pmu::list(std::string_view folder) const {
  return list_folder(folder_ + std::string(folder));
}

// A format reads like "config1:0-7,32".
TermField Pmu::field(std::string_view term) const {
  std::string format = text(fmt::format("format/{}", term));
  if (std::find(kWordNames.begin(), kWordNames.end(), term) != kWordNames.end()) {
    format = fmt::format("{}:0-63", term);
  }
  if (format.empty()) return {};
  const size_t colon = format.find(':');
  const auto* word = std::find(kWordNames.begin(), kWordNames.end(), format.substr(0, colon));
  if (word == kWordNames.end() || colon == std::string::npos) {
    throw Error("cannot set {}'s term {}: its format, '{}', is not supported", name_, term, format);
  }
  TermField field{static_cast<size_t>(word - kWordNames.begin())};
  for (const int32_t bit : number_list(format.substr(colon + 1), 63)) {
    field.mask |= uint64_t{1} << bit;
  }
  return field;
}

bool Pmu::is_core() const { return name_ == "cpu" || !text("cpus").empty(); }

std::vector<int32_t> Pmu::cpus() const {
  for (const char* file : {"cpumask", "cpus"}) {
    if (const std::string list = text(file); !list.empty()) return parse_cpus(list);
  }
  return {};
}

}  // namespace branchline::record
