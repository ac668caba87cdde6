#include "perfdata/jitdump.h"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "base/fields.h"

namespace branchline::perfdata {
namespace {

constexpr uint32_t kJitdumpMagic = 0x4a695444;  // "JiTD"
constexpr uint32_t kNewestVersion = 2;  // as OpenJDK writes it; the layout is that of version 1
constexpr uint64_t kCountsTicks = 1;
constexpr uint64_t kLongestStart = 60'000'000'000;  // in nanoseconds, before the first function
constexpr size_t kFileHeaderSize = 40;
constexpr size_t kRecordHeaderSize = 16;

// V8 adds the size of an ELF header to its lines' addresses, as an early perf needed.
constexpr uint32_t kPaddingOfV8 = 0xdeadbeef;
constexpr uint64_t kLineBiasOfV8 = 64;

enum class Type : uint32_t { kLoad, kMove, kDebugInfo, kClose };

// The fields before the name, of a move, and before the first line.
constexpr size_t kLoadSize = 40;
constexpr size_t kMoveSize = 48;
constexpr size_t kDebugInfoSize = 16;

// Sizes are checked before each read, so it never fails.
Fields fields_of(Bytes bytes, bool swapped) { return {bytes, "jitdump", "", 0, swapped}; }

class Reader {
 public:
  Reader(Bytes file, JitDump& dump) : file_(file), dump_(dump) {}

  // Whether the record is sound.
  bool take(Type type, uint64_t stamp, Fields body) {
    switch (type) {
      case Type::kLoad: return load(stamp, body);
      case Type::kMove: return move(stamp, body);
      case Type::kDebugInfo:
        if (body.rest().size() < kDebugInfoSize) return false;
        if (body.rest().size() >= kDebugInfoSize + sizeof(uint64_t) &&
            body.at(kDebugInfoSize).u64() - body.at(0).u64() < dump_.line_bias) {
          dump_.line_bias = 0;
        }
        lines_[body.at(0).u64()] = body.rest();
        return true;
      default: return true;
    }
  }

 private:
  bool load(uint64_t stamp, Fields body) {
    if (body.rest().size() < kLoadSize) return false;
    body.bytes(16);  // pid, tid, and the address again
    JitDump::Function function{.stamp = stamp, .address = body.u64(), .size = body.u64()};
    const uint64_t index = body.u64();
    const Bytes rest = body.rest();
    function.name = text_of(rest);
    if (function.size >= rest.size() - function.name.size()) return false;
    if (function.address + function.size < function.address) return false;
    // As for perf, the code is what the record ends with.
    function.offset = rest.last(function.size).data() - file_.data();
    if (auto lines = lines_.extract(function.address)) function.lines = lines.mapped();
    // V8 stamps its header with the wall clock.
    if (dump_.first_stamp == 0 || dump_.first_stamp > stamp ||
        (loads_.empty() && stamp - dump_.first_stamp > kLongestStart)) {
      dump_.first_stamp = stamp;
    }
    loads_[index] = dump_.functions.size();
    dump_.functions.push_back(function);
    return true;
  }

  bool move(uint64_t stamp, Fields body) {
    if (body.rest().size() < kMoveSize) return false;
    body.bytes(24);  // pid, tid, the new address again, and the old one
    const uint64_t address = body.u64();
    const uint64_t size = body.u64();
    const auto load = loads_.find(body.u64());
    if (load == loads_.end()) return true;
    const JitDump::Function& first = dump_.functions[load->second];
    const JitDump::Function moved{stamp,        address,    std::min(size, first.size),
                                  first.offset, first.name, true};
    if (address + moved.size < address) return false;
    dump_.functions.push_back(moved);
    return true;
  }

  Bytes file_;
  JitDump& dump_;
  std::unordered_map<uint64_t, size_t> loads_;  // by the compiler's index
  std::unordered_map<uint64_t, Bytes> lines_;   // by address; they come before their load
};

// Returns where the records start.
size_t read_header(Bytes bytes, JitDump& dump) {
  const auto refuse = [&](std::string problem) {
    dump.problem = std::move(problem);
    return bytes.size();
  };
  if (bytes.size() < kFileHeaderSize) return refuse("it ends before its header does");
  dump.swapped = load<uint32_t>(bytes.data()) == byte_swap(kJitdumpMagic);
  Fields header = fields_of(bytes, dump.swapped);
  if (header.u32() != kJitdumpMagic) return refuse("it is not a jitdump");
  if (const uint32_t version = header.u32(); version > kNewestVersion) {
    return refuse(fmt::format("its version, {}, is not supported", version));
  }
  const uint32_t size = header.u32();
  if (size < kFileHeaderSize || size > bytes.size()) return refuse("its header is damaged");
  dump.machine = header.u32();
  if (header.u32() == kPaddingOfV8) dump.line_bias = kLineBiasOfV8;
  header.u32();  // the pid
  dump.first_stamp = header.u64();
  dump.header_size = size;
  dump.counts_ticks = (header.u64() & kCountsTicks) != 0;
  return size;
}

}  // namespace

JitDump read_jitdump(Bytes bytes) {
  JitDump dump;
  Reader reader(bytes, dump);
  for (size_t at = read_header(bytes, dump); at < bytes.size();) {
    const auto stop = [&](std::string_view reason) {
      dump.problem = fmt::format("the record at offset {:#x} is {}", at, reason);
      return std::move(dump);
    };
    if (bytes.size() - at < kRecordHeaderSize) return stop("cut short");
    Fields record = fields_of(bytes.subspan(at), dump.swapped);
    const auto type = static_cast<Type>(record.u32());
    const uint32_t size = record.u32();
    const uint64_t stamp = record.u64();
    if (type == Type::kClose) break;
    if (size > bytes.size() - at) return stop("cut short");
    if (size < kRecordHeaderSize ||
        !reader.take(type, stamp, record.part(size - kRecordHeaderSize))) {
      return stop("damaged");
    }
    dump.intact_size = at += size;
  }
  return dump;
}

std::vector<JitDump::Line> JitDump::lines_of(const Function& function) const {
  constexpr size_t kLineSize = 16;  // before the file's name
  std::vector<Line> lines;
  if (function.lines.empty()) return lines;
  Fields in = fields_of(function.lines, swapped).at(sizeof(uint64_t));
  std::string_view file;
  for (uint64_t count = in.u64(); count > 0 && in.rest().size() > kLineSize; --count) {
    const uint64_t distance = in.u64() - function.address - line_bias;
    const uint64_t offset = function.offset + distance;
    if (distance > function.size || (!lines.empty() && offset < lines.back().offset)) return {};
    const uint32_t number = in.u32();
    in.u32();  // a discriminator or a column, as the compiler chooses
    const std::string_view name = text_of(in.rest());
    in.bytes(std::min(name.size() + 1, in.rest().size()));
    if (name != "\xff") file = name;  // which stands for the same file again
    if (!lines.empty()) lines.back().size = offset - lines.back().offset;
    lines.push_back({offset, function.size - distance, number, file});
  }
  return lines;
}

bool names_jitdump(std::string_view path) {
  constexpr std::string_view kPrefix = "jit-";
  constexpr std::string_view kSuffix = ".dump";
  if (!path.ends_with(kSuffix)) return false;
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with(kPrefix) && name[kPrefix.size()] >= '0' && name[kPrefix.size()] <= '9';
}

}  // namespace branchline::perfdata
