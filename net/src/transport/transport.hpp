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

// What each transport provides: endpoints for the connections that we make, and an acceptor that
// turns arriving peers into endpoints.

namespace adverb::detail {

/// rdma_cm chooses a port without asking TCP, so Soft-iWARP can find it taken. This many are tried.
inline constexpr int most_chosen_ports = 8;

/// A peer that has connected, and has yet to ask for anything.
class newcomer : public list_node {
 public:
  /// If its time is up and it has sent nothing more, tells it what is lacking and destroys it.
  virtual bool evict_if_silent(resource lacking) noexcept = 0;

 protected:
  ~newcomer() = default;
};

/// Answers the inquiries that ask for the listener's RDMA ports.
class inquiry_taker {
 public:
  /// `ends.link` is stopped. Says whether it took it.
  virtual bool try_take(link_ends& ends) noexcept = 0;

 protected:
  ~inquiry_taker() = default;
};

/// What a listener's acceptors share: above all the peers that have asked for a connection, and
/// have not been taken.
struct accept_queue {
  /// Further peers wait in the kernel.
  static constexpr std::size_t capacity = 1024;

  void add(std::unique_ptr<endpoint> request) noexcept {
    try {
      if (challenge_book::is_asked_for(request->info.peer_private_data)) {
        return request->reject(challenges->issue());
      }
      requests.push_back(std::move(request));
      changed.set();
    } catch (const std::bad_alloc&) {
      // NOLINTNEXTLINE(bugprone-use-after-move): a push that throws takes nothing.
      request->refuse_if_short(out_of_memory());
      shortages->report(out_of_memory("accept a connection"));
    }
  }

  void end(const error& reason) noexcept {
    if (!ended) ended = reason;
    interrupt(reason);
  }

  /// Turns the waiting peers away, and has `accept` fail until `interruption` is cleared.
  void interrupt(const error& reason) noexcept {
    interruption = reason;
    for (const std::unique_ptr<endpoint>& each : requests) each->reject({});
    requests.clear();
    changed.set();
  }

  /// Newcomers may stay silent, so they must not take the last descriptors: a connection can need
  /// more than its socket, as for its reactor's first completion channel.
  result<void> check_room_beside_newcomers() const noexcept {
    return newcomers.empty() ? result<void>{} : shortage::check_descriptors("accept a connection");
  }

  /// Makes room at the cost of silent peers, oldest first. Says whether there were any.
  bool evict_silent(resource lacking) noexcept {
    bool any = false;
    while (!newcomers.empty() && newcomers.front().evict_if_silent(lacking)) any = true;
    return any;
  }

  duration greeting_timeout{};
  node_id node = node_id::none;  ///< The listener's, in a simulation.
  /// Peers wait in the kernel meanwhile, since the transport list is not complete.
  bool is_opening = false;
  /// The listener has one transport only, and nothing beside it.
  bool has_scheme = true;
  transport_list listed;
  inquiry_taker* direct = nullptr;
  std::deque<std::unique_ptr<endpoint>> requests;
  std::optional<error> ended;
  std::optional<error> interruption;
  event changed;
  intrusive_list<newcomer> newcomers;
  /// Requests and a server's connections use these too, and may outlive it.
  std::shared_ptr<challenge_book> challenges = std::make_shared<challenge_book>();
  std::shared_ptr<shortage_log> shortages = std::make_shared<shortage_log>();
};

/// Fills an accept queue from the reactor's callbacks, so no stop request concerns it.
class acceptor : pinned {
 public:
  virtual ~acceptor() = default;
  /// Takes in the peers that wait, as far as the accept queue has room.
  virtual void admit() noexcept = 0;
};

struct ip_acceptor {
  std::unique_ptr<acceptor> source;
  socket_address bound;
};

/// A listener's transport list, and the connection that it came by.
struct inquiry {
  transport_list listed;
  stream_socket socket;
};

/// A child of `fork` that kept the socket of an inquiry would hide its parent's death from the
/// peer.
class closed_in_child : pinned {
 public:
  explicit closed_in_child(const stream_socket& socket) noexcept : socket_(socket) {}

 private:
  /// The number stays taken, since the socket may yet close it.
  void replace() noexcept {
    const file_descriptor stand_in{::eventfd(0, EFD_CLOEXEC)};
    ::dup3(stand_in.get(), socket_.native_handle(), O_CLOEXEC);
  }

  const stream_socket& socket_;
  fork_hook on_fork_{callback<>::to<&closed_in_child::replace>(this)};
};

// A `setup` must be one that passed its check, and must outlive the call and what that gives.

task<result<std::unique_ptr<endpoint>>> reach_by_rdma(socket_address peer,
                                                      const queue_pair_setup& setup);
task<result<std::unique_ptr<endpoint>>> reach_by_shm(std::string name);
task<result<std::unique_ptr<endpoint>>> reach_by_tcp(socket_address peer,
                                                     const queue_pair_setup& setup);
task<result<std::unique_ptr<endpoint>>> reach_by_sim(std::string name);
task<result<inquiry>> inquire_by_tcp(socket_address peer, const queue_pair_setup& setup);
/// Finds a path to one of the transport list's ports that packets cross, and then takes the socket.
task<result<std::unique_ptr<endpoint>>> reach_directly(inquiry& asked,
                                                       const queue_pair_setup& setup);
/// Succeeds if the rdma_cm port at `peer` answers, and is that of the listener that made the
/// transport list.
task<result<void>> check_cm_identity(socket_address peer, listener_identity expected,
                                     const queue_pair_setup& setup);

task<result<ip_acceptor>> listen_by_rdma(socket_address local, const queue_pair_setup& setup,
                                         accept_queue& arrivals);
result<std::unique_ptr<acceptor>> listen_by_shm(const std::string& name, accept_queue& arrivals);
result<std::unique_ptr<acceptor>> listen_by_sim(const std::string& name, accept_queue& arrivals);
task<result<ip_acceptor>> listen_by_tcp(socket_address local, const queue_pair_setup& setup,
                                        accept_queue& arrivals);
/// Beside a TCP acceptor.
std::unique_ptr<acceptor> listen_directly(const queue_pair_setup& setup, accept_queue& arrivals);

/// Takes the socket only if it succeeds.
result<link_ends> to_tcp_link(file_descriptor& socket);

/// Refuses `sim://` outside a simulation, and every other address inside one.
result<void> check_simulation_scope(std::optional<transport> way);

inline std::string with_scheme(transport way, const socket_address& where) {
  return fmt::format("{}://{}", to_string(way), where);
}

}  // namespace adverb::detail
