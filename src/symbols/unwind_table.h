#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "files/binary.h"

namespace branchline::symbols {

// What .eh_frame tells of a file, stripped or not: where each function lies, and where an
// exception lands. Positions are file offsets. Damaged entries are left out.
class UnwindTable {
 public:
  struct Entry {
    uint64_t start;
    uint64_t size;
    uint64_t call_sites;  // the address of its exception table, or 0
  };

  // `binary` must outlive it.
  explicit UnwindTable(const files::Binary& binary);

  const std::vector<Entry>& entries() const { return entries_; }  // by start
  // Where an exception lands if the call that covers `position` throws it.
  std::optional<uint64_t> landing_pad(uint64_t position) const;

 private:
  const files::Binary& binary_;
  std::vector<Entry> entries_;
};

}  // namespace branchline::symbols
