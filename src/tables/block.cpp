#include "tables/block.h"

#include <array>
#include <mutex>
#include <utility>

#include "base/huge_pages.h"

namespace branchline::tables {

class Block::Spares {
 public:
  static std::shared_ptr<Spares> shared() {
    // Never destroyed, since a stream may still be running when its program exits.
    static auto& known = *new std::pair<std::mutex, std::weak_ptr<Spares>>();
    const std::lock_guard lock(known.first);
    std::shared_ptr<Spares> spares = known.second.lock();
    if (spares == nullptr) known.second = spares = std::make_shared<Spares>();
    return spares;
  }

  ~Spares() {
    for (const auto& [start, size] : blocks_) {
      if (start != nullptr) huge_pages()->deallocate(start, size, kAlignment);
    }
  }

  // Null if there is none.
  void* take(size_t wanted) {
    const std::lock_guard lock(mutex_);
    for (auto& [start, size] : blocks_) {
      if (start != nullptr && size == wanted) return std::exchange(start, nullptr);
    }
    return nullptr;
  }

  bool keep(void* start, size_t size) {
    const std::lock_guard lock(mutex_);
    for (auto& block : blocks_) {
      if (block.first != nullptr) continue;
      block = {start, size};
      return true;
    }
    return false;
  }

 private:
  static constexpr size_t kMostBlocks = 16;

  std::mutex mutex_;
  std::array<std::pair<void*, size_t>, kMostBlocks> blocks_{};
};

std::shared_ptr<const void> Block::keep_spares() { return Spares::shared(); }

Block::Block(size_t size) : size_(size) {
  if (size >= kHugePageSize / 2) {
    size_ = (size + kHugePageSize - 1) / kHugePageSize * kHugePageSize;
    spares_ = Spares::shared();
    start_ = spares_->take(size_);
  }
  if (start_ == nullptr) start_ = huge_pages()->allocate(size_, kAlignment);
}

Block::~Block() {
  if (spares_ != nullptr && spares_->keep(start_, size_)) return;
  huge_pages()->deallocate(start_, size_, kAlignment);
}

}  // namespace branchline::tables
