#pragma once

#include <ctime>
#include <memory>
#include <string>

#include "base/bytes.h"

namespace branchline::perfdata {

// A whole input, mapped read-only. "-" is standard input. What cannot be mapped, such as a pipe,
// is first copied to an unlinked temporary file.
class Input {
 public:
  explicit Input(const std::string& path);

  const std::string& name() const { return name_; }
  Bytes bytes() const { return {map_.get(), map_.get_deleter().size}; }
  std::time_t modified() const { return modified_; }

  // Drops the pages behind the part of `range` that lies in this input. They stay readable.
  void release(Bytes range) const;

 private:
  struct Unmap {
    size_t size;
    void operator()(uint8_t* start) const;
  };

  std::string name_;
  std::unique_ptr<uint8_t, Unmap> map_;
  std::time_t modified_ = 0;
};

}  // namespace branchline::perfdata
