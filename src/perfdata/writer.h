#pragma once

#include <linux/perf_event.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/bytes.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "perfdata/backup.h"
#include "perfdata/format.h"

struct ZSTD_CCtx_s;

namespace branchline::perfdata {

// The body of a record or feature under construction, in host byte order.
class Payload {
 public:
  template <typename... Values>
    requires(std::is_trivially_copyable_v<Values> && ...)
  Payload& add(const Values&... values) {
    (add_bytes({reinterpret_cast<const uint8_t*>(&values), sizeof values}), ...);
    return *this;
  }
  Payload& add_bytes(Bytes bytes);
  // As in records: terminated, and padded to a multiple of `unit` bytes.
  Payload& add_name(std::string_view name, size_t unit = 8);
  // As in features: a name after its padded length.
  Payload& add_string(std::string_view text);

  Bytes bytes() const { return bytes_; }

 private:
  std::vector<uint8_t> bytes_;
};

// Writes perf.data: a file, or pipe format on standard output.
// Call add_event(), then begin(), then write records, then finish().
//
// A file is valid at every moment, as of the last commit. Records are only ever appended, and then
// one write of the header takes them in. The table of features belongs after the last record, so
// until finish() the features stand ahead of the first one, as records, as they do in a pipe.
class Writer {
 public:
  // "-" is standard output. An existing file is kept as PATH.old, and gets its name back
  // unless finish() is reached.
  // A file that stands in for `final_name` until it is whole goes by that name in messages.
  explicit Writer(std::string path, std::string final_name = {});
  // For a file in a new folder.
  Writer(std::string path, std::unique_ptr<Backup> of_folder);
  ~Writer();
  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  // `later_configs` are config3 and config4. perf 6.1 cannot read a file in which one is set.
  void add_event(std::string name, const perf_event_attr& attr, std::vector<uint64_t> ids,
                 std::array<uint64_t, 2> later_configs = {});
  // A pipe carries only the features that are set before begin().
  void set_feature(Feature feature, Payload payload);
  // A pipe carries none.
  void add_build_id(std::string_view path, Bytes id, uint16_t misc = PERF_RECORD_MISC_USER,
                    int32_t guest = -1);
  // Makes write_records() use zstd. Call it before begin().
  void compress(int level);

  void begin();
  void write(RecordType type, uint16_t misc, const Payload& body);
  // Records as the kernel wrote them. One may go on in the next call.
  void write_records(Bytes records);
  // Sets the record's size, and pads the trace with zeros to a multiple of 8 bytes.
  void write_auxtrace(Auxtrace record, Bytes trace, Bytes more_trace = {});
  // The same without padding, which could complete a packet that was cut.
  void copy_auxtrace(Auxtrace record, Bytes trace);

  // For other threads to write into a file. These two leave room for records that need no
  // compression, or for an AUXTRACE record with its `size` bytes, and return its offset.
  uint64_t reserve_records(size_t size);
  uint64_t reserve_auxtrace(const Auxtrace& record);
  // Call it before the next commit. `fill` returns false on failure, with errno set.
  void fill_reserved(const std::function<bool(int file, uint64_t size)>& fill);

  // Shows readers all that was written so far.
  void commit();
  // Commits, and promises that no later record is older than the newest one of the round before.
  void finish_round();
  void finish();
  // In place of finish(), if what was written is worth nothing: deletes it.
  void discard();

  uint64_t size() const { return size_; }

 private:
  struct Event {
    std::string name;
    perf_event_attr attr;
    std::vector<uint64_t> ids;
    std::array<uint64_t, 2> later_configs;
  };

  bool is_pipe() const { return path_ == "-"; }
  void create();
  void note_auxtrace(const Auxtrace& record);
  void write_auxtrace_header(const Auxtrace& record);
  uint32_t attr_size() const;
  Payload stored_attr(const Event& event) const;
  void describe_events();
  void begin_pipe();
  void begin_file();
  void write_feature_records();
  void write_features();
  void write_header();
  void set_compression_feature();
  void put(Bytes bytes);
  void flush();
  void send(Bytes bytes);
  [[noreturn]] void fail_to_write();
  [[noreturn]] void fail(const Error& error);

  std::string path_;
  std::string final_name_;
  std::unique_ptr<Backup> backup_;
  Descriptor file_;
  std::vector<uint8_t> unwritten_;
  uint64_t size_ = 0;
  FileHeader header_{};
  std::vector<Event> events_;
  std::map<Feature, Payload> features_;
  bool has_trace_ = false;  // perf tells by the index, so even an empty one is written
  std::vector<FileSection> auxtrace_index_;
  uint64_t first_record_ = 0;  // the offset after the features' records
  uint64_t committed_ = 0;
  bool has_data_ = false;  // trace, or the kernel's records: what makes a failed file worth keeping
  bool has_committed_data_ = false;
  std::set<uint32_t> rings_;
  bool has_rounds_ = false;

  std::shared_ptr<ZSTD_CCtx_s> compressor_;
  uint32_t compression_level_ = 0;
  uint64_t bytes_before_compression_ = 0;
  uint64_t bytes_after_compression_ = 0;
};

}  // namespace branchline::perfdata
