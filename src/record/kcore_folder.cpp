#include "record/kcore_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "base/contents.h"
#include "base/descriptor.h"
#include "base/error.h"
#include "base/write_all.h"
#include "files/kcore.h"
#include "perfdata/backup.h"

namespace branchline::record {
namespace {

// The kernel's addresses are a secret, so only the owner may read any of it.
void write_private(const std::string& path, Bytes bytes) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) throw system_error("cannot create " + path);
  if (!write_all(file.get(), bytes)) throw system_error("cannot write " + path);
}

}  // namespace

perfdata::Writer make_kcore_folder(const std::string& folder) {
  const auto kallsyms = Contents::open("/proc/kallsyms");
  const auto modules = Contents::open("/proc/modules");
  std::vector<uint8_t> kcore;
  try {
    kcore = files::copy_running_kernel(kallsyms != nullptr ? kallsyms->text() : "");
  } catch (const Error& error) {
    throw Error("--kcore needs root, and a kernel that shows its memory: {}", error.what());
  }

  auto backup = std::make_unique<perfdata::Backup>(folder);
  if (mkdir(folder.c_str(), S_IRWXU) != 0) throw system_error("cannot create " + folder);
  backup->note_created();
  const std::string copies = folder + "/kcore_dir";
  if (mkdir(copies.c_str(), S_IRWXU) != 0) throw system_error("cannot create " + copies);
  write_private(copies + "/kcore", kcore);
  write_private(copies + "/kallsyms", kallsyms->bytes());
  write_private(copies + "/modules", modules != nullptr ? modules->bytes() : Bytes());
  return {folder + "/data", std::move(backup)};
}

}  // namespace branchline::record
