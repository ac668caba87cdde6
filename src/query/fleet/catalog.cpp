#include "query/fleet/catalog.h"

#include <algorithm>

#include "base/fingerprint.h"
#include "base/text.h"
#include "files/binary.h"
#include "history/kernel_code.h"

namespace branchline::query::fleet {
namespace {

using Kind = history::File::Kind;

const history::File& unpatched(const symbols::Image& image) {
  const history::File& file = image.file();
  return file.patch != nullptr ? *file.patch->original : file;
}

// Such code belongs to no build, and lies elsewhere in each process.
bool is_generated(const history::File& file) {
  return file.kind == Kind::kJit || file.kind == Kind::kJitDump || file.kind == Kind::kMemory ||
         file.kind == Kind::kKernelSymbol;
}

std::pair<std::string, std::string> place_and_name(const calls::Function& function) {
  const symbols::Identity& identity = function.identity;
  if (identity.image == nullptr) return {"", function.bare_name};
  const history::File& file = unpatched(*identity.image);
  if (is_generated(file)) return {"", function.bare_name};
  if (function.symbol == nullptr) return {identity.place, std::string(identity.linkage_name)};
  if (!file.kernel) return {identity.place, ""};
  // Each boot puts the kernel elsewhere.
  if (file.anchor_address == 0) return {"", function.bare_name};
  return {fmt::format("{:#x}", function.symbol->start - file.anchor_address), function.bare_name};
}

}  // namespace

const BuildKeys::Known& BuildKeys::of(const calls::Function& function) {
  const auto [entry, is_new] = known_.try_emplace(function.identity.image);
  if (is_new) entry->second = identify(*function.identity.image);
  return entry->second;
}

BuildKeys::Known BuildKeys::identify(const symbols::Image& image) const {
  const history::File& file = unpatched(image);
  if (is_generated(file)) {
    const std::string name = file.kernel ? "[generated in the kernel]" : "[JIT]";
    return {name, {name, name, "", Kind::kJit, file.kernel}};
  }
  Build build{file.short_name, file.long_name, file.build_id, file.kind, file.kernel};
  const Bytes code = build.build_id.empty() && !file.kernel ? image.bytes() : Bytes();
  const auto binary = code.empty() ? nullptr : files::Binary::view(code);
  if (binary != nullptr) build.build_id = binary->build_id();
  if (const std::string& id = build.build_id; !id.empty()) {
    // Old recorders pad a short ID with zeros.
    return {id.substr(0, std::max<size_t>(id.find_last_not_of('\0') + 1, 1)), build};
  }
  Fingerprint print;
  code.empty() ? print.add(file.path).add(file.kernel ? kernel_release_ : "")
               : print.add(as_text(code));
  const uint64_t hash = print.value();
  return {std::string(reinterpret_cast<const char*>(&hash), sizeof hash), build};
}

Catalog::Binary& Catalog::add(const std::string& key, const Build& build) {
  const auto [entry, is_new] = binaries_.try_emplace(key);
  if (is_new || build < entry->second.build) entry->second.build = build;
  return entry->second;
}

uint32_t Catalog::add(Binary& binary, const Key& key, const Names& names) {
  const auto [place, is_new] = binary.functions.try_emplace(key);
  Entry& entry = place->second;
  if (is_new) entry.number = size_++;
  if (is_new || names < entry.names) entry.names = names;
  return entry.number;
}

uint32_t Catalog::add(const calls::Function& function, BuildKeys& keys) {
  const auto& [key, build] = keys.of(function);
  const symbols::Identity& identity = function.identity;
  return add(add(key, build), place_and_name(function),
             {identity.linkage_name.empty(), function.bare_name, std::string(identity.linkage_name),
              identity.unit, function.role});
}

std::vector<uint32_t> Catalog::add(const Catalog& other) {
  std::vector<uint32_t> numbers(other.size_);
  for (const auto& [build_key, theirs] : other.binaries_) {
    Binary& ours = add(build_key, theirs.build);
    for (const auto& [key, entry] : theirs.functions) {
      numbers[entry.number] = add(ours, key, entry.names);
    }
  }
  return numbers;
}

NamedFunctions::NamedFunctions(const Catalog& catalog) : by_number_(catalog.size_) {
  std::vector<symbols::Namesake> names;
  for (const auto& [build_key, binary] : catalog.binaries_) {
    const Build& build = binary.build;
    files_.push_back({.index = static_cast<uint32_t>(files_.size()),
                      .path = build.long_name,
                      .build_id = build_key,
                      .kernel = build.is_kernel,
                      .kind = build.kind,
                      .long_name = build.long_name,
                      .short_name = build.short_name});
    const symbols::Image& image = images_.emplace_back(files_.back(), finder_);
    for (const auto& [key, entry] : binary.functions) {
      by_number_[entry.number] = &made_up(entry.names.name, entry.names.role);
      if (build_key.empty()) continue;
      functions_.back().identity = {&image, entry.names.linkage_name, entry.names.unit, key.first};
      names.push_back({functions_.back().identity, entry.names.name});
    }
  }
  symbols::tell_apart(names);
  auto next = names.begin();
  for (calls::Function& function : functions_) {
    if (function.identity.image != nullptr) function.name = std::move(next++->name);
  }
}

const calls::Function& NamedFunctions::made_up(std::string_view name, calls::Role role) {
  return functions_.emplace_back(calls::Function{.name = std::string(name),
                                                 .index = static_cast<uint32_t>(functions_.size()),
                                                 .role = role,
                                                 .bare_name = std::string(name)});
}

}  // namespace branchline::query::fleet
