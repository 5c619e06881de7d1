#pragma once

#include <adverb/runtime/clock.hpp>
#include <adverb/runtime/detail/pinned.hpp>
#include <adverb/runtime/internal/out_of_memory.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/internal/driver.hpp>
#include <adverb/verbs/internal/rejection_data.hpp>
#include <adverb/verbs/private_data.hpp>
#include <adverb/verbs/queue_pair_options.hpp>
#include <adverb/verbs/transport.hpp>

#include <infiniband/verbs.h>

#include <cstddef>
#include <cstdint>
#include <exception>
#include <span>
#include <string>
#include <vector>

namespace adverb::detail {

class byte_link;

enum class role : bool { connecting, accepting };

/// Hears what becomes of a connection. It must not destroy the endpoint inside these calls.
class endpoint_observer {
 public:
  virtual void on_established() noexcept = 0;
  virtual void on_failure(const error& reason) noexcept = 0;

 protected:
  ~endpoint_observer() = default;
};

/// What the two ends of a connection agreed to know of each other.
struct connection_info {
  device local_device;
  role side;
  transport way;
  std::string local_address;
  std::string peer_address;
  std::vector<std::byte> peer_private_data;
  std::string passed_over;
  bool peer_serves_reads = true;
};

/// What a device can tell of a connection between CQEs. A NIC tells nothing, and gives zeros.
struct link_progress {
  /// Every byte that has been read from the link since the handshake.
  std::uint64_t bytes_heard = 0;
  /// The payload of WRITEs and READ responses in both directions, counted as it moves.
  std::uint64_t one_sided_bytes = 0;
  /// A request of ours is on its way, or awaits its ACK or response. One that is only held back
  /// until the peer posts a receive doesn't count.
  bool awaits_peer = false;
};

/// For how many grace periods any traffic counts as progress, whatever is waited for.
inline constexpr int periods_of_any_traffic = 30;
/// After them, anything slower is not taken for a transfer.
inline constexpr double least_bytes_per_second = 16 << 10;

/// The control path of one connection. Until it has a queue pair it may move between threads.
///
/// Destroying it disconnects, and ends the device's access to memory before it returns.
class endpoint : pinned {
 public:
  explicit endpoint(connection_info known) noexcept : info(std::move(known)) {}
  virtual ~endpoint() = default;

  /// Writes back the capacity that it granted. Receives may be posted from then on. On a slow
  /// device, any thread may call it.
  virtual result<ibv_qp*> create_queue_pair(const queue_pair_parents& parents,
                                            ibv_qp_init_attr& attributes,
                                            endpoint_observer& observer) = 0;

  /// Fails if the program has yet to supply something that `establish` needs.
  [[nodiscard]] virtual result<void> check_ready() const { return {}; }
  /// Begins to connect or to accept. The observer hears the outcome, perhaps inside this call.
  virtual result<void> establish(const queue_pair_options& options,
                                 std::span<const std::byte> private_data) = 0;

  /// Turns a request down, in place of `establish`.
  virtual void reject(std::span<const std::byte> private_data) noexcept = 0;

  /// If `failure` is a shortage, turns an unanswered request down and tells the peer of it.
  virtual void refuse_if_short(const error& failure) noexcept {
    if (failure == errc::out_of_resources) reject(notice_of(shortage::lacking_in(failure)));
  }

  /// Disconnects and fails the queue pair, so that it gives back what it took from a shared receive
  /// queue. The observer hears no more. Gives how long to wait for the event that announces the end
  /// of that, or zero if destroying the endpoint at once loses no receive.
  virtual duration give_back_receives() noexcept { return duration::zero(); }

  /// Says whether any thread may now destroy the endpoint. If so, the observer hears no more.
  virtual bool leave_reactor() noexcept { return false; }

  /// The device saw data before the connection manager saw the end of the handshake.
  virtual void notice_first_message() noexcept {}

  [[nodiscard]] virtual link_progress progress() const noexcept { return {}; }
  /// What the built-in device runs over, or null.
  [[nodiscard]] virtual byte_link* link() const noexcept { return nullptr; }

  connection_info info;
  /// The program has the request, or a queue pair for it, and has not asked to accept.
  bool is_with_program = false;

 protected:
  /// For a destructor. The only exception that passes through the library's own code is for a
  /// failed allocation, so a request that one drops there is told of that.
  void reject_if_unanswered() noexcept {
    if (!is_with_program && std::uncaught_exceptions() > 0) refuse_if_short(out_of_memory());
    reject({});
  }
};

}  // namespace adverb::detail
