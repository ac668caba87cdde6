#include "cli/parquet_writer.h"

#include <fcntl.h>

#include "base/error.h"
#include "base/write_all.h"
#include "cli/child.h"

namespace branchline::cli {

ParquetWriter::ParquetWriter(tables::Columns columns, int output) {
  constexpr int kPipeSize = 1 << 20;
  Pipe pipe;
  pipe_ = std::move(pipe.writing);
  fcntl(pipe_.get(), F_SETPIPE_SZ, kPipeSize);
  std::vector<std::string> arguments;
  for (const tables::Column& column : columns) {
    arguments.push_back(fmt::format(
        "{}:{}{}", column.name, column.type == tables::Type::kName ? "u" : format_of(column.type),
        is_optional(column.type) ? "?" : ""));
  }
  python_.emplace("branchline._parquet", arguments, pipe.reading.get(), output);
}

void ParquetWriter::send(Bytes bytes) {
  if (write_all(pipe_.get(), bytes)) return;
  if (errno != EPIPE) throw system_error("cannot pass the table to Python");
  python_->wait();  // it says why
  throw Error("the Parquet file was not written");
}

void ParquetWriter::send_number(uint64_t number) {
  send({reinterpret_cast<const uint8_t*>(&number), sizeof number});
}

void ParquetWriter::send_buffer(Bytes bytes) {
  send_number(bytes.size());
  send(bytes);
}

void ParquetWriter::write(const tables::Batch& batch) {
  send_number(batch.size());
  for (size_t column = 0; column < batch.columns().size(); ++column) {
    send_buffer(batch.validity(column));
    send_buffer(batch.data(column));
    if (batch.columns()[column].type != tables::Type::kName) continue;
    const std::span<const int32_t> offsets = batch.dictionary(column).offsets();
    const std::string& text = batch.dictionary(column).text();
    send_buffer({reinterpret_cast<const uint8_t*>(offsets.data()), offsets.size_bytes()});
    send_buffer({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
  }
}

void ParquetWriter::finish() {
  send_number(0);
  if (python_->wait() != 0) throw Error("the Parquet file was not written");
}

}  // namespace branchline::cli
