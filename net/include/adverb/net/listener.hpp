#pragma once

#include <adverb/net/connection_request.hpp>
#include <adverb/runtime/detail/counted.hpp>
#include <adverb/runtime/result.hpp>
#include <adverb/runtime/task.hpp>
#include <adverb/verbs/device.hpp>
#include <adverb/verbs/queue_pair.hpp>
#include <adverb/verbs/queue_pair_options.hpp>

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace adverb {

namespace detail {
class listener_state;
}

/// Accepts queue pair connections at one address. Use it only on the thread of the reactor that
/// created it. Destroying the listener closes it, but not the connections that it accepted.
class listener {
 public:
  explicit listener(detail::counted_ptr<detail::listener_state> state) noexcept
      : state_(std::move(state)) {}

  /// Waits for the next connection request. A server should answer each request in a separate task,
  /// so that a slow peer does not delay the others.
  /// Cancellation: no request is lost.
  /// Errors: cancelled, closed; device_failure, while the device of an `rdma://` address is
  /// removed.
  task<result<connection_request>> next_request();

  /// Accepts the next peer. Skips peers that disconnect during the handshake.
  /// Errors: those of `next_request` and `connection_request::prepare`.
  task<result<queue_pair>> accept();

  /// Frees the address at once, and rejects the requests that the program has not taken yet.
  void close() noexcept;

  /// The bound address, with the actual port number, as in "tcp://127.0.0.1:40123".
  [[nodiscard]] const std::string& local_address() const noexcept;
  /// The RDMA device that had the listener's IP address when listening began. Empty for a wildcard
  /// address, and for an address without `rdma://`. In those cases use
  /// `connection_request::device()`.
  [[nodiscard]] std::optional<device> rdma_device() const noexcept;

 private:
  detail::handle<detail::listener_state> state_;
};

/// Listens at `at`, which is the text of an `address`. Port 0 selects a free port. `options`
/// applies to the accepted connections. The arguments are copied during the call.
///
/// `rdma://` does not allow a loopback address, because rdma_cm would then accept peers from the
/// whole fabric. For the same reason, a loopback address without a scheme serves only shared memory
/// and TCP.
/// Errors: invalid_address, name_not_found, address_in_use, no_device, permission_denied,
/// invalid_argument, timed_out, cancelled.
task<result<listener>> listen(std::string_view at, const queue_pair_options& options = {});

}  // namespace adverb
