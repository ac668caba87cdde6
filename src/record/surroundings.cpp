#include "record/surroundings.h"

#include <unistd.h>
#include <zlib.h>

#include <algorithm>
#include <memory>

#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

// Compressed with gzip, or not at all.
std::string unpack(const std::string& path) {
  const std::unique_ptr<gzFile_s, int (*)(gzFile)> file(gzopen(path.c_str(), "rbe"), gzclose);
  std::string text;
  char piece[1 << 14];
  for (int size = 0; file && (size = gzread(file.get(), piece, sizeof piece)) > 0;) {
    text.append(piece, size);
  }
  return text;
}

}  // namespace

std::string find_hypervisor() {
  if (std::string type = read_text(sysfs_path("hypervisor/type")); !type.empty()) return type;
  const std::string vendor = read_text(sysfs_path("class/dmi/id/sys_vendor"));
  const std::string product = read_text(sysfs_path("class/dmi/id/product_name"));
  const std::string name(trim(vendor + " " + product));
  if (has_cpu_flag("hypervisor")) return name.empty() ? "of unknown make" : name;
  // An Arm processor has no such flag.
  const bool is_virtual = vendor == "QEMU" || contains(product, "Virtual") ||
                          product == "Google Compute Engine" ||
                          (vendor == "Amazon EC2" && !contains(product, "metal"));
  return is_virtual ? name : "";
}

std::string find_container() {
  const std::string groups = read_text(procfs_path("self/cgroup"));
  if (contains(groups, "kubepods")) return "Kubernetes";
  if (contains(groups, "docker") ||
      access(procfs_path("self/root/.dockerenv").c_str(), F_OK) == 0) {
    return "Docker";
  }
  if (access(procfs_path("self/root/run/.containerenv").c_str(), F_OK) == 0) return "Podman";
  return in_pid_namespace() ? "a PID namespace" : "";
}

bool has_seccomp_filter() {
  return field_of(read_text(procfs_path("self/status")), "Seccomp") == "2";
}

bool has_cpu_flag(std::string_view flag) {
  const std::string cpuinfo = read_text(procfs_path("cpuinfo"));
  const auto flags = split(field_of(cpuinfo, "flags"), ' ');
  return std::ranges::find(flags, flag) != flags.end();
}

std::string kernel_release() { return read_text(procfs_path("sys/kernel/osrelease")); }

KernelConfig::KernelConfig() : text_(unpack(procfs_path("config.gz"))) {
  if (text_.empty()) text_ = unpack("/boot/config-" + kernel_release());
  if (!text_.empty()) text_.insert(0, "\n");
}

std::optional<char> KernelConfig::option(std::string_view name) const {
  if (!is_known()) return std::nullopt;
  for (const char value : {'y', 'm'}) {
    if (contains(text_, fmt::format("\nCONFIG_{}={}", name, value))) return value;
  }
  return 'n';
}

}  // namespace branchline::record
