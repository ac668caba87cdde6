#pragma once

#include <cstddef>
#include <memory>

namespace branchline::tables {

// The memory of one batch. Large blocks are used again for as long as any exists, since the kernel
// takes longer to clear fresh pages than we take to fill them. Any thread may destroy one.
class Block {
 public:
  static constexpr size_t kAlignment = 64;  // as Arrow recommends

  // Its holder keeps the spare blocks even while none is in use.
  static std::shared_ptr<const void> keep_spares();

  explicit Block(size_t size);
  Block(const Block&) = delete;
  ~Block();

  std::byte* start() const { return static_cast<std::byte*>(start_); }

 private:
  class Spares;

  std::shared_ptr<Spares> spares_;  // null for a small block
  size_t size_;
  void* start_ = nullptr;
};

}  // namespace branchline::tables
