#include "emulate/plugin/descriptors.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>
#include <string>
#include <string_view>

#include "base/text.h"
#include "emulate/plugin/log.h"
#include "emulate/plugin/memory.h"

namespace branchline::emulate::plugin {
namespace {

using Kind = Condition::Kind;

template <typename... Parts>
Condition stream(Kind kind, fmt::format_string<const Parts&...> format, const Parts&... parts) {
  return {kind, std::hash<std::string>()(fmt::format(format, parts...))};
}

struct Address {
  sockaddr_storage storage{};
  socklen_t size = sizeof storage;

  template <typename T>
  T as() const {
    T value;
    std::memcpy(&value, &storage, sizeof value);
    return value;
  }

  // Empty if it has none.
  std::string path() const {
    constexpr size_t kStart = offsetof(sockaddr_un, sun_path);
    if (size <= kStart) return "";
    const std::string_view all(reinterpret_cast<const char*>(&storage) + kStart, size - kStart);
    return std::string(all.substr(0, all[0] == '\0' ? all.size() : all.find('\0')));
  }

  // Of IPv6 only the last word, which is the whole of an IPv4 address that is mapped there.
  uint32_t host() const {
    return ntohl(storage.ss_family == AF_INET ? as<sockaddr_in>().sin_addr.s_addr
                                              : as<sockaddr_in6>().sin6_addr.s6_addr32[3]);
  }
  uint16_t port() const { return as<sockaddr_in>().sin_port; }
  bool is_loopback() const { return host() <= 1 || host() >> 24 == IN_LOOPBACKNET; }
};

// Its size is 0 if there is none.
Address address_by(int (*ask)(int, sockaddr*, socklen_t*), int descriptor) {
  Address address;
  if (ask(descriptor, reinterpret_cast<sockaddr*>(&address.storage), &address.size) != 0) {
    address.size = 0;
  }
  return address;
}

template <typename T>
T option_of(int descriptor, int name) {
  T value{};
  socklen_t size = sizeof value;
  getsockopt(descriptor, SOL_SOCKET, name, &value, &size);
  return value;
}

// Where connections or datagrams arrive. A listener has no single host.
Condition mailbox(const Address& address, int type) {
  if (address.storage.ss_family == AF_UNIX) {
    return stream(Kind::kEvent, "path {}", address.path());
  }
  return stream(Kind::kEvent, "port {} {}", address.port(), type);
}

Endpoint of_connection(int descriptor, const Address& own, const Address& peer) {
  if (own.storage.ss_family != AF_UNIX) {
    const auto between = [](const Address& from, const Address& to) {
      return stream(Kind::kBytes, "{}:{} {}:{}", from.host(), from.port(), to.host(), to.port());
    };
    return {between(peer, own), between(own, peer)};
  }
  // A client has no name, so the connections of one process to one path count as one.
  const bool is_client = !peer.path().empty();
  const std::string path = is_client ? peer.path() : own.path();
  const pid_t client = is_client ? getpid() : option_of<ucred>(descriptor, SO_PEERCRED).pid;
  const auto to_server = [&](bool way) {
    return stream(Kind::kEvent, "{} {} {}", way, client, path);
  };
  return {to_server(!is_client), to_server(is_client)};
}

Endpoint of_socket(int descriptor, uint64_t inode, const Address& given) {
  if (const uint64_t other = peer_of_socket(inode); other != 0) {
    return {stream(Kind::kBytes, "socket {}", inode), stream(Kind::kBytes, "socket {}", other)};
  }
  const Address own = address_by(getsockname, descriptor);
  const int family = own.storage.ss_family;
  if (family != AF_UNIX && family != AF_INET && family != AF_INET6) return {};
  const int type = option_of<int>(descriptor, SO_TYPE);
  const Address peer = address_by(getpeername, descriptor);
  const Address& target = given.size != 0 ? given : peer;
  const bool has_name = family != AF_UNIX || !own.path().empty() || !target.path().empty();
  if (!has_name) return {};
  if (type != SOCK_DGRAM && peer.size != 0) return of_connection(descriptor, own, peer);
  const bool stays_here = target.size != 0 && (family == AF_UNIX || target.is_loopback());
  return {mailbox(own, type), stays_here ? mailbox(target, type) : Condition()};
}

bool is_eventfd(int descriptor) {
  std::array<char, 32> name{};
  const std::string link = fmt::format("/proc/thread-self/fd/{}", descriptor);
  return readlink(link.c_str(), name.data(), name.size() - 1) > 0 &&
         std::string_view(name.data()) == "anon_inode:[eventfd]";
}

}  // namespace

Endpoint endpoint_of(int descriptor, uint64_t address, uint64_t address_size) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return {};
  if (S_ISFIFO(status.st_mode)) {
    const Condition pipe = stream(Kind::kBytes, "pipe {} {}", status.st_dev, status.st_ino);
    const int access = fcntl(descriptor, F_GETFL) & O_ACCMODE;
    return {access != O_WRONLY ? pipe : Condition(), access != O_RDONLY ? pipe : Condition()};
  }
  if (S_ISSOCK(status.st_mode)) {
    Address given{.size = 0};
    if (address != 0) {
      given.size = read_memory(address, &given.storage,
                               std::min<uint64_t>(address_size, sizeof given.storage));
    }
    return of_socket(descriptor, status.st_ino, given);
  }
  // All eventfds have one inode. A child has its parent's under the same number.
  if ((status.st_mode & S_IFMT) != 0 || !is_eventfd(descriptor)) return {};
  const Condition counter = stream(Kind::kEvent, "eventfd {}", descriptor);
  return {counter, counter};
}

bool blocks(int descriptor) { return (fcntl(descriptor, F_GETFL) & O_NONBLOCK) == 0; }

bool takes_datagrams(int descriptor) { return option_of<int>(descriptor, SO_TYPE) == SOCK_DGRAM; }

void note_socket_pair(uint64_t descriptors) {
  const auto pair = read_value<std::array<int, 2>>(descriptors);
  struct stat first{};
  struct stat second{};
  if (!pair || fstat((*pair)[0], &first) != 0 || fstat((*pair)[1], &second) != 0) return;
  pair_sockets(first.st_ino, second.st_ino);
}

void send_closings(bool is_exec) {
  DIR* folder = opendir("/proc/thread-self/fd");
  if (folder == nullptr) return;
  while (const dirent* entry = readdir(folder)) {
    const auto number = parse_unsigned(entry->d_name);
    if (!number || (is_exec && (fcntl(*number, F_GETFD) & FD_CLOEXEC) == 0)) continue;
    if (const Condition out = endpoint_of(*number).out) {
      send(Notice::kAlsoCloses, Condition(Kind::kClosed, out.value()).word());
    }
  }
  closedir(folder);
}

}  // namespace branchline::emulate::plugin
