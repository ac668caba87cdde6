#include "perfdata/kernel_folder.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <memory>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/write_all.h"
#include "perfdata/backup.h"

namespace branchline::perfdata {
namespace {

// The kernel's addresses are a secret, so only the owner may read any of it.
void write_private(const std::string& path, Bytes bytes) {
  const Descriptor file(
      open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (!file) throw system_error("cannot create " + path);
  if (!write_all(file.get(), bytes)) throw system_error("cannot write " + path);
}

}  // namespace

Writer make_kernel_folder(const std::string& folder, const KernelCopy& kernel) {
  auto backup = std::make_unique<Backup>(folder);
  if (mkdir(folder.c_str(), S_IRWXU) != 0) throw system_error("cannot create " + folder);
  backup->note_created();
  const std::string copies = folder + "/kcore_dir";
  if (mkdir(copies.c_str(), S_IRWXU) != 0) throw system_error("cannot create " + copies);
  write_private(copies + "/kcore", kernel.kcore);
  write_private(copies + "/kallsyms", kernel.kallsyms);
  write_private(copies + "/modules", kernel.modules);
  return {folder + "/data", std::move(backup)};
}

}  // namespace branchline::perfdata
