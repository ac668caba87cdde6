#include "record/kcore_folder.h"

#include "base/contents.h"
#include "base/error.h"
#include "files/kcore.h"
#include "perfdata/kernel_folder.h"

namespace branchline::record {

perfdata::Writer make_kcore_folder(const std::string& folder) {
  const auto kallsyms = Contents::open("/proc/kallsyms");
  const auto modules = Contents::open("/proc/modules");
  std::vector<uint8_t> kcore;
  try {
    kcore = files::copy_running_kernel(kallsyms != nullptr ? kallsyms->text() : "");
  } catch (const Error& error) {
    throw Error("--kcore needs root, and a kernel that shows its memory: {}", error.what());
  }
  return perfdata::make_kernel_folder(
      folder, {kcore, kallsyms->bytes(), modules != nullptr ? modules->bytes() : Bytes()});
}

}  // namespace branchline::record
