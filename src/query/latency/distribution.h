#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <vector>

namespace branchline::query::latency {

// Any number of values in bounded memory. A percentile is one of them, and is within 0.4% of the
// true one.
class Distribution {
 public:
  struct Bin {
    uint64_t from;
    uint64_t to;  // not included
    uint64_t count;
  };

  void add(uint64_t value) {
    const unsigned shift = std::bit_width(value >> (kBits + 1));
    const size_t index = (size_t{shift} << kBits) + (value >> shift);
    if (index >= buckets_.size()) buckets_.resize(index + 1);
    ++buckets_[index].count;
    buckets_[index].largest = std::max(buckets_[index].largest, value);
    least_ = count_++ == 0 ? value : std::min(least_, value);
    total_ += value;
  }

  // The result is as if each value had been added here.
  void add(const Distribution& other) {
    if (other.count_ == 0) return;
    buckets_.resize(std::max(buckets_.size(), other.buckets_.size()));
    for (size_t index = 0; index < other.buckets_.size(); ++index) {
      buckets_[index].count += other.buckets_[index].count;
      buckets_[index].largest = std::max(buckets_[index].largest, other.buckets_[index].largest);
    }
    least_ = count_ == 0 ? other.least_ : std::min(least_, other.least_);
    count_ += other.count_;
    total_ += other.total_;
  }

  void fields(auto& io) { io(buckets_, count_, total_, least_); }

  uint64_t count() const { return count_; }
  uint64_t mean() const { return total_ / std::max<uint64_t>(count_, 1); }
  uint64_t least() const { return least_; }

  // By nearest rank. 1000 thousandths is the largest value.
  uint64_t percentile(uint64_t thousandths) const {
    uint64_t seen = 0;
    for (const Bucket& bucket : buckets_) {
      seen += bucket.count;
      if (seen * 1000 >= count_ * thousandths) return bucket.largest;
    }
    return 0;
  }

  // Between powers of two, from the first that has values to the last.
  std::vector<Bin> bins() const {
    std::vector<Bin> bins;
    for (const auto& [count, largest] : buckets_) {
      if (count == 0) continue;
      while (bins.empty() || largest >= bins.back().to) {
        const uint64_t from = bins.empty() ? std::bit_floor(largest) : bins.back().to;
        bins.push_back({from, from >> 63 != 0 ? ~uint64_t{0} : std::max<uint64_t>(2 * from, 1), 0});
        if (from >> 63 != 0) break;
      }
      bins.back().count += count;
    }
    return bins;
  }

 private:
  static constexpr unsigned kBits = 8;

  struct Bucket {
    uint64_t count = 0;
    uint64_t largest = 0;

    void fields(auto& io) { io(count, largest); }
  };

  std::vector<Bucket> buckets_;
  uint64_t count_ = 0;
  uint64_t total_ = 0;
  uint64_t least_ = 0;
};

}  // namespace branchline::query::latency
