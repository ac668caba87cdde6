#include "files/origin.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <zlib.h>

#include <algorithm>

#include "base/error.h"
#include "base/fields.h"
#include "base/file_dates.h"
#include "files/binary.h"
#include "perfdata/recorder_notes.h"
#include "perfdata/recording.h"

namespace branchline::files {
namespace {

using Architecture = Origin::Architecture;
using perfdata::MapChecksum;

constexpr std::string_view kChanged =
    "the file there is another build: it has changed since the recording";

utsname this_machine() {
  utsname machine{};
  uname(&machine);
  return machine;
}

// Takes a name as uname gives it.
Architecture architecture_named(std::string_view machine) {
  if (machine == "x86_64" || (machine.starts_with('i') && machine.ends_with("86"))) {
    return Architecture::kX86;
  }
  return machine.starts_with("aarch64") || machine.starts_with("arm") ? Architecture::kArm
                                                                      : Architecture::kUnknown;
}

std::string host_of(const perfdata::Features& features) {
  const auto section = features.sections.find(perfdata::Feature::kHostname);
  if (section == features.sections.end()) return {};
  try {
    return std::string(Fields(section->second.fields).sized_string());
  } catch (const Error&) {
    return {};  // only the header's listing needs it whole
  }
}

// A file that is not ELF may hold any code.
bool can_run_on(Architecture architecture, const Binary& binary) {
  const uint16_t machine = binary.machine();
  if (machine == EM_NONE || architecture == Architecture::kUnknown) return true;
  return architecture == Architecture::kX86 ? machine == EM_X86_64 || machine == EM_386
                                            : machine == EM_AARCH64 || machine == EM_ARM;
}

// It leaves out the ELF header, so that stripping does not change it.
uint64_t checksum_of_code(const Binary& binary) {
  const Bytes file = binary.bytes();
  uint64_t sum = 0;
  for (const Segment& segment : binary.segments()) {
    if (!segment.executable) continue;
    const uint64_t end = std::min<uint64_t>(segment.file_offset + segment.file_size, file.size());
    const uint64_t start = std::max<uint64_t>(segment.file_offset, sizeof(Elf64_Ehdr));
    if (start < end) sum = crc32_z(sum, &file[start], end - start);
  }
  return sum & MapChecksum::kPartMask;
}

}  // namespace

uint64_t checksum_of(const Binary& binary) {
  const uint64_t whole = crc32_z(0, binary.bytes().data(), binary.bytes().size());
  return MapChecksum::kMark | checksum_of_code(binary) << MapChecksum::kPartBits |
         (whole & MapChecksum::kPartMask);
}

uint32_t checksum_beside_build_id(const Binary& binary) {
  return checksum_of_code(binary) | MapChecksum::kBesideBuildId;
}

Origin Origin::of(const perfdata::Recording& recording, const std::string& path) {
  FileDates dates = dates_of(path + "/data");
  if (dates.written == 0) dates = dates_of(path);
  const perfdata::Features& features = recording.features();
  return {architecture_named(features.arch), host_of(features), std::string(features.os_release),
          dates.created, dates.written};
}

bool Origin::may_be_this_host() const { return host.empty() || host == this_machine().nodename; }

bool Origin::may_be_this_kernel() const {
  const utsname own = this_machine();
  return (architecture == Architecture::kUnknown ||
          architecture == architecture_named(own.machine)) &&
         may_be_this_host() && (release.empty() || release == own.release);
}

bool Origin::was_written_later(const std::string& path) const {
  return ended != 0 && dates_of(path).written > ended;
}

std::string_view Origin::objection(const Binary& binary, const history::File& file,
                                   bool vouched) const {
  const history::File::Stamp& stamp = file.stamp;
  const uint64_t code = MapChecksum::code_part(stamp.checksum);
  if (!file.build_id.empty()) {
    return stamp.checksum == 0 || checksum_beside_build_id(binary) == code
               ? ""
               : "the file there is another build: its code has been patched since the recording";
  }
  if (!can_run_on(architecture, binary)) {
    return "the file there is another build, for another architecture";
  }
  if (stamp.checksum != 0) {
    const bool is_same =
        vouched ? checksum_of_code(binary) == code : checksum_of(binary) == stamp.checksum;
    return is_same ? "" : kChanged;
  }
  const std::string& path = binary.file()->path();
  struct stat status = {};
  // An overlay or a container shows another device, and then the inode tells nothing.
  const bool has_inode = stamp.inode != 0 && stat(path.c_str(), &status) == 0 &&
                         status.st_dev == makedev(stamp.major, stamp.minor) && may_be_this_host();
  const bool is_same_inode = has_inode && status.st_ino == stamp.inode;
  if (stamp.is_replaced && !is_same_inode) return kChanged;
  if (vouched) return {};
  if ((has_inode && !is_same_inode) || was_written_later(path)) return kChanged;
  const bool is_foreign = stamp.inode != 0 && status.st_ino != stamp.inode && !may_be_this_kernel();
  return is_foreign ? "it was recorded on another system without a build ID, so the file there may "
                      "be another build"
                    : "";
}

bool Origin::may_be_patched(const Binary& binary, const history::File& file) const {
  if (file.build_id.empty() || file.stamp.checksum != 0 || binary.file() == nullptr) return false;
  const FileDates dates = dates_of(binary.file()->path());
  return dates.created != 0 && dates.created < ended && ended < dates.written && may_be_this_host();
}

}  // namespace branchline::files
