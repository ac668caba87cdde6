// Reads Arrow streams in every way that the specification and branchline.h allow. The argument is a
// relative path to a recording of calls.c with several batches of branches. It is overwritten.

#include <branchline/arrow.h>
#include <unistd.h>

#include <branchline/branchline.hpp>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <string_view>
#include <thread>

#define CHECK(condition)                                           \
  do {                                                             \
    if (!(condition)) {                                            \
      std::fprintf(stderr, "line %d: %s\n", __LINE__, #condition); \
      std::exit(1);                                                \
    }                                                              \
  } while (false)

namespace {

using branchline::Recording;
using Options = std::vector<std::string>;

template <typename Struct>
struct Owned : Struct {
  Owned() : Struct{} {}
  Owned(Owned&& other) noexcept : Struct(other) { other.release = nullptr; }
  ~Owned() {
    if (this->release == nullptr) return;
    this->release(this);
    CHECK(this->release == nullptr);
  }
};
using Stream = Owned<ArrowArrayStream>;
using Array = Owned<ArrowArray>;

Stream stream_of(Recording& recording, const char* name, const Options& options = {}) {
  Stream stream;
  recording.table(name, &stream, options);
  return stream;
}

Array next(Stream& stream) {
  Array batch;
  CHECK(stream.get_next(&stream, &batch) == 0);
  return batch;
}

bool bit(const void* bits, int64_t row) {
  return (static_cast<const uint8_t*>(bits)[row / 8] >> row % 8 & 1) != 0;
}

std::string_view name_at(const ArrowArray& column, int64_t row) {
  const int32_t index = static_cast<const int32_t*>(column.buffers[1])[row];
  CHECK(index >= 0 && index < column.dictionary->length);
  const auto* offsets = static_cast<const int32_t*>(column.dictionary->buffers[1]);
  return {static_cast<const char*>(column.dictionary->buffers[2]) + offsets[index],
          static_cast<size_t>(offsets[index + 1] - offsets[index])};
}

uint64_t value_at(const ArrowSchema& type, const ArrowArray& column, int64_t row) {
  if (column.null_count != 0 && !bit(column.buffers[0], row)) return 0;
  if (type.dictionary != nullptr) return std::hash<std::string_view>()(name_at(column, row));
  if (*type.format == 'b') return bit(column.buffers[1], row) ? 1 : 0;
  if (*type.format == 'i') return static_cast<const int32_t*>(column.buffers[1])[row];
  return static_cast<const uint64_t*>(column.buffers[1])[row];
}

struct Digest {
  uint64_t rows = 0;
  uint64_t hash = 0;  // of every value, in order
  uint64_t instructions = 0;
};

Digest digest(Stream stream) {
  Owned<ArrowSchema> schema;
  CHECK(stream.get_schema(&stream, &schema) == 0);
  Digest sum;
  for (;;) {
    const Array batch = next(stream);
    if (batch.release == nullptr) break;
    CHECK(batch.length > 0 && batch.n_children == schema.n_children);
    sum.rows += batch.length;
    for (int64_t row = 0; row < batch.length; ++row) {
      for (int64_t column = 0; column < batch.n_children; ++column) {
        const uint64_t value = value_at(*schema.children[column], *batch.children[column], row);
        sum.hash = sum.hash * 31 + value;
        if (std::strcmp(schema.children[column]->name, "instructions") == 0) {
          sum.instructions += value;
        }
      }
    }
  }
  CHECK(next(stream).release == nullptr);
  return sum;
}

void read_all_at_once(Recording& recording) {
  std::vector<std::thread> readers;
  for (size_t index = 0; const char* name = branchline_table_name(index); ++index) {
    readers.emplace_back([&recording, name, stream = stream_of(recording, name)]() mutable {
      CHECK(digest(std::move(stream)).hash == digest(stream_of(recording, name, {"jobs=1"})).hash);
    });
  }
  uint64_t branches = 0;
  recording.walk([&](const branchline::Branch&) { ++branches; });
  CHECK(readers.size() >= 10 && branches > 100'000);
  CHECK(branches == digest(stream_of(recording, "branches")).rows);
  for (std::thread& reader : readers) reader.join();
}

void outlive_everything(const char* path) {
  std::optional<Recording> recording(std::in_place, path);
  stream_of(*recording, "calls");  // never read
  Array column;
  {
    Stream stream = stream_of(*recording, "branches");
    recording.reset();
    Array batch = next(stream);
    std::thread([&] { CHECK(next(stream).length > 0); }).join();
    static_cast<ArrowArray&>(column) = *batch.children[4];
    batch.children[4]->release = nullptr;
  }
  CHECK(name_at(column, column.length - 1) == "calls");
}

void expect_failure(Stream& stream, int code, const char* text) {
  Array batch;
  int status = 0;
  while ((status = stream.get_next(&stream, &batch)) == 0 && batch.release != nullptr) {
    batch.release(&batch);
  }
  CHECK(status == code && std::strstr(stream.get_last_error(&stream), text) != nullptr);
  CHECK(stream.get_next(&stream, &batch) == code && batch.release == nullptr);
}

void fail(Recording& recording) {
  const auto status_of = [&](const char* name, const char* option) {
    const char* options[] = {option, nullptr};
    Stream stream;
    const int status =
        branchline_table(recording.handle(), name, options, nullptr, nullptr, &stream);
    CHECK(stream.release == nullptr);
    return status;
  };
  CHECK(status_of("call", nullptr) == BRANCHLINE_BAD_ARGUMENT);
  CHECK(status_of(nullptr, nullptr) == BRANCHLINE_BAD_ARGUMENT);
  for (const char* option : {"time=soon", "copy=no", "itrace=b", "function=", "function=main"}) {
    CHECK(status_of("marks", option) == BRANCHLINE_BAD_ARGUMENT);
  }
  Stream misspelt = stream_of(recording, "calls", {"function=fibonaci"});
  expect_failure(misspelt, EIO, "the nearest names are: fibonacci");

  const auto stop = [](void*) { return 1; };
  Stream here;
  Stream elsewhere;
  CHECK(branchline_table(recording.handle(), "branches", nullptr, stop, nullptr, &here) == 0);
  CHECK(branchline_table(recording.handle(), "threads", nullptr, stop, nullptr, &elsewhere) == 0);
  expect_failure(here, EINTR, "interrupted");
  std::thread([&] { CHECK(digest(std::move(elsewhere)).rows > 0); }).join();

  const auto interrupt = [](void* handle) {
    branchline_interrupt(static_cast<branchline_recording*>(handle));
    return 0;
  };
  Stream waiting;
  branchline_table(recording.handle(), "gaps", nullptr, interrupt, recording.handle(), &waiting);
  expect_failure(waiting, EINTR, "interrupted");
}

}  // namespace

int main(int /*argc*/, char** argv) {
  const std::filesystem::path path = std::filesystem::absolute(argv[1]);
  Recording recording(argv[1], {"jobs=3"});
  read_all_at_once(recording);
  outlive_everything(argv[1]);
  fail(recording);

  CHECK(chdir("/") == 0);
  const uint64_t instructions = digest(stream_of(recording, "ranges")).instructions;
  for (const char* name : {"threads", "functions"}) {
    CHECK(digest(stream_of(recording, name)).instructions == instructions);
  }
  std::ofstream(path) << "another recording";
  Stream stale = stream_of(recording, "gaps");
  expect_failure(stale, EIO, "has changed since it was opened");
  std::printf("%llu instructions\n", static_cast<unsigned long long>(instructions));
}
