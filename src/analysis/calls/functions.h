#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>

#include "analysis/calls/roles.h"
#include "code/image.h"
#include "history/history.h"

namespace branchline::analysis::calls {

// There is one object for each name, so overloads and a function's `.cold` part share one.
struct Function {
  using Role = calls::Role;

  std::string name;  // printable
  uint32_t index;    // dense, but in no fixed order
  Role role;

  bool is_code() const { return role < Role::kOffCpu; }
};

// A function's code, or one part of it, at the addresses where it is loaded.
struct Extent {
  const Function* function = nullptr;
  uint64_t start = 0;
  uint32_t size = 0;
  bool starts_function = false;

  bool covers(uint64_t address) const { return address - start < size; }
};

// A call that was inlined.
struct Inlined {
  const Function* function;
  const Inlined* outer;
  uint32_t depth;  // 1 if `outer` is null
};

// What DWARF says of an instruction. Equal values share one object.
struct Origin {
  const Inlined* inlined;
  std::string_view file;  // not yet printable
  uint32_t line;

  auto operator<=>(const Origin&) const = default;
};

// Divides all code into functions, by symbols and, where those are stripped, by unwind tables.
// Safe to use from any thread, under one lock: cache the answers.
class Functions {
 public:
  Functions(code::ImageStore& images, uint64_t kernel_start);
  ~Functions();

  const Function& named(std::string_view name, Function::Role role);
  Extent extent_at(const history::Memory& memory, uint64_t address);
  const Origin& origin_at(const history::Memory& memory, uint64_t address, bool inlined, bool line);
  // Where an exception lands if the call before `return_address` throws it; 0 if it passes by.
  uint64_t landing_pad(const history::Memory& memory, uint64_t return_address);

 private:
  class Layout;
  struct Place {
    history::Mapping mapping;
    const code::Image* image;  // null if nothing is mapped
    uint64_t position;
  };

  Place place_of(const history::Memory& memory, uint64_t address) const;
  Layout& layout_of(const code::Image& image);
  const Function& intern(std::string_view name, Function::Role role);

  code::ImageStore& images_;
  uint64_t kernel_start_;
  std::mutex mutex_;
  std::deque<Function> functions_;  // by index
  // A name that we make up, such as "[gap]", may also be that of real code.
  std::map<Function::Role, std::unordered_map<std::string_view, const Function*>> by_name_;
  std::unordered_map<const code::Image*, std::unique_ptr<Layout>> layouts_;
  std::map<std::pair<const Inlined*, const Function*>, Inlined> inlined_;
  std::set<Origin> origins_;
};

}  // namespace branchline::analysis::calls
