#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <tuple>
#include <unordered_map>
#include <vector>

#include "query/calls/functions.h"
#include "symbols/finder.h"

namespace branchline::query::fleet {

// One build of one binary. Of the names that recordings give it, the first in order stays.
struct Build {
  std::string short_name;
  std::string long_name;
  std::string build_id;  // raw bytes; empty if it has none
  history::File::Kind kind = history::File::Kind::kProgram;
  bool is_kernel = false;

  auto operator<=>(const Build&) const = default;
  void fields(auto& io) { io(short_name, long_name, build_id, kind, is_kernel); }
};

// Gives each file of one recording a key that it has in any other too.
class BuildKeys {
 public:
  // `kernel_release` tells kernels without a build ID apart.
  explicit BuildKeys(std::string kernel_release) : kernel_release_(std::move(kernel_release)) {}

  struct Known {
    std::string key;  // empty for a frame that is not code
    Build build;
  };
  const Known& of(const calls::Function& function);

 private:
  Known identify(const symbols::Image& image) const;

  std::string kernel_release_;
  std::unordered_map<const symbols::Image*, Known> known_ = {{nullptr, {}}};
};

// Numbers the functions of many recordings, by their builds and their places in those.
class Catalog {
 public:
  uint32_t add(const calls::Function& function, BuildKeys& keys);
  // Returns the number here for each number there.
  std::vector<uint32_t> add(const Catalog& other);

  const Build& build(const std::string& key) const { return binaries_.at(key).build; }

  void fields(auto& io) { io(binaries_, size_); }

 private:
  friend class NamedFunctions;

  // A recording that came with symbols has the better ones.
  struct Names {
    bool lacks_symbol = false;
    std::string name;
    std::string linkage_name;
    std::string unit;
    calls::Role role = calls::Role::kPlain;

    auto operator<=>(const Names&) const = default;
  };
  struct Entry {
    uint32_t number = 0;
    Names names;

    void fields(auto& io) {
      io(number, names.lacks_symbol, names.name, names.linkage_name, names.unit, names.role);
    }
  };
  // Its place, and its name where that alone would not do.
  using Key = std::pair<std::string, std::string>;
  struct Binary {
    Build build;
    std::map<Key, Entry> functions;

    void fields(auto& io) { io(build, functions); }
  };

  Binary& add(const std::string& key, const Build& build);
  uint32_t add(Binary& binary, const Key& key, const Names& names);

  std::map<std::string, Binary> binaries_;
  uint32_t size_ = 0;
};

// A catalog's functions as renderers take them, with namesakes told apart. The catalog must outlive
// it.
class NamedFunctions {
 public:
  explicit NamedFunctions(const Catalog& catalog);

  const calls::Function& operator[](uint32_t number) const { return *by_number_[number]; }
  const calls::Function& made_up(std::string_view name, calls::Role role);

 private:
  symbols::Finder finder_{{}};  // never asked
  std::deque<history::File> files_;
  std::deque<symbols::Image> images_;
  std::deque<calls::Function> functions_;
  std::vector<const calls::Function*> by_number_;
};

}  // namespace branchline::query::fleet
