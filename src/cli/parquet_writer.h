#pragma once

#include <optional>

#include "base/descriptor.h"
#include "cli/python.h"
#include "tables/batch.h"

namespace branchline::cli {

// Has pyarrow write a table. The batches go through a pipe to python/branchline/_parquet.py, which
// describes their form.
class ParquetWriter {
 public:
  // All of these throw Error.
  ParquetWriter(tables::Columns columns, int output);
  void write(const tables::Batch& batch);
  void finish();

 private:
  void send(Bytes bytes);
  void send_number(uint64_t number);
  void send_buffer(Bytes bytes);

  Descriptor pipe_;
  std::optional<PythonProcess> python_;
};

}  // namespace branchline::cli
