#include "perfdata/writer.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/write_all.h"
#include "perfdata/limits.h"
#include "perfdata/recorder_notes.h"

namespace branchline::perfdata {
namespace {

constexpr size_t kNameUnit = 64;  // strings in features are padded to this
constexpr size_t kFlushSize = size_t{1} << 20;
constexpr size_t kTooLargeToCopy = size_t{1} << 15;
// This much fits in one record even if it does not shrink.
constexpr uint32_t kCompressedAtOnce = 64'000;

constexpr size_t round_up(size_t size, size_t unit) { return (size + unit - 1) / unit * unit; }

Bytes bytes_of(const std::vector<uint64_t>& ids) {
  return {reinterpret_cast<const uint8_t*>(ids.data()), ids.size() * sizeof ids[0]};
}

}  // namespace

Payload& Payload::add_bytes(Bytes bytes) {
  std::copy(bytes.begin(), bytes.end(), std::back_inserter(bytes_));
  return *this;
}

Payload& Payload::add_name(std::string_view name, size_t unit) {
  const size_t end = bytes_.size() + round_up(name.size() + 1, unit);
  bytes_.insert(bytes_.end(), name.begin(), name.end());
  bytes_.resize(end);
  return *this;
}

Payload& Payload::add_string(std::string_view text) {
  return add(static_cast<uint32_t>(round_up(text.size() + 1, kNameUnit))).add_name(text, kNameUnit);
}

Writer::Writer(std::string path, std::string final_name)
    : path_(std::move(path)), final_name_(std::move(final_name)) {
  if (is_pipe()) return;
  if (final_name_.empty()) backup_ = std::make_unique<Backup>(path_);
  create();
  if (backup_) backup_->note_created();
}

Writer::Writer(std::string path, std::unique_ptr<Backup> of_folder)
    : path_(std::move(path)), backup_(std::move(of_folder)) {
  create();
}

Writer::~Writer() {
  if (backup_) backup_->undo(has_committed_data_);
}

void Writer::create() {
  const std::string& name = final_name_.empty() ? path_ : final_name_;
  // A recording shows what its program did, so only the owner may read it.
  constexpr mode_t kPrivate = S_IRUSR | S_IWUSR;
  file_ = Descriptor(open(path_.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, kPrivate));
  struct stat status{};
  if (!file_ || fstat(file_.get(), &status) != 0) throw system_error("cannot create " + name);
  if (S_ISREG(status.st_mode)) fchmod(file_.get(), kPrivate);  // it may have been there, empty
  if (lseek(file_.get(), 0, SEEK_CUR) < 0) {
    throw Error("cannot seek in {}: '-o -' writes a format that needs no seeking", name);
  }
}

void Writer::add_event(std::string name, const perf_event_attr& attr, std::vector<uint64_t> ids,
                       std::array<uint64_t, 2> later_configs) {
  events_.push_back({std::move(name), attr, std::move(ids), later_configs});
}

// perf refuses an attr that is longer than its own, so ours are as short as they can be.
uint32_t Writer::attr_size() const {
  size_t words = 0;
  for (const Event& event : events_) {
    for (size_t word = words; word < event.later_configs.size(); ++word) {
      if (event.later_configs[word] != 0) words = word + 1;
    }
  }
  return PERF_ATTR_SIZE_VER7 + words * sizeof(uint64_t);
}

Payload Writer::stored_attr(const Event& event) const {
  perf_event_attr attr = event.attr;
  attr.size = attr_size();
  Payload stored;
  stored.add_bytes({reinterpret_cast<const uint8_t*>(&attr), PERF_ATTR_SIZE_VER7});
  for (const uint64_t word : event.later_configs) {
    if (stored.bytes().size() < attr.size) stored.add(word);
  }
  return stored;
}

void Writer::set_feature(Feature feature, Payload payload) {
  features_[feature] = std::move(payload);
}

void Writer::add_build_id(std::string_view path, Bytes id, uint16_t misc, int32_t guest) {
  constexpr uint16_t kSizeIsGiven = 1 << 15;
  std::array<uint8_t, kBuildIdSize + 4> field{};
  field[kBuildIdSize] = std::min(id.size(), kBuildIdSize);
  std::copy_n(id.begin(), field[kBuildIdSize], field.begin());

  Payload body;
  body.add(guest, field).add_name(path, kNameUnit);
  const size_t size = sizeof(RecordHeader) + body.bytes().size();
  if (size > UINT16_MAX) return;  // no file can have such a path
  const RecordHeader header{RecordType{}, static_cast<uint16_t>(misc | kSizeIsGiven),
                            static_cast<uint16_t>(size)};
  features_[Feature::kBuildId].add(header).add_bytes(body.bytes());
}

void Writer::compress(int level) {
  compressor_.reset(ZSTD_createCCtx(), ZSTD_freeCCtx);
  if (!compressor_) throw std::bad_alloc();
  ZSTD_CCtx_setParameter(compressor_.get(), ZSTD_c_compressionLevel, level);
  compression_level_ = level;
  set_compression_feature();
}

void Writer::set_compression_feature() {
  constexpr uint32_t kVersion = 0;
  constexpr uint32_t kZstd = 1;
  const uint32_t ratio = (bytes_before_compression_ + bytes_after_compression_ / 2) /
                         std::max<uint64_t>(bytes_after_compression_, 1);
  set_feature(Feature::kCompressed,
              Payload().add(kVersion, kZstd, compression_level_, ratio, kCompressedAtOnce));
}

void Writer::describe_events() {
  Payload payload;
  payload.add(static_cast<uint32_t>(events_.size()), attr_size());
  for (const Event& event : events_) {
    payload.add_bytes(stored_attr(event).bytes()).add(static_cast<uint32_t>(event.ids.size()));
    payload.add_string(event.name).add_bytes(bytes_of(event.ids));
  }
  set_feature(Feature::kEventDesc, std::move(payload));
}

void Writer::begin() {
  describe_events();
  if (is_pipe()) {
    begin_pipe();
  } else {
    begin_file();
  }
  write_feature_records();
  first_record_ = size_;
  commit();
}

void Writer::begin_pipe() {
  put(Payload().add(kMagic, kPipeHeaderSize).bytes());
  for (const Event& event : events_) {
    write(RecordType::kAttr, 0,
          Payload().add_bytes(stored_attr(event).bytes()).add_bytes(bytes_of(event.ids)));
  }
  features_[Feature::kEnd];  // tells the reader that the header is complete
}

void Writer::write_feature_records() {
  for (const auto& [feature, payload] : features_) {
    if (feature == Feature::kTracingData) continue;
    Payload body;
    body.add(static_cast<uint64_t>(feature)).add_bytes(payload.bytes());
    while (body.bytes().size() % 8 != 0) body.add(uint8_t{0});
    // A command line can outgrow a record, and the recording is as good without it.
    if (sizeof(RecordHeader) + body.bytes().size() <= UINT16_MAX) {
      write(RecordType::kFeature, 0, body);
    }
  }
  // This one has a record of its own, which its contents follow.
  if (const auto found = features_.find(Feature::kTracingData); found != features_.end()) {
    Payload padded = found->second;
    while (padded.bytes().size() % 8 != 0) padded.add(uint8_t{0});
    write(RecordType::kTracingData, 0,
          Payload().add(static_cast<uint32_t>(padded.bytes().size()), uint32_t{0}));
    put(padded.bytes());
  }
}

void Writer::begin_file() {
  Payload ids;
  Payload attrs;
  for (const Event& event : events_) {
    const FileSection place{sizeof header_ + ids.bytes().size(), bytes_of(event.ids).size()};
    attrs.add_bytes(stored_attr(event).bytes()).add(place);
    ids.add_bytes(bytes_of(event.ids));
  }
  header_ = {
      .magic = kMagic, .size = sizeof header_, .attr_size = attr_size() + sizeof(FileSection)};
  header_.attrs = {sizeof header_ + ids.bytes().size(), attrs.bytes().size()};
  header_.data.offset = header_.attrs.offset + header_.attrs.size;
  put(Payload().add(header_).add_bytes(ids.bytes()).add_bytes(attrs.bytes()).bytes());
}

void Writer::write(RecordType type, uint16_t misc, const Payload& body) {
  const size_t size = sizeof(RecordHeader) + body.bytes().size();
  if (type == RecordType::kAuxtraceInfo) has_trace_ = true;
  if (size > UINT16_MAX) throw Error("{}: a record of {} bytes is too long", path_, size);
  put(Payload().add(RecordHeader{type, misc, static_cast<uint16_t>(size)}).bytes());
  put(body.bytes());
}

void Writer::write_records(Bytes records) {
  has_data_ = true;
  if (!compressor_) return put(records);
  std::array<uint8_t, UINT16_MAX - sizeof(RecordHeader)> packed;
  static_assert(ZSTD_COMPRESSBOUND(kCompressedAtOnce) <= sizeof packed);
  while (!records.empty()) {
    ZSTD_inBuffer in{records.data(), std::min<size_t>(records.size(), kCompressedAtOnce), 0};
    ZSTD_outBuffer out{packed.data(), packed.size(), 0};
    const size_t left = ZSTD_compressStream2(compressor_.get(), &out, &in, ZSTD_e_flush);
    if (left != 0) throw Error("{}: cannot compress: {}", path_, ZSTD_getErrorName(left));
    const auto size = static_cast<uint16_t>(sizeof(RecordHeader) + out.pos);
    put(Payload().add(RecordHeader{RecordType::kCompressed, 0, size}).bytes());
    put({packed.data(), out.pos});
    bytes_before_compression_ += in.size;
    bytes_after_compression_ += size;
    records = records.subspan(in.size);
  }
}

void Writer::write_auxtrace(Auxtrace record, Bytes trace, Bytes more_trace) {
  constexpr std::array<uint8_t, 8> kPadding{};
  const size_t size = trace.size() + more_trace.size();
  record.size = round_up(size, kPadding.size());
  write_auxtrace_header(record);
  put(trace);
  put(more_trace);
  put(Bytes(kPadding).first(record.size - size));
}

void Writer::copy_auxtrace(Auxtrace record, Bytes trace) {
  record.size = trace.size();
  write_auxtrace_header(record);
  put(trace);
}

void Writer::note_auxtrace(const Auxtrace& record) {
  if (rings_.insert(record.index).second && rings_.size() > kMostRings) {
    commit();
    fail(Error("a recording can hold the trace of {} threads at most; record by CPU", kMostRings));
  }
  has_data_ = true;
  if (!is_pipe()) auxtrace_index_.push_back({size_, sizeof(RecordHeader) + sizeof record});
}

void Writer::write_auxtrace_header(const Auxtrace& record) {
  note_auxtrace(record);
  write(RecordType::kAuxtrace, 0, Payload().add(record));
}

uint64_t Writer::reserve_records(size_t size) {
  has_data_ = true;
  flush();
  if (lseek(file_.get(), static_cast<off_t>(size), SEEK_CUR) < 0) fail_to_write();
  return std::exchange(size_, size_ + size);
}

uint64_t Writer::reserve_auxtrace(const Auxtrace& record) {
  note_auxtrace(record);
  return reserve_records(sizeof(RecordHeader) + sizeof record + record.size);
}

void Writer::fill_reserved(const std::function<bool(int file, uint64_t size)>& fill) {
  flush();
  if (!fill(file_.get(), size_)) fail_to_write();
}

void Writer::commit() {
  flush();
  if (is_pipe()) return;
  header_.data.size = size_ - header_.data.offset;
  write_header();
  committed_ = size_;
  has_committed_data_ = has_data_;
}

void Writer::finish_round() {
  has_rounds_ = true;
  write(RecordType::kFinishedRound, is_pipe() ? kMoreRoundsFollow : 0, {});
  commit();
}

void Writer::write_features() {
  if (has_trace_) {
    Payload& index = features_[Feature::kAuxtrace].add(uint64_t{auxtrace_index_.size()});
    for (const FileSection& entry : auxtrace_index_) index.add(entry);
  }
  uint64_t offset = size_ + features_.size() * sizeof(FileSection);
  for (const auto& [feature, payload] : features_) {
    const auto bit = static_cast<uint32_t>(feature);
    header_.features[bit / 64] |= uint64_t{1} << (bit % 64);
    put(Payload().add(FileSection{offset, payload.bytes().size()}).bytes());
    offset += payload.bytes().size();
  }
  for (const auto& [feature, payload] : features_) put(payload.bytes());
}

void Writer::finish() {
  if (is_pipe() && has_rounds_) write(RecordType::kFinishedRound, 0, {});
  commit();
  if (is_pipe()) return;
  header_.data = {first_record_, size_ - first_record_};
  if (compressor_) set_compression_feature();
  write_features();
  flush();
  write_header();
  if (!was_written_back(file_.get())) fail_to_write();
  if (backup_) backup_->confirm();
}

void Writer::discard() {
  if (backup_) backup_->undo(false);
}

void Writer::write_header() {
  if (pwrite(file_.get(), &header_, sizeof header_, 0) != sizeof header_) fail_to_write();
}

void Writer::put(Bytes bytes) {
  size_ += bytes.size();
  if (bytes.size() >= kTooLargeToCopy) {
    flush();
    return send(bytes);
  }
  unwritten_.insert(unwritten_.end(), bytes.begin(), bytes.end());
  if (unwritten_.size() >= kFlushSize) flush();
}

void Writer::flush() {
  send(unwritten_);
  unwritten_.clear();
}

void Writer::send(Bytes bytes) {
  if (!write_all(is_pipe() ? STDOUT_FILENO : file_.get(), bytes)) fail_to_write();
}

void Writer::fail_to_write() {
  if (!final_name_.empty()) fail(system_error("cannot write " + final_name_));
  fail(system_error("cannot write " + (is_pipe() ? "to standard output" : path_)));
}

void Writer::fail(const Error& error) {
  if (!backup_ || !has_committed_data_) throw Error("{}", error.what());
  throw Error("{}; its first {} bytes are a valid recording, in {}", error.what(), committed_,
              backup_->undo(true));
}

}  // namespace branchline::perfdata
