#include "tables/rows.h"

namespace branchline::tables {
namespace {

bool is_half_full(const Batch& batch) { return batch.size() >= batch.room(); }

}  // namespace

void Outlet::take(std::unique_ptr<Batch>& batch) {
  if (batch->size() == 0) return;
  if (is_half_full(*batch)) {
    flush();
    batch->seal();
    return sink_(std::move(batch));
  }
  if (joined_ == nullptr) joined_ = std::make_unique<Batch>(batch->columns());
  joined_->append(*batch);
  batch->clear();
  if (is_half_full(*joined_)) flush();
}

void Outlet::flush() {
  if (joined_ == nullptr || joined_->size() == 0) return;
  std::unique_ptr<Batch> batch;
  if (is_half_full(*joined_)) {
    batch = std::move(joined_);
  } else {
    batch = std::make_unique<Batch>(joined_->columns(), joined_->size());
    batch->append(*joined_);
    joined_->clear();
  }
  batch->seal();
  sink_(std::move(batch));
}

}  // namespace branchline::tables
