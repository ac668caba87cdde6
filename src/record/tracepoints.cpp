#include "record/tracepoints.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <linux/mount.h>
#include <sys/syscall.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <map>
#include <set>

#include "base/descriptor.h"
#include "base/error.h"
#include "base/text.h"
#include "record/host.h"

namespace branchline::record {
namespace {

using perfdata::Payload;

// A mount that is attached nowhere, so the machine stays as it was. It takes CAP_SYS_ADMIN.
Descriptor mount_privately() {
  const Descriptor context(static_cast<int>(syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC)));
  if (!context ||
      syscall(SYS_fsconfig, context.get(), FSCONFIG_CMD_CREATE, nullptr, nullptr, 0) != 0) {
    return Descriptor();
  }
  return Descriptor(static_cast<int>(syscall(SYS_fsmount, context.get(), FSMOUNT_CLOEXEC, 0)));
}

std::string find_tracefs() {
  if (const char* given = std::getenv("TRACEFS_PATH")) return given;
  for (const Mount& mount : read_mounts()) {
    if (mount.type == "tracefs") return mount.path;
  }
  static const Descriptor own = mount_privately();
  if (own) return fmt::format("/proc/self/fd/{}", own.get());
  throw Error("tracepoints need tracefs: run 'mount -t tracefs nodev /sys/kernel/tracing' as root");
}

std::vector<std::string> names_like(const std::string& folder, std::string_view pattern) {
  std::vector<std::string> names = list_folder(folder);
  std::erase_if(names, [&](const std::string& name) {
    return fnmatch(std::string(pattern).c_str(), name.c_str(), 0) != 0;
  });
  return names;
}

template <typename Size>
void add_file(Payload& out, const std::string& path) {
  const std::string text = read_file(path);
  out.add(static_cast<Size>(text.size()));
  out.add_bytes({reinterpret_cast<const uint8_t*>(text.data()), text.size()});
}

void add_formats(Payload& out, const std::set<std::string>& folders) {
  out.add(static_cast<uint32_t>(folders.size()));
  for (const std::string& folder : folders) add_file<uint64_t>(out, folder + "/format");
}

}  // namespace

std::vector<Event> find_tracepoints(std::string_view system, std::string_view name) {
  const std::string root = find_tracefs();
  const std::string folder = root + "/events";
  if (faccessat(AT_FDCWD, folder.c_str(), R_OK | X_OK, AT_EACCESS) != 0) {
    throw Error("{}; tracepoints need root, or 'mount -o remount,mode=755 {}'",
                system_error("cannot read " + folder).what(), root);
  }
  std::vector<Event> events;
  for (const std::string& its_system : names_like(folder, system)) {
    for (const std::string& its_name : names_like(fmt::format("{}/{}", folder, its_system), name)) {
      const std::string below = fmt::format("{}/{}", its_system, its_name);
      const std::string id_file = fmt::format("{}/{}/id", folder, below);
      if (faccessat(AT_FDCWD, id_file.c_str(), R_OK, AT_EACCESS) != 0 && errno == EACCES) {
        throw system_error("cannot read " + id_file);
      }
      const auto id = parse_unsigned(read_text(id_file));
      if (!id) continue;  // a file such as `enable`
      Event& event = events.emplace_back(basic_event(PERF_TYPE_TRACEPOINT, *id));
      event.name = fmt::format("{}:{}", its_system, its_name);
      event.tracepoint = below;
      event.attr.sample_period = 1;
      event.attr.sample_type =
          PERF_SAMPLE_RAW | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD;
    }
  }
  if (events.empty()) throw UsageError("this kernel has no tracepoint {}:{}", system, name);
  return events;
}

Payload describe_tracepoints(const std::vector<Event>& events) {
  const auto is_tracepoint = [](const Event& event) { return !event.tracepoint.empty(); };
  if (std::ranges::none_of(events, is_tracepoint)) return {};
  const std::string root = find_tracefs();
  std::map<std::string, std::set<std::string>> systems;
  for (const Event& event : events) {
    if (!is_tracepoint(event)) continue;
    systems[event.tracepoint.substr(0, event.tracepoint.find('/'))].insert(
        fmt::format("{}/events/{}", root, event.tracepoint));
  }

  Payload out;
  out.add_name("\x17\x08\x44tracing0.6", 1);  // the signature and the version
  out.add(std::endian::native == std::endian::big, uint8_t{sizeof(long)},
          static_cast<uint32_t>(page_size()));
  for (const char* header : {"header_page", "header_event"}) {
    add_file<uint64_t>(out.add_name(header, 1), fmt::format("{}/events/{}", root, header));
  }
  add_formats(out, systems["ftrace"]);
  systems.erase("ftrace");
  out.add(static_cast<uint32_t>(systems.size()));
  for (const auto& [system, folders] : systems) add_formats(out.add_name(system, 1), folders);
  out.add(uint32_t{0});  // the size of kallsyms, which readers find elsewhere
  add_file<uint32_t>(out, root + "/printk_formats");
  out.add(uint64_t{0});  // the size of the threads' names, which the records have
  return out;
}

}  // namespace branchline::record
