#pragma once

#include <cstddef>
#include <cstdint>

// The constants and fixed layouts of perf.data, shared by the reader and the writer.
namespace branchline::perfdata {

constexpr uint64_t kMagic = 0x32454c4946524550;  // "PERFILE2" when little-endian

struct FileSection {
  uint64_t offset;
  uint64_t size;
};

// A pipe has only the first two fields.
struct FileHeader {
  uint64_t magic;
  uint64_t size;       // of this header
  uint64_t attr_size;  // of one entry in `attrs`: an attr, then a FileSection of its ids
  FileSection attrs;
  FileSection data;  // followed by one FileSection for each feature
  FileSection event_types;
  uint64_t features[4];  // a bit for each Feature
};

constexpr uint64_t kPipeHeaderSize = 16;
constexpr size_t kBuildIdSize = 20;  // at most

enum class Feature : uint32_t {
  kTracingData = 1,
  kBuildId,
  kHostname,
  kOsRelease,
  kVersion,
  kArch,
  kNrCpus,
  kCpuDesc,
  kCpuId,
  kTotalMem,
  kCmdline,
  kEventDesc,
  kCpuTopology,
  kNumaTopology,
  kBranchStack,
  kPmuMappings,
  kGroupDesc,
  kAuxtrace,
  kStat,
  kCache,
  kSampleTime,
  kMemTopology,
  kClockId,
  kDirFormat,
  kBpfProgInfo,
  kBpfBtf,
  kCompressed,
  kCpuPmuCaps,
  kClockData,
  kHybridTopology,
  kPmuCaps,
  kEnd,
};

enum class RecordType : uint32_t {
  // Written by the kernel.
  kMmap = 1,
  kLost,
  kComm,
  kExit,
  kThrottle,
  kUnthrottle,
  kFork,
  kRead,
  kSample,
  kMmap2,
  kAux,
  kItraceStart,
  kLostSamples,
  kSwitch,
  kSwitchCpuWide,
  kNamespaces,
  kKsymbol,
  kBpfEvent,
  kCgroup,
  kTextPoke,
  kAuxOutputHwId,

  // Written by the recording tool. These have no sample_id trailer.
  kAttr = 64,
  kEventType,
  kTracingData,
  kBuildId,
  kFinishedRound,
  kIdIndex,
  kAuxtraceInfo,
  kAuxtrace,
  kAuxtraceError,
  kThreadMap,
  kCpuMap,
  kStatConfig,
  kStat,
  kStatRound,
  kEventUpdate,
  kTimeConv,
  kFeature,
  kCompressed,
  kFinishedInit,
  kCompressed2,
  kBpfMetadata,
};

constexpr bool is_kernel_record(RecordType type) { return type < RecordType::kAttr; }

constexpr bool is_known(RecordType type) {
  return (type >= RecordType::kMmap && type <= RecordType::kAuxOutputHwId) ||
         (type >= RecordType::kAttr && type <= RecordType::kBpfMetadata);
}

struct RecordHeader {
  RecordType type;
  uint16_t misc;  // PERF_RECORD_MISC_*
  uint16_t size;  // with this header
};

enum class AuxtraceType : uint32_t {
  kUnknown,
  kIntelPt,
  kIntelBts,
  kCoreSight,
  kArmSpe,
  kS390,
  kHisiPtt,
};

// The body of an AUXTRACE record. `size` bytes of trace follow the record.
struct Auxtrace {
  uint64_t size;
  uint64_t offset;     // in the ring buffer's stream
  uint64_t reference;  // a hardware time from just after the trace was written
  uint32_t index;      // of the ring buffer
  int32_t tid;
  int32_t cpu;
  uint32_t reserved;
};

// One element of an ID_INDEX record.
struct IdIndexEntry {
  uint64_t id;
  uint64_t index;
  int64_t cpu;
  int64_t tid;
};

}  // namespace branchline::perfdata
