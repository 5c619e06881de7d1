#pragma once

#include <adverb/runtime/detail/intrusive_list.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/event.hpp>
#include <adverb/runtime/internal/fork.hpp>
#include <adverb/runtime/internal/shortage_log.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/socket.hpp>
#include <adverb/runtime/socket_address.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/internal/endpoint.hpp>
#include <adverb/verbs/internal/queue_pair_setup.hpp>
#include <adverb/verbs/transport.hpp>

#include <fcntl.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include <cstddef>
#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "challenge_book.hpp"
#include "transport_list.hpp"

// The interface that each transport implements: a `reach_by_` function that creates the endpoint of
// an outgoing connection, and a `listen_by_` function that creates an acceptor, which turns
// incoming peers into endpoints. An "inquiry" is a client's request, over TCP, for a listener's
// transport list.

namespace adverb::detail {

/// rdma_cm chooses a port without checking that TCP has it free, so Soft-iWARP can find the port in
/// use. Up to this many ports are tried.
inline constexpr int most_chosen_ports = 8;

/// A peer that has connected, but has not yet sent a request.
class newcomer : public list_node {
 public:
  /// If the peer's time is up and it has no unread input, tells the peer which resource is lacking,
  /// destroys this object, and returns true.
  virtual bool evict_if_silent(resource lacking) noexcept = 0;

 protected:
  ~newcomer() = default;
};

/// Answers the inquiries that ask for the listener's RDMA ports.
class inquiry_taker {
 public:
  /// Returns true if it took over the link. `ends.link` must not be started.
  virtual bool try_take(link_ends& ends) noexcept = 0;

 protected:
  ~inquiry_taker() = default;
};

/// The state that a listener's acceptors share. Its main part is `requests`, the connection
/// requests that the program has not yet taken.
struct accept_queue {
  /// Further peers wait in the kernel's backlog.
  static constexpr std::size_t capacity = 1024;

  void add(std::unique_ptr<endpoint> request) noexcept {
    try {
      if (challenge_book::is_asked_for(request->info.peer_private_data)) {
        return request->reject(challenges->issue());
      }
      requests.push_back(std::move(request));
      changed.set();
    } catch (const std::bad_alloc&) {
      // NOLINTNEXTLINE(bugprone-use-after-move): a push_back that throws does not move.
      request->refuse_if_short(out_of_memory());
      shortages->report(out_of_memory("accept a connection"));
    }
  }

  void end(const error& reason) noexcept {
    if (!ended) ended = reason;
    interrupt(reason);
  }

  /// Rejects the waiting peers, and makes `accept` fail until `interruption` is cleared.
  void interrupt(const error& reason) noexcept {
    interruption = reason;
    for (const std::unique_ptr<endpoint>& each : requests) each->reject({});
    requests.clear();
    changed.set();
  }

  /// Fails if there are newcomers and file descriptors are running short. Newcomers may stay
  /// silent, so they must not take the last descriptors. A connection can need more than its
  /// socket, for example for its reactor's first completion channel.
  result<void> check_room_beside_newcomers() const noexcept {
    return newcomers.empty() ? result<void>{} : shortage::check_descriptors("accept a connection");
  }

  /// Evicts silent peers, oldest first, to relieve a shortage. Returns true if it evicted any.
  bool evict_silent(resource lacking) noexcept {
    bool any = false;
    while (!newcomers.empty() && newcomers.front().evict_if_silent(lacking)) any = true;
    return any;
  }

  duration greeting_timeout{};
  node_id node = node_id::none;  ///< The listener's node, in a simulation.
  /// The listener is still starting. Peers wait in the kernel's backlog meanwhile, because the
  /// transport list is not complete.
  bool is_opening = false;
  /// False if the listener's address has no scheme, and it listens for RDMA beside TCP.
  bool has_scheme = true;
  transport_list listed;
  inquiry_taker* direct = nullptr;
  std::deque<std::unique_ptr<endpoint>> requests;
  std::optional<error> ended;
  std::optional<error> interruption;
  event changed;
  intrusive_list<newcomer> newcomers;
  /// Connection requests and a server's connections also use these two, and may outlive the queue.
  std::shared_ptr<challenge_book> challenges = std::make_shared<challenge_book>();
  std::shared_ptr<shortage_log> shortages = std::make_shared<shortage_log>();
};

/// Fills an `accept_queue`. It runs in the reactor's callbacks and not in a task, so cancellation
/// does not affect it.
class acceptor : pinned {
 public:
  virtual ~acceptor() = default;
  /// Accepts waiting peers while the `accept_queue` has space.
  virtual void admit() noexcept = 0;
};

struct ip_acceptor {
  std::unique_ptr<acceptor> source;
  socket_address bound;
};

/// A listener's transport list, and the TCP connection on which it arrived.
struct inquiry {
  transport_list listed;
  stream_socket socket;
};

/// Closes an inquiry's socket in a child of `fork`. If the child kept the socket open, the peer
/// would not notice the death of the parent.
class closed_in_child : pinned {
 public:
  explicit closed_in_child(const stream_socket& socket) noexcept : socket_(socket) {}

 private:
  /// The descriptor's number must stay in use, because the `stream_socket` may still close it.
  void replace() noexcept {
    const file_descriptor stand_in{::eventfd(0, EFD_CLOEXEC)};
    ::dup3(stand_in.get(), socket_.native_handle(), O_CLOEXEC);
  }

  const stream_socket& socket_;
  fork_hook on_fork_{callback<>::to<&closed_in_child::replace>(this)};
};

// In the functions below, `setup` must already have been validated, and must outlive both the call
// and the object that the call returns.

task<result<std::unique_ptr<endpoint>>> reach_by_rdma(socket_address peer,
                                                      const queue_pair_setup& setup);
task<result<std::unique_ptr<endpoint>>> reach_by_shm(std::string name);
task<result<std::unique_ptr<endpoint>>> reach_by_tcp(socket_address peer,
                                                     const queue_pair_setup& setup);
task<result<std::unique_ptr<endpoint>>> reach_by_sim(std::string name);
task<result<inquiry>> inquire_by_tcp(socket_address peer, const queue_pair_setup& setup);
/// Probes for a working path to one of the RDMA ports in the transport list. On success, takes over
/// the inquiry's socket.
task<result<std::unique_ptr<endpoint>>> reach_directly(inquiry& asked,
                                                       const queue_pair_setup& setup);
/// Succeeds if the rdma_cm port at `peer` answers, and belongs to the listener that sent the
/// transport list.
task<result<void>> check_cm_identity(socket_address peer, listener_identity expected,
                                     const queue_pair_setup& setup);

task<result<ip_acceptor>> listen_by_rdma(socket_address local, const queue_pair_setup& setup,
                                         accept_queue& arrivals);
result<std::unique_ptr<acceptor>> listen_by_shm(const std::string& name, accept_queue& arrivals);
result<std::unique_ptr<acceptor>> listen_by_sim(const std::string& name, accept_queue& arrivals);
task<result<ip_acceptor>> listen_by_tcp(socket_address local, const queue_pair_setup& setup,
                                        accept_queue& arrivals);
/// Accepts RDMA connections that are set up without rdma_cm. It needs a TCP acceptor on the same
/// `arrivals`.
std::unique_ptr<acceptor> listen_directly(const queue_pair_setup& setup, accept_queue& arrivals);

/// Takes ownership of the socket only on success.
result<link_ends> to_tcp_link(file_descriptor& socket);

/// Fails with `no_device` for `sim://` outside a simulation, and for any other address inside one.
result<void> check_simulation_scope(std::optional<transport> way);

inline std::string with_scheme(transport way, const socket_address& where) {
  return fmt::format("{}://{}", to_string(way), where);
}

}  // namespace adverb::detail
