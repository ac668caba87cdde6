#include "code/origin.h"

#include <elf.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>
#include <zlib.h>

#include <algorithm>

#include "code/binary.h"
#include "perfdata/recorder_notes.h"

namespace branchline::code {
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

Architecture Origin::architecture_named(std::string_view machine) {
  if (machine == "x86_64" || (machine.starts_with('i') && machine.ends_with("86"))) {
    return Architecture::kX86;
  }
  return machine.starts_with("aarch64") || machine.starts_with("arm") ? Architecture::kArm
                                                                      : Architecture::kUnknown;
}

bool Origin::may_be_this_kernel() const {
  const utsname own = this_machine();
  return (architecture == Architecture::kUnknown ||
          architecture == architecture_named(own.machine)) &&
         (host.empty() || host == own.nodename) && (release.empty() || release == own.release);
}

bool Origin::was_written_later(const std::string& path) const {
  struct stat status = {};
  return ended != 0 && stat(path.c_str(), &status) == 0 &&
         status.st_mtim.tv_sec * __int128_t{1'000'000'000} + status.st_mtim.tv_nsec > ended;
}

std::string_view Origin::objection(const Binary& binary, const history::File& file,
                                   bool vouched) const {
  if (!file.build_id.empty()) return {};
  if (!can_run_on(architecture, binary)) {
    return "the file there is another build, for another architecture";
  }
  const history::File::Stamp& stamp = file.stamp;
  if (stamp.checksum != 0) {
    const uint64_t code = stamp.checksum >> MapChecksum::kPartBits & MapChecksum::kPartMask;
    const bool is_same =
        vouched ? checksum_of_code(binary) == code : checksum_of(binary) == stamp.checksum;
    return is_same ? "" : kChanged;
  }
  const std::string& path = binary.file()->path();
  struct stat status = {};
  // An overlay or a container shows another device, and then the inode tells nothing.
  const bool has_inode = stamp.inode != 0 && stat(path.c_str(), &status) == 0 &&
                         status.st_dev == makedev(stamp.major, stamp.minor) &&
                         (host.empty() || host == this_machine().nodename);
  const bool is_same_inode = has_inode && status.st_ino == stamp.inode;
  if (stamp.is_replaced && !is_same_inode) return kChanged;
  return !vouched && ((has_inode && !is_same_inode) || was_written_later(path)) ? kChanged : "";
}

bool Origin::is_a_guess(const Binary& binary, const history::File& file) const {
  struct stat status = {};
  return file.build_id.empty() && file.stamp.checksum == 0 && file.stamp.inode != 0 &&
         !may_be_this_kernel() && stat(binary.file()->path().c_str(), &status) == 0 &&
         status.st_ino != file.stamp.inode;
}

}  // namespace branchline::code
