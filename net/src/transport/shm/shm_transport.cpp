#include <adverb/runtime/readiness.hpp>
#include <adverb/runtime/sleep.hpp>

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <optional>

#include "file_passing.hpp"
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

/// A client gives its socket a name to say that it takes its files at once, and understands a
/// shortage. Neither the first release's clients nor stray sockets have one.
bool take_any_name(const file_descriptor& socket) noexcept {
  const sockaddr any{.sa_family = AF_UNIX};
  return ::bind(socket.get(), &any, sizeof any.sa_family) == 0;
}

bool peer_has_a_name(const file_descriptor& socket) noexcept {
  sockaddr name{};
  socklen_t size = sizeof name;
  return ::getpeername(socket.get(), &name, &size) == 0 && size > sizeof name.sa_family;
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

struct mapped_files {
  shm::shared_mapping<shm::rings> rings;
  shm::shared_mapping<shm::lane_layout> lane;
};

result<mapped_files> map_files(const shm::shared_files& files) {
  auto rings = shm::map_shared<shm::rings>(files.rings);
  if (!rings) return rings.error();
  result<shm::shared_mapping<shm::lane_layout>> lane = nullptr;
  if (files.lane) lane = shm::map_shared<shm::lane_layout>(files.lane);
  if (!lane) return lane.error();
  return mapped_files{std::move(*rings), std::move(*lane)};
}

/// A link that is whole but for its socket, so that nothing can fail once the peer has its files.
struct prepared_link {
  prepared_link(const shm::shared_files& files, mapped_files memory, role side,
                std::string_view name, pid_t client)
      : link(std::make_unique<shm::ring_link>(file_descriptor{}, std::move(memory.rings),
                                              std::move(memory.lane), side)) {
    // The file's number tells the connections of one process apart, and both ends know it.
    struct stat file{};
    ::fstat(files.rings.get(), &file);
    ends = {nullptr, transport::shm, fmt::format("shm://{}", name),
            fmt::format("shm://{}#{}.{}", name, client, file.st_ino)};
    if (side == role::connecting) std::swap(ends.local_address, ends.peer_address);
  }

  link_ends complete(file_descriptor socket) noexcept {
    link->set_socket(std::move(socket));
    ends.link = std::move(link);
    return std::move(ends);
  }

  std::unique_ptr<shm::ring_link> link;
  link_ends ends;
};

class shm_acceptor final : public link_acceptor {
 public:
  shm_acceptor(file_descriptor listening, std::string name, accept_queue& arrivals)
      : link_acceptor(std::move(listening), arrivals), name_(std::move(name)) {}

 private:
  result<link_ends> make_link(file_descriptor& accepted) override {
    const result<pid_t> client = trusted_peer(accepted);
    if (!client) return client.error();
    result<file_descriptor> rings = shm::create_shared_file("adverb", sizeof(shm::rings));
    if (!rings) return rings.error();
    if (!peer_has_a_name(accepted)) {
      const result<void> room = check_room_for_unnamed(*client, *rings);
      if (!room) return room.error();
    }
    result<file_descriptor> lane = shm::create_shared_file("adverb-lane", sizeof(shm::lane_layout));
    if (!lane) return lane.error();
    const shm::shared_files files{std::move(*rings), std::move(*lane)};
    result<mapped_files> memory = map_files(files);
    if (!memory) return memory.error();
    prepared_link link{files, std::move(*memory), role::accepting, name_, *client};
    if (const result<void> sent = send_files(accepted, files); !sent) return sent.error();
    return link.complete(std::move(accepted));
  }

  /// A peer without a name may never take its files. Such peers leave room for those with a name,
  /// and the process that first finds theirs used up leaves half of that room to other processes.
  result<void> check_room_for_unnamed(pid_t client, const file_descriptor& any) noexcept {
    rlimit limit{};
    ::getrlimit(RLIMIT_NOFILE, &limit);
    const auto reserve = std::clamp<std::size_t>(limit.rlim_cur / 2, 2, shm::most_descriptors);
    result<void> room = shm::check_room_in_flight(any, reserve);
    if (room) crowding_.reset();
    if (room || room.error().system_code() != ETOOMANYREFS) return room;
    if (!crowding_) crowding_ = client;
    return client == crowding_ ? room : shm::check_room_in_flight(any, reserve / 2);
  }

  /// No peer can greet before it has its files, so each gets some time from now.
  [[nodiscard]] time_point end_of_grace(const file_descriptor& accepted,
                                        time_point backlog_since) const noexcept override {
    constexpr std::chrono::milliseconds least_grace{5};
    if (peer_has_a_name(accepted)) return now() + greeting_grace;
    return std::max(backlog_since + greeting_grace, now() + least_grace);
  }

  /// The user's other processes have descriptors in flight too, mostly for a moment.
  [[nodiscard]] bool waits_out(const file_descriptor& accepted,
                               resource lacking) const noexcept override {
    return lacking == resource::descriptors_in_flight && peer_has_a_name(accepted);
  }

  void refuse(const file_descriptor& accepted, resource lacking) const noexcept override {
    if (peer_has_a_name(accepted)) shm::send_shortage(accepted, lacking);
  }

  std::string name_;
  std::optional<pid_t> crowding_;
};

file_descriptor open_unix_socket() noexcept {
  return file_descriptor{::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
}

}  // namespace

task<result<std::unique_ptr<endpoint>>> reach_by_shm(std::string name) {
  file_descriptor socket = open_unix_socket();
  if (!socket || !take_any_name(socket)) co_return error::from_errno(errno, "");
  while (!meeting_point{name}.use(::connect, socket)) {
    // The listener's backlog is full, and nothing tells when it has room again.
    if (errno != EAGAIN) co_return error::from_errno(errno, "");
    const result<void> slept = co_await sleep_for(std::chrono::milliseconds{5});
    if (!slept) co_return slept.error();
  }
  if (const result<pid_t> server = trusted_peer(socket); !server) co_return server.error();

  const result<void> answered = co_await readable(socket.get());
  if (!answered) co_return answered.error();
  const result<shm::shared_files> files = shm::receive_files(socket);
  if (!files) co_return files.error();
  result<mapped_files> memory = map_files(*files);
  if (!memory) co_return memory.error();
  prepared_link link{*files, std::move(*memory), role::connecting, name, ::getpid()};
  co_return make_connecting_endpoint(device::builtin(), link.complete(std::move(socket)));
}

result<std::unique_ptr<acceptor>> listen_by_shm(const std::string& name, accept_queue& arrivals) {
  file_descriptor socket = open_unix_socket();
  if (!socket || !meeting_point{name}.use(::bind, socket) ||
      ::listen(socket.get(), SOMAXCONN) != 0) {
    return error::from_errno(errno, "");
  }
  return std::make_unique<shm_acceptor>(std::move(socket), name, arrivals);
}

}  // namespace adverb::detail
