#include <adverb/runtime/readiness.hpp>
#include <adverb/runtime/sleep.hpp>

#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <cstring>

#include "ring_link.hpp"
#include "transport/link_acceptor.hpp"
#include "transport/transport.hpp"

// The two ends meet at an abstract Unix socket, which goes with its process and is seen only in its
// network namespace. The listener sends the shared memory over it.

namespace adverb::detail {
namespace {

class meeting_point {
 public:
  explicit meeting_point(std::string_view name) {
    const auto path = fmt::format_to_n(&native_.sun_path[1], sizeof native_.sun_path - 1,
                                       "adverb/{}/{}", ::geteuid(), name);
    size_ = static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + 1 + path.size);
  }

  /// Calls `bind` or `connect`.
  [[nodiscard]] bool use(decltype(::connect) call, const file_descriptor& socket) const noexcept {
    return call(socket.get(), reinterpret_cast<const sockaddr*>(&native_), size_) == 0;
  }

 private:
  sockaddr_un native_{.sun_family = AF_UNIX};
  socklen_t size_;
};

/// A release without lanes sends only the first, and has the kernel close the second.
struct shared_files {
  file_descriptor rings;
  file_descriptor lane;
};

using descriptor_numbers = std::array<int, 2>;

/// One byte, with room for the descriptors.
struct envelope : pinned {
  std::byte filler{};
  iovec vector{&filler, 1};
  alignas(cmsghdr) std::array<std::byte, CMSG_SPACE(sizeof(descriptor_numbers))> control{};
  // No more room than that, so the kernel closes any others.
  msghdr message{.msg_iov = &vector,
                 .msg_iovlen = 1,
                 .msg_control = control.data(),
                 .msg_controllen = CMSG_LEN(sizeof(descriptor_numbers))};
};

result<void> send_files(const file_descriptor& socket, const shared_files& files) {
  envelope sent;
  const descriptor_numbers numbers{files.rings.get(), files.lane.get()};
  cmsghdr* const header = CMSG_FIRSTHDR(&sent.message);
  *header = {
      .cmsg_len = CMSG_LEN(sizeof numbers), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
  std::memcpy(CMSG_DATA(header), numbers.data(), sizeof numbers);
  if (::sendmsg(socket.get(), &sent.message, MSG_DONTWAIT | MSG_NOSIGNAL) == 1) return {};
  return error::from_errno(errno, "send shared memory");
}

result<shared_files> receive_files(const file_descriptor& socket) {
  envelope got;
  if (::recvmsg(socket.get(), &got.message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC) <= 0) {
    return error{errc::disconnected}.with_cause("the listener hung up");
  }
  const cmsghdr* const header = CMSG_FIRSTHDR(&got.message);
  if (header == nullptr && (got.message.msg_flags & MSG_CTRUNC) != 0) {
    return error::from_errno(EMFILE, "");
  }
  if (header == nullptr || header->cmsg_type != SCM_RIGHTS) {
    return error{errc::protocol_violation}.with_cause("the listener sent no shared memory");
  }
  descriptor_numbers numbers{-1, -1};
  std::memcpy(numbers.data(), CMSG_DATA(header), header->cmsg_len - CMSG_LEN(0));
  return shared_files{file_descriptor{numbers[0]}, file_descriptor{numbers[1]}};
}

/// Gives the peer's process id, if it is of this user. Anybody can bind or reach any abstract name.
result<pid_t> trusted_peer(const file_descriptor& socket) {
  ucred peer{};
  socklen_t size = sizeof peer;
  if (::getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) == 0 &&
      peer.uid == ::geteuid()) {
    return peer.pid;
  }
  return error{errc::permission_denied}.with_cause("the peer is another user's process");
}

result<link_ends> to_link(file_descriptor socket, const shared_files& files, role side,
                          std::string_view name, pid_t client) {
  auto rings = shm::map_shared<shm::rings>(files.rings);
  if (!rings) return rings.error();
  result<shm::shared_mapping<shm::lane_layout>> lane = nullptr;
  if (files.lane) lane = shm::map_shared<shm::lane_layout>(files.lane);
  if (!lane) return lane.error();
  // The file's number tells the connections of one process apart, and both ends know it.
  struct stat file{};
  ::fstat(files.rings.get(), &file);
  link_ends ends{std::make_unique<shm::ring_link>(std::move(socket), std::move(*rings),
                                                  std::move(*lane), side),
                 transport::shm, fmt::format("shm://{}", name),
                 fmt::format("shm://{}#{}.{}", name, client, file.st_ino)};
  if (side == role::connecting) std::swap(ends.local_address, ends.peer_address);
  return ends;
}

result<link_ends> welcome(file_descriptor socket, std::string_view name) {
  const result<pid_t> client = trusted_peer(socket);
  if (!client) return client.error();
  result<file_descriptor> rings = shm::create_shared_file("adverb", sizeof(shm::rings));
  if (!rings) return rings.error();
  result<file_descriptor> lane = shm::create_shared_file("adverb-lane", sizeof(shm::lane_layout));
  if (!lane) return lane.error();
  const shared_files files{std::move(*rings), std::move(*lane)};
  if (const result<void> sent = send_files(socket, files); !sent) return sent.error();
  return to_link(std::move(socket), files, role::accepting, name, *client);
}

file_descriptor open_unix_socket() noexcept {
  return file_descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_by_shm(std::string name) {
  file_descriptor socket = open_unix_socket();
  if (!socket) co_return error::from_errno(errno, "");
  while (!meeting_point{name}.use(::connect, socket)) {
    // The listener's backlog is full, and nothing tells when it has room again.
    if (errno != EAGAIN) co_return error::from_errno(errno, "");
    const result<void> slept = co_await sleep_for(std::chrono::milliseconds{5});
    if (!slept) co_return slept.error();
  }
  if (const result<pid_t> server = trusted_peer(socket); !server) co_return server.error();

  const result<void> answered = co_await readable(socket.get());
  if (!answered) co_return answered.error();
  const result<shared_files> files = receive_files(socket);
  if (!files) co_return files.error();
  result<link_ends> ends = to_link(std::move(socket), *files, role::connecting, name, ::getpid());
  if (!ends) co_return ends.error();
  co_return make_connecting_endpoint(device::builtin(), std::move(*ends));
}

result<std::unique_ptr<acceptor>> listen_by_shm(const std::string& name, accept_queue& arrivals) {
  file_descriptor socket = open_unix_socket();
  if (!socket || !meeting_point{name}.use(::bind, socket) ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return error::from_errno(errno, "");
  }
  return std::make_unique<link_acceptor>(
      std::move(socket), [name](file_descriptor peer) { return welcome(std::move(peer), name); },
      arrivals);
}

}  // namespace adverb::detail
